"""`wait_for`: watching a file until it settles."""

import os
import time
from collections.abc import Iterator

from sennit.core.history import History, success
from sennit.flow.filing import Watch
from sennit.flow.node import Node
from sennit.model.frames import ABSENT
from sennit.model.layout import Layout
from sennit.model.records import Attempt
from sennit.model.units import format_duration
from sennit.system import content, files


class _Sighting:
    def __init__(self) -> None:
        self.began = self.since = time.monotonic()
        self.mark = ABSENT
        self.earlier: str | None = None  # the file as it was before the producer's attempt


class Watches:
    def __init__(self, layout: Layout, history: History) -> None:
        self._layout, self._history = layout, history
        self.nodes: dict[Node, _Sighting] = {}
        self.fresh: set[Node] = set()  # their recorded endings do not stand
        self._skew: float | None = None

    def add(self, node: Node) -> None:
        self.nodes[node] = _Sighting()

    def attempt_of(self, producer: Node) -> Attempt | None:
        """The attempt whose file counts."""
        entry = self._history.entries.get(producer.path)
        if producer.state == "done":
            return success(entry)
        live = entry.live if entry and producer.state == "queued" else None
        return live if live and live.began else None

    def subject(self, node: Node) -> dict[str, str] | None:
        """A recorded ending holds for one attempt of the producer."""
        producer = node.work.producer
        attempt = producer and self.attempt_of(producer)
        return {"producer": str(attempt and attempt.ticket)} if producer else None

    def poll(self) -> Iterator[tuple[Node, str]]:
        """The watches that are over, each with its problem if it has one."""
        now = time.monotonic()
        for node, sighting in list(self.nodes.items()):
            watch: Watch = node.work
            problem = None
            if (watch.producer and watch.producer.state == "done") or self._has_settled(
                watch, sighting, now
            ):
                problem = ""
            elif watch.timeout is not None and now - sighting.began >= watch.timeout:
                state = "appear" if sighting.mark == ABSENT else "stop changing"
                problem = f"{watch.file} did not {state} within {format_duration(watch.timeout)}"
            if problem is not None:
                del self.nodes[node]
                yield node, problem

    def _has_settled(self, watch: Watch, sighting: _Sighting, now: float) -> bool:
        path = self._layout.on_disk(watch.file)
        signature = content.signature(path)
        if watch.producer:
            attempt = self.attempt_of(watch.producer)
            if attempt is None:
                sighting.earlier, signature = signature, ABSENT
            elif " " in signature and (
                signature == sighting.earlier or self._predates(signature, attempt)
            ):
                signature = ABSENT
        mark = signature and content.mark(self._layout.root, watch.file)
        if mark != sighting.mark:
            sighting.mark, sighting.since = mark, now
        return bool(mark) and now - sighting.since >= watch.settle

    def _predates(self, signature: str, attempt: Attempt) -> bool:
        """The file system has a clock of its own, so we first measure how far off it is."""
        if self._skew is None:
            probe = self._layout.at(".clock")
            files.replace(probe, b"")
            self._skew = os.stat(probe).st_ctime - time.time()
            files.remove(probe)
        changed = int(signature.rpartition(" ")[2]) / 1e9
        coarse = 1 if changed.is_integer() else 0.01  # it may keep whole seconds only
        return changed + coarse < attempt.began + self._skew
