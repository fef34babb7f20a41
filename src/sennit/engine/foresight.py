"""How much work lies ahead of a task, so that the longest path can start first.

A task is expected to take as long as it last did, or else as its like did, or else its `time`.
With none of those, tasks go in the order in which they became ready.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable

from sennit.core import lineage
from sennit.core.health import stem_of
from sennit.core.history import History, success
from sennit.flow.node import Node
from sennit.flow.tree import Tree
from sennit.model.states import FINISHED, TASKS

NEGLIGIBLE = 0.01  # seconds


def longest[T](
    start: T,
    followers: Callable[[T], Iterable[T]],
    weight: Callable[[T], float],
    known: dict[T, float],
) -> float:
    """The heaviest path from `start` on. All that it passes is added to `known`."""
    stack: list[tuple[T, list[T] | None]] = [(start, None)]
    while stack:
        item, later = stack.pop()
        if later is not None:
            known[item] = weight(item) + max(map(known.__getitem__, later), default=0)
        elif item not in known:
            known[item], later = 0, list(followers(item))  # in case there is a cycle
            stack.append((item, later))
            stack += [(it, None) for it in later if it not in known]
    return known[start]


class Foresight:
    def __init__(self, tree: Tree, history: History) -> None:
        self._tree, self._entries = tree, history.entries
        self._has_records = history.counts["done"] > 0
        self._of_nodes: dict[Node, float] = {}
        self._of_paths: dict[str, float] = {}

    @property
    def is_blind(self) -> bool:
        return not (self._tree.has_times or (self._has_records and self._usual))

    def ahead_of(self, node: Node) -> float:
        """The records also know of what its flows will only add later."""
        seconds = longest(node, _followers, self._weigh_node, self._of_nodes)
        if self._has_records:
            recorded = longest(node.path, self._recorded_followers, self._weigh, self._of_paths)
            return max(seconds, recorded)
        return seconds

    def _weigh_node(self, node: Node) -> float:
        return self._weigh(node.path) if node.kind in TASKS else 0

    def _weigh(self, path: str) -> float:
        entry = self._entries.get(path)
        if not entry or entry.spec.kind not in TASKS:
            return 0
        if (last := success(entry)) and last.ended:
            return last.ended.seconds if last.ended.seconds > NEGLIGIBLE else 0
        usual = self._has_records and self._usual.get(stem_of(entry.spec.recipe.what))
        return usual or min(entry.spec.time, default=0)

    @functools.cached_property
    def _usual(self) -> dict[str, float]:
        """By program or function."""
        times = defaultdict(list)
        for entry in self._entries.values():
            last = success(entry)
            if last and last.ended and last.ended.seconds > NEGLIGIBLE and entry.spec.kind in TASKS:
                times[stem_of(entry.spec.recipe.what)].append(last.ended.seconds)
        return {kind: sum(it) / len(it) for kind, it in times.items()}

    @functools.cached_property
    def _recorded_followers(self) -> Callable[[str], Iterable[str]]:
        nodes = self._tree.nodes
        finished = {path for path, node in nodes.items() if node.state in FINISHED}
        rest = {path: it for path, it in self._entries.items() if path not in finished}
        followers = lineage.followers(rest)
        return lambda path: followers.get(path, ())


def _followers(node: Node) -> Iterable[Node]:
    """What waits for its flow waits for it too."""
    return (*(node.dependants or ()), node.parent)
