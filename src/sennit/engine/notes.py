"""Keeping the journal's picture of the tree up to date. What has not changed is not written."""

import operator

import msgspec

from sennit.engine.ledger import Ledger
from sennit.flow.node import Node
from sennit.flow.tree import Tree
from sennit.model.records import Added, Code, Moved, Record, Spec
from sennit.model.states import FINISHED, State

_path = operator.attrgetter("path")


def spec_of(node: Node) -> Spec:
    scope = node.scope
    spec = Spec(
        node.kind,
        node.parent.path,
        node.position,
        node.recipe,
        tuple(map(_path, node.after)) if node.after else (),
        node.base.path if node.base else None,
        scope.cpus,
    )
    if not scope.is_plain:
        spec.memory, spec.time = scope.memory, scope.time
        spec.site, spec.gpus = scope.site, scope.gpu.count if scope.gpu else 0
        spec.scan, spec.has_scratch = scope.scan, scope.scratch is not None
    if node.files:
        spec.inputs, spec.outputs = node.files.inputs, node.files.outputs
        spec.logs = tuple(filter(None, node.files.streams[1:]))
        spec.producers = tuple(map(_path, node.dependencies[len(node.after) :]))
    elif node.kind == "watch" and node.work.producer:
        spec.producers = (node.work.producer.path,)
    elif node.flow and scope.limits != node.parent.scope.limits:
        spec.limit = scope.limits[-1].most
    return spec


class Notes:
    def __init__(self, tree: Tree, ledger: Ledger) -> None:
        self._tree, self._ledger, self._history = tree, ledger, ledger.history
        self.outdated: dict[Node, str] = {}  # a partial run used their old results
        self.remarks: list[Moved] = []

    def note_code(self, node: Node) -> None:
        if node.recipe.code not in self._history.code:
            self._ledger.record(Code(node.recipe.code, node.work.function.parts))

    def flush(self) -> None:
        entries, changed = self._history.entries, self._tree.graph.changed
        records: list[Record] = []
        moves: dict[State, list[str]] = {}
        for node in dict.fromkeys(changed):
            entry = entries.get(node.path)
            state: State = "waiting" if node in self.outdated else node.state
            if node.flow and node.failure:
                self.remarks.append(Moved(state, [node.path], node.failure.message))
            if not node.noted:
                node.noted, spec = True, spec_of(node)
                if entry is None or entry.spec != spec or entry.shelved:
                    records.append(Added(node.path, spec, state))
                    continue
            is_explained = entry and (entry.cause or (node.flow and entry.note))
            if entry and (entry.state != state or is_explained) and not entry.live:
                moves.setdefault(state, []).append(node.path)
        changed.clear()
        records += [Moved(state, paths) for state, paths in moves.items()]
        self._ledger.record_all(records + [it for it in self.remarks if self._holds(it)])
        self.remarks.clear()
        for node, caught in self._tree.caught.items():
            entry = entries.get(node.path)
            if entry and entry.attempts and entry.caught != caught and not entry.cause:
                self._ledger.record(msgspec.structs.replace(entry, caught=caught))
        self._tree.caught.clear()

    def _holds(self, remark: Moved) -> bool:
        """Why a node waits is of no use if it has finished since."""
        node = self._tree.nodes[remark.paths[0]]
        return remark.state in FINISHED or node.state not in FINISHED or node in self.outdated
