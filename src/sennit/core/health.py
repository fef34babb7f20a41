"""Telling a bad host from a bad task.

A host is to blame when several different tasks have failed on it in a row, and other hosts complete
their like. While other hosts are only running their like, it is a suspect.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

IN_A_ROW = 3  # different tasks
_STEM = re.compile(r"\s*(\S*(?:python|sh|Rscript|julia|perl)[\d.]*\s+)?\S*")

Standing = Literal["sound", "suspect", "bad"]


def stem_of(command: str | Sequence[str]) -> str:
    """Its program, or the script that an interpreter is given."""
    return _STEM.match(command if isinstance(command, str) else " ".join(command[:2]))[0]  # type: ignore[index]


class Failure(NamedTuple):
    kind: str
    began: float  # by its host's clock; 0 if it never did
    seconds: float


class Health:
    """Of the hosts of one site."""

    def __init__(self) -> None:
        self.failures: dict[str, dict[str, Failure]] = {}  # by host and task, since a like success
        self._completing: dict[str, set[str]] = {}  # by kind: hosts whose latest was a success
        self._buggy: set[str] = set()

    def failed(self, host: str, path: str, failure: Failure) -> None:
        self._completing.get(failure.kind, set()).discard(host)
        if path not in self._buggy:
            self.failures.setdefault(host, {})[path] = failure

    def succeeded(self, host: str, kind: str, began: float) -> None:
        self._completing.setdefault(kind, set()).add(host)
        self.got_going(host, kind, began)

    def got_going(self, host: str, kind: str, began: float) -> None:
        """That clears the host of the like tasks that it had started by then, and failed."""
        if failures := self.failures.get(host):
            left = {
                path: it for path, it in failures.items() if it.kind != kind or it.began > began
            }
            self.failures[host] = left

    def blame(self, path: str, host: str) -> None:
        """The task has failed for its own reasons, so no other host is to blame for it."""
        others = [it for name, it in self.failures.items() if name != host and path in it]
        if others:
            self._buggy.add(path)
            for failures in self.failures.values():
                failures.pop(path, None)

    def is_accused(self, host: str) -> bool:
        return len(self.failures.get(host, ())) >= IN_A_ROW

    def has_rival(self, host: str, kind: str, running: dict[str, set[str]]) -> bool:
        return self._has_witness(host, (*running.get(kind, ()), *self._completing.get(kind, ())))

    def standing(self, host: str, running: dict[str, set[str]]) -> Standing:
        """`running` has the hosts on which each kind of task now runs."""
        failures = self.failures.get(host, {}).values()
        if self._are_borne_out(host, failures, self._completing):
            return "bad"
        return "suspect" if self._are_borne_out(host, failures, running) else "sound"

    def _are_borne_out(
        self, host: str, failures: Collection[Failure], witnesses: dict[str, set[str]]
    ) -> bool:
        if len(failures) < IN_A_ROW:
            return False
        kinds = {it.kind for it in failures}
        backed = {kind for kind in kinds if self._has_witness(host, witnesses.get(kind, ()))}
        return sum(it.kind in backed for it in failures) >= IN_A_ROW

    def _has_witness(self, host: str, others: Iterable[str]) -> bool:
        return any(it != host and not self.is_accused(it) for it in others)
