"""The runs of one directory share its files. None writes over another's results unasked."""

import contextlib
import time

from sennit.core.history import History
from sennit.engine.disk import Disk
from sennit.engine.inspection import read_history
from sennit.flow.node import Node
from sennit.model.errors import SennitError
from sennit.model.frames import ABSENT, FOLDER, UNKNOWN
from sennit.model.layout import STATE_FOLDER, Layout, folders_above, within
from sennit.model.states import TASKS
from sennit.system import files

SHARE = 0.05  # of the time, at most, goes to reading other runs' journals


class Neighbours:
    def __init__(self, layout: Layout, history: History, disk: Disk) -> None:
        self._layout, self._history, self._disk = layout, history, disk
        self._results: dict[tuple[str, str], str] = {}  # the run, by file and digest
        self._next_reading = 0.0

    def objection(self, node: Node) -> str:
        """Why a task may not start. A file that it also reads is meant to be rewritten."""
        assert node.files
        disk, inputs = self._disk, node.files.inputs
        for name in node.files.outputs if node.kind in TASKS else ():
            for file in (name, *disk.listing(name, follow_links=False)):
                is_foreign = self._is_foreign(file) and not any(within(file, it) for it in inputs)
                if is_foreign and (run := self._maker_of(file)):
                    disk.check()
                    return (
                        f"{file} is a result of the run {run}, in this directory. "
                        "Keep both with another --dir, or overwrite it with --redo"
                    )
        disk.check()
        return ""

    def _is_foreign(self, file: str) -> bool:
        if self._disk.signature(file) in (ABSENT, FOLDER):
            return False
        placed = self._history.placed.get(file)
        # What was there before this run first wrote it may have been put back by a rewind.
        return (
            not placed or placed.digest == placed.source or self._disk.digest(file) != placed.digest
        )

    def _maker_of(self, file: str) -> str | None:
        if time.monotonic() >= self._next_reading:
            self._read()
        if not self._results:
            return None
        unfinished = ((it, UNKNOWN) for it in (file, *folders_above(file)))
        keys = (*unfinished, (file, self._disk.digest(file)))
        return next(filter(None, map(self._results.get, keys)), None)

    def _read(self) -> None:
        began, self._results = time.monotonic(), {}
        for name in files.listing(self._layout.on_disk(STATE_FOLDER)):
            if name != self._layout.name:
                with contextlib.suppress(OSError, SennitError):  # another user's, or a newer format
                    history = read_history(Layout(self._layout.root, name))[0]
                    self._results |= dict.fromkeys(_results_of(history), name)
        self._next_reading = began + (time.monotonic() - began) / SHARE


def _results_of(history: History) -> list[tuple[str, str]]:
    """Those of running tasks have no digest yet."""
    entries = history.entries
    running = (entries[it.path] for it in history.live.values() if it.path in entries)
    return [(name, UNKNOWN) for it in running for name in it.spec.outputs] + [
        (file, last.outputs[file])
        for file in history.placed
        if (last := history.last_writer(file))
        and last.outputs
        and entries[last.path].spec.kind in TASKS
    ]
