"""Commands about the places where tasks run."""

import sys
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
@click.option("--on", metavar="HOST", help="Check this host, and the site from there.")
@click.option("--install", is_flag=True, help="If the host lacks this Sennit, install it unasked.")
@click.option("--python", metavar="PATH", help="The host's Python to install it for.")
def doctor(
    dir: str, site: str, timeout: float, on: str | None, install: bool, python: str | None
) -> None:
    """Check the settings, a site or a host with a real, tiny job, and say what to fix."""

    def may_install(question: str) -> bool:
        return install or (sys.stdin.isatty() and click.confirm(question, err=True))

    if on:
        from sennit.client.remote.doctor import examine

        examine(dir, on, site, timeout, click.echo, may_install, python)
        click.echo(f"The host {on} is ready.")
        return
    from sennit.client import doctor

    doctor.examine(dir, site, timeout, lambda finding: click.echo(f"ok  {finding}"))
    click.echo(f"The site {site} is ready.")


@click.command(hidden=True)
def remote() -> None:
    """Answer a client on another machine."""
    from sennit.client.remote import serving

    serving.serve()


COMMANDS = [limit, retarget, doctor, remote]
