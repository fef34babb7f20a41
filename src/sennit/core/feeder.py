"""Which ready tasks to hand to a site now.

While tasks are short, this machine gets more than it can run, so that no core waits for a round
trip. A batch site says itself how many it will hold. The rest wait here, by priority, then by the
work that lies ahead of each, then by age.
"""

import heapq
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Generic, Protocol, TypeVar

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


T = TypeVar("T")


class Lane(Generic[T]):
    """A batch site's tasks, or this machine's of one size, so that small ones can fill gaps."""

    def __init__(self, site: str, fit: int) -> None:
        self.site, self.fit = site, fit
        self.ready: list[Place[T]] = []
        self.out: dict[int, int] = {}  # by priority
        self.total_out = 0
        self.seconds = 1.0
        self.least_ahead = 0.0  # of those that filled the window

    def room(self, priority: int, ahead: float) -> int:
        """Less urgent tasks that are out do not hold up a more urgent one."""
        lead = 1 + int(LEAD_SECONDS / self.seconds) if self.seconds < SHORT else 0
        window = self.fit * (1 + min(lead, LONGEST_LEAD))
        if self.total_out < window:
            self.least_ahead = ahead
            return 1 if ahead else window - self.total_out
        if (lead or self.total_out > self.fit) and ahead > self.least_ahead:
            return 1
        return window - sum(count for other, count in self.out.items() if other >= priority)


Place = tuple[int, float, int, T, Needs, Lane[T]]


class Feeder(Generic[T]):
    def __init__(self, cpus: int, memory: int) -> None:
        self._cpus, self._memory = cpus, memory
        self._lanes: dict[object, Lane[T]] = {}
        self._held: dict[Limit, list[Place[T]]] = {}
        self._out: dict[T, Place[T]] = {}
        self._arrivals = itertools.count()

    def push(self, task: T, needs: Needs, memory: int, site: str, ahead: float = 0) -> None:
        place = self._place(task, needs, memory, site, ahead)
        heapq.heappush(place[-1].ready, place)

    def adopt(self, task: T, needs: Needs, memory: int, site: str) -> None:
        """Count a task that is already running."""
        self._send(self._place(task, needs, memory, site, 0))

    def take(self, wanted: Callable[[T], bool], window: Callable[[str], int]) -> Iterator[T]:
        """Each counts as out until `give_back`. Those no longer `wanted` are dropped.

        `window` says how many tasks a site may have out.
        """
        while lanes := [
            (lane.ready[0], room, lane)
            for lane in self._lanes.values()
            if lane.ready and (room := self._room(lane, window(lane.site))) > 0
        ]:
            (urgency, *_), room, lane = min(lanes)
            for _ in range(room if len(lanes) == 1 else 1):
                if not lane.ready or lane.ready[0][0] != urgency:
                    break
                place = heapq.heappop(lane.ready)
                _, _, _, task, needs, _ = place
                limits = needs.limits
                full = next((it for it in limits if it.out >= it.most), None) if limits else None
                if full:
                    heapq.heappush(self._held.setdefault(full, []), place)
                elif wanted(task):
                    self._send(place)
                    yield task
                if limits:
                    self._let_through(limits)

    def ahead_of(self, task: T) -> float:
        """Of one that is out."""
        return -self._out[task][1]

    def _room(self, lane: Lane[T], window: int) -> int:
        if lane.site != LOCAL:
            return window - lane.total_out
        room = lane.room(-lane.ready[0][0], -lane.ready[0][1])
        if window == sys.maxsize:
            return room
        return min(
            room, window - sum(it.total_out for it in self._lanes.values() if it.site == LOCAL)
        )

    def drain(self) -> list[T]:
        """Take out all that wait, in their order."""
        places = []
        for queue in (*(lane.ready for lane in self._lanes.values()), *self._held.values()):
            places += queue
            queue.clear()
        return [place[3] for place in sorted(places)]

    def give_back(self, task: T, seconds: float | None = None) -> None:
        if place := self._out.pop(task, None):
            _, _, _, _, needs, lane = place
            lane.total_out -= 1
            lane.out[needs.priority] -= 1
            if not lane.out[needs.priority]:
                del lane.out[needs.priority]
            if seconds is not None:
                # Falls quickly and rises slowly: a lead that is too long costs next to nothing.
                weight = 0.5 if seconds < lane.seconds else 0.1
                lane.seconds += weight * (seconds + 1e-5 - lane.seconds)
            if needs.limits:
                for limit in needs.limits:
                    limit.out -= 1
                self._let_through(needs.limits)

    def _place(self, task: T, needs: Needs, memory: int, site: str, ahead: float) -> Place[T]:
        key = (needs.cores, memory, needs.gpu) if site == LOCAL else site
        lane = self._lanes.get(key)
        if lane is None:
            fit = min(self._cpus // needs.cores, self._memory // (memory or 1))
            lane = self._lanes[key] = Lane(site, max(1, fit))
        return (-needs.priority, -ahead, next(self._arrivals), task, needs, lane)

    def _send(self, place: Place[T]) -> None:
        _, _, _, _, needs, lane = self._out[place[3]] = place
        lane.total_out += 1
        lane.out[needs.priority] = lane.out.get(needs.priority, 0) + 1
        for limit in needs.limits:
            limit.out += 1

    def _let_through(self, limits: tuple[Limit, ...]) -> None:
        for limit in limits:
            if limit.out < limit.most and (held := self._held.get(limit)):
                place = heapq.heappop(held)
                heapq.heappush(place[-1].ready, place)
