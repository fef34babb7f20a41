"""All that follows a task's last process: its logs are scanned, and its outputs are checked,
brought back and hashed."""

from sennit.model.frames import Ended, Start
from sennit.model.layout import STREAMS, Layout
from sennit.system import content
from sennit.worker.jobs import Job
lazy from sennit.worker import scanner

AT_ONCE = 1 << 20  # bytes to hash; more are left to a child, so that the worker's loop goes on
SCAN_COST = 8  # of a byte that is scanned, in bytes that are hashed


class Epilogue:
    def __init__(self, layout: Layout, job: Job, ended: Ended) -> None:
        self._layout, self._ended = layout, ended
        self._order: Start = job.order
        self._inspection, self._scratch = job.inspection, job.scratch
        self._redirected = job.order.files.streams[1:] if job.order.files else ()
        self.is_slow = bool(self._scratch) or self._look() > AT_ONCE

    def _look(self) -> int:
        size = self._inspection.look(self._ended) if self._inspection else 0
        if self._inspection:
            self._inspection.require_outputs(self._ended)
        if rules := self._order.scan:
            logs = [it.size for stream in STREAMS if (it := getattr(self._ended, stream))]
            paths = map(self._layout.on_disk, filter(None, self._redirected))
            logs += (content.size_in(content.signature(it)) for it in paths)
            size += SCAN_COST * (sum(logs) + size * any(it.files for it in rules))
        return size

    def run(self) -> None:
        if self._scratch:
            self._bring_back()
            return
        written = self._inspection.written if self._inspection else ()
        self._scan({name: self._layout.on_disk(name) for name in written})
        if self._inspection:
            self._inspection.hash(self._ended)

    def _bring_back(self) -> None:
        ended, scratch, inspection, named = self._ended, self._scratch, self._inspection, {}
        assert scratch
        assert inspection
        if not scratch.is_reopened:
            elsewhere = scratch.gather()
            inspection.look(ended)
            inspection.require_outputs(ended, among=elsewhere)
            self._scan({it.name: it.source for it in scratch.parcels})
        if ended.succeeded:
            named = scratch.deliver(ended)
        else:
            scratch.abandon(ended)
        inspection.look(ended)
        inspection.hash(ended, named)

    def _scan(self, outputs: dict[str, str]) -> None:
        if (rules := self._order.scan) and not self._ended.stopped:
            logs = scanner.logs_of(self._layout, self._ended, self._redirected, rules, outputs)
            scanner.judge(self._ended, scanner.scan(logs))
