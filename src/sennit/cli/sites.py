"""Commands about the places where tasks run."""

from typing import TYPE_CHECKING

import click

from sennit.cli import common

if TYPE_CHECKING:
    from sennit.client.run import Run


@click.command()
@common.with_run
@click.option("--site", metavar="S", help="The site to limit.  [default: each]")
@click.option("--max-queued", type=int, metavar="N", help="Jobs waiting in the scheduler's queue.")
@click.option("--max-running", type=int, metavar="N", help="Tasks running, or queued to.")
def limit(run: "Run", site: str | None, **limits: int | None) -> None:
    """Change a live run's limits, until its engine ends. What is already queued stays."""
    run.limit(site, **limits)
    given = [f"{name} is now {most:,}" for name, most in limits.items() if most is not None]
    click.echo(f"{' and '.join(given)}{f' on {site}' if site else ''}.")


@click.command()
@common.with_run
@click.argument("site")
def retarget(run: "Run", site: str) -> None:
    """Move all that has not started to another site, except tasks with site="local"."""
    run.retarget(site)
    click.echo(f"What has not started goes to {site}. To stay there next time, pass --site {site}.")


@click.command()
@common.directory
@click.option("--site", default="local", metavar="S", help="The site to try.  [default: local]")
@click.option("--timeout", default=600.0, metavar="SECONDS", help="How long the job may take.")
def doctor(dir: str, site: str, timeout: float) -> None:
    """Check the settings and a site with a real, tiny job, and say what to fix."""
    from sennit.client import doctor

    doctor.examine(dir, site, timeout, lambda finding: click.echo(f"ok  {finding}"))
    click.echo(f"The site {site} is ready.")


COMMANDS = [limit, retarget, doctor]
