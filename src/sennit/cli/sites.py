"""Commands about the places where tasks run."""

import sys

import click

from sennit.cli import common
from sennit.model.units import format_size, plural, some
lazy from sennit.cli.progress import showing
lazy from sennit.client import doctor as examining
lazy from sennit.client.remote import serving
lazy from sennit.client.remote.attending import kept_notice
lazy from sennit.client.remote.doctor import examine
lazy from sennit.client.run import Run


@click.command()
@common.with_run
@click.argument("paths", nargs=-1, type=click.Path())
@click.option("--all", "everything", is_flag=True, help="Also files that no task declared.")
@common.as_json
def pull(run: Run, paths: tuple[str, ...], everything: bool, as_json: bool) -> int:
    """Fetch a host's outputs, or what it has at PATHS. A local edit is never overwritten."""
    with showing() as console:
        pulled = run.pull(*paths, everything=everything, observer=console)
    if as_json:
        common.print_json(pulled)
    elif not run.host:
        click.echo(f"The run {run.name} is on this machine, so there is nothing to fetch.")
    else:
        names = f": {some(pulled.files, 5)}" if pulled.files else ""
        click.echo(
            f"Fetched {plural(len(pulled.files), 'file')}, {format_size(pulled.bytes)}{names}."
        )
        if pulled.removed:
            click.echo(f"Removed {some(pulled.removed, 5)}, as the run has.")
    if pulled.kept:
        click.echo(kept_notice(pulled.kept, str(run.host)), err=True)
    return 1 if pulled.kept else 0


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
        examine(dir, on, site, timeout, click.echo, may_install, python)
        click.echo(f"The host {on} is ready.")
        return
    examining.examine(dir, site, timeout, lambda finding: click.echo(f"ok  {finding}"))
    click.echo(f"The site {site} is ready.")


@click.command(hidden=True)
def remote() -> None:
    """Answer a client on another machine."""
    serving.serve()


COMMANDS = [pull, doctor, remote]
