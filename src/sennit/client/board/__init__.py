"""What the web pages show of a run, as plain data.

A large journal takes seconds to read. So the views come from a snapshot, which is renewed in the
background, and so seldom that it takes a small share of one core.
"""

import threading
import time
from typing import TYPE_CHECKING, Any

from sennit.client import production, views
from sennit.client.board import charts, graph, tables
from sennit.client.board.tree import Tree
from sennit.client.views import View
from sennit.engine import logs, supervisor
from sennit.model.errors import UsageError
from sennit.model.frames import Ref
from sennit.model.layout import STREAMS
from sennit.model.units import printable
from sennit.store import journal, lease
from sennit.system import blobs, content

if TYPE_CHECKING:
    from sennit.client.run import Run

VIEWS = ("tree", "timeline", "graph", "failures", "places", "resources", "success", "task")
SHARE = 0.04  # of the time, at most, goes to reading a live run
PATIENCE = 0.5  # seconds for which a page waits for a newer snapshot
LOG_TAIL = 1 << 16
OVERHEAD = 1 << 20  # any reading costs about as much as this many bytes of journal
MOST_GROUPS = 200
MOST_NAMED = 20


class Snapshot:
    def __init__(self, run: Run) -> None:
        self.time, self.layout = time.time(), run.layout
        self.history = run.history()
        self.tree = Tree(self.history)
        self._summaries: dict[str, View] = {}

    def summarise(self) -> None:
        history, ready = self.history, self._summaries
        tried = [it for it in self.tree.tasks if it.attempts or it.live]
        groups = production.failures(self.layout, history)[:MOST_GROUPS]
        ready["failures"] = View(
            groups=[View(it, count=len(it.tasks), tasks=it.tasks[:MOST_NAMED]) for it in groups]
        )
        ready["places"] = tables.places(history, tried)
        ready["timeline"] = charts.timeline(history, tried)
        ready["resources"] = tables.resources(tried)
        figures = production.figures(self.layout, history)
        ready["success"] = View(figures, over_time=charts.success(tried, figures))

    def view(self, name: str, state: str, /, **asked: Any) -> View | None:
        if name == "tree":
            return self.tree.page(**asked)
        if name == "graph":
            return graph.folded(self.history, self.tree, **asked)
        return self._task(state, **asked) if name == "task" else self._summaries.get(name)

    def _task(self, run_state: str, path: str, attempt: int = 0) -> View:
        entry = self.history.entries.get(path)
        if not entry or entry.spec.kind == "flow":
            raise UsageError(f"There is no task {path!r}.")
        task, attempts = views.describe(self.history, entry, run_state), views.attempts_of(entry)
        number = attempt if 0 < attempt <= len(attempts) else len(attempts)
        found = {
            it: logs.locate(self.layout, attempts[number - 1], it) for it in STREAMS if attempts
        }
        for name in entry.spec.logs if attempts and number == len(attempts) else ():
            found[name] = blobs.whole(self.layout.on_disk(name))
        tails = [View(name=name, size=it.size, text=self._tail(it)) for name, it in found.items()]
        return View(task, attempt=number, logs=tails)

    def _tail(self, log: Ref) -> str:
        return printable(blobs.end_of(self.layout.state, log, LOG_TAIL).replace("\r\n", "\n"))


class Board:
    def __init__(self, run: Run) -> None:
        self._run, self._lock = run, threading.Lock()
        self._snapshot: Snapshot | None = None
        self._error: Exception | None = None
        self._reader: threading.Thread | None = None
        self._signed: object = None
        self._size = self._cost = self._began = self._ended = 0.0  # of the last reading

    def view(self, name: str, asked: dict[str, Any], waits: bool = False) -> View | None:
        """None until the first snapshot is ready, unless it `waits`."""
        if name not in VIEWS:
            raise UsageError(f"There is no view {name!r}. There are {', '.join(VIEWS)}.")
        is_live = lease.living_owner(self._run.layout.state) is not None
        reader = self._renew(is_live)
        if reader and (waits or self._cost < PATIENCE):
            reader.join(None if waits else max(0, self._began + PATIENCE - time.monotonic()))
        if self._error:
            raise self._error
        if not (snapshot := self._snapshot):
            return None
        state = self._run.status().state if name == "task" and is_live else "stopped"
        view, is_behind = snapshot.view(name, state, **asked), bool(reader and reader.is_alive())
        return view and View(view, as_of=snapshot.time, is_behind=is_live or is_behind)

    def _renew(self, is_live: bool) -> threading.Thread | None:
        with self._lock:
            if not (self._reader and self._reader.is_alive()):
                signed = journal.signature(self._run.layout.state), is_live
                may_have_changed = signed != self._signed or bool(
                    self._snapshot and self._snapshot.history.live
                )
                size, now = sum(map(content.size_in, signed[0])) + OVERHEAD, time.monotonic()
                likely_cost = self._size and self._cost * size / self._size
                if not may_have_changed or (is_live and likely_cost > SHARE * (now - self._ended)):
                    return None
                self._signed, self._size, self._began = signed, size, now
                self._reader = threading.Thread(target=self._read, daemon=True)
                self._reader.start()
            return self._reader

    def _read(self) -> None:
        began = time.thread_time()
        try:
            with supervisor.fewer_collections():
                snapshot = Snapshot(self._run)
                self._snapshot = self._snapshot or snapshot  # the first is shown as it fills
                snapshot.summarise()
                self._snapshot, self._error = snapshot, None
        except Exception as error:
            self._error, self._signed = error, None
        self._cost = time.thread_time() - began
        self._ended = time.monotonic()
