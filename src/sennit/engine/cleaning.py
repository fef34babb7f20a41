"""`clean`: what can be freed. It never includes a file that no task can make again."""

import os
from typing import NamedTuple

from sennit.core.history import History, success
from sennit.engine.copying import STORED
from sennit.model.frames import Ref
from sennit.model.layout import STREAMS, Layout, folders_above, log_file
from sennit.model.states import TASKS
from sennit.store.versions import is_version
from sennit.system import content

_SUPERSEDED = "superseded log or result file"


class Waste(NamedTuple):
    file: str  # relative to the run directory
    size: int
    kind: str


def find(layout: Layout, history: History, intermediates: bool) -> list[Waste]:
    needed, used = _needed_versions(layout, history), _used_files(history)
    found = []
    for part in STORED:
        for name in content.walk(layout.state, part, follow_links=False):
            if (
                os.path.isfile(layout.at(name))
                and name not in used
                and os.path.basename(name) not in needed
            ):
                kind = "saved version" if part == "versions" else _SUPERSEDED
                found.append(
                    Waste(layout.relative(layout.at(name)), os.path.getsize(layout.at(name)), kind)
                )
    wanted = {
        it.attempts[-1].ended.kept
        for it in history.entries.values()
        if it.attempts and it.attempts[-1].ended
    }
    for name in content.walk(layout.state, "kept", follow_links=False):
        if os.path.isfile(path := layout.at(name)) and os.path.dirname(path) not in wanted:
            found.append(Waste(layout.relative(path), os.path.getsize(path), _SUPERSEDED))
    for file in _intermediates(layout, history) if intermediates else ():
        found.append(Waste(file, os.path.getsize(layout.on_disk(file)), "intermediate file"))
    return found


def _needed_versions(layout: Layout, history: History) -> set[str]:
    """What the user supplied, and last versions that a failed or partial run has set aside."""
    needed = {placed.source for placed in history.placed.values()}
    for file, placed in history.placed.items():
        last = history.last_writer(file)
        if last and last.outputs and last.outputs[file] != placed.digest:
            needed.add(last.outputs[file])
    for entry in history.entries.values():  # and what an unfinished task is still to read
        if entry.state != "done":
            for producer in filter(
                None, (success(history.entries.get(it)) for it in entry.spec.producers)
            ):
                needed.update((producer.outputs or {}).values())
    return needed


def _used_files(history: History) -> set[str]:
    used: set[str] = set()
    for entry in history.entries.values():
        for attempt in entry.attempts:
            refs = [getattr(attempt.ended, name) for name in ("result", *STREAMS)]
            used.update(ref.file for ref in refs if isinstance(ref, Ref))
            if attempt.ended and attempt.ended.cause == "lost":
                used.update(log_file(attempt.ticket, stream) for stream in STREAMS)
    return used


def _intermediates(layout: Layout, history: History) -> list[str]:
    """Outputs that are as their task wrote them, and that only finished tasks read. A file that
    is rewritten in place is none, since making it again takes every step."""
    readers: dict[str, list[int]] = {}
    for entry in history.entries.values():
        last = success(entry) if entry.state == "done" else None
        for name in entry.spec.inputs if entry.spec.kind != "look" else ():
            readers.setdefault(name, []).append(last.since if last else -1)
    found = []
    for file, placed in history.placed.items():
        writer = history.last_writer(file)
        if not writer or placed.source or history.entries[writer.path].spec.kind not in TASKS:
            continue
        if history.last_writer(file, ignoring=[writer.path]) or history.entries[writer.path].frozen:
            continue
        times = [since for name in (file, *folders_above(file)) for since in readers.get(name, ())]
        if (
            times
            and min(times) >= 0
            and max(times) >= writer.stamp
            and not os.path.islink(layout.on_disk(file))
        ):
            digest = content.current(layout.on_disk(file), history.hashes.get(file)).digest
            if is_version(digest) and digest == (writer.outputs or {})[file]:
                found.append(file)
    return found
