"""What the engine needs from a place where tasks run, and what such a place needs in turn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from sennit.core.history import History
from sennit.model.frames import Start
from sennit.model.layout import Layout
from sennit.model.records import Attempt, Record


class Site(Protocol):
    def worker(self) -> str:
        """The worker that takes the next orders. Hiring one adds to the journal."""

    def send(self, orders: Sequence[Start]) -> None:
        """Their attempts must be in the journal already."""

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        """Those of other sites are ignored."""

    def recall(self) -> None:
        """Have everything that has not started released."""

    def collect(self) -> Sequence[Record]:
        """What has happened since the last call. The caller journals it before the next."""


class Books(NamedTuple):
    layout: Layout
    history: History
    record: Callable[[Record], None]
    commit: Callable[[], None]
    persist: Callable[[], None]  # what was recorded then survives even the death of this host
    is_committed: Callable[[], bool]
    notify: Callable[[str], None]
    check_lease: Callable[[], None]
