"""A site where each task is a job of a batch scheduler, and like tasks form an array."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from sennit.core.pace import Pace
from sennit.model.frames import Ended, Released, Start
from sennit.model.records import Attempt, Moved, Record, Settled, Submitted
from sennit.model.sites import AT_SITE, SiteSettings
from sennit.model.units import plural, some
from sennit.sites import script
from sennit.sites.base import Books
from sennit.sites.cancels import Cancels
from sennit.sites.errands import Errands
from sennit.sites.listing import Listing
from sennit.sites.schedulers.base import (
    Busy,
    Job,
    NoAnswer,
    Rejected,
    Request,
    Scheduler,
    TooMany,
    Unfamiliar,
)
from sennit.sites.schedulers.calling import Caller
from sennit.sites.submitting import explain_rejection, request_for, second_best
from sennit.sites.tracked import Tracked
from sennit.sites.troubles import Troubles
from sennit.system import files
from sennit.system.slot import AVOIDS, NEWS, Slot

LONGEST_STOP = 120  # times the site's `poll`
LONGEST_WAIT = 10  # seconds for which a starting or leaving engine waits for a call
MOST_UNFAMILIAR = 3  # refusals in unknown words, by a site that has yet to accept anything
SLOW_ACCOUNTS = 3  # seconds; accounts that take longer are asked only about jobs that went wrong


class BatchSite:
    """All of its state belongs to the engine's thread. Only the scheduler's calls run aside."""

    patience, why_spent = math.inf, ""

    def __init__(
        self,
        books: Books,
        settings: SiteSettings,
        scheduler: Scheduler,
        errands: Errands,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._books, self._layout, self.settings = books, books.layout, settings
        self._scheduler, self._errands, self._clock = scheduler, errands, clock
        self._call, self._called_at = Caller(settings.timeout), 0.0
        self._pace = Pace(settings.poll, clock())
        self._largest_array = scheduler.largest_array
        self._unsent: dict[int, Start] = {}
        self._jobs: dict[int, Tracked] = {}  # by ticket
        self._arrays: dict[str, dict[int, Tracked]] = {}  # by token and index, until they settle
        self._tokens: set[str] = set()
        self._unanswered: set[str] = set()  # tokens that the scheduler may or may not have
        self._waiting: set[Tracked] = set()
        self._closing: set[Tracked] = set()
        self._impatient: dict[int, tuple[Start, float]] = {}  # second bests, and from when
        self._avoided: set[str] = set()
        self._settled: list[str] = []
        self._submitting = ""
        self._has_accepted = self._accounts_are_slow = False
        self._unfamiliar: list[str] = []
        self._cancelled_at = 0.0
        self._records: list[Record] = []
        self._troubles = Troubles(settings.name, books.notify)
        self._cancels = Cancels(
            lambda ids: scheduler.cancel(ids, self._call),
            errands.beside(),
            self._pace,
            self._troubles,
        )

    def adopt(self, submission: Submitted) -> None:
        for job in self._track(submission, 0):
            self._read(job)
        if not submission.jobs:
            self._unanswered.add(submission.token)
        self._settle(submission.token)

    def _track(self, submission: Submitted, seconds: float) -> list[Tracked]:
        token = submission.token
        array = self._arrays[token] = {
            number: Tracked(Slot(self._layout, token, number), attempt, self.settings, seconds)
            for number, attempt in enumerate(map(self._attempt, submission.tickets))
            if attempt
        }
        for number, id in enumerate(submission.jobs):
            if number in array:
                array[number].id = array[number].id or id
        self._tokens.add(token)
        self._jobs.update((job.ticket, job) for job in array.values())
        self._waiting.update(job for job in array.values() if job.is_waiting)
        return list(array.values())

    def _attempt(self, ticket: int) -> Attempt | None:
        return self._books.history.live.get(ticket)

    def _largest(self) -> int:
        return min(self._largest_array, self._pace.most)

    # What the engine asks

    def worker(self) -> str:
        return AT_SITE + self.settings.name

    def window(self) -> int:
        """How many tasks it may hold now. Any that is queued may start, so all count as running."""
        held, queued = len(self._jobs) + len(self._unsent), len(self._waiting) + len(self._unsent)
        more = self._pace.top_up(self._clock(), queued, self.settings.max_queued)
        return min(held + more, self.settings.max_running)

    def send(self, orders: Sequence[Start]) -> None:
        self._unsent.update((order.ticket, order) for order in orders)
        self._errands.wake()

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        self._books.check_lease()  # a job that we think idle may be working for the next owner
        self.release_unsent([it.ticket for it in attempts])
        for job in filter(None, (self._jobs.get(it.ticket) for it in attempts)):
            job.cancelled, job.revoked = True, not job.began and job.revoke()
            self._closing.add(job)
            self._cancels.add([job.id])
            self._cancelled_at = self._clock()
        self._errands.wake()

    def avoid(self, hosts: set[str]) -> None:
        self._avoided = hosts

    def recall(self) -> None:
        """It does not wait for the scheduler, whose being down may be the very reason."""
        self.release_unsent(list(self._unsent))
        for job in [job for job in self._waiting if not job.began and job.revoke()]:
            self._cancels.add([job.id])
            self._close(job, Released([job.ticket]))
        self._errands.wake()

    def release_unsent(self, tickets: Iterable[int] | None = None) -> None:
        chosen = list(self._unsent) if tickets is None else tickets
        if released := [ticket for ticket in chosen if self._unsent.pop(ticket, None)]:
            self._records.append(Released(released))

    def collect(self) -> Sequence[Record]:
        if self._settled and not self._records and self._books.is_committed():
            self._books.persist()  # their folders hold the only other copy of their endings
            folders, self._settled = [self._layout.at("jobs", it) for it in self._settled], []
            self._errands.aside(lambda: files.remove_trees(folders))
        self._errands.finish()
        self._cancels.finish()
        self._read_news()
        self._conclude()
        self._settle_for_less()
        self._cancels.call_if_due(self._clock())
        if not self._errands.is_busy:
            self._call_scheduler()
        records, self._records = self._records, []
        return records

    @property
    def is_calling(self) -> bool:
        return self._errands.is_busy and self._clock() - self._called_at < LONGEST_WAIT

    @property
    def has_jobs(self) -> bool:
        return bool(self._jobs)

    def leave(self) -> None:
        self.release_unsent()

    @property
    def is_leaving(self) -> bool:
        """Jobs that were taken back do nothing if they start, but should not stay in the queue."""
        is_due = self._cancels.due or (self._submitting and self.is_calling)
        return bool(is_due) and not self._cancels.is_hopeless

    @property
    def trouble(self) -> str:
        """Safe from any thread."""
        return str(self._troubles)

    def survivors(self) -> str:
        """Names the jobs that were cancelled in vain, once it is time to give up on them."""
        is_late = self._clock() - self._cancelled_at > LONGEST_STOP * self.settings.poll
        if not is_late and not self._cancels.is_hopeless:
            return ""
        ids = some([job.id or job.slot.token for job in self._jobs.values()], 200)
        return f"These jobs may still be alive on {self.settings.name}: {ids}. {self.trouble}"

    # The jobs' own reports

    def _read_news(self) -> None:
        for name in files.listing(self._layout.at("jobs", NEWS)) if self._jobs else ():
            token, _, number = name.partition(".")
            if token in self._tokens and number.isdigit():
                files.remove(self._layout.at("jobs", NEWS, name))
                self._on_news(token, int(number))

    def _on_news(self, token: str, number: int) -> None:
        if job := self._arrays.get(token, {}).get(number):
            self._read(job)
            if not job.began:  # its setup may have failed
                self._closing.add(job)
            self._pace.stir(self._clock())

    def _read(self, job: Tracked) -> None:
        self._records += job.read(self._clock())
        if not job.is_waiting:
            self._waiting.discard(job)
        if job.record:
            self._closing.add(job)

    def _conclude(self) -> None:
        now = self._clock()
        for job in sorted(self._closing, key=lambda it: it.ticket):
            if job.revoked:
                if job.gone_since is not None or job.id not in self._cancels.due:
                    self._close(job, Released([job.ticket]))
            elif job.ending(now):
                self._read(job)  # it may have ended, or started again, since it was last read
                if (ending := job.ending(now)) and (job.revoke() or job.is_long_gone(now)):
                    if job.seen and job.seen.state == "broken":
                        self._cancels.add([job.id])
                    self._close(job, ending)
                    self._pace.made_room(now)
            elif not job.record and job.gone_since is None and not job.cancelled:
                self._closing.discard(job)

    def _settle_for_less(self) -> None:
        now = self._clock()
        for ticket in [it for it, (_, deadline) in self._impatient.items() if deadline <= now]:
            order, job = self._impatient.pop(ticket)[0], self._jobs.get(ticket)
            if job and not (job.began or job.cancelled) and job.revoke():
                self._cancels.add([job.id])
                self._close(job, None)
                self._unsent[ticket] = order

    def _close(self, job: Tracked, report: Ended | Released | None) -> None:
        self._records += filter(None, [report])
        job.spool.report_damage(self._books.notify)
        del self._jobs[job.ticket], self._arrays[job.slot.token][job.slot.number]
        self._waiting.discard(job)
        self._closing.discard(job)
        self._impatient.pop(job.ticket, None)
        self._settle(job.slot.token)

    def _settle(self, token: str) -> None:
        if token != self._submitting and self._arrays.get(token) == {}:
            del self._arrays[token]
            self._unanswered.discard(token)
            self._records.append(Settled(token))
            self._settled.append(token)

    # The scheduler

    def _call_scheduler(self) -> None:
        now, pace = self._clock(), self._pace
        self._called_at = now
        is_awaited = bool(self._unanswered) or any(job.awaits_scheduler for job in self._closing)
        if self._unsent and not self._unanswered and pace.may_submit(now):
            self._submit()
        elif self._jobs and pace.may_poll(now, len(self._jobs), is_awaited):
            self._poll()

    def _submit(self) -> None:
        site, most = self.settings, self._largest()
        request, orders = request_for(site, self._unsent.values(), most, self._avoided)
        token = request.token
        submission = Submitted(token, site.name, site.scheduler, [it.ticket for it in orders])
        self._books.check_lease()
        folder = script.write(self._layout, token, site, self._scheduler, orders)
        if request.avoid:
            files.replace(f"{folder}/{AVOIDS}", b"")
        self._books.record(submission)
        self._books.persist()  # from here on, any engine can find the jobs by their token
        for order in orders:
            del self._unsent[order.ticket]
            if fallback := second_best(site, request, order):
                self._impatient[order.ticket] = fallback[0], self._clock() + fallback[1]
        self._track(submission, request.seconds)
        self._submitting = token

        def then(answer: list[str] | Exception) -> None:
            self._submitting = ""
            if isinstance(answer, list) and len(answer) == len(orders):
                self._on_accepted(submission, answer)
            elif isinstance(answer, Busy | Rejected):
                self._on_refused(request, orders, answer)
            else:
                self._unanswered.add(token)
                if isinstance(answer, Unfamiliar):
                    self._unfamiliar.append(explain_rejection(site, request, answer))
                self._pace.unanswered(self._clock())
                self._troubles.note(
                    "submit", "gave no job id, so we look for the jobs by name", answer
                )
            self._settle(token)

        self._errands.run(
            lambda: self._scheduler.submit(request, Caller(site.timeout, folder)), then
        )

    def _on_accepted(self, submission: Submitted, ids: list[str]) -> None:
        array, self._has_accepted = self._arrays[submission.token], True
        for number, job_id in enumerate(ids):
            if job := array.get(number):
                job.id = job.id or job_id
            if not job or job.cancelled:
                self._cancels.add([job_id])
        self._records.append(replace(submission, jobs=ids))
        self._pace.accepted(self._clock(), is_last=not self._unsent)
        self._troubles.clear("submit")

    def _on_refused(self, request: Request, orders: list[Start], error: Busy | Rejected) -> None:
        may_pass = isinstance(error, Busy) or (isinstance(error, TooMany) and request.count > 1)
        if not may_pass and (request.near or request.avoid):  # it may be those that it minds
            orders = [replace(it, near="", anywhere=not request.near) for it in orders]
        may_pass |= bool(request.near or request.avoid)
        message, again = explain_rejection(self.settings, request, error), {}
        for number, job in list(self._arrays[request.token].items()):
            if job.began or not job.revoke():  # it has started, whatever the scheduler says
                self._unanswered.add(request.token)
            elif job.cancelled:
                self._close(job, Released([job.ticket]))
            elif may_pass:
                again[job.ticket] = orders[number]
                self._close(job, None)
            else:
                self._close(job, Ended(job.ticket, cause="rejected", message=message))
        self._unsent = again | self._unsent
        if isinstance(error, Busy):
            self._pace.refused(self._clock(), request.count)
            self._troubles.note("submit", "takes no more jobs for now, so the rest wait", error)
        elif isinstance(error, TooMany) and request.count > 1:
            self._largest_array = request.count // 2

    def _poll(self) -> None:
        asked = [(job, job.began) for job in self._jobs.values()]
        known = {job.slot: job.id for job, _ in asked if job.id}
        spared = {
            job.slot for job in self._closing if self._accounts_are_slow and job.has_succeeded
        }
        tokens = frozenset(self._tokens)

        def ask() -> Listing:
            listing = Listing(self._scheduler.poll(list(known.values()), self._call), tokens)
            gone = [id for it, id in known.items() if not listing.find(id, it) and it not in spared]
            if gone:
                began = self._clock()
                with contextlib.suppress(NoAnswer):  # a site need keep no accounts
                    listing.add(self._scheduler.explain(gone, self._call))
                self._accounts_are_slow = self._clock() - began > SLOW_ACCOUNTS
            return listing

        def then(answer: Listing | Exception) -> None:
            self._pace.polled(self._clock(), isinstance(answer, Listing))
            if isinstance(answer, Listing):
                # What it says of a job that has started since may be from before that start.
                current = [job for job, began in asked if job.began == began]
                self._on_listing(answer, [job for job in current if job.ticket in self._jobs])
            error = answer if isinstance(answer, Exception) else None
            self._troubles.note("poll", "does not answer, so jobs are left as they are", error)

        self._errands.run(ask, then)

    def _on_listing(self, listing: Listing, jobs: list[Tracked]) -> None:
        notes: dict[str, list[str]] = {}
        for job in jobs:
            seen, note = listing.find(job.id, job.slot), job.note
            if not seen or seen != job.seen or not (job.began or job.is_waiting):
                self._on_seen(job, seen)
                if job.note != note and job.is_waiting:
                    notes.setdefault(job.note, []).append(job.attempt.path)
        self._records += [Moved("queued", paths, note) for note, paths in notes.items()]
        for token in self._unanswered & self._arrays.keys():
            submission, array = self._books.history.submissions[token], self._arrays[token]
            ids = [array[it].id if it in array else "" for it in range(len(submission.tickets))]
            self._records.append(replace(submission, jobs=ids))
            self._troubles.clear("submit")
        self._unanswered.clear()
        self._cancels.add(
            it.id for it in listing.alive() if it.index not in self._arrays.get(it.token, ())
        )
        self._troubles.note("stuck", "cannot start some jobs", self._reasons("stuck"))
        self._troubles.note("queued", "has jobs waiting", self._reasons("queued"))

    def _on_seen(self, job: Tracked, seen: Job | None) -> None:
        before, now = job.seen, self._clock()
        if not seen or seen.state not in ("queued", "stuck"):
            self._read(job)
        if not seen and not job.id and job.revoke():  # the submission never arrived
            self._close(job, self._undelivered(job.ticket))
            return
        self._has_accepted = True
        if seen and job.cancelled and not job.id:
            self._cancels.add([seen.id])
        job.see(seen, now)
        if job.gone_since is not None:
            self._closing.add(job)
        (self._waiting.add if job.is_waiting else self._waiting.discard)(job)
        if not before or not seen or seen.state != before.state:
            self._pace.stir(now)

    def _undelivered(self, ticket: int) -> Ended | Released:
        """Once a site has worked, a strange refusal is taken for an outage, not a wrong setting."""
        if self._has_accepted or len(self._unfamiliar) < MOST_UNFAMILIAR:
            return Released([ticket])
        return Ended(ticket, cause="rejected", message=self._unfamiliar[-1])

    def _reasons(self, state: str) -> str | None:
        seen = (job.seen for job in self._waiting if job.seen and job.seen.state == state)
        counts = Counter(it.reason for it in seen if it.reason).most_common()
        return some([f"{reason} ({plural(count, 'job')})" for reason, count in counts]) or None
