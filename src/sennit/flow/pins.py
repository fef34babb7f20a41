"""What earlier commands fixed for parts of the tree: pinned parameters, and merged runs."""

from collections.abc import Callable, Mapping
from typing import Any

from sennit.core.history import History
from sennit.core.lineage import are_namesakes
from sennit.flow.node import Node
from sennit.flow.scope import Scope
from sennit.model.errors import UsageError
from sennit.model.records import Aliased, Entry, Param, Record


def why_frozen(entry: Entry) -> str:
    old = ", ".join(f"{name}={param.text}" for name, param in (entry.pins or {}).items())
    return (
        f"{entry.path} is pinned to {old}, but its flow now hands it the new value, so it cannot "
        f"run again with the old one. `sennit rewind {entry.path}` applies the new value from there"
    )


class Pins:
    def __init__(
        self,
        history: History,
        value_of: Callable[[str, Param], Any],
        record: Callable[[Record], None],
        rehome: Callable[[str, str], None],
    ) -> None:
        self._history, self._value_of, self._record, self._rehome = (
            history,
            value_of,
            record,
            rehome,
        )
        pinned = [entry for entry in history.entries.values() if entry.pins]
        self.any = bool(pinned or history.merges)
        self.taken: set[str] = set()  # made-up paths whose nodes took a pinned one instead
        self.lent: set[str] = set()  # those pinned ones
        self._unclaimed: dict[tuple[str, int], Entry] = {
            (entry.spec.parent, entry.spec.position): entry
            for entry in pinned
            if entry.leeway and entry.spec.kind != "join"
        }

    def scope_for(self, inherited: Scope, path: str) -> Scope:
        """A pinned node keeps the old values. A merged flow brings those that this run lacks."""
        entry, merged = self._history.entries.get(path), self._history.merges.get(path)
        brought = merged.params if merged else {}
        params = {name: value for name, value in brought.items() if name not in inherited.props}
        params |= (entry and entry.pins) or {}
        if not params:
            return inherited
        return inherited.with_parameters(
            {name: self._value_of(name, it) for name, it in params.items()}
        )

    def enter(self, flow: Node) -> None:
        """Only now do we learn which folder a merged flow works in."""
        merged = self._history.merges.get(flow.path)
        if merged and merged.files is not None:
            self._rehome(flow.path, flow.scope.cwd)

    def path_for(self, parent: Node, path: str, added: Mapping[str, Node]) -> str:
        """The new value may be among the arguments that a pinned, unnamed node is named after."""
        assert parent.flow
        entries = self._history.entries
        if path in self.lent:
            raise UsageError(
                f"The new parameters put other unnamed nodes before the pinned {path}, so it "
                "cannot be told from them. Rewind to before it."
            )
        pinned = entries.get(self._history.aliases.get(path, path))
        if pinned is None:
            pinned = self._unclaimed.get((parent.path, len(parent.flow.children)))
        if not pinned or not pinned.pins or pinned.path in added or pinned.path == path:
            return path
        if not are_namesakes(pinned.path, path):
            return path
        if self._history.aliases.get(path) != pinned.path:
            self._record(Aliased(path, pinned.path))
        self.taken.add(path)
        self.lent.add(pinned.path)
        return pinned.path
