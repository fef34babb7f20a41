"""Commands that only read."""

import sys
import time
from typing import TYPE_CHECKING

import click

from sennit.cli import common
from sennit.model.states import STATES
from sennit.model.units import format_duration

if TYPE_CHECKING:
    from sennit.client.run import Run


@click.command()
@common.with_run
@common.as_json
@click.option("--watch", is_flag=True, help="Show progress until the run ends.")
def status(run: "Run", as_json: bool, watch: bool) -> None:
    """Say how the run stands."""
    if watch:
        _watch(run)
    found = run.status()
    if as_json:
        common.print_json(found)
        return
    owner = f" ({found.owner})" if found.owner else ""
    click.echo(f"{run.name}: {found.state}{owner}\n{common.describe_counts(found.counts)}")
    if found.message:
        click.echo(found.message)


def _watch(run: "Run") -> None:
    from sennit.cli.progress import Progress

    display = Progress()
    try:
        while (found := run.status()).state in ("running", "paused"):
            display.update(found.state, found.counts, found.ran)
            time.sleep(0.2 if found.owner else 10)  # between allocations, it asks the scheduler
    finally:
        display.clear()


@click.command()
@common.with_run
@common.path_argument(required=False)
@click.option("--state", type=click.Choice(STATES), help="Only the tasks in this state.")
@common.as_json
def tasks(run: "Run", path: str | None, state: str | None, as_json: bool) -> None:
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
def show(run: "Run", path: str, as_json: bool) -> None:
    """Explain a node, or say what made a file: why it ran or waits, and what it used."""
    from sennit.cli.details import render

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
    run: "Run", path: str, follow: bool, stderr: bool, attempt: int | None, as_json: bool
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
    """List the runs in a directory, the latest first."""
    from sennit.client.run import runs

    found = [run.status() for run in runs(dir)]
    if as_json:
        common.print_json(found)
        return
    rows = [
        [
            it.name,
            it.state,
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
def graph(run: "Run", language: str, as_json: bool) -> None:
    """Print the dependency graph as it was observed."""
    from sennit.cli import drawing

    if as_json:
        common.print_json(run.graph())
    else:
        click.echo((drawing.dot if language == "dot" else drawing.mermaid)(run.graph()))


COMMANDS = [status, tasks, show, logs, runs, graph]
