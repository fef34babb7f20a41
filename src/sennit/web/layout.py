"""Where the parts of the pictures go."""

from collections import Counter
from collections.abc import Sequence

from sennit.client.views import View

WIDTH, HEIGHT, ACROSS, DOWN = 168, 46, 216, 62  # of a box, and from one to the next


def steps(values: Sequence[float | None], top: float) -> str:
    """The points of a line over a square of 100."""
    width = 100 / len(values)
    heights = ((n, 100 - 100 * it / top) for n, it in enumerate(values) if it is not None)
    return " ".join(f"{n * width:.2f},{y:.2f} {(n + 1) * width:.2f},{y:.2f}" for n, y in heights)


def graph(view: View) -> View:
    """Each box stands to the right of those that it follows. Folding can make a cycle, which is
    broken where the box came first."""
    before: dict[str, set[str]] = {node.id: set() for node in view.nodes}
    for source, target in view.edges:
        before[target].add(source)
    columns: dict[str, int] = {}
    above: dict[str, set[str]] = {}
    while left := [it for it in before if it not in columns]:
        for id in [it for it in left if before[it] <= columns.keys()] or left[:1]:
            known = before[id] & columns.keys()
            columns[id] = 1 + max((columns[it] for it in known), default=-1)
            above[id] = known.union(*(above[it] for it in known))
    heights, filled, places = Counter(columns.values()), Counter[int](), {}
    tallest = max(heights.values(), default=0)
    for node in view.nodes:
        column = columns[node.id]
        row = filled[column] + min(3, (tallest - heights[column]) / 2)
        places[node.id] = column * ACROSS + 2, round(row * DOWN) + 2
        filled[column] += 1
    implied = {
        id: set().union(*(above[it] for it in before[id] if it in above[id])) for id in before
    }
    return View(
        boxes=[View(node, x=places[node.id][0], y=places[node.id][1]) for node in view.nodes],
        curves=[_curve(places[a], places[b]) for a, b in view.edges if a not in implied[b]],
        width=len(heights) * ACROSS - ACROSS + WIDTH + 4,
        height=tallest * DOWN,
    )


def _curve(source: tuple[int, int], target: tuple[int, int]) -> str:
    x1, y1, x2, y2 = source[0] + WIDTH, source[1] + HEIGHT // 2, target[0], target[1] + HEIGHT // 2
    return f"M{x1},{y1} C{x1 + 28},{y1} {x2 - 28},{y2} {x2},{y2}"
