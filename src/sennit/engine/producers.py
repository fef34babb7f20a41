"""Edges made by files: a task depends on the producers of its inputs."""

import itertools
import time
from collections.abc import Iterator
lazy import graphlib

from sennit.core.graph import Ancestry
from sennit.core.history import outcome
from sennit.engine.disk import Disk
from sennit.flow.node import Node
from sennit.flow.tree import Tree
from sennit.model.errors import UsageError
from sennit.model.frames import ABSENT
from sennit.model.layout import folders_above
from sennit.model.states import FINISHED, TASKS
from sennit.model.units import some
lazy from sennit.engine.arrivals import Arrivals


class Producers:
    def __init__(self, tree: Tree, disk: Disk) -> None:
        self._tree, self._disk, self._history = tree, disk, tree.history
        self.ancestry: Ancestry[Node] = Ancestry()
        self._writers: dict[str, list[Node]] = {}  # by the output that they declare
        self._below: dict[str, list[Node]] = {}  # by each folder above that
        self._recorded_below: dict[str, list[str]] | None = None
        self.awaiting: dict[Node, tuple[str, float | None]] = {}  # an input, and until when
        self._awaited: dict[str, list[Node]] = {}
        self._given_up: dict[Node, set[str]] = {}

    def declare(self, node: Node) -> list[Node]:
        """Returns the nodes that were waiting for such a writer."""
        assert node.files
        freed = []
        for output in node.files.outputs:
            self._writers.setdefault(output, []).append(node)
            above = folders_above(output)
            for folder in above:
                self._below.setdefault(folder, []).append(node)
            for name in (output, *above) if self._awaited else ():
                freed += [it for it in self._awaited.pop(name, ()) if self.awaiting.pop(it, None)]
        return freed

    def writers(self, name: str) -> list[Node]:
        """Of the file itself, or of a folder that holds it."""
        found = self._writers.get(name, [])
        for folder in folders_above(name) if "/" in name else ():
            found = found + self._writers.get(folder, [])
        return found

    def declared(self) -> list[str]:
        return list(itertools.islice(self._writers, 2000))

    def writers_below(self, folder: str) -> list[Node]:
        return self._below.get(folder, [])

    def link(self, node: Node) -> bool:
        """Add the edges. False if the node must wait, for a producer or for a missing file."""
        assert node.files
        if node.kind == "look":
            return True
        producers: dict[Node, None] = {}
        unclear = None
        for name in node.files.inputs:
            found = self._producers(node, name)
            if len(found) > 1:
                unclear = unclear or (name, found)
                continue
            below = self._not_following(node, self._below[name]) if name in self._below else ()
            producers.update(dict.fromkeys([*found, *below]))
            if not found and self._must_await(node, name, bool(below)):
                return False
        for known in node.dependencies:
            producers.pop(known, None)
        if producers:
            self._tree.graph.link(node, list(producers))
            self._tree.graph.changed.append(node)
            node.noted = False
            if node.origins:
                self._tree.ready.append(node)
            # With these among its dependencies, the latest writer of another input may differ.
            return not (node.origins or node.pending) and (not unclear or self.link(node))
        if unclear:
            raise UsageError(
                f"{node.path} reads {unclear[0]}, which {some([it.path for it in unclear[1]])} all "
                "write. Say which version it needs, by awaiting that task or naming it in `after`."
            )
        return True

    def due_from_client(self, node: Node, arrivals: Arrivals) -> list[str]:
        def is_made_here(name: str) -> bool:
            writers = self._not_following(node, self.writers(name))
            return bool(writers) or self._expects_writer(node, name)

        if node.kind == "look" and node.work.action == "glob":
            return arrivals.unlisted_for(node.work.source, node.scope.cwd)
        if node.kind == "watch":
            return [] if node.work.producer else arrivals.due(node.work.file, is_made_here)
        inputs = (*node.files.inputs, *node.files.fetched) if node.files else ()
        return [file for name in inputs for file in arrivals.due(name, is_made_here)]

    def _producers(self, node: Node, name: str) -> list[Node]:
        """Its latest writer among the node's dependencies, or else all that could be meant."""
        writers = self.writers(name)
        if len(writers) > 1:
            finished = [it for it in writers if it.state in FINISHED]
            for writer in sorted(finished, key=lambda it: it.order, reverse=True):
                if self.ancestry.precedes(writer, node):
                    # A failure that the flow went on from wrote nothing to go by.
                    if writer.state == "done":
                        return [writer]
                    writers = [it for it in writers if it is not writer]
        if (
            len(writers) == 1
            and self._disk.signature(name) == ABSENT
            and name not in self._history.placed
        ):
            return [it for it in writers if it is not node]  # if it follows, that is a cycle
        return self._not_following(node, writers)

    def _not_following(self, node: Node, writers: list[Node]) -> list[Node]:
        """A writer that comes after the node rewrites what it reads, and does not produce it."""
        others = [it for it in writers if it is not node and not it.cancelled]
        if any(it.pending for it in others):
            following = set(_followers(node))
            return [it for it in others if it not in following]
        return others

    def _must_await(self, node: Node, name: str, has_writers: bool) -> bool:
        if node.kind not in TASKS or name in self._given_up.get(node, ()):
            return False
        deadline = None
        if not self._expects_writer(node, name):
            placed = self._history.placed.get(name)
            if has_writers or self._disk.signature(name) != ABSENT or (placed and placed.source):
                return False
            if node.scope.wait is not None:
                deadline = time.monotonic() + node.scope.wait
        self.awaiting[node] = name, deadline
        for key in (name, *folders_above(name)[:-1]):
            self._awaited.setdefault(key, []).append(node)
        return True

    def _expects_writer(self, node: Node, name: str) -> bool:
        """Last time a task made this file, and its flow has not got as far as adding it yet."""
        if self._recorded_below is None:
            self._recorded_below = {}
            for file in self._history.placed:
                for folder in folders_above(file):
                    self._recorded_below.setdefault(folder, []).append(file)
        before = outcome(self._history.entries.get(node.path))
        for file in (name, *self._recorded_below.get(name, ())):
            writer = self._history.last_writer(file)
            if not writer or writer.path in self._tree.nodes or self._history.placed[file].source:
                continue
            if before is None or writer.stamp <= before.since:
                return True
        return False

    def look_for_awaited(self, stalled: bool) -> list[Node]:
        """The nodes whose file has come, or will not. Nothing else can run if `stalled`."""
        now, freed = time.monotonic(), []
        patient = any(deadline is not None for _, deadline in self.awaiting.values())
        for node, (name, deadline) in self.awaiting.items():
            has_come = self._disk.signature(name) != ABSENT and not self._expects_writer(node, name)
            if has_come:
                freed.append(node)
            elif deadline is not None and now >= deadline:
                self._give_up(node, freed)
        if stalled and not freed and not patient:
            # Those that have something to go on are first, as they may lead to the others' files.
            hopeful = [it for it, (name, _) in self.awaiting.items() if self._disk.signature(name)]
            for node in hopeful or self.awaiting:
                self._give_up(node, freed)
        for node in freed:
            del self.awaiting[node]
        return freed

    def _give_up(self, node: Node, freed: list[Node]) -> None:
        self._given_up.setdefault(node, set()).add(self.awaiting[node][0])
        freed.append(node)


def _followers(node: Node) -> Iterator[Node]:
    """The unfinished nodes that the workflow has put after this one, other than by files."""
    pending, seen = [node], {node}
    while pending:
        current = pending.pop()
        named = [it for it in current.dependants or () if len(it.after) == len(it.dependencies)]
        for follower in (*named, current.parent):
            if follower not in seen:
                seen.add(follower)
                pending.append(follower)
                yield follower


def find_cycle(nodes: list[Node]) -> list[Node]:
    """Unfinished nodes that wait for each other, if there are any."""
    waits = {
        node: [
            it
            for it in (*node.predecessors(), *(node.flow.awaiting.values() if node.flow else ()))
            if it.state not in FINISHED
        ]
        for node in nodes
        if node.state not in FINISHED
    }
    try:
        graphlib.TopologicalSorter(waits).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []
