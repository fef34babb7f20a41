"""Readiness: which nodes may go, and which a failure blocks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import msgspec

from sennit.model.states import FINISHED, State


class Named(msgspec.Struct, eq=False):
    path: str


class Vertex(Named, kw_only=True):
    """A struct, since that is made several times faster than an object."""

    state: State = "waiting"
    base: Self | None = None  # what had been awaited when it was added: finished already
    dependencies: tuple[Self, ...] = ()
    dependants: list[Self] | None = None
    pending: int = 0
    stamp: int = 0  # of its completion, as the journal has it
    order: int = 0  # of its completion in this pass, which rises along every edge
    newest: Self | None = None  # for a group: the task whose stamp it bears
    origins: tuple[Self, ...] = ()  # the failures that it stands for

    def predecessors(self) -> Iterable[Self]:
        return (*self.dependencies, self.base) if self.base else self.dependencies

    def absorb(self, member: Self) -> None:
        """A group is as new as its newest member."""
        if member.stamp > self.stamp:
            self.stamp, self.newest = member.stamp, member.newest or member


class Graph[V: Vertex]:
    def __init__(self) -> None:
        self.changed: list[V] = []  # since the caller last emptied it
        self._completions = 0

    def link(self, vertex: V, dependencies: Sequence[V]) -> None:
        """Afterwards the vertex is blocked if it has `origins`, or else waits while `pending`."""
        vertex.dependencies += tuple(dependencies)  # the first is shared, and not copied
        for dependency in dependencies:
            if dependency.state in FINISHED:
                vertex.origins = vertex.origins or dependency.origins
                continue
            vertex.pending += 1
            if dependency.dependants is None:
                dependency.dependants = [vertex]
            else:
                dependency.dependants.append(vertex)

    def finish(self, vertex: V, state: State) -> list[V]:
        """Returns the dependants that are now ready or blocked."""
        self._completions += 1
        vertex.state, vertex.order = state, self._completions
        self.changed.append(vertex)
        decided = []
        for dependant in vertex.dependants or ():
            dependant.pending -= 1
            if not dependant.origins and (vertex.origins or not dependant.pending):
                dependant.origins = vertex.origins
                decided.append(dependant)
        vertex.dependants = None
        return decided


class Ancestry[V: Vertex]:
    """Answers "did this finished vertex come before that one?", visiting each edge once."""

    def __init__(self) -> None:
        self._known: dict[V, dict[V, bool]] = {}

    def precedes(self, earlier: V, vertex: V) -> bool:
        known = self._known.setdefault(earlier, {earlier: True})
        stack: list[tuple[V, Iterator[V]]] = [(vertex, iter(vertex.predecessors()))]
        while stack:
            for previous in stack[-1][1]:
                if known.get(previous):
                    known.update((on_the_way, True) for on_the_way, _ in stack)
                    return True
                if previous.order > earlier.order and previous not in known:
                    stack.append((previous, iter(previous.predecessors())))
                    break
            else:
                passed = stack.pop()[0]
                if stack:  # the first may yet gain edges
                    known[passed] = False
        return False
