"""A history, and the records of it that the journal does not have yet."""

from collections.abc import Callable, Sequence

from sennit.core.history import History
from sennit.model.records import Record
from sennit.store.batches import Part, encoded


class Ledger:
    def __init__(self, history: History, write: Callable[[list[Part]], None] | None = None) -> None:
        self.history = history
        self._write = write  # None in a dry run
        self._pending: list[Part] = []
        self.recorded = 0

    def record(self, record: Record) -> None:
        self.record_all((record,))

    def record_all(self, records: Sequence[Record]) -> None:
        if not records:
            return
        if self._write:
            self._pending += encoded(records)  # first, since applying fills them in
        self.recorded += len(records)
        self.history.apply(records)

    @property
    def is_committed(self) -> bool:
        return not self._pending

    def commit(self) -> None:
        """All that was recorded since the last commit is stored whole, or not at all."""
        if self._pending and self._write:
            self._write(self._pending)
            self._pending.clear()
