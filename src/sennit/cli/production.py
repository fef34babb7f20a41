"""Commands for those who must know that every file is there and sound, and why any task failed."""

import os
from typing import Any

import click
lazy import msgspec

from sennit.cli import common
from sennit.model.units import format_duration, format_size, plural, printable, some
lazy from sennit.client.exporting import as_csv
lazy from sennit.client.run import Run
lazy from sennit.client.views import View
lazy from sennit.system import files

MOST_GROUPS = 50


def _tell_failures(groups: list[View]) -> None:
    for group in groups[:MOST_GROUPS]:
        place = f" on {group.host}" if group.host else ""
        lines = [
            f"{plural(len(group.tasks), 'task')} failed{place} ({group.cause}): {group.signature}",
            f"  {some(group.tasks, 5)}",
            *([f"  {group.tasks[0]}: {group.example}"] if group.example != group.signature else []),
            f"  {group.retry}",
        ]
        common.say("\n".join(lines))
    if len(groups) > MOST_GROUPS:
        click.echo(f"There are {len(groups) - MOST_GROUPS:,} more groups, which --json lists.")
    if not groups:
        click.echo("No task has failed.")


def _tell_figures(figures: View) -> None:

    def cell(key: str, value: Any) -> str:
        if key in ("median", "longest", "seconds"):
            return format_duration(value)
        return f"{value:.1%}" if key == "share" else printable(str(value))

    headers = {
        "stages": "STAGE|TASKS THAT REACHED IT|SHARE",
        "passes": "PASS|ATTEMPTS|SUCCEEDED|DONE SO FAR",
        "sites": "SITE|ATTEMPTS|SUCCEEDED|SHARE",
        "transfers": "COPIES FROM SCRATCH ON|COUNT|MEDIAN|LONGEST|IN ALL",
    }
    for part, header in headers.items():
        if figures[part]:
            click.echo()
            rows = [[cell(*item) for item in row.items()] for row in figures[part]]
            common.print_table([header.split("|"), *rows])


@click.command()
@common.with_run
@common.as_json
def failures(run: Run, as_json: bool) -> None:
    """Group the failed tasks by cause, host and signature, with the command that retries each."""
    (common.print_json if as_json else _tell_failures)(run.failures())


@click.command()
@common.with_run
@common.as_json
def figures(run: Run, as_json: bool) -> None:
    """Show success by stage, pass and site, and the times of copies from scratch folders."""
    found = run.figures()
    if as_json:
        common.print_json(found)
    else:
        click.echo(f"{plural(found.tasks, 'task')} have had an attempt.")
        _tell_figures(found)


@click.command()
@common.with_run
@common.as_json
def scan(run: Run, as_json: bool) -> int:
    """Apply the log rules of sennit.toml again, then show the failures and the figures."""
    found = run.scan()
    if as_json:
        common.print_json(found)
    else:
        click.echo(f"Scanned the logs of {plural(found.scanned, 'task')}.")
        for paths, change in ((found.failed, "Now failed"), (found.cleared, "Now done")):
            if paths:
                click.echo(f"{change}: {some(paths, 5)}.")
        _tell_failures(found.failures)
        _tell_figures(found.figures)
    return 1 if found.failures else 0


@click.command()
@common.with_run
@common.as_json
def verify(run: Run, as_json: bool) -> int:
    """Read every output again, and name those that are missing or have another checksum."""
    found = run.verify()
    if as_json:
        common.print_json(found)
        return 1 if found.problems else 0
    lines = [f"{it.path}: {it.problem} (made by {it.task})" for it in found.problems]
    sound = found.files - len(found.problems)
    lines.append(
        f"{sound:,} of {plural(found.files, 'output')} are sound ({format_size(found.bytes)})."
    )
    if found.problems:
        lines.append("To make one again: `sennit mark TASK pending`, and then `sennit run`.")
    if found.unfinished:
        lines.append(
            f"The outputs of {plural(found.unfinished, 'unfinished task')} are not counted."
        )
    common.say("\n".join(lines))
    return 1 if found.problems else 0


@click.command()
@common.with_run
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False), metavar="FILE", help="Write it there."
)
@common.as_json
def catalog(run: Run, output: str | None, as_json: bool) -> None:
    """List every output with its size, checksum and origin, as CSV or JSON."""
    rows = run.catalog()
    if as_json or (output or "").lower().endswith(".json"):
        data = msgspec.json.format(msgspec.json.encode(rows)) + b"\n"
    else:
        data = as_csv(rows).encode()
    if output:
        files.replace(os.path.abspath(output), data, 0o666)
    else:
        click.echo(data, nl=False)


COMMANDS = [scan, failures, figures, verify, catalog]
