"""Whether a failed task gets another attempt, and with how much. All counting is here."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from sennit.model.records import Attempt, Spec

T = TypeVar("T", int, float)
MOST_LOSSES = 3
_FINAL = ("missing-input", "rejected")


def failures(attempts: Sequence[Attempt]) -> Counter[str]:
    """By cause, since the task was last started afresh, as by another `sennit run`."""
    causes: Counter[str] = Counter()
    for attempt in reversed(attempts):
        if attempt.ended and attempt.ended.cause:
            causes[attempt.ended.cause] += 1
        if attempt.purpose != "retry":
            break
    return causes


def may_retry(attempts: Sequence[Attempt], spec: Spec, retries: int) -> bool:
    """A few losses are not the task's fault, and a list of limits brings its own attempts."""
    causes = failures(attempts)
    if any(causes[cause] for cause in _FINAL):
        return False
    causes["lost"] = max(0, causes["lost"] + causes.pop("preempted", 0) - MOST_LOSSES)
    for cause, amounts in (("timeout", spec.time), ("memory", spec.memory)):
        causes[cause] -= min(causes[cause], max(0, len(amounts) - 1))
    return causes.total() <= retries


def granted(amounts: tuple[T, ...], exceeded: int) -> T:
    """The memory or time for an attempt, after so many attempts have run out of it."""
    return amounts[min(exceeded, len(amounts) - 1)] if amounts else 0
