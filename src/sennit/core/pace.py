"""How often a scheduler is asked, and how much it is given at once.

Every wait is a multiple of the site's `poll` setting, which is one second by default.
"""

import sys

LONGEST = 60  # between queries while nothing happens, and between tries while they fail
OLDEST_GAP = 10  # between queries while much happens, once the run is no longer young


class Pace:
    def __init__(self, unit: float, now: float) -> None:
        self.unit = unit
        self._born = self._stirred = now
        self._polled = self._submitted = -float("inf")
        self._failures = self._refusals = 0
        self._next_submission = now
        self.most = sys.maxsize  # jobs in the next submission

    def _gap(self, now: float) -> float:
        """Somebody is watching a run that has just begun. One that lasts can afford to wait."""
        return min(max((now - self._born) / 60, self.unit), OLDEST_GAP * self.unit)

    def back_off(self, failures: int) -> float:
        return self.unit * min(2 ** min(failures, 10), LONGEST) if failures else 0

    def stir(self, now: float) -> None:
        """Something has happened, so more may."""
        self._stirred = now

    def may_poll(self, now: float, jobs: int, is_awaited: bool) -> bool:
        """A long listing is dear at both ends, so each thousand jobs adds to the wait."""
        quiet = 0 if is_awaited else (now - self._stirred) / 2
        wanted = min(max(quiet, jobs / 1000 * self.unit), LONGEST * self.unit)
        return now - self._polled >= max(self._gap(now), wanted, self.back_off(self._failures))

    def polled(self, now: float, answered: bool) -> None:
        self._polled = now
        self._failures = 0 if answered else self._failures + 1

    def may_submit(self, now: float) -> bool:
        return now >= self._next_submission

    def accepted(self, now: float, is_last: bool) -> None:
        """After the last of a round, tasks get time to gather into the next array."""
        self._stirred = self._submitted = self._polled = now
        self._refusals = 0
        self.most = min(self.most + self.most // 4 + 1, sys.maxsize)
        self._next_submission = now + (self._gap(now) if is_last else 0)

    def refused(self, now: float, count: int) -> None:
        """An array that would cross a site's limit is refused whole, so a smaller may pass."""
        self.most = max(1, count // 2)
        if count == 1:
            self.unanswered(now)
        else:
            self._next_submission = now + self._gap(now)

    def unanswered(self, now: float) -> None:
        self._refusals += 1
        self._next_submission = now + max(self._gap(now), self.back_off(self._refusals))

    def made_room(self, now: float) -> None:
        self._refusals = 0
        self._next_submission = min(self._next_submission, now + self._gap(now))

    def top_up(self, now: float, queued: int, most: int) -> int:
        """How many more may join a queue. A small shortfall waits a while for a larger array."""
        free = max(0, most - queued)
        is_overdue = now - self._submitted >= OLDEST_GAP * self._gap(now)
        return free if free >= most // 4 or is_overdue else 0
