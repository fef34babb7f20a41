"""One batch job, and what its own reports and its scheduler's words add up to.

The job's record says how the task ended. The scheduler overrules it only by saying that it killed
the job, since a task may take a signal, or lose a process, and still exit with 0.
"""

import contextlib

from msgspec.structs import replace

from sennit.model.frames import Closed, Ended, Released, Started
from sennit.model.records import Attempt, Record, Requeued
from sennit.model.sites import SiteSettings
from sennit.model.states import Cause
from sennit.sites.schedulers.base import Job
from sennit.sites.visibility import once_visible
from sennit.system.slot import ENGINE, Slot, pulse, starts_in

# Waits, in multiples of the site's `poll`:
FOR_RECORD = 5  # of a job that the scheduler says has ended
FOR_EXPLANATION = 20  # of a job that has merely vanished; accounting lags
FOR_CONFIRMATION = 30  # of a record, by a scheduler that is down or slow to clean up
MISSED_BEATS = 3  # of a job that the scheduler no longer lists, and that may be alive all the same

_KILLED = {
    "timeout": "ran past its time limit",
    "memory": "ran out of memory",
    "preempted": "was preempted",
    "lost": "was lost",
}


class Tracked:
    def __init__(self, slot: Slot, attempt: Attempt, site: SiteSettings, seconds: float) -> None:
        self.slot, self.attempt, self.ticket = slot, attempt, attempt.ticket
        self._site, self._seconds = site, seconds
        self.id, self.spool = attempt.job, slot.tail()
        self.seen: Job | None = None  # what the scheduler last said
        self.gone_since: float | None = None
        self.cancelled = self.revoked = False
        self.began = attempt.began  # of its latest start
        self.record: Ended | Released | None = None  # of that start
        self._starts = self._beats = 0
        self._heard = self._beat_at = 0.0
        self._late_since: float | None = None

    def read(self, now: float) -> list[Record]:
        """What is new in its reports. Reading them again, even in a later engine, adds nothing."""
        self.spool = self.slot.tail()
        reports, news = self.spool.read(), list[Record]()
        record: Ended | Released | None = None
        is_news = not self.began
        for report in reports:
            if type(report) is Started:
                if is_news:
                    news += [Requeued(self._requeued(record))] if self.began else []
                    news.append(report)
                    self.began, self.id = report.time, report.job
                    self.seen = self.gone_since = None
                is_news |= report.time == self.began
                record = None
            elif type(report) is Ended:
                record = report
            elif type(report) is Released:
                record = self._requeued(record) if self.began else report
        if record != self.record:
            self._heard = now
        if (beats := sum(type(report) is Closed for report in reports)) != self._beats:
            self._beats, self._beat_at = beats, now
        self.record, self._starts = record, starts_in(reports)
        return news

    def _requeued(self, record: Ended | Released | None) -> Ended:
        return self._overruled(record, "preempted", f"its job {self.id} was requeued")

    def see(self, seen: Job | None, now: float) -> None:
        """A job that the scheduler has forgotten keeps the ending that it was last seen with."""
        self.id = seen.id if seen else self.id or self.slot.claimant(0)
        self.seen = seen or (self.seen if self.gone_since is not None else None)
        if seen and seen.state not in ("ended", "broken"):
            self.gone_since = None
        elif self.gone_since is None:
            self.gone_since = now

    @property
    def note(self) -> str:
        """Why it waits, to follow "its job 12"."""
        seen = self.seen
        if not seen or not self.is_waiting or not (seen.reason or self.began):
            return ""
        what = "was requeued" if self.began else "waits in the queue"
        what = "cannot start" if seen.state == "stuck" else what
        return f"{what}: {seen.reason}" if seen.reason else what

    def revoke(self) -> bool:
        """Make sure that it does not start again. False if it just has."""
        return self.slot.claim(self._starts, ENGINE)

    def is_long_gone(self, now: float) -> bool:
        return self.gone_since is not None and now - self.gone_since >= self._site.file_wait

    @property
    def has_succeeded(self) -> bool:
        """By its own account."""
        return type(self.record) is Ended and self.record.succeeded

    @property
    def is_waiting(self) -> bool:
        """In the queue, for its first start or after being requeued."""
        if self.seen:
            return self.seen.state in ("queued", "stuck")
        return not self.began and self.gone_since is None

    @property
    def awaits_scheduler(self) -> bool:
        return self._late_since is None and (self.cancelled or not self.is_waiting or not self.seen)

    def ending(self, now: float) -> Ended | Released | None:
        """None until it is certain, and its files can be seen from here."""
        record = self.record
        if type(record) is Released:
            return record
        assert not isinstance(record, Released)
        if self.cancelled and record and record.stopped:
            return record
        if not self.began and (failed := self._failed_to_start()):
            return failed
        if self.gone_since is not None:
            ended = self._explained(record, now - self.gone_since, now - self._beat_at)
        elif record and not record.stopped and not self.is_waiting:
            ended = record if now - self._heard >= FOR_CONFIRMATION * self._site.poll else None
        else:
            ended = None
        return self._once_visible(ended, now) if ended and ended.succeeded else ended

    def _explained(self, record: Ended | None, waited: float, silence: float) -> Ended | None:
        seen, unit = self.seen, self._site.poll
        was_killed = not record or record.stopped or record.cause == "signal"
        if not seen and was_killed and waited < FOR_EXPLANATION * unit and not self.cancelled:
            return None
        may_be_alive = self.began and not (seen or record or self.cancelled)
        if may_be_alive and min(waited, silence) < MISSED_BEATS * pulse(self._beats):
            return None
        if not record:
            is_on_its_way = not self.began and not self.revoke()
            patience = self._site.file_wait if is_on_its_way else FOR_RECORD * unit
            if waited < patience and (self.began or is_on_its_way):
                return None
        cause = seen and (seen.cause or ("rejected" if seen.state == "broken" else None))
        if record and not cause and not record.stopped:
            return record
        if self.cancelled:
            return replace(
                self._overruled(record, "lost", "it was stopped"), cause=None, stopped=True
            )
        # A job that was killed outright lasted at most until its next heartbeat was due.
        lasted = record.seconds if record else sum(map(pulse, range(self._beats + 1)))
        if (
            not cause
            and (record or may_be_alive)
            and self._seconds
            and lasted >= 0.9 * self._seconds
        ):
            cause = "timeout"  # for want of accounting
        return self._overruled(record, cause or "lost", self._story(cause or "lost"))

    def _story(self, cause: Cause) -> str:
        words = f" ({self.seen.reason})" if self.seen and self.seen.reason else ""
        story = f"its job {self.id} {_KILLED.get(cause, 'cannot run')}{words}"
        if self.began or cause != "lost":
            return story
        return f"{story} before it started the task{self._output()}"

    def _overruled(self, record: Ended | Released | None, cause: Cause, message: str) -> Ended:
        ended = record if isinstance(record, Ended) else Ended(self.ticket, self.began)
        host = self.seen.host if self.seen else ""
        return replace(ended, cause=cause, message=message, stopped=False, result=b"", host=host)

    def _failed_to_start(self) -> Ended | None:
        try:
            with open(self.slot.file("failed")) as file:
                words = file.read().split()
            status, line = map(int, words[:2])
        except FileNotFoundError, ValueError:
            return None
        site = self._site
        setting = "setup" if line else "python"
        place = f" ({site.places[setting]})" if setting in site.places else ""
        what = f"line {line} of the site's setup" if line else "starting Python on the node"
        message = f"{what}{place} failed with status {status}{self._output()}"
        return Ended(
            self.ticket, exit_code=status, cause="exit", message=message, host="".join(words[2:3])
        )

    def _output(self) -> str:
        with contextlib.suppress(OSError), open(self.slot.file("log"), errors="replace") as log:
            if text := log.read()[-1000:].strip():
                return f". The job said:\n{text}"
        return ""

    def _once_visible(self, ended: Ended, now: float) -> Ended | None:
        since = now if self._late_since is None else self._late_since
        seen = once_visible(self.slot.layout, ended, now - since, self._site.file_wait)
        self._late_since = None if seen and since == now else since
        return seen
