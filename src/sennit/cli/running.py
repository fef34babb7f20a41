"""Commands that may start an engine."""

import os
import signal
from collections.abc import Callable
from typing import Any, cast
lazy import contextlib
lazy import shlex
lazy import sys

import click

from sennit.cli import common
from sennit.model.errors import UsageError
from sennit.model.layout import STATE_FOLDER
from sennit.model.states import CAUSES
from sennit.model.units import plural, some
lazy from sennit.cli.progress import Console, showing
lazy from sennit.client import starting
lazy from sennit.client.observers import Quiet
lazy from sennit.client.run import Run
lazy from sennit.engine.engine import Result
lazy from sennit.engine.preview import Plan
lazy from sennit.model.launch import Launch
lazy from sennit.system import spawning

retries = click.option(
    "--retries", default=0, metavar="N", help="Further attempts after a task's own failure."
)
keep = click.option("--keep", is_flag=True, help="Accept the old results of what has changed.")
on = click.option("--on", metavar="HOST", help="Run there, over SSH.  [default: as last time]")
send = click.option(
    "--send", multiple=True, type=click.Path(), help="With --on: send this file or folder first."
)
redo = click.option(
    "--redo", is_flag=True, help="Go ahead even if much finished work is discarded."
)


@click.command()
@click.argument("file", type=click.Path())
@common.directory
@common.new_name
@common.jobs
@common.settings
@common.params
@retries
@click.option("--site", metavar="S", help="Where tasks run: a scheduler, or a site in sennit.toml.")
@on
@send
@click.option("--detach", is_flag=True, help="Run in the background.")
@click.option("--paused", is_flag=True, help="Start no task until `sennit resume`.")
@click.option("--dry-run", "-n", is_flag=True, help="List what would run, and why. Change nothing.")
@common.as_json
@click.option(
    "--only",
    multiple=True,
    metavar="PATH",
    shell_complete=common.complete_path,
    help="Run only these.",
)
@click.option(
    "--until",
    multiple=True,
    metavar="PATH",
    shell_complete=common.complete_path,
    help="Run these, and what they need.",
)
@click.option(
    "--discarded", is_flag=True, help="With --dry-run: only finished tasks that would be lost."
)
@click.option("--seeds", metavar="FIRST-LAST", help="The range for tasks' seeds. It is remembered.")
@redo
@keep
def run(
    file: str,
    settings: tuple[str, ...],
    detach: bool,
    dry_run: bool,
    discarded: bool,
    as_json: bool,
    **options: Any,
) -> int:
    """Run or resume a workflow.

    FILE is Python (FILE or FILE:flow), a .txt file of shell commands, Sennit's or Soma-workflow's
    JSON, a SUMS job description or a Galaxy tool.
    """
    is_new = not os.path.exists(os.path.join(options["dir"], STATE_FOLDER))  # so it has work to do
    if is_new and not (dry_run or detach or options["site"] or options["on"]):
        spawning.recruit_early()
    options["params"] = common.parameters(options["params"], settings)
    launch = starting.make_launch(file, cast("starting.Options", options))
    if launch.on and not options["on"]:
        click.echo(f"On {launch.on}, as last time. `--on local` runs it here instead.", err=True)
    if dry_run:
        _dry_run(lambda: starting.preview(file, launch), as_json, discarded)
    elif as_json or discarded:
        raise UsageError(
            "--json goes with --dry-run, as --discarded does. "
            "For a real run, use `sennit status --json`."
        )
    elif detach:
        with showing() as console:
            starting.detach(file, launch, console)
        place = f" on {launch.on}" if launch.on else ""
        click.echo(f"Started {launch.layout.name}{place}. {_how_to_follow(options['dir'])}")
    else:
        return _in_foreground(lambda console: starting.execute(file, launch, console))
    return 0


@click.command()
@click.argument("file", type=click.Path())
@common.directory
@common.new_name
@click.option("--site", required=True, metavar="S", help="A scheduler, or a site in sennit.toml.")
@on
@send
@click.option("--nodes", type=int, metavar="N", help="Nodes in each allocation.")
@click.option("--cpus", type=int, metavar="N", help="Cores on each node.")
@click.option("--time", metavar="T", help="The length of each allocation, such as 2h.")
@click.option("--memory", metavar="M", help="Memory on each node, such as 200G.")
@common.settings
@common.params
@retries
@redo
@keep
def submit(file: str, settings: tuple[str, ...], **options: Any) -> None:
    """Run a workflow, engine and all, in batch allocations that renew themselves.

    Their size is that of the site's `pilot`, unless it is given here.
    """
    options["params"] = common.parameters(options["params"], settings)
    run = starting.submit(file, **options)
    click.echo(f"Submitted {run.name} to {options['site']}. {_how_to_follow(options['dir'])}")


def _how_to_follow(dir: str) -> str:
    return "Follow it with: sennit status --watch" + f" --dir {shlex.quote(dir)}" * (dir != ".")


def _in_foreground(execute: Callable[[Console], Result]) -> int:
    for number in (signal.SIGTERM, signal.SIGINT):  # a shell ignores SIGINT for a background job
        signal.signal(number, signal.default_int_handler)
    with showing() as console:
        result = execute(console)
    console.conclude(result.failure)
    return 130 if result.interrupted else 1 if result.failure else 0


def _list_discarded(again: tuple[str, Launch] | None) -> int:
    if again:
        _dry_run(lambda: starting.preview(*again), as_json=True, only_discarded=True)
    else:
        common.print_json([])
    return 0


def _dry_run(preview: Callable[[], Plan], as_json: bool, only_discarded: bool) -> None:
    with contextlib.redirect_stdout(sys.stderr):  # what flows print is not part of the plan
        plan = preview()
    if only_discarded:
        plan.tasks, plan.retired = plan.discarded, []
    if as_json:
        common.print_json(plan.tasks)
        return
    sys.stdout.writelines(f"{it.path}: {it.reason}\n" for it in plan.tasks if it.certain)
    lines = [f"{path} would be retired: the workflow no longer adds it" for path in plan.retired]
    certain = sum(it.certain for it in plan.tasks)
    lines.append(f"{plural(certain, 'task')} would run." if plan.tasks else "Nothing would run.")
    if unsure := [it.path for it in plan.tasks if not it.certain]:
        lines.append(f"{len(unsure):,} more may run: {some(unsure)}.")
    if plan.undecided:
        lines.append(
            f"The rest of the plan depends on results not yet known: {some(plan.undecided)}."
        )
    click.echo("\n".join(lines))


detach_if_started = click.option(
    "--detach", is_flag=True, help="If an engine must be started, do not wait for it."
)
only_discarded = click.option(
    "--discarded",
    is_flag=True,
    help="Start nothing. List as JSON the finished tasks that a new engine would discard.",
)
paths_argument = click.argument("paths", nargs=-1, shell_complete=common.complete_path)


@click.command()
@common.with_run
@paths_argument
@click.option("--cause", type=click.Choice(CAUSES), help="Only those that failed for this cause.")
@click.option("--host", help="Only those that failed on this host.")
@click.option("--signature", metavar="ID", help="Only those of this group of `sennit failures`.")
@common.jobs
@redo
@keep
@detach_if_started
@only_discarded
def retry(run: Run, detach: bool, discarded: bool, **options: Any) -> int:
    """Rerun failed tasks, or those at PATHS, also if a flow caught their failure."""
    if discarded:
        return _list_discarded(None if run.status().owner else run.plan_retry(**options))
    if (again := run.plan_retry(**options)) and not detach:
        return _in_foreground(lambda console: starting.execute(*again, console))
    if again:
        starting.detach(*again, Quiet())
    click.echo("The engine is retrying its failed tasks.")
    return 0


@click.command()
@common.with_run
@paths_argument
@redo
@keep
@detach_if_started
@only_discarded
def resume(run: Run, paths: tuple[str, ...], detach: bool, discarded: bool, **options: bool) -> int:
    """Go on after `pause`. With no engine, run what waits, or only the tasks at PATHS."""
    if discarded:
        return _list_discarded(None if run.status().owner else run.plan_resume(paths, **options))
    if not detach and (paths or not run.status().owner):
        again = run.plan_resume(paths, **options)
        return _in_foreground(lambda console: starting.execute(*again, console))
    click.echo(common.describe_state(run.resume(*paths, **options)))
    return 0


COMMANDS = [run, submit, retry, resume]
