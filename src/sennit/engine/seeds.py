"""A seed for each task, which no other task of the run has."""

import functools
import zlib

from sennit.core.history import History
from sennit.model.errors import UsageError
from sennit.model.launch import LARGEST_SEED

KEY = "seeds"  # under which a run keeps its range
_SCATTER = 48271


class Seeds:
    def __init__(self, history: History) -> None:
        self._history = history
        self._first, last = map(int, history.kept.get(KEY, b"1 %d" % LARGEST_SEED).split())
        self._count = last - self._first + 1

    @functools.cached_property
    def _taken(self) -> set[int]:
        return {entry.seed for entry in self._history.entries.values()}

    def new(self, path: str) -> int:
        """From the path, so that the same workflow gives the same results in another directory."""
        first, count, taken = self._first, self._count, self._taken
        if len(taken) >= count and taken.issuperset(range(first, first + count)):
            raise UsageError(f"all {count:,} seeds of the run are taken. Give it more --seeds")
        step = zlib.crc32(path.encode()) * _SCATTER % count
        while (seed := first + step) in taken:
            step = ((step + 1) * _SCATTER if count == LARGEST_SEED else step + 1) % count
        taken.add(seed)
        return seed
