"""The jobs that are still to be cancelled. They go in batches, and behind no other call."""

from collections.abc import Callable, Iterable, Sequence

from sennit.core.pace import Pace
from sennit.sites.errands import Errands
from sennit.sites.troubles import Troubles

MOST_FAILURES = 3  # calls in a row, after which a stopping engine gives up


class Cancels:
    def __init__(
        self,
        cancel: Callable[[Sequence[str]], None],
        errands: Errands,
        pace: Pace,
        troubles: Troubles,
    ) -> None:
        self._cancel, self._errands, self._pace, self._troubles = cancel, errands, pace, troubles
        self.due: set[str] = set()
        self._calling: list[str] = []
        self._failures, self._called_at = 0, 0.0

    def add(self, ids: Iterable[str]) -> None:
        self.due.update(filter(None, ids))

    @property
    def is_hopeless(self) -> bool:
        return self._failures >= MOST_FAILURES

    def finish(self) -> None:
        self._errands.finish()

    def call_if_due(self, now: float) -> None:
        is_rested = now >= self._called_at + self._pace.back_off(self._failures)
        if self.due and is_rested and not self._errands.is_busy:
            self._calling, self._called_at = sorted(self.due), now
            self._errands.run(lambda: self._cancel(self._calling), self._on_answer)

    def _on_answer(self, error: Exception | None) -> None:
        self._troubles.note("cancel", "could not cancel jobs", error)
        self._failures = self._failures + 1 if error else 0
        if not error:
            self.due.difference_update(self._calling)
