"""Commands for a live run."""

import click

from sennit.cli import common
lazy from sennit.cli.progress import showing
lazy from sennit.client.run import Run


@click.command()
@common.with_run
@click.option(
    "--timeout", type=float, metavar="SECONDS", help="Give up after this long, with status 1."
)
@common.as_json
def wait(run: Run, timeout: float | None, as_json: bool) -> int:
    """Wait until the run ends. The exit status is the one that `run` would have."""
    with showing() as console:
        status = run.wait(timeout, console if run.host else None)
    if as_json:
        common.print_json(status)
    else:
        click.echo(f"{common.describe_state(status)} {status.message}".strip())
    is_interrupted = status.state == "stopped" and status.message  # a partial run has no message
    return 1 if status.state == "failed" else 130 if is_interrupted else 0


@click.command()
@common.with_run
def stop(run: Run) -> None:
    """End the run and its tasks. `run` goes on from there."""
    click.echo(common.describe_state(run.stop()))


@click.command()
@common.with_run
def pause(run: Run) -> None:
    """Start no more tasks, and let those that are running finish."""
    click.echo(common.describe_state(run.pause()))


@click.command()
@common.with_run
@click.option("--site", metavar="S", help="The site to limit.  [default: each]")
@click.option("--max-queued", type=int, metavar="N", help="Jobs waiting in the scheduler's queue.")
@click.option("--max-running", type=int, metavar="N", help="Tasks running, or queued to.")
def limit(run: Run, site: str | None, **limits: int | None) -> None:
    """Change a live run's limits, until its engine ends. What is already queued stays."""
    run.limit(site, **limits)
    given = [f"{name} is now {most:,}" for name, most in limits.items() if most is not None]
    click.echo(f"{' and '.join(given)}{f' on {site}' if site else ''}.")


@click.command()
@common.with_run
@click.argument("site")
def retarget(run: Run, site: str) -> None:
    """Move all that has not started to another site, except tasks with site="local"."""
    run.retarget(site)
    click.echo(f"What has not started goes to {site}. To stay there next time, pass --site {site}.")


COMMANDS = [wait, stop, pause, limit, retarget]
