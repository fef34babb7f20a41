"""Commands that change what a run counts as done."""

from collections import Counter
from typing import Literal

import click

from sennit.cli import common
from sennit.model.units import format_size, plural, some
lazy from sennit.client.finding import attach
lazy from sennit.client.run import Run
lazy from sennit.client.views import View


def _tell_rewound(done: View) -> None:
    names = f": {some(done.tasks, 5)}" if done.tasks else ""
    click.echo(f"Forgot {plural(len(done.tasks), 'task')}{names}.")
    if done.restored:
        click.echo(f"Restored {some(done.restored, 5)}.")
    if done.set_aside:
        click.echo(f"Moved {some(done.set_aside, 5)} to the saved versions.")
    if done.pinned:
        click.echo(f"Pinned {plural(done.pinned, 'earlier task')} to the old parameters.")


@click.command()
@common.with_run
@common.path_argument()
@common.settings
@click.option("--dry-run", "-n", is_flag=True, help="Only say what would be forgotten.")
@common.as_json
def rewind(run: Run, path: str, settings: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Forget PATH and all that followed it. --set applies from PATH on."""
    done = run.rewind(path, common.parse_settings(settings), dry_run=dry_run)
    if as_json:
        common.print_json(done)
    elif dry_run:
        click.echo("\n".join([*done.tasks, f"Would forget {plural(len(done.tasks), 'task')}."]))
    else:
        _tell_rewound(done)
        click.echo("`sennit run` goes on from there.")


@click.command()
@common.with_run
@click.argument("newdir", type=click.Path())
@click.option(
    "--at",
    required=True,
    metavar="PATH",
    shell_complete=common.complete_path,
    help="Where to branch.",
)
@common.settings
def fork(run: Run, newdir: str, at: str, settings: tuple[str, ...]) -> None:
    """Copy the run to NEWDIR, and rewind the copy. The run itself is only read."""
    copy = run.fork(newdir, at, common.parse_settings(settings))
    assert copy.forked
    click.echo(f"Forked {run.name} into {newdir}.")
    _tell_rewound(copy.forked)
    click.echo(f"`sennit run` in {newdir} goes on from there.")


@click.command()
@common.with_run
@common.path_argument()
@click.argument("state", type=click.Choice(["pending", "done"]))
def mark(run: Run, path: str, state: Literal["pending", "done"]) -> None:
    """Make PATH run again, or count as done, without touching anything else."""
    marked = run.mark(path, state)
    click.echo(f"Marked {some(marked.tasks, 5) or path} {state}.")
    if marked.without_result:
        click.echo(f"The result of {some(marked.without_result, 5)} is None.")


@click.command()
@click.argument("otherdir", type=click.Path())
@click.option(
    "--under", default="", metavar="PATH", help="The flow that the other workflow is here."
)
@click.option("--other-name", metavar="NAME", help="The run in OTHERDIR.  [default: its latest]")
@common.directory
@common.name
def merge(otherdir: str, under: str, other_name: str | None, dir: str, name: str | None) -> None:
    """Adopt the finished work of the run in OTHERDIR, overwriting nothing."""
    done = attach(dir, name, create=True).merge(attach(otherdir, other_name), under)
    place = "" if done.folder == "." else f" to {done.folder}"
    copied = f", and copied {plural(len(done.files), 'file')}{place}" if done.files else ""
    click.echo(f"Adopted {plural(len(done.tasks), 'finished task')} from {otherdir}{copied}.")
    if done.left:
        click.echo(
            f"Left out {some(done.left, 5)}, since this run has other results on the way there."
        )
    if done.differing:
        click.echo(f"Kept this run's own {some(done.differing, 5)}.")


@click.command()
@common.with_run
@click.option("--intermediates", is_flag=True, help="Also outputs that only finished tasks read.")
@click.option("--dry-run", "-n", is_flag=True, help="Only say what would be freed.")
@common.as_json
def clean(run: Run, intermediates: bool, dry_run: bool, as_json: bool) -> None:
    """Free saved versions of outputs, and superseded results and logs."""
    found = run.clean(intermediates=intermediates, dry_run=dry_run)
    if as_json:
        common.print_json(found)
        return
    for kind, count in Counter(it.kind for it in found.files).items():
        items = [it for it in found.files if it.kind == kind]
        names = f": {some([it.file for it in items], 10)}" if kind == "intermediate file" else ""
        click.echo(f"{plural(count, kind)}, {format_size(sum(it.size for it in items))}{names}")
    click.echo(f"{'Would free' if dry_run else 'Freed'} {format_size(found.bytes)}.")


COMMANDS = [rewind, fork, mark, merge, clean]
