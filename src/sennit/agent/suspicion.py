"""The phi accrual failure detector of Hayashibara and others."""

import math
from collections import deque

BEAT = 0.5  # seconds
CONVICTION = 8.0  # a silence so long would come by chance once in 10**8 times
_TOLERATED = 2.0  # seconds of silence that are no evidence at all, as on a busy machine
_LEAST_SPREAD = 0.15
_REMEMBERED = 100  # intervals
_HIGHEST = 99.0


class Suspicion:
    def __init__(self, heard: float) -> None:
        self.heard = heard
        self._intervals = deque([BEAT] * 10, _REMEMBERED)
        self._sum, self._squares = 10 * BEAT, 10 * BEAT**2

    def hear(self, now: float) -> None:
        """An outage says nothing of the usual intervals, so it is left out of them."""
        if self.phi(now) < CONVICTION:
            interval = now - self.heard
            dropped = self._intervals[0] if len(self._intervals) == _REMEMBERED else 0
            self._intervals.append(interval)
            self._sum += interval - dropped
            self._squares += interval**2 - dropped**2
        self.heard = now

    def phi(self, now: float) -> float:
        """Minus the logarithm of the chance that a living agent is silent for this long."""
        if (silence := now - self.heard - _TOLERATED) <= 0:
            return 0.0
        mean = self._sum / len(self._intervals)
        spread = math.sqrt(max(self._squares / len(self._intervals) - mean**2, _LEAST_SPREAD**2))
        chance = math.erfc((silence - mean) / spread / math.sqrt(2)) / 2
        return -math.log10(max(chance, 10**-_HIGHEST))
