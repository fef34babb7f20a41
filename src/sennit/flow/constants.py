"""Noticing that a flow has changed, in place, a value that a task's function uses.

A value is compared at each `add`. Where many tasks in a row use a large one, that would take
longer than they do, so it is then sampled. A change that may lie between samples is refused.
"""

import functools
import pickle
import types
from typing import Any

from sennit.model.errors import UsageError

SMALL = 4096  # bytes; always compared
BUDGET = 64 << 20  # bytes compared of a larger one, since the flow last waited
_FIXED = (
    str,
    bytes,
    int,
    float,
    type,
    types.ModuleType,
    types.FunctionType,
    type(functools.cache(len)),
)


def may_change(value: Any) -> bool:
    return not isinstance(value, _FIXED)


class Watched:
    def __init__(self, name: str | None, value: Any, in_use: set[Watched]) -> None:
        """It joins `in_use` when its owner must `settle` it, before any of its tasks starts."""
        self._name, self._value, self._in_use = name, value, in_use
        self._snapshot, self._length = _snapshot(value), _length(value)
        self._uses, self._is_unchecked = 0, False

    def is_unchanged(self) -> bool:
        if _length(self._value) != self._length:  # so it has changed since the last `add`
            self._is_unchecked = False
            return False
        if (size := len(self._snapshot)) > SMALL:
            self._in_use.add(self)
            self._uses += 1
            if self._uses * size > BUDGET and self._uses.bit_count() > 1:
                self._is_unchecked = True
                return True
        return self._compare()

    def settle(self) -> None:
        if self._is_unchecked and _length(self._value) == self._length:
            self._compare()
        self._uses, self._is_unchecked = 0, False

    def _compare(self) -> bool:
        is_same = _snapshot(self._value) == self._snapshot
        if self._is_unchecked and not is_same:
            raise UsageError(
                f"A flow changed {self._name or 'a variable'} while adding many tasks that use it. "
                "It is too large to compare at each `add`, so Sennit cannot tell which should see "
                "the change. Pass it as an argument, or assign a changed copy."
            )
        self._is_unchecked = False
        return is_same


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list | dict | set) else 0


def _snapshot(value: Any) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception:
        return b""
