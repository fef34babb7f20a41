"""The dependencies within one folder of the tree, with its folders and its like tasks folded."""

import functools
import re
from collections import Counter, defaultdict

from sennit.client.board.tree import Tree, overall
from sennit.client.views import View
from sennit.core import lineage
from sennit.core.history import History
from sennit.model.layout import within

MOST_BOXES = 60  # above which namesakes are folded
MOST_SHOWN = 200
MOST_LOOKED_AT = 20_000  # nodes, spread evenly over the folder
_NUMBERS = re.compile(r"-[0-9a-f]{8}(~\d+)?$|\d+")


def folded(history: History, tree: Tree, path: str = "") -> View:
    prefix, folders, tasks = (
        f"{path}/" if path else "",
        tree.folders.get(path, {}),
        tree.inside.get(path, []),
    )
    is_crowded = len(folders) + len(tasks) > MOST_BOXES
    is_sampled = sum(tree.counts[path].values()) > MOST_LOOKED_AT if path in tree.counts else False

    def box_of(inner: str) -> str:
        name = inner.removeprefix(prefix).partition("/")[0]
        return _NUMBERS.sub("*", name) if is_crowded else name

    counts: dict[str, Counter[str]] = defaultdict(Counter)
    members: dict[str, list[str]] = defaultdict(list)
    step = 1 + (len(folders) + len(tasks)) // MOST_LOOKED_AT
    for folder in list(folders)[::step]:
        counts[box := box_of(folder)].update(tree.counts[folder])
        members[box].append(folder)
    for entry in tasks[::step]:
        counts[box := box_of(entry.path)][entry.state] += 1
        members[box].append(entry.path)
    shown = dict.fromkeys(list(counts)[:MOST_SHOWN])

    @functools.cache
    def boxes_behind(before: str, depth: int = 0) -> frozenset[str]:
        """A join or a file step stands for what it followed."""
        entry = history.entries.get(before)
        if entry and entry.spec.kind != "join" and within(before, path) and box_of(before) in shown:
            return frozenset([box_of(before)])
        if not entry or depth > 20 or not within(entry.spec.parent, path):
            return frozenset()
        earlier = lineage.predecessors(entry.spec)
        return frozenset().union(
            *(boxes_behind(it, depth + 1) for it in earlier[:: 1 + len(earlier) // 1000])
        )

    inside = [it for it in tree.tasks if it.path.startswith(prefix)] if path else tree.tasks
    looked_at = [
        *inside[:: 1 + len(inside) // MOST_LOOKED_AT],
        *filter(None, map(history.entries.get, list(folders)[::step])),
    ]
    edges = {
        (source, target)
        for entry in looked_at
        if (target := box_of(entry.path)) in shown
        for before in lineage.predecessors(entry.spec)[:1000]
        for source in boxes_behind(before)
        if source != target
    }
    nodes = [
        View(
            name=box if len(members[box]) > 1 else members[box][0].removeprefix(prefix),
            id=box,
            path=members[box][0] if len(members[box]) == 1 else None,
            is_folder=members[box][0] in folders,
            tasks=counts[box].total() * (step if len(members[box]) > 1 else 1),
            state=overall(counts[box]),
        )
        for box in shown
    ]
    return View(
        path=path,
        nodes=nodes,
        edges=sorted(edges),
        left_out=len(counts) - len(shown),
        is_sampled=is_sampled,
    )
