"""`rewind` and `mark`: changing what the journal says has been done."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from sennit.core import lineage
from sennit.core.history import History, success
from sennit.model.errors import UsageError
from sennit.model.frames import ABSENT, Ended
from sennit.model.layout import Layout
from sennit.model.records import (
    Attempt,
    Clock,
    Entry,
    Finished,
    Hashed,
    Leeway,
    Moved,
    Param,
    Placed,
    Record,
    Remembered,
    Restoring,
)
from sennit.model.states import GROUPS, TASKS
from sennit.store.versions import Versions
from sennit.system import content
from sennit.worker import outputs


class Edit(NamedTuple):
    """Records for one commit, and what they amount to."""

    records: list[Record]
    tasks: list[str]
    restored: tuple[str, ...] = ()
    set_aside: tuple[str, ...] = ()
    pinned: int = 0
    without_result: tuple[str, ...] = ()  # Python tasks that were marked done, and give None


def _named(history: History, pattern: str) -> list[Entry]:
    return lineage.subtrees(
        history.entries, [it.path for it in lineage.select(history.entries, pattern)]
    )


def _forgotten(entry: Entry, why: str) -> Entry:
    had_run = bool(entry.attempts)
    return Entry(
        entry.path,
        entry.spec,
        "waiting",
        seed=entry.seed,
        forgotten=why if had_run else entry.forgotten,
    )


def rewind(layout: Layout, history: History, pattern: str, params: Mapping[str, Param]) -> Edit:
    entries = history.entries
    paths = lineage.Downstream(entries).of(it.path for it in _named(history, pattern))
    paths |= {
        path for path, entry in entries.items() if entry.shelved and entry.spec.parent in paths
    }
    forgotten = [entry for path, entry in entries.items() if path in paths]
    wanted = _earlier_versions(layout, history, forgotten)
    records: list[Record] = [
        replace(_forgotten(it, f"the run was rewound to {pattern}"), shelved=it.shelved)
        for it in forgotten
    ]
    began = history.latest_pass
    known = {**(began.params if began else {}), **history.remembered}
    old = {name: known[name] for name in params if name in known}
    # Where a flow has lost its pin, what stays of it will be given the new values.
    repin = old or any(entry.pins for entry in forgotten)
    kept = [
        it
        for path, it in entries.items()
        if repin and path not in paths and _is_before(it) and (old or it.pins)
    ]
    records += [replace(it, pins=old | (it.pins or {}), leeway=_pinned(it)) for it in kept]
    records += [
        Remembered({**history.remembered, **params}),
        Restoring(wanted),
        _stopped(f"It was rewound to {pattern}."),
    ]
    return Edit(
        records,
        [it.path for it in forgotten if it.spec.kind in TASKS and it.attempts],
        tuple(file for file, digest in wanted.items() if digest != ABSENT),
        tuple(file for file, digest in wanted.items() if digest == ABSENT),
        sum(it.spec.kind in TASKS for it in kept) if old else 0,
    )


def _pinned(entry: Entry) -> Leeway:
    return "marked" if entry.leeway == "marked" else "pinned"


def _is_before(entry: Entry) -> bool:
    return entry.spec.kind != "join" and (
        entry.state == "done" or entry.caught or bool(success(entry))
    )


def _earlier_versions(layout: Layout, history: History, forgotten: list[Entry]) -> dict[str, str]:
    """What each file that they wrote held before."""
    paths, versions, wanted = {it.path for it in forgotten}, Versions(layout), {}
    written = {
        file
        for entry in forgotten
        for attempt in entry.attempts
        for file in (*entry.spec.outputs, *(attempt.outputs or ()))
        if file in history.placed
    }
    for file in sorted(written):
        last, earlier = history.last_writer(file), history.last_writer(file, ignoring=paths)
        if last and last is earlier and history.placed[file].digest == (last.outputs or {})[file]:
            continue
        digest = (
            earlier.outputs[file] if earlier and earlier.outputs else history.placed[file].source
        )
        found = content.current(layout.on_disk(file), history.hashes.get(file)).digest
        if found == digest:
            continue
        if versions.has(digest):
            wanted[file] = digest
        elif not (last and last.outputs and last.outputs[file] == found == ABSENT):
            # One that the workflow itself removed is rebuilt when it is needed.
            origin = f"as {earlier.path} wrote it" if earlier else "as it was before the run"
            cure = (
                "Rewind to the first task that writes it"
                if earlier
                else "Put that version back first"
            )
            raise UsageError(
                f"Cannot go back: {file} is no longer kept {origin}, as after `sennit clean`. "
                f"{cure}. Nothing was changed."
            )
    return wanted


def mark_pending(history: History, pattern: str) -> Edit:
    """Its result is kept until it has run again, so `mark done` can undo this."""
    named = _named(history, pattern)
    records: list[Record] = [
        replace(
            it,
            state="waiting",
            forgotten="it was marked pending" if it.attempts else it.forgotten,
            discarded=True,
            leeway="",
            note="",
            cause=None,
        )
        for it in named
    ]
    tasks = [it.path for it in named if it.spec.kind in TASKS]
    return Edit([*records, _stopped(f"{pattern} was marked pending.")], tasks)


def mark_done(layout: Layout, history: History, pattern: str) -> Edit:
    """A result that it has is kept, and so is all that came of it. Otherwise its result is None."""
    records: list[Record] = []
    named, stamp = _named(history, pattern), history.clock
    for entry in named:
        if entry.spec.kind in GROUPS:
            records.append(Moved("done", [entry.path]))
        elif success(entry):
            records += [replace(entry, leeway="marked", forgotten=""), Moved("done", [entry.path])]
        elif entry.spec.kind != "look":
            stamp += 1
            attempt = Attempt(stamp, entry.path, "", stamp - 1, entry.seed, "it was marked done")
            attempt.recipe, attempt.stamp, attempt.ended = entry.spec.recipe, stamp, Ended(stamp)
            attempt.outputs = _take_outputs(layout, history, entry, records)
            attempts = (*entry.attempts, attempt)
            records.append(
                Entry(
                    entry.path,
                    entry.spec,
                    "done",
                    attempts,
                    seed=entry.seed,
                    leeway="marked",
                    pins=entry.pins,
                )
            )
    if stamp > history.clock:
        records += [Clock(stamp), _stopped(f"{pattern} was marked done.")]
    empty = tuple(it.path for it in named if it.spec.kind == "python" and not success(it))
    return Edit(records, [it.path for it in named if it.spec.kind in TASKS], without_result=empty)


def _take_outputs(
    layout: Layout, history: History, entry: Entry, records: list[Record]
) -> dict[str, str]:
    digests = {}
    for file, signature in outputs.signatures(layout.root, entry.spec.outputs).items():
        if signature == ABSENT and entry.spec.kind in TASKS:
            raise UsageError(
                f"{entry.path} cannot be done without its output {file}. Put the file there first."
            )
        found, placed = content.read_content(layout.on_disk(file)), history.placed.get(file)
        records += [
            Hashed(file, found),
            Placed(file, found.digest, placed.source if placed else ABSENT),
        ]
        digests[file] = found.digest
    return digests


def _stopped(message: str) -> Finished:
    return Finished("stopped", time.time(), message)
