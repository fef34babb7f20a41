"""The tasks that a worker holds, and which of them may start."""

import heapq
import itertools
from collections.abc import Callable

from sennit.model.frames import Start

Queued = tuple[int, float, int, Start]


class Backlog:
    """By priority, work ahead and ticket. Smaller tasks fill gaps, but never delay a larger one."""

    def __init__(self) -> None:
        self.cpus = self.memory = 0  # the capacity
        self.count = 0
        self.urgent = 0  # the ticket of one that goes before all others
        self._shapes: dict[tuple[int, int], list[Queued]] = {}
        self._booked: dict[int, tuple[int, int, bool]] = {}
        self._used = [0, 0]
        self._in_gaps = [0, 0]  # used by tasks that went ahead of their turn

    def push(self, order: Start) -> None:
        queue = self._shapes.setdefault((order.cpus, order.memory), [])
        rank = -(2**32) if order.ticket == self.urgent else -order.priority
        heapq.heappush(queue, (rank, -order.ahead, order.ticket, order))
        self.count += 1

    def push_urgent(self, order: Start) -> None:
        self.urgent = order.ticket
        self.push(order)

    def book_next(self) -> Start | None:
        """The next task that fits, whose cores and memory stay booked until `free`."""
        if not self.count or self._used[0] >= self.cpus:
            return None
        shapes = sorted(self._shapes, key=lambda shape: self._shapes[shape][0])
        first = shapes[0]
        for shape in shapes:
            ahead = shape is not first
            if self._fits(self._used, shape) and (
                not ahead or self._fits(self._in_gaps, (first[0] + shape[0], first[1] + shape[1]))
            ):
                order = self._pop(shape)
                self._booked[order.ticket] = (*shape, ahead)
                self._count_in(*shape, ahead)
                return order
        return None

    def free(self, ticket: int) -> None:
        cpus, memory, ahead = self._booked.pop(ticket)
        self._count_in(-cpus, -memory, ahead)

    def take_like(self, order: Start, most: int, alike: Callable[[Start], bool]) -> list[Start]:
        """Tasks that can follow this one on its booking."""
        shape, taken = (order.cpus, order.memory), list[Start]()
        if len(self._shapes) == 1 and (queue := self._shapes.get(shape)):
            while len(taken) < most and queue and alike(queue[0][-1]):
                taken.append(self._pop(shape))
        return taken

    def withdraw(self, tickets: set[int] | None = None) -> list[int]:
        """Take out these tasks, or all, and say which were here."""
        orders = [order for *_, order in itertools.chain(*self._shapes.values())]
        self._shapes, self.count = {}, 0
        withdrawn = []
        for order in orders:
            if tickets is None or order.ticket in tickets:
                withdrawn.append(order.ticket)
                self.urgent = 0 if order.ticket == self.urgent else self.urgent
            else:
                self.push(order)
        return withdrawn

    def _fits(self, used: list[int], shape: tuple[int, int]) -> bool:
        return used[0] + shape[0] <= self.cpus and used[1] + shape[1] <= self.memory

    def _pop(self, shape: tuple[int, int]) -> Start:
        queue = self._shapes[shape]
        order = heapq.heappop(queue)[-1]
        if not queue:
            del self._shapes[shape]
        self.count -= 1
        if order.ticket == self.urgent:
            self.urgent = 0
        return order

    def _count_in(self, cpus: int, memory: int, ahead: bool) -> None:
        for total in (self._used, self._in_gaps) if ahead else (self._used,):
            total[0] += cpus
            total[1] += memory
