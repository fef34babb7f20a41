"""The commands that change a run that has no engine. Each is one commit, or one rename."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sennit.client import starting
from sennit.client.observers import warn
from sennit.client.run import Run
from sennit.client.views import View
from sennit.core.history import History
from sennit.engine import cleaning, forking, homing, inspection, merging, rewinding
from sennit.engine.ownership import Ownership, own
from sennit.flow.params import Parameters
from sennit.formats.settings import Settings
from sennit.model.errors import RunBusy, UsageError, suggest
from sennit.model.launch import Launch
from sennit.model.layout import Layout
from sennit.model.records import Finished, Param, Record
from sennit.model.states import TASKS
from sennit.model.units import plural, some
from sennit.store import lease
from sennit.system import files, machine, trust
lazy from sennit.engine.rescanning import rescan


@contextlib.contextmanager
def _owning(layout: Layout) -> Iterator[Ownership]:
    with own(layout, warn) as owner:
        _refuse_if_running(owner.history)
        homing.finish_arrival(layout, owner.ledger)
        try:
            yield owner
        finally:
            _publish(owner)


def _publish(owner: Ownership) -> None:
    if owner.ledger.is_committed and (finished := owner.history.finished):
        owner.publish(finished.state)


def _refuse_if_running(history: History) -> None:
    if running := [attempt.path for attempt in history.live.values()]:
        raise RunBusy(f"{some(running)} may still be running. Let it finish, or use `sennit stop`.")


@contextlib.contextmanager
def _reading(run: Run) -> Iterator[tuple[History, Callable[[], None]]]:
    """A run's history, and a check that nobody has owned the run since."""
    trust.check_state(*run.layout)
    before = lease.latest(run.layout.state)[0]

    def check() -> None:
        if lease.living_owner(run.layout.state) or lease.latest(run.layout.state)[0] != before:
            raise RunBusy(f"The run in {run.dir} is in use. Wait for it, or use `sennit stop`.")

    check()
    history = run.history()
    # A command was killed before its last step, or a scheduler has yet to confirm how jobs ended.
    if history.restoring or history.arriving or (history.submissions and not history.live):
        with _owning(run.layout):
            pass
        before, history = lease.latest(run.layout.state)[0], run.history()
    _refuse_if_running(history)
    yield history, check


def _commit(owner: Ownership, records: list[Record]) -> None:
    owner.ledger.record_all(records)
    owner.ledger.record_all(inspection.at_rest(owner.history))
    owner.ledger.commit()
    owner.restore()
    homing.finish_arrival(owner.layout, owner.ledger)


def _report(edit: rewinding.Edit) -> View:
    return View(
        tasks=edit.tasks,
        restored=list(edit.restored),
        set_aside=list(edit.set_aside),
        pinned=edit.pinned,
    )


def _checked(run: Run, history: History, given: Mapping[str, Any]) -> dict[str, Param]:
    """Against the workflow if it can be loaded, or else against the names that it last had."""
    params, began = starting.as_params(given), history.latest_pass
    source = starting.source_of(run.layout, history)
    if params and source:
        with starting.loaded(source, Launch(run.layout)) as workflow:
            Parameters(workflow.main).check(params)
    elif began:
        for name in sorted(params.keys() - began.params.keys()):
            raise UsageError(
                f"The workflow has no parameter {name!r}.{suggest(name, began.params)}"
            )
    return params


def stop_orphans(layout: Layout) -> None:
    with own(layout, warn) as owner:
        owner.end_all_tasks()
        owner.sites.dismiss()
        _commit(owner, [Finished("stopped", time.time(), "It was stopped.")])
        _publish(owner)


def rewind(run: Run, path: str, params: Mapping[str, Any], dry_run: bool) -> View:
    if dry_run:
        with _reading(run) as (history, _):
            return _report(
                rewinding.rewind(run.layout, history, path, _checked(run, history, params))
            )
    with _owning(run.layout) as owner:
        edit = rewinding.rewind(
            run.layout, owner.history, path, _checked(run, owner.history, params)
        )
        _commit(owner, edit.records)
        return _report(edit)


def scan(run: Run) -> View:
    with _owning(run.layout) as owner:
        began = owner.history.latest_pass
        rules = Settings(run.layout.on_disk(began.workflow) if began else "", run.dir).scan
        done = rescan(run.layout, owner.history, rules, machine.cpus())
        records: list[Record] = list(done.records)
        if done.failed:
            message = f"A scan has failed {plural(len(done.failed), 'task')}."
            records.append(Finished("failed", time.time(), message))
        elif done.cleared:
            records.append(Finished("stopped", time.time(), "A scan has cleared failures."))
        _commit(owner, records)
        return View(scanned=done.scanned, failed=done.failed, cleared=done.cleared)


def mark(run: Run, path: str, state: str) -> View:
    with _owning(run.layout) as owner:
        if state == "done":
            edit = rewinding.mark_done(run.layout, owner.history, path)
        else:
            edit = rewinding.mark_pending(owner.history, path)
        _commit(owner, edit.records)
        return View(tasks=edit.tasks, without_result=list(edit.without_result))


def fork(run: Run, root: str, path: str, params: Mapping[str, Any]) -> View:
    with _reading(run) as (history, check):
        checked = _checked(run, history, params)
        return _report(forking.fork(run.layout, history, root, path, checked, check))


def merge(run: Run, other: Run, under: str) -> View:
    under = under.strip("/")
    if other.host:
        raise UsageError(
            f"The other run is on {other.host}. Only runs on one machine can be merged."
        )
    if other.layout == run.layout:
        raise UsageError("A run cannot be merged into itself. Give the other run's directory.")
    if under and {"", ".", ".."}.intersection(under.split("/")):
        raise UsageError(f"{under!r} is not the path of a flow. Give one such as first_part.")
    with _reading(other) as (theirs, check), _owning(run.layout) as owner:
        merging.leave_unclaimed(run.layout, owner.history)
        job = merging.Merge(run.layout, owner.history, other.layout, theirs, under)
        job.copy_files()
        check()
        finished = Finished("stopped", time.time(), f"{other.dir} was merged in.")
        _commit(owner, [*job.records(), finished])
        return View(
            tasks=[it.path for it in job.entries if it.spec.kind in TASKS],
            left=job.left,
            files=sorted(it for it in job.copied if not os.path.isdir(run.layout.on_disk(it))),
            differing=job.differing,
            folder=job.folder or ".",
        )


def clean(
    run: Run,
    intermediates: bool,
    dry_run: bool,
    more: Callable[[History], list[cleaning.Waste]] = lambda _: [],
) -> View:
    with contextlib.ExitStack() as stack:
        history = run.history() if dry_run else stack.enter_context(_owning(run.layout)).history
        found = more(history) + cleaning.find(run.layout, history, intermediates)
        waste = list({it.file: it for it in found}.values())
        for item in () if dry_run else waste:
            files.remove(run.layout.on_disk(item.file))
    return View(bytes=sum(it.size for it in waste), files=[View(it._asdict()) for it in waste])
