"""Which ready tasks to hand to a site now.

While tasks are short, this machine gets more than it can run, so that no core waits for a round
trip. A batch site says itself how many it will hold. The rest wait here, by priority, then by the
work that lies ahead of each, then by age.
"""

import heapq
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

import msgspec

from sennit.model.frames import Gpu
from sennit.model.sites import LOCAL

SHORT = 0.1  # seconds; a longer task that is held would cost an urgent one more than a round trip
LEAD_SECONDS = 0.05
LONGEST_LEAD = 1024  # tasks for each that fits


class Limit:
    """At most `most` of a flow's tasks at once."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.out = 0


class Needs(Protocol):
    @property
    def cores(self) -> int: ...
    @property
    def gpu(self) -> Gpu | None: ...
    @property
    def priority(self) -> int: ...
    @property
    def limits(self) -> tuple[Limit, ...]: ...


class Place[T](msgspec.Struct, order=True):
    """The least goes first. No two have the same `arrival`."""

    patience: int  # minus its priority
    behind: float  # minus the work that lies ahead of it
    arrival: int
    task: T
    limits: tuple[Limit, ...]
    lane: Lane[T]


class Lane[T]:
    """A batch site's tasks, or this machine's of one size, so that small ones can fill gaps."""

    def __init__(self, site: str, fit: int) -> None:
        self.site, self.fit = site, fit
        # Most arrive in their order, and a heap of a million would cost more than they do.
        self._line: deque[Place[T]] = deque()
        self._heap: list[Place[T]] = []
        self.out: dict[int, int] = {}  # by patience
        self.total_out = 0
        self.seconds = 1.0
        self.least_ahead = 0.0  # of those that filled the window

    def __len__(self) -> int:
        return len(self._line) + len(self._heap)

    def push(self, place: Place[T]) -> None:
        if self._line and place < self._line[-1]:
            heapq.heappush(self._heap, place)
        else:
            self._line.append(place)

    def first(self) -> Place[T]:
        return min([*itertools.islice(self._line, 1), *self._heap[:1]])

    def pop(self) -> Place[T] | None:
        line, heap = self._line, self._heap
        if heap and (not line or heap[0] < line[0]):
            return heapq.heappop(heap)
        return line.popleft() if line else None

    def room(self, first: Place[T]) -> int:
        """Less urgent tasks that are out do not hold up a more urgent one."""
        lead = 1 + int(LEAD_SECONDS / self.seconds) if self.seconds < SHORT else 0
        window, ahead = self.fit * (1 + min(lead, LONGEST_LEAD)), -first.behind
        if self.total_out < window:
            self.least_ahead = ahead
            return 1 if ahead else window - self.total_out
        if (lead or self.total_out > self.fit) and ahead > self.least_ahead:
            return 1
        return window - sum(count for other, count in self.out.items() if other <= first.patience)


class Feeder[T]:
    def __init__(self, cpus: int, memory: int) -> None:
        self._cpus, self._memory = cpus, memory
        self._lanes: dict[object, Lane[T]] = {}
        self._held: dict[Limit, list[Place[T]]] = {}
        self._out: dict[T, Place[T]] = {}
        self._arrivals = itertools.count()

    def push(self, task: T, needs: Needs, memory: int, site: str, ahead: float = 0) -> None:
        place = self._place(task, needs, memory, site, ahead)
        place.lane.push(place)

    def adopt(self, task: T, needs: Needs, memory: int, site: str) -> None:
        """Count a task that is already running."""
        self._send(self._place(task, needs, memory, site, 0))

    def take(self, wanted: Callable[[T], bool], window: Callable[[str], int]) -> Iterator[T]:
        """Each counts as out until `give_back`. Those no longer `wanted` are dropped.

        `window` says how many tasks a site may have out.
        """
        while lanes := [
            (first, room)
            for lane in self._lanes.values()
            if lane and (room := self._room(first := lane.first(), window(lane.site))) > 0
        ]:
            first, room = min(lanes)
            lane = first.lane
            for _ in range(room if len(lanes) == 1 else 1):
                if (place := lane.pop()) is None:
                    break
                if place.patience != first.patience:
                    lane.push(place)
                    break
                limits = place.limits
                full = next((it for it in limits if it.out >= it.most), None) if limits else None
                if full:
                    heapq.heappush(self._held.setdefault(full, []), place)
                elif wanted(place.task):
                    self._send(place)
                    yield place.task
                if limits:
                    self._let_through(limits)

    def ahead_of(self, task: T) -> float:
        """Of one that is out."""
        return -self._out[task].behind

    def _room(self, first: Place[T], window: int) -> int:
        lane = first.lane
        if lane.site != LOCAL:
            return window - lane.total_out
        if window == sys.maxsize:
            return lane.room(first)
        out_here = sum(it.total_out for it in self._lanes.values() if it.site == LOCAL)
        return min(lane.room(first), window - out_here)

    def drain(self) -> list[T]:
        """Take out all that wait, in their order."""
        places = [it for lane in self._lanes.values() for it in iter(lane.pop, None)]
        places += itertools.chain(*self._held.values())
        self._held.clear()
        return [place.task for place in sorted(places)]

    def give_back(self, task: T, seconds: float | None = None) -> None:
        if (place := self._out.pop(task, None)) is None:
            return
        lane = place.lane
        lane.total_out -= 1
        if others := lane.out.pop(place.patience) - 1:
            lane.out[place.patience] = others
        if seconds is not None:
            # Falls quickly and rises slowly: a lead that is too long costs next to nothing.
            weight = 0.5 if seconds < lane.seconds else 0.1
            lane.seconds += weight * (seconds + 1e-5 - lane.seconds)
        if place.limits:
            for limit in place.limits:
                limit.out -= 1
            self._let_through(place.limits)

    def _place(self, task: T, needs: Needs, memory: int, site: str, ahead: float) -> Place[T]:
        key = (needs.cores, memory, needs.gpu) if site == LOCAL else site
        lane = self._lanes.get(key)
        if lane is None:
            fit = min(self._cpus // needs.cores, self._memory // (memory or 1))
            lane = self._lanes[key] = Lane(site, max(1, fit))
        return Place(-needs.priority, -ahead, next(self._arrivals), task, needs.limits, lane)

    def _send(self, place: Place[T]) -> None:
        self._out[place.task], lane = place, place.lane
        lane.total_out += 1
        lane.out[place.patience] = lane.out.get(place.patience, 0) + 1
        for limit in place.limits:
            limit.out += 1

    def _let_through(self, limits: tuple[Limit, ...]) -> None:
        for limit in limits:
            if limit.out < limit.most and (held := self._held.get(limit)):
                place = heapq.heappop(held)
                place.lane.push(place)
