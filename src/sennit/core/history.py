"""What the journal's records add up to. The engine and every reader use this one account."""

import bisect
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from sennit.model import records as r
from sennit.model.frames import ABSENT, UNKNOWN, Closed, Content, Ended, Released, Report, Started
from sennit.model.records import EPOCH, Attempt, Entry
from sennit.model.states import STATES, TASKS, State


def outcome(entry: Entry | None) -> Attempt | None:
    """The attempt that decides whether the task has succeeded or failed."""
    return entry.attempts[-1] if entry and entry.attempts else None


def success(entry: Entry | None) -> Attempt | None:
    last = entry.attempts[-1] if entry and entry.attempts else None
    return last if last and last.ended and last.ended.succeeded else None


class History:
    def __init__(self, records: Iterable[r.Record] = ()) -> None:
        self.entries: dict[str, Entry] = {}
        self.counts: dict[State, int] = dict.fromkeys(STATES, 0)  # of tasks
        self.live: dict[int, Attempt] = {}
        self.clock = 0
        self.passes: dict[int, r.Began] = {}
        self.finished: r.Finished | None = None
        self.remembered: dict[str, r.Param] = {}
        self.code: dict[str, dict[str, str]] = {}
        self.hashes: dict[str, Content] = {}
        self.placed: dict[str, r.Placed] = {}
        self.workers: dict[str, r.Hired] = {}
        self.submissions: dict[str, r.Submitted] = {}
        self.aliases: dict[str, str] = {}
        self.merges: dict[str, r.Merged] = {}
        self.forked_from: list[str] = []
        self.restoring: dict[str, str] = {}
        self.arriving: dict[str, str] = {}
        self.kept: dict[str, bytes] = {}
        self._writers: dict[str, list[Attempt]] = {}
        self._handlers: dict[type, Callable[[Any], None]] = {
            r.Added: self._on_added,
            Attempt: self._on_attempt,
            Started: self._on_started,
            Ended: self._on_ended,
            Released: self._on_released,
            Entry: self._on_entry,
            r.Moved: self._on_moved,
            r.Retired: self._on_retired,
            r.Discarded: self._on_discarded,
            r.Began: self._on_began,
            r.Clock: self._on_clock,
            r.Submitted: self._on_submitted,
            r.Requeued: self._on_requeued,
            r.Excused: self._on_excused,
            r.Kept: lambda it: self.kept.update({it.key: it.data}),
            r.Handed: self._on_handed,
            r.Settled: self._on_settled,
            r.Placed: self._on_placed,
            r.Finished: lambda it: setattr(self, "finished", it),
            r.Remembered: lambda it: setattr(self, "remembered", it.params),
            r.Restoring: lambda it: setattr(self, "restoring", it.wanted),
            r.Arriving: lambda it: setattr(self, "arriving", it.files),
            r.Code: lambda it: self.code.update({it.key: it.parts}),
            r.Hashed: lambda it: self.hashes.update({it.file: it.content}),
            r.Hired: lambda it: self.workers.update({it.worker: it}),
            r.Aliased: lambda it: self.aliases.update({it.path: it.pinned}),
            r.Merged: lambda it: self.merges.update({it.under: it}),
            r.Forked: lambda it: self.forked_from.append(it.parent),
        }
        self.apply(records)

    def apply(self, records: Iterable[r.Record]) -> None:
        """A report on a ticket that is not live is ignored, so a spool may be read twice."""
        handlers = self._handlers
        for record in records:
            handlers[type(record)](record)

    def snapshot(self) -> Iterator[r.Record]:
        """The fewest records that give this history again."""
        yield from self.passes.values()
        yield r.Clock(self.clock)
        yield r.Remembered(self.remembered)
        yield r.Restoring(self.restoring)
        yield r.Arriving(self.arriving)
        yield from filter(None, [self.finished])
        yield from (r.Code(*item) for item in self.code.items())
        yield from (r.Hashed(*item) for item in self.hashes.items())
        yield from (r.Aliased(*item) for item in self.aliases.items())
        yield from (r.Kept(*item) for item in self.kept.items())
        yield from map(r.Forked, self.forked_from)
        for table in (self.placed, self.workers, self.merges, self.entries, self.submissions):
            yield from table.values()

    def narrow(self, paths: Container[str]) -> None:
        """Forget the other nodes, of which only some records may have been applied."""
        self.entries = {path: it for path, it in self.entries.items() if path in paths}
        self.live = {ticket: it for ticket, it in self.live.items() if it.path in paths}

    @property
    def latest_pass(self) -> r.Began | None:
        own = [epoch for epoch, began in self.passes.items() if not began.merge]
        return self.passes[max(own)] if own else None

    def merge_of(self, stamp: int) -> int:
        """The number of the merge that brought a completion, or 0 if it is the run's own."""
        began = self.passes.get(stamp // EPOCH)
        return began.merge if began else 0

    def last_writer(self, file: str, ignoring: Container[str] = ()) -> Attempt | None:
        """The standing success that wrote the file's last version."""
        for attempt in reversed(self._writers.get(file, ())):
            entry = self.entries.get(attempt.path)
            if (
                entry
                and outcome(entry) is attempt
                and not entry.shelved
                and entry.path not in ignoring
            ):
                return attempt
        return None

    def as_records(self, worker: str, reports: list[Report]) -> list[r.Record]:
        """When a worker closes, all that was assigned to it and is not running is released.

        A success says all that its start did, unless that named a job.
        """
        done = {it.ticket for it in reports if type(it) is Ended and it.succeeded}

        def released(closed: Closed) -> Released:
            held = {ticket for ticket, attempt in self.live.items() if attempt.worker == worker}
            return Released(sorted(held.difference(closed.running)))

        return [
            released(it) if isinstance(it, Closed) else it
            for it in reports
            if type(it) is not Started or it.job or it.ticket not in done
        ]

    def _move(self, entry: Entry, state: State) -> None:
        if entry.spec.kind in TASKS and not entry.shelved:
            self.counts[entry.state] -= 1
            self.counts[state] += 1
        entry.state = state
        if entry.discarded and state == "done":
            entry.discarded = False

    def _count(self, entry: Entry, change: int) -> None:
        if entry.spec.kind in TASKS and not entry.shelved:
            self.counts[entry.state] += change

    def _on_added(self, added: r.Added) -> None:
        entry = self.entries.get(added.path)
        if entry is None:
            entry = self.entries[added.path] = Entry(added.path, added.spec, added.state)
        else:
            self._count(entry, -1)
            entry.spec, entry.shelved, entry.note, entry.cause = added.spec, False, "", None
            if not entry.live:
                entry.state = added.state
                entry.discarded &= added.state != "done"
        self._count(entry, 1)

    def _on_attempt(self, attempt: Attempt) -> None:
        if entry := self.entries.get(attempt.path):
            attempt.path, attempt.recipe = entry.path, entry.spec.recipe  # one copy of each
            entry.live = self.live[attempt.ticket] = attempt
            entry.seed = attempt.seed
            if entry.note or entry.cause:
                entry.note, entry.cause = "", None
            if entry.state != "queued":
                self._move(entry, "queued")

    def _on_started(self, started: Started) -> None:
        attempt = self.live.get(started.ticket)
        if attempt and (entry := self.entries.get(attempt.path)):
            attempt.began = started.time
            if started.job:
                attempt.job, attempt.host, entry.note = started.job, started.host, ""
            self._move(entry, "running")
            for file in entry.spec.outputs:
                self._place(file, UNKNOWN)

    def _on_ended(self, ended: Ended) -> None:
        attempt = self.live.pop(ended.ticket, None)
        if attempt is None:
            return
        self.clock += 1
        attempt.ended, attempt.stamp = ended, self.clock
        attempt.began = ended.began or attempt.began
        if ended.host and not attempt.host:
            attempt.host = ended.host
        if ended.outputs is not None:
            attempt.outputs = {}
            for file, content in ended.outputs.items():
                attempt.outputs[file], self.hashes[file] = content.digest, content
                self._place(file, content.digest)
            ended.outputs = None
        for name in ended.changed:
            for digests in (attempt.inputs, attempt.scripts):
                if digests and name in digests:
                    digests[name] = UNKNOWN
        entry = self.entries.get(attempt.path)
        if entry and entry.live is attempt:
            self._conclude(entry, attempt, ended)

    def _conclude(self, entry: Entry, attempt: Attempt, ended: Ended) -> None:
        succeeded = ended.cause is None and not ended.stopped
        if entry.attempts:
            before = success(entry)
            if attempt.purpose == "rebuild" and succeeded and before and _same(before, attempt):
                attempt.stamp = before.stamp  # so that nothing downstream is stale
            entry.attempts = (*continued(entry), attempt)
            entry.caught, entry.leeway, entry.displaced_by = False, "", ""
        else:
            entry.attempts = (attempt,)
        entry.live = None
        if entry.note or entry.forgotten:
            entry.note = entry.forgotten = ""
        self._move(entry, "done" if succeeded else "stopped" if ended.stopped else "failed")
        if succeeded and attempt.outputs:
            self._index(attempt)

    def _on_submitted(self, submitted: r.Submitted) -> None:
        self.submissions[submitted.token] = submitted
        for ticket, job in zip(submitted.tickets, submitted.jobs, strict=False):
            if attempt := self.live.get(ticket):
                attempt.job = attempt.job or job

    def _on_excused(self, excused: r.Excused) -> None:
        for attempt in self.entries[excused.path].attempts if excused.path in self.entries else ():
            attempt.excused |= attempt.ticket in excused.tickets

    def _on_handed(self, handed: r.Handed) -> None:
        for attempt in filter(None, map(self.live.get, handed.tickets)):
            attempt.pilot, attempt.nodes = handed.token, handed.nodes
            attempt.job, attempt.host = handed.job, handed.host

    def _on_settled(self, settled: r.Settled) -> None:
        self.submissions.pop(settled.token, None)

    def _on_requeued(self, requeued: r.Requeued) -> None:
        attempt = self.live.get(requeued.ended.ticket)
        entry = self.entries.get(attempt.path) if attempt else None
        if attempt and entry and entry.live is attempt and attempt.purpose != "rebuild":
            ended = replace(requeued.ended, outputs=None)
            entry.attempts = (*continued(entry), replace(attempt, ended=ended, stamp=self.clock))
            attempt.purpose = "retry"

    def _on_released(self, released: Released) -> None:
        for ticket in released.tickets:
            attempt = self.live.pop(ticket, None)
            if attempt and (entry := self.entries.get(attempt.path)) and entry.live is attempt:
                entry.live, entry.note = None, ""
                self._move(entry, "done" if attempt.purpose == "rebuild" else "waiting")

    def _on_entry(self, entry: Entry) -> None:
        if before := self.entries.get(entry.path):
            self._count(before, -1)
        self.entries[entry.path] = entry
        self._count(entry, 1)
        if entry.live:
            self.live[entry.live.ticket] = entry.live
        last = success(entry)
        if last and last is not outcome(before):
            self._index(last)

    def _on_moved(self, moved: r.Moved) -> None:
        for path in moved.paths:
            if entry := self.entries.get(path):
                self._move(entry, moved.state)
                entry.note, entry.cause = moved.note, moved.cause

    def _on_retired(self, retired: r.Retired) -> None:
        for path in retired.paths:
            if entry := self.entries.pop(path, None):
                self._count(entry, -1)

    def _on_discarded(self, discarded: r.Discarded) -> None:
        for entry in filter(None, map(self.entries.get, discarded.paths)):
            if entry.state == "done":
                self._move(entry, "waiting")
            entry.discarded = True

    def _on_began(self, began: r.Began) -> None:
        self.passes[began.epoch] = began
        self.clock = max(self.clock, began.epoch * EPOCH)
        if not began.merge:
            self.finished = None

    def _on_clock(self, clock: r.Clock) -> None:
        self.clock = max(self.clock, clock.stamp)

    def _on_placed(self, placed: r.Placed) -> None:
        self.placed[placed.file] = placed

    def _place(self, file: str, digest: str) -> None:
        before = self.placed.get(file)
        self.placed[file] = r.Placed(file, digest, before.source if before else ABSENT)

    def _index(self, attempt: Attempt) -> None:
        for file in attempt.outputs or ():
            if writers := self._writers.get(file):
                bisect.insort(writers, attempt, key=lambda it: it.stamp)
            else:
                self._writers[file] = [attempt]


def continued(entry: Entry) -> tuple[Attempt, ...]:
    """The attempts that the next one counts on from. A success or an edit starts over."""
    last = outcome(entry)
    if last is None or success(entry) or entry.forgotten or last.recipe != entry.spec.recipe:
        return ()
    return entry.attempts


def _same(first: Attempt, second: Attempt) -> bool:
    assert first.ended
    assert second.ended
    return first.outputs == second.outputs and first.ended.result == second.ended.result
