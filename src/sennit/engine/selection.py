"""`--only` and `--until`: which of the tasks that could run are asked for."""

import re
from collections.abc import Iterable

from sennit.core import lineage
from sennit.flow.node import Node
from sennit.flow.tree import Tree
from sennit.model.errors import UsageError, suggest
from sennit.model.launch import Launch
from sennit.model.states import FINISHED

_WORD = re.compile("[A-Za-z]{3,}")


class Selection:
    def __init__(self, launch: Launch, tree: Tree) -> None:
        self._tree = tree
        self._patterns = (*launch.only, *launch.until)
        self._only, self._until = (
            {it: lineage.matcher(it) for it in group} for group in (launch.only, launch.until)
        )
        self.unmatched = set(self._patterns)
        self._chosen: set[Node] = set()
        self._needed: set[Node] = set()  # by `--until`, so that what they wait for is needed too
        self.held: dict[Node, str] = {}  # with the reason why each would run
        self._freed: list[Node] = []

    def consider(self, node: Node) -> None:
        """Call it for each node that is added."""
        if node.parent in self._chosen or self._matches(self._only, node):
            self._chosen.add(node)
        if self._matches(self._until, node) or node.parent in self._needed:
            self.need(node)

    def _matches(self, patterns: dict[str, lineage.Matcher], node: Node) -> bool:
        names = (node.path, lineage.without_hash(node.path))
        found = [text for text, matches in patterns.items() if any(map(matches, names))]
        self.unmatched.difference_update(found)
        return bool(found)

    def wants(self, node: Node) -> bool:
        return node in self._chosen or node in self._needed or node.kind in ("look", "watch")

    def need(self, top: Node) -> None:
        pending = [top]
        while pending:
            node = pending.pop()
            if node.state not in FINISHED and (node is top or node not in self._needed):
                self._needed.add(node)
                pending += node.predecessors()
                if node.kind == "watch" and node.work.producer:
                    pending.append(node.work.producer)
                if node in self.held:
                    self._freed.append(node)

    def linked(self, node: Node) -> None:
        if node in self._needed:
            self.need(node)

    def take_freed(self) -> list[tuple[Node, str]]:
        freed, self._freed = self._freed, []
        return [(node, self.held.pop(node)) for node in freed if node in self.held]

    def no_match(self) -> UsageError:
        pattern, paths = min(self.unmatched), self._known_paths()
        if self.held and any(map(lineage.matcher(pattern), paths)):
            return UsageError(
                f"{pattern} is only added after tasks that have not run. Use --until."
            )
        error = lineage.no_such_path(pattern, paths)
        return (
            UsageError(f"{error} If it is only added after other tasks have run, use --until.")
            if self.held
            else error
        )

    def refuse_misspelt(self, sources: Iterable[bytes]) -> None:
        """A node may yet be added under any name, and looking for it could run everything.

        So a word that is nowhere in the workflow is taken for a slip, if it is near one that is.
        """
        paths = self._known_paths()
        text = b" ".join(sources).decode(errors="replace") + " ".join(paths)
        words = set(_WORD.findall(text))
        for pattern in sorted(self.unmatched):
            unknown = [it for it in _WORD.findall(lineage.without_hash(pattern)) if it not in words]
            if "*" not in pattern and any(suggest(it, words, cutoff=0.8) for it in unknown):
                raise UsageError(
                    f"{lineage.no_such_path(pattern, paths)} If a flow will add it later, "
                    f"give the pattern '{pattern}*'."
                )

    def _known_paths(self) -> list[str]:
        return [it for it in {**self._tree.nodes, **self._tree.history.entries} if "//" not in it]

    def unmet(self) -> list[str]:
        """What `--only` asked for, and could not run."""
        return sorted(it.path for it in self._chosen if it.state not in FINISHED and not it.flow)

    def search(self, awaiting_files: list[Node]) -> bool:
        """Nothing can run. If a target is still to be added, a flow's awaits lead to it."""
        if not self._until:
            return False
        nodes = self._tree.nodes
        unreached = [path for path in self._tree.history.entries if path not in nodes]
        sought = [
            text
            for text, matches in self._until.items()
            if text in self.unmatched or any(map(matches, unreached))
        ]
        lacks_file = any(node in self._needed for node in awaiting_files)
        if not sought and not lacks_file:
            return False
        flows = sorted(self._tree.running, key=lambda flow: -len(flow.path))
        leading = [it for it in flows if any(text.startswith(it.path + "/") for text in sought)]
        for flow in (*leading, *flows):
            assert flow.flow
            for child in flow.flow.children:
                if child.waiters and (
                    lacks_file or not child.flow or child not in self._tree.running
                ):
                    self.need(child)
            if self._freed:
                return True
        for node in nodes.values():  # a flow that has not started may hold it, or one is awaited
            if node.flow and (node.state == "waiting" or node.waiters):
                self.need(node)
        return bool(self._freed)
