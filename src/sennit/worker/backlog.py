"""The tasks that a worker holds, and which of them may start."""

import bisect
import itertools
from collections import defaultdict, deque
from collections.abc import Callable
from operator import itemgetter

from sennit.model.frames import Start

Queued = tuple[int, float, int, Start]


class Backlog:
    """By priority, work ahead and ticket. Smaller tasks fill gaps, but never delay a larger one."""

    def __init__(self) -> None:
        self.cpus = self.memory = 0  # the capacity
        self.count = 0
        self.urgent = 0  # the ticket of one that goes before all others
        self._shapes: dict[tuple[int, int], deque[Queued]] = defaultdict(deque)  # each in order
        self._booked: dict[int, tuple[int, int, bool]] = {}
        self._used = [0, 0]
        self._in_gaps = [0, 0]  # used by tasks that went ahead of their turn

    def push(self, order: Start) -> None:
        queue = self._shapes[order.cpus, order.memory]
        rank = -(2**32) if order.ticket == self.urgent else -order.priority
        queued = rank, -order.ahead, order.ticket, order
        if queue and queued < queue[-1]:
            bisect.insort(queue, queued)
        else:
            queue.append(queued)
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
                [order] = self._pop(shape, 1)
                self._booked[order.ticket] = (*shape, ahead)
                self._count_in(*shape, ahead)
                return order
        return None

    def free(self, ticket: int) -> None:
        cpus, memory, ahead = self._booked.pop(ticket)
        self._count_in(-cpus, -memory, ahead)

    def take_like(self, order: Start, most: int, alike: Callable[[Start], bool]) -> list[Start]:
        """Tasks that can follow this one on its booking."""
        shape = order.cpus, order.memory
        if not most or self._shapes.keys() != {shape}:
            return []
        first = map(itemgetter(-1), itertools.islice(self._shapes[shape], most))
        return self._pop(shape, len(list(itertools.takewhile(alike, first))))

    def withdraw(self, tickets: set[int] | None = None) -> list[int]:
        """Take out these tasks, or all, and say which were here."""
        orders = [order for *_, order in itertools.chain(*self._shapes.values())]
        self._shapes.clear()
        self.count = 0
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

    def _pop(self, shape: tuple[int, int], count: int) -> list[Start]:
        queue = self._shapes[shape]
        orders = [queue.popleft()[-1] for _ in range(count)]
        if not queue:
            del self._shapes[shape]
        self.count -= count
        if orders and orders[0].ticket == self.urgent:
            self.urgent = 0
        return orders

    def _count_in(self, cpus: int, memory: int, ahead: bool) -> None:
        for total in (self._used, self._in_gaps) if ahead else (self._used,):
            total[0] += cpus
            total[1] += memory
