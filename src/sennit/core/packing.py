"""Placing tasks on the nodes of allocations.

Tasks go by priority, and then by age. Among those of about one age the largest go first, so that
they follow each other and the small ones fill in. The first that must wait reserves the cores that
will be free soonest. A later task may have those only if it should end before they are needed, so
gaps are filled and nothing starves. Tasks of a kind that has proved short are also sent ahead of
their turn, so that no core waits for a round trip through the file system.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

SHORT = 1.0  # seconds
LEAD_SECONDS = 0.5
LONGEST_LEAD = 64  # tasks for each that fits
ONE_AGE = 256  # tickets
WORTH_A_CORE = 60.0  # seconds; shorter tasks share one, when we reckon how many more are needed


class Need(NamedTuple):
    kind: str  # tasks of a kind are expected to take as long as each other
    cpus: int = 1  # for each rank
    ranks: int = 1
    memory: int = 0  # for each rank
    seconds: float = 0  # its time limit
    cards: int = 0
    near: str = ""  # a host that it takes if there is room


class Node:
    def __init__(self, pool: Pool, cpus: int, memory: int) -> None:
        self.pool, self.cpus, self.memory, self.host = pool, cpus, memory, ""
        self.free = [cpus, memory, 0]  # and cards; below zero while it holds tasks ahead
        self.brief = [0, 0, 0]  # what short tasks have booked
        self.bookings: dict[int, Booking] = {}


class Pool:
    """The nodes of one allocation. No task spans two pools."""

    def __init__(self, length: float, deadline: float) -> None:
        self.length, self.deadline = length, deadline
        self.nodes: dict[Node, None] = {}
        self.open: dict[Node, None] = {}  # those with a free core
        self.held = 0


class Booking(NamedTuple):
    ticket: int
    need: Need
    shares: dict[Node, int]  # ranks; the first node starts the task
    end: float  # expected
    is_short: bool


class Reservation(NamedTuple):
    ticket: int
    pool: Pool
    start: float
    spare: dict[Node, list[int]]  # the cores and memory that it leaves on each node that it wants
    lent: set[int]  # tickets that have some of that


def _ranks_in(room: list[int], need: Need) -> int:
    ranks = room[0] // need.cpus if not need.cards or room[2] >= need.cards else 0
    return max(0, min(ranks, room[1] // need.memory) if need.memory else ranks)


def _take(room: list[int], need: Need, ranks: int) -> None:
    room[0] -= ranks * need.cpus
    room[1] -= ranks * need.memory
    room[2] -= ranks * need.cards


def _spread(places: dict[Node, int], ranks: int) -> dict[Node, int]:
    """Over the fewest nodes, the last of which is the tightest that will do."""
    shares, rest = {}, sorted(places, key=places.__getitem__)
    while ranks and rest:
        node = (
            rest.pop() if places[rest[-1]] < ranks else next(n for n in rest if places[n] >= ranks)
        )
        shares[node] = min(places[node], ranks)
        ranks -= shares[node]
    return {} if ranks else shares


class Packer:
    def __init__(self) -> None:
        self.pools: dict[Pool, None] = {}
        self.booked: dict[int, Booking] = {}
        self.waiting: dict[int, Need] = {}
        self._queues: dict[Need, list[tuple[int, int, int, int]]] = {}
        self._durations: dict[tuple[str, int, int], float] = {}
        self._reservation: Reservation | None = None

    def add(self, node: Node) -> None:
        node.pool.nodes[node] = node.pool.open[node] = self.pools[node.pool] = None
        self._reservation = None

    def remove(self, node: Node) -> None:
        """What is booked on it stays booked until it is released."""
        node.pool.nodes.pop(node, None)
        node.pool.open.pop(node, None)
        if not node.pool.nodes:
            self.pools.pop(node.pool, None)
        self._reservation = None

    def push(self, ticket: int, need: Need, priority: int = 0) -> None:
        self.waiting[ticket] = need
        turn = -priority, ticket // ONE_AGE, -need.cpus * need.ranks, ticket
        heapq.heappush(self._queues.setdefault(need, []), turn)

    def withdraw(self, tickets: Iterable[int]) -> list[int]:
        """Says which of them were waiting."""
        needs = {it: self.waiting.pop(it) for it in list(tickets) if it in self.waiting}
        for need in set(needs.values()):
            queue = sorted(it for it in self._queues.pop(need) if it[-1] not in needs)
            self._queues.update({need: queue} if queue else {})
        return list(needs)

    def adopt(self, ticket: int, need: Need, shares: dict[Node, int], now: float) -> Booking:
        duration = self._expected(need)
        is_short = duration < SHORT and need.ranks == 1
        booking = self.booked[ticket] = Booking(ticket, need, shares, now + duration, is_short)
        for node, ranks in shares.items():
            node.bookings[ticket] = booking
            self._count(node, booking, ranks)
        node.pool.held += 1
        return booking

    def release(self, ticket: int) -> Booking:
        booking, reservation = self.booked.pop(ticket), self._reservation
        for node, ranks in booking.shares.items():
            del node.bookings[ticket]
            self._count(node, booking, -ranks)
            if reservation and ticket in reservation.lent and node in reservation.spare:
                _take(reservation.spare[node], booking.need, -ranks)
        node.pool.held -= 1
        return booking

    def _count(self, node: Node, booking: Booking, ranks: int) -> None:
        _take(node.free, booking.need, ranks)
        if booking.is_short:
            _take(node.brief, booking.need, -ranks)
        if node.free[0] > 0 and node in node.pool.nodes:
            node.pool.open[node] = None
        else:
            node.pool.open.pop(node, None)

    def observe(self, need: Need, seconds: float) -> None:
        """A long duration counts at once, and is forgotten slowly."""
        self._durations[need[:3]] = max(seconds, 0.9 * self._durations.get(need[:3], 0), 1e-4)

    def _expected(self, need: Need) -> float:
        return min(self._durations.get(need[:3], math.inf), need.seconds or math.inf)

    def _has_time(self, pool: Pool, need: Need, start: float) -> bool:
        """No allocation has quite all of its length left, so a fresh one takes any task."""
        wanted = need.seconds or self._durations.get(need[:3], 0)
        return start + min(wanted, 0.8 * pool.length) < pool.deadline

    def demand(self, cpus_a_card: float = 0) -> float:
        """The cores that the waiting tasks could keep busy."""
        return sum(
            len(queue)
            * max(need.cpus * need.ranks, need.cards * cpus_a_card)
            * min(1, self._expected(need) / WORTH_A_CORE)
            for need, queue in self._queues.items()
        )

    def place(self, now: float) -> Iterator[Booking]:
        heads = [(queue[0], need) for need, queue in self._queues.items()]
        heapq.heapify(heads)
        blocked: list[tuple[int, Need]] = []
        reservation, is_reserving = None, True
        while heads and any(pool.open for pool in self.pools):
            (*_, ticket), need = heapq.heappop(heads)
            if blocked and is_reserving:  # only worth working out if something could go past
                reservation = self._reserve(*blocked[-1], now)
                is_reserving = not reservation
            if not (shares := self._find(need, now, reservation)):
                blocked.append((ticket, need))
                continue
            yield self._book(need, shares, now, reservation)
            if queue := self._queues.get(need):
                heapq.heappush(heads, (queue[0], need))
        yield from self._send_ahead(now)

    def _book(
        self, need: Need, shares: dict[Node, int], now: float, reservation: Reservation | None
    ) -> Booking:
        *_, ticket = heapq.heappop(self._queues[need])
        if not self._queues[need]:
            del self._queues[need]
        del self.waiting[ticket]
        booking = self.adopt(ticket, need, shares, now)
        if reservation and not booking.end <= reservation.start < math.inf:
            for node in shares.keys() & reservation.spare.keys():
                _take(reservation.spare[node], need, shares[node])
                reservation.lent.add(ticket)
        return booking

    def _find(self, need: Need, now: float, reservation: Reservation | None) -> dict[Node, int]:
        spare = reservation.spare if reservation else {}
        if reservation and now + self._expected(need) <= reservation.start < math.inf:
            spare = {}
        choices: list[tuple[Pool, Iterable[Node]]] = [(pool, pool.open) for pool in self.pools]
        if need.near:
            choices[:0] = [
                (pool, [it for it in nodes if it.host == need.near]) for pool, nodes in choices
            ]
        for pool, nodes in choices:
            if not nodes or not self._has_time(pool, need, now):
                continue
            places = {}
            for node in nodes:
                ranks = _ranks_in(node.free, need)
                ranks = min(ranks, _ranks_in(spare[node], need)) if node in spare else ranks
                if ranks and need.ranks == 1:
                    return {node: 1}
                if ranks:
                    places[node] = ranks
            if shares := _spread(places, need.ranks):
                return shares
        return {}

    def _reserve(self, ticket: int, need: Need, now: float) -> Reservation | None:
        """It is kept while it can be honoured, so that the same nodes go on emptying."""
        kept = self._reservation
        if kept and kept.ticket == ticket and self._has_time(kept.pool, need, now):
            return kept
        options = filter(None, (self._soonest(pool, ticket, need, now) for pool in self.pools))
        found = min(options, key=lambda it: it.start, default=None)
        self._reservation = found or kept
        return found

    def _soonest(self, pool: Pool, ticket: int, need: Need, now: float) -> Reservation | None:
        """Let its tasks end as expected, and then the oldest first, until there is room."""
        room = {node: node.free.copy() for node in pool.nodes}
        places = {node: _ranks_in(room[node], need) for node in room}
        total, start = sum(places.values()), now
        bookings = {it.ticket: it for node in room for it in node.bookings.values()}
        for booking in sorted(bookings.values(), key=lambda it: (it.end, it.ticket)):
            if total >= need.ranks:
                break
            start = max(now, booking.end)
            for node in booking.shares.keys() & room.keys():
                _take(room[node], booking.need, -booking.shares[node])
                before, places[node] = places[node], _ranks_in(room[node], need)
                total += places[node] - before
        if total < need.ranks or not self._has_time(pool, need, start if start < math.inf else now):
            return None
        shares = _spread({node: ranks for node, ranks in places.items() if ranks}, need.ranks)
        for node, ranks in shares.items():
            _take(room[node], need, ranks)
        return Reservation(ticket, pool, start, {node: room[node] for node in shares}, set())

    def _send_ahead(self, now: float) -> Iterator[Booking]:
        """Only while short tasks are first in line, and only behind others that are short."""
        heads = [(queue[0], need) for need, queue in self._queues.items()]
        heapq.heapify(heads)
        turns: dict[Need, deque[Node]] = {}
        while heads:
            _, need = heapq.heappop(heads)
            if need.ranks > 1 or (duration := self._expected(need)) >= SHORT:
                return
            if need not in turns:
                pools = [pool for pool in self.pools if self._has_time(pool, need, now + SHORT)]
                turns[need] = deque(node for pool in pools for node in pool.nodes if node.brief[0])
            nodes, depth = turns[need], 2 + min(int(LEAD_SECONDS / duration), LONGEST_LEAD)
            while nodes and not _may_lead(nodes[0], need, depth):
                nodes.popleft()
            if not nodes:
                return
            yield self._book(need, {nodes[0]: 1}, now, None)
            nodes.rotate(-1)
            if queue := self._queues.get(need):
                heapq.heappush(heads, (queue[0], need))


def _may_lead(node: Node, need: Need, depth: int) -> bool:
    """Its worker starts these as what its longer tasks leave becomes free."""
    left = [free + brief for free, brief in zip(node.free, node.brief, strict=True)]
    return node.brief[0] < _ranks_in(left, need) * need.cpus * depth
