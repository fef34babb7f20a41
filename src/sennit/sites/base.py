"""What the engine needs from a place where tasks run."""

from collections.abc import Sequence
from typing import Protocol

from sennit.model.frames import Start
from sennit.model.records import Attempt, Record


class Site(Protocol):
    cpus: int
    memory: int

    def worker(self) -> str:
        """The worker that takes the next orders. Hiring one adds to the journal."""

    def send(self, orders: Sequence[Start]) -> None:
        """Their attempts must be in the journal already."""

    def cancel(self, attempts: Sequence[Attempt]) -> None: ...

    def recall(self) -> None:
        """Have everything that has not started released."""

    def collect(self) -> Sequence[Record]:
        """What has happened since the last call. The caller journals it before the next."""
