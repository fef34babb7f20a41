"""A site whose tasks are packed into allocations, which are asked for as the backlog needs them."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from sennit.model.frames import Ended, Released, Start
from sennit.model.layout import STREAMS
from sennit.model.records import Attempt, Record, Settled, Submitted
from sennit.model.sites import ALLOCATION, AT_SITE, PilotShape, SiteSettings
from sennit.model.units import format_duration, format_size, plural
from sennit.sites.base import Books
from sennit.sites.batch import LONGEST_STOP, BatchSite
from sennit.sites.crew import Crew, Pilot, need_of
from sennit.sites.errands import Errands
from sennit.sites.schedulers.base import Scheduler
from sennit.sites.tracked import Tracked
from sennit.system import blobs, spawning

MOST_FAILURES = 3  # pilots in a row that ran no task
LOOK_AHEAD = 2000  # waiting tasks that the packer sees, or one for each core if that is more
QUICKEST, SLOWEST = 0.01, 0.25  # seconds between looks for news
_NO_MORE = PilotShape(cpus=1, time=1, max=0)  # the settings have changed under adopted pilots


class PilotJobs(BatchSite):
    """Each pilot is a batch job whose task is a command, and has a submission to itself."""

    on_news: Callable[[str, int], None]

    def _largest(self) -> int:
        return 1

    def _attempt(self, ticket: int) -> Attempt | None:
        return Attempt(ticket, "", "", 0, 0)

    def _on_news(self, token: str, number: int) -> None:
        if number:
            self.on_news(token, number)
        else:
            super()._on_news(token, number)

    def tracked(self) -> Iterable[Tracked]:
        return self._jobs.values()


class PilotSite:
    def __init__(
        self,
        books: Books,
        settings: SiteSettings,
        scheduler: Scheduler,
        errands: Errands,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._books, self._errands, self._clock = books, errands, clock
        self.settings, self._shape = settings, settings.pilot or _NO_MORE
        self._jobs = PilotJobs(books, settings, scheduler, errands, clock)
        self._jobs.on_news = self._on_news
        self._crew = Crew(books, settings)
        self._asked: dict[int, Pilot | None] = {}  # by ticket; None until it has a token
        self._failures, self._failed_at, self._error = 0, 0.0, ""
        self._wanted_since = self._unwanted_since = self._cancelled_at = math.inf
        self._born = clock()

    def adopt(self, submission: Submitted) -> None:
        now, token = self._clock(), submission.token
        self._jobs.adopt(submission)
        pilot = self._asked[submission.tickets[0]] = self._pilot(token)
        pilot.has_worked = True
        attempts = [it for it in self._books.history.live.values() if it.pilot == token]
        self._crew.adopt(pilot, attempts, now)

    def _pilot(self, token: str) -> Pilot:
        if token not in self._crew.pilots:
            self._crew.pilots[token] = Pilot(token, self._shape.time, self._clock())
        return self._crew.pilots[token]

    def _on_news(self, token: str, number: int) -> None:
        if pilot := self._crew.pilots.get(token):
            now = self._clock()
            self._crew.read(self._crew.member(pilot, number, now), now)

    # What the engine asks

    def worker(self) -> str:
        return AT_SITE + self.settings.name

    def window(self) -> int:
        shape, site = self._shape, self.settings
        ahead = max(LOOK_AHEAD, shape.max * shape.nodes * shape.cpus) if site.max_queued else 0
        return min(len(self._crew.holders) + ahead, site.max_running)

    def send(self, orders: Sequence[Start]) -> None:
        for order in orders:
            gpu, has = order.gpu, self._shape.gpus
            if gpu and abs(gpu.count) > has and self.settings.name != ALLOCATION:
                why = f"the pilots of {self.settings.name} have {plural(has, 'GPU')}"
                order.gpu = replace(gpu, why_none=why)
            self._crew.orders[order.ticket] = order
            self._crew.packer.push(order.ticket, need_of(order), order.priority)
        self._errands.wake()

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        self.release_unsent([it.ticket for it in attempts])
        self._crew.cancel([it.ticket for it in attempts])
        self._cancelled_at = self._clock()
        self._errands.wake()

    def avoid(self, hosts: set[str]) -> None:
        self._jobs.avoid(hosts)
        self._crew.avoid(hosts)
        self._errands.wake()

    def recall(self) -> None:
        self.release_unsent()
        self._crew.recall()
        self._errands.wake()

    def release_unsent(self, tickets: Iterable[int] | None = None) -> None:
        if released := self._crew.withdraw(self._crew.orders if tickets is None else tickets):
            self._crew.records.append(Released(released))

    def collect(self) -> Sequence[Record]:
        crew = self._crew
        for record in self._jobs.collect():
            if isinstance(record, Submitted | Settled):
                crew.records.append(record)
            elif type(record) is Ended:
                self._on_end(record.ticket, record)
            elif type(record) is Released:
                for ticket in record.tickets:
                    self._on_end(ticket, None)
        now = self._clock()
        for job in self._jobs.tracked():
            pilot = self._asked[job.ticket] = self._pilot(job.slot.token)
            if job.began and job.is_waiting:  # requeued, so its workers are dead
                self._dismiss(job.ticket)
                self._write_off(pilot, Ended(0, cause="preempted", message="it was requeued"))
        crew.do_rounds(now)
        crew.conclude(now)
        if crew.orders and self._books.is_committed():
            crew.place(now)
        crew.send(now)
        self._balance(now)
        records, crew.records = crew.records, []
        return records

    @property
    def patience(self) -> float:
        """Seconds until it is worth collecting again."""
        wait = max((self._clock() - self._crew.stirred) / 10, self._crew.typical_seconds / 100)
        return min(max(wait, QUICKEST), SLOWEST)

    @property
    def why_spent(self) -> str:
        """In the engine's own allocation, there is no later pilot for a task to wait for."""
        crew, now = self._crew, self._clock()
        if self.settings.name != ALLOCATION or not crew.orders or crew.is_working:
            return ""
        is_up = sum(len(pool.nodes) for pool in crew.packer.pools) >= self._shape.nodes
        is_passed_over = is_up and now - max(self._wanted_since, crew.stirred) > 1
        if is_passed_over or (self._is_late(now) and not self._asked):
            left = format_duration(max(0, self._born + self._shape.time - now))
            return f"No waiting task fits in the {left} that the allocation has left."
        return ""

    def _is_late(self, now: float) -> bool:
        left = self._born + self._shape.time - now
        return self.settings.name == ALLOCATION and left < min(60, self._shape.time / 5)

    def leave(self) -> None:
        """Pilots that hold tasks finish them for the next engine, and then go by themselves."""
        self.release_unsent()
        for ticket, pilot in list(self._asked.items()):
            if not pilot or not pilot.held:
                self._dismiss(ticket)

    @property
    def is_leaving(self) -> bool:
        is_going = any(not pilot or pilot.is_dismissed for pilot in self._asked.values())
        return (is_going and not self._jobs.survivors()) or self._jobs.is_leaving

    @property
    def is_calling(self) -> bool:
        return self._jobs.is_calling

    @property
    def has_jobs(self) -> bool:
        return self._crew.is_working

    @property
    def trouble(self) -> str:
        return self._jobs.trouble

    def survivors(self) -> str:
        if self._clock() - self._cancelled_at < LONGEST_STOP * self.settings.poll:
            return ""
        ids = ", ".join(job.id for job in self._jobs.tracked())
        return f"These pilots on {self.settings.name} have not ended their tasks: {ids}."

    # Getting pilots, and giving them back

    def _balance(self, now: float) -> None:
        crew, shape, unit = self._crew, self._shape, self.settings.poll
        self._wanted_since = min(self._wanted_since, now) if crew.orders else math.inf
        self._unwanted_since = math.inf if crew.orders else min(self._unwanted_since, now)
        kept = {ticket: it for ticket, it in self._asked.items() if not (it and it.is_dismissed)}
        coming = [ticket for ticket, it in kept.items() if not it or not it.has_come]
        if self.settings.name != ALLOCATION:
            for ticket, pilot in kept.items():
                if self._is_surplus(pilot, now):
                    self._dismiss(ticket)
        if now - self._failed_at > 60 * unit:
            self._failures = min(self._failures, MOST_FAILURES - 1)
        if not crew.orders or (crew.packer.pools and now - self._wanted_since < unit):
            return
        if self._failures >= MOST_FAILURES:
            for ticket in crew.withdraw(crew.orders) if not kept else ():
                crew.records.append(Ended(ticket, cause="rejected", message=self._error))
        elif len(self._asked) < shape.max and not self._is_late(now):
            needed = math.ceil(
                crew.packer.demand(shape.cpus / (shape.gpus or math.inf))
                / (shape.nodes * shape.cpus)
            )
            wanted = min(needed, self.settings.max_queued) - len(coming)
            for _ in range(min(wanted, shape.max - len(self._asked))):
                self._ask()

    def _is_surplus(self, pilot: Pilot | None, now: float) -> bool:
        if not pilot or not pilot.has_come:
            return now - self._unwanted_since > self._shape.idle and not (pilot and pilot.held)
        # With tasks waiting that it cannot take, it is only in the way of one that could.
        is_useless = len(pilot.members) >= self._shape.nodes and self._crew.orders
        idle = now - max(pilot.idle_since, self._wanted_since if is_useless else 0)
        is_free = not pilot.held and self._books.is_committed()
        return is_free and idle > min(
            self._shape.idle, 2 * self.settings.poll if is_useless else math.inf
        )

    def _ask(self) -> None:
        shape, site, ticket = self._shape, self.settings, -1 - int.from_bytes(os.urandom(5))
        arguments = (*self._books.layout, *map(str, (shape.cpus, shape.time, site.file_wait)))
        command = spawning.module_command(site.python or sys.executable, "worker.pilot", *arguments)
        order = Start(ticket, "pilot", 1, 1, tuple(command), nodes=shape.nodes, cards=shape.gpus)
        order.cpus, order.memory, order.seconds = shape.cpus, shape.memory, shape.time
        self._asked[ticket] = None
        self._jobs.send([order])

    def _dismiss(self, ticket: int) -> None:
        pilot = self._asked[ticket]
        if pilot and pilot.is_dismissed:
            return
        if pilot:
            pilot.is_dismissed = True
            if pilot.nodes and not pilot.has_worked and self._crew.orders:
                self._count_failure(f"no waiting task fits on its nodes, which {_sizes(pilot)}")
            self._crew.dismiss(pilot, self._clock())
        self._jobs.cancel([Attempt(ticket, "", "", 0, 0)])

    def _on_end(self, ticket: int, ended: Ended | None) -> None:
        pilot = self._asked.pop(ticket)
        if pilot:
            self._write_off(pilot, ended)
            del self._crew.pilots[pilot.token]
        if pilot and pilot.has_worked:
            self._failures = 0
        elif ended and not (pilot and pilot.is_dismissed):
            self._count_failure(f"{ended.message or 'it ended unused'}{self._said(ended)}")
            if ended.cause == "rejected":
                self._failures, self._error = MOST_FAILURES, ended.message

    def _write_off(self, pilot: Pilot, ended: Ended | None) -> None:
        now, cause = self._clock(), ended and ended.cause
        message = f"its pilot ended while it ran: {(ended and ended.message) or 'it is gone'}"
        for member in self._crew.find_members(pilot, now):
            self._crew.read(member, now, is_old=True)
            self._crew.write_off(
                member, now, "preempted" if cause == "preempted" else "lost", message
            )

    def _count_failure(self, why: str) -> None:
        self._failures, self._failed_at = self._failures + 1, self._clock()
        self._error = f"{MOST_FAILURES} pilots in a row ran no task. Of the last, {why}"

    def _said(self, ended: Ended) -> str:
        logs = filter(None, (getattr(ended, stream) for stream in STREAMS))
        state = self._books.layout.state
        text = b"".join(blobs.read(state, it)[-1500:] for it in logs if blobs.intact(state, it))
        return f". It said:\n{text.decode(errors='replace').strip()}" if text.strip() else ""


def _sizes(pilot: Pilot) -> str:
    node = min(pilot.nodes, key=lambda it: it.cpus)
    return f"have {plural(node.cpus, 'cpu')} and {format_size(node.memory)} of memory"
