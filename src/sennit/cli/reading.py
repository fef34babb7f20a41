"""Commands that only read."""

import sys
import time

import click

from sennit.cli import common
from sennit.model.states import STATES
from sennit.model.units import format_duration
lazy from sennit.cli import drawing
lazy from sennit.cli.details import render
lazy from sennit.cli.progress import showing
lazy from sennit.client import finding
lazy from sennit.client.run import Run
lazy from sennit.client.views import View


@click.command()
@common.with_run
@common.as_json
@click.option("--watch", is_flag=True, help="Show progress until the run ends.")
def status(run: Run, as_json: bool, watch: bool) -> int:
    """Say how the run stands."""
    if watch:
        with showing() as console:
            run.wait(observer=console)
    found = run.status()
    if as_json:
        common.print_json(found)
    else:
        place = f" on {found.host}" if found.host else ""
        owner = f" ({found.owner})" if found.owner and found.connected else ""
        lines = [f"{run.name}{place}: {_state(found)}{owner}", common.describe_counts(found.counts)]
        click.echo("\n".join(filter(None, [*lines, found.message])))
    return 0 if found.connected else 1


def _state(status: View) -> str:
    return str(status.state) if status.connected else f"disconnected, last {status.state}"


@click.command()
@common.with_run
@common.path_argument(required=False)
@click.option("--state", type=click.Choice(STATES), help="Only the tasks in this state.")
@common.as_json
def tasks(run: Run, path: str | None, state: str | None, as_json: bool) -> None:
    """List the tasks, or those at or under PATH, which may be a pattern."""
    found = run.tasks(path, state)
    if as_json:
        common.print_json(found)
        return
    rows = [
        [
            it["path"],
            it["state"],
            str(it["attempts"]),
            "" if it["seconds"] is None else format_duration(it["seconds"]),
            f"exit {it['exit_code']}" if it["cause"] == "exit" else it["cause"] or "",
        ]
        for it in found
    ]
    common.print_table([["PATH", "STATE", "ATTEMPTS", "TIME", "CAUSE"], *rows])


@click.command()
@common.with_run
@common.path_argument()
@common.as_json
def show(run: Run, path: str, as_json: bool) -> None:
    """Explain a node, or say what made a file: why it ran or waits, and what it used."""
    if as_json:
        common.print_json(run.show(path))
    else:
        click.echo(render(run.show(path)))


@click.command()
@common.with_run
@common.path_argument()
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the task ends.")
@click.option("--stderr", is_flag=True, help="Its standard error, not its standard output.")
@click.option("--attempt", type=int, metavar="N", help="An earlier attempt, counted from 1.")
@common.as_json
def logs(
    run: Run, path: str, follow: bool, stderr: bool, attempt: int | None, as_json: bool
) -> None:
    """Print a task's output, byte for byte."""
    pieces = run.read_log(path, stderr=stderr, attempt=attempt, follow=follow)
    if as_json:
        common.print_json({"path": path, "text": b"".join(pieces).decode(errors="replace")})
    is_empty = not as_json
    for piece in pieces:
        is_empty = False
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
    if is_empty and sys.stderr.isatty():
        other = "" if stderr else " --stderr shows its standard error."
        click.echo(f"Nothing is kept: it printed nothing, or sent it to a file.{other}", err=True)


@click.command()
@common.directory
@common.as_json
def runs(dir: str, as_json: bool) -> None:
    """List a directory's runs, here and on hosts, the latest first."""
    found = [run.status() for run in finding.runs(dir)]
    if as_json:
        common.print_json(found)
        return
    rows = [
        [
            f"{it.name}@{it.host}" if it.host else it.name,
            _state(it),
            time.strftime("%F %R", time.localtime(it.began)),
            common.describe_counts(it.counts),
        ]
        for it in found
    ]
    common.print_table([["NAME", "STATE", "STARTED", "TASKS"], *rows])


@click.command()
@common.with_run
@click.option(
    "--format", "language", type=click.Choice(["dot", "mermaid"]), default="dot", show_default=True
)
@common.as_json
def graph(run: Run, language: str, as_json: bool) -> None:
    """Print the dependency graph as it was observed."""
    if as_json:
        common.print_json(run.graph())
    else:
        click.echo((drawing.dot if language == "dot" else drawing.mermaid)(run.graph()))


COMMANDS = [status, tasks, show, logs, runs, graph]
