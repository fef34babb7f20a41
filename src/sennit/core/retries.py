"""Whether a failed task gets another attempt, and with how much. All counting is here."""

from collections import Counter
from collections.abc import Iterator, Sequence

from sennit.model.frames import Ended
from sennit.model.records import Attempt, Spec

MOST_LOSSES = 3
_FINAL = ("missing-input", "rejected")


def _counted(attempts: Sequence[Attempt]) -> Iterator[Ended]:
    """The failures since it was last started afresh, as by another `sennit run`, latest first."""
    for attempt in reversed(attempts):
        if attempt.ended and attempt.ended.cause and not attempt.excused:
            yield attempt.ended
        if attempt.purpose != "retry":
            break


def failures(attempts: Sequence[Attempt]) -> Counter[str]:
    return Counter(str(it.cause) for it in _counted(attempts))


def may_retry(attempts: Sequence[Attempt], spec: Spec, retries: int) -> bool:
    """A few losses are not the task's fault. A list of limits, or a rule, brings more attempts."""
    causes, by_rule = Counter[str](), Counter[str]()
    for ended in _counted(attempts):
        found = ended.findings if ended.cause != "transfer" else None
        if ended.cause in _FINAL or (found and found.verdict == "fail"):
            return False
        if found and by_rule[found.rule] < found.retries:
            by_rule[found.rule] += 1
        else:
            causes[str(ended.cause)] += 1
    causes["lost"] = max(0, causes["lost"] + causes.pop("preempted", 0) - MOST_LOSSES)
    for cause, amounts in (("timeout", spec.time), ("memory", spec.memory)):
        causes[cause] -= min(causes[cause], max(0, len(amounts) - 1))
    return causes.total() <= retries


def granted[T: (int, float)](amounts: tuple[T, ...], exceeded: int) -> T:
    """The memory or time for an attempt, after so many attempts have run out of it."""
    return amounts[min(exceeded, len(amounts) - 1)] if amounts else 0
