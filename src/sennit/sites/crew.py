"""The workers on the nodes of a site's pilots, and the tasks that they hold."""

import contextlib
import os
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sennit.core.health import stem_of
from sennit.core.packing import SHORT, Booking, Need, Node, Packer, Pool
from sennit.model.frames import (
    Cancel,
    Capacity,
    Closed,
    Ended,
    Hello,
    Leave,
    NodeReport,
    Order,
    Recall,
    Released,
    Start,
    Started,
)
from sennit.model.records import Attempt, Handed, Record
from sennit.model.sites import SiteSettings
from sennit.model.states import Cause
from sennit.sites.base import Books
from sennit.sites.visibility import once_visible
from sennit.system.slot import SILENCE, Slot
from sennit.system.spool import Spool, Tail

UNCOUNTED = 1 << 30  # cards, where only the worker can find out


def need_of(order: Start) -> Need:
    kind = repr(order.code) if order.code else stem_of(order.command or "")
    if (gpu := order.gpu) and gpu.count and not gpu.why_none:  # it has one node
        # One that may share a card, or do without, is its worker's to judge.
        is_firm = gpu.wait is None and gpu.policy != "memory" and (gpu.policy or not gpu.memory)
        return Need(
            kind, order.cpus, 1, order.memory, order.seconds, abs(gpu.count) * bool(is_firm)
        )
    ranks, cpus = (order.mpi.ranks, order.mpi.cpus) if order.mpi else (1, order.cpus)
    return Need(kind, cpus, ranks, -(-order.memory // ranks), order.seconds, near=order.near)


class Pilot(Pool):
    def __init__(self, token: str, length: float, now: float) -> None:
        super().__init__(length, now)
        self.token, self.members = token, dict[int, Member]()
        self.has_worked = self.is_dismissed = False
        self.idle_since = now

    @property
    def has_come(self) -> bool:
        """It has a living worker, if only on a host that is set aside."""
        return any(it.hello and not it.is_closed for it in self.members.values())


class Member(Node):
    def __init__(self, pilot: Pilot, slot: Slot, now: float) -> None:
        super().__init__(pilot, 0, 0)
        self.pilot, self.slot = pilot, slot
        self.spool: Tail[NodeReport] = Tail(slot.file("spool"), NodeReport)
        self.hello: Hello | None = None
        self.held: set[int] = set()  # the tickets that it starts
        self.lent = [0, 0]  # the cores and memory that other nodes' tasks have here
        self.orders: list[Order] = []
        self.told = self.ended = now
        self.is_recalled = self.is_closed = False


class Crew:
    def __init__(self, books: Books, site: SiteSettings) -> None:
        self._books, self._site, self._live = books, site, books.history.live
        self.packer = Packer()
        self.pilots: dict[str, Pilot] = {}
        self.orders: dict[int, Start] = {}  # of the tasks that wait
        self.holders: dict[int, Member] = {}
        self.records: list[Record] = []
        self._cancelled: set[int] = set()
        self._began: dict[int, float] = {}
        self._late: list[tuple[Ended, float]] = []
        self._to_tell: dict[Member, None] = {}
        self._avoided: set[str] = set()
        self._next_round = 0.0
        self.stirred, self.typical_seconds = 0.0, 0.0

    def member(self, pilot: Pilot, number: int, now: float) -> Member:
        if number not in pilot.members:
            pilot.members[number] = Member(
                pilot, Slot(self._books.layout, pilot.token, number), now
            )
        return pilot.members[number]

    def adopt(self, pilot: Pilot, attempts: Iterable[Attempt], now: float) -> None:
        """Nodes get no task until they have said afresh how much time they have."""
        for attempt in attempts:
            entry = self._books.history.entries.get(attempt.path)
            shares: dict[Node, int] = {
                self.member(pilot, number, now): ranks
                for number, ranks in (attempt.nodes or {}).items()
            }
            ranks, spec = sum(shares.values()), entry and entry.spec
            memory = max(spec.memory, default=0) // ranks if spec else 0
            need = Need("", spec.cpus if spec else 1, ranks, memory)
            self._hold(self.packer.adopt(attempt.ticket, need, shares, now))
        for member in self.find_members(pilot, now):
            self.read(member, now, is_old=True)
            self._tell(member, Recall())
        self.send(now)  # first, since it may complete a line that the last engine left unfinished
        for member in pilot.members.values():
            self._release_unsent(member, now)

    def _release_unsent(self, member: Member, now: float) -> None:
        """An engine may die between recording an assignment and writing it to the inbox."""
        if member.held:
            inbox = Tail[Order](member.slot.file("inbox"), Order).read()
            sent = (it.ticket for it in inbox if type(it) is Start)
            self._release(member, Released(sorted(member.held.difference(sent))), now)

    def find_members(self, pilot: Pilot, now: float) -> list[Member]:
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(self._books.layout.at("jobs", pilot.token)):
                if name.endswith(".spool") and name != "0.spool":
                    self.member(pilot, int(name.partition(".")[0]), now)
        return list(pilot.members.values())

    # Orders

    def place(self, now: float) -> None:
        """The journal has each assignment before the worker does."""
        handed: dict[tuple[tuple[Member, int], ...], list[int]] = {}
        for booking in self.packer.place(now):
            first, order = self._hold(booking), self.orders.pop(booking.ticket)
            shares = tuple((it, n) for it, n in booking.shares.items() if isinstance(it, Member))
            if order.mpi:
                in_order = sorted(shares, key=lambda it: it[0].slot.number)  # as launchers assume
                hosts = tuple((it.hello.host, ranks) for it, ranks in in_order if it.hello)
                hosts = hosts if len(hosts) > 1 else ((hosts[0][0], order.mpi.ranks),)
                order.mpi = replace(order.mpi, hosts=hosts, launcher=self._site.launcher)
                order.cpus, order.memory = (shares[0][1] * it for it in _size(booking.need))
            self._tell(first, order)
            first.ended = now if len(first.held) == 1 else first.ended
            first.is_recalled, first.pilot.has_worked = False, True
            handed.setdefault(shares, []).append(booking.ticket)
        for shares, tickets in handed.items():
            first, nodes = shares[0][0], {it.slot.number: ranks for it, ranks in shares}
            assert first.hello
            self._books.record(
                Handed(tickets, first.pilot.token, nodes, first.hello.job, first.hello.host)
            )
        if handed:
            self.stirred = now
            self._books.commit()

    def _hold(self, booking: Booking) -> Member:
        first = next(iter(booking.shares))
        assert isinstance(first, Member)
        first.held.add(booking.ticket)
        self.holders[booking.ticket] = first
        self._lend(booking, 1)
        return first

    def _lend(self, booking: Booking, sign: int) -> None:
        for member, ranks in list(booking.shares.items())[1:]:
            assert isinstance(member, Member)
            for part, amount in enumerate(_size(booking.need)):
                member.lent[part] += sign * ranks * amount
            self._tell_capacity(member)

    def _tell_capacity(self, member: Member) -> None:
        if member.hello:
            self._tell(
                member, Capacity(member.cpus - member.lent[0], member.memory - member.lent[1])
            )

    def _tell(self, member: Member, order: Order) -> None:
        member.orders.append(order)
        self._to_tell[member] = None

    def send(self, now: float) -> None:
        for member in self._to_tell:
            orders, member.orders, member.told = member.orders, [], now
            if not member.is_closed:
                self._books.check_lease()
                with contextlib.closing(Spool(member.slot.file("inbox"), 0o600)) as inbox:
                    inbox.append(orders)
        self._to_tell.clear()

    def withdraw(self, tickets: Iterable[int]) -> list[int]:
        withdrawn = self.packer.withdraw(tickets)
        for ticket in withdrawn:
            del self.orders[ticket]
        return withdrawn

    def cancel(self, tickets: Sequence[int]) -> None:
        for ticket in tickets:
            if member := self.holders.get(ticket):
                self._cancelled.add(ticket)
                self._tell(member, Cancel([ticket]))

    def recall(self) -> None:
        for member in dict.fromkeys(self.holders.values()):
            self._tell(member, Recall())

    def avoid(self, hosts: set[str]) -> None:
        before, self._avoided = self._avoided, hosts
        for member in (it for pilot in self.pilots.values() for it in pilot.members.values()):
            if member.host in hosts - before:
                self.packer.remove(member)
                self._tell(member, Recall())
            elif member.host in before - hosts and not (
                member.is_closed or member.pilot.is_dismissed
            ):
                self.packer.add(member)

    def dismiss(self, pilot: Pilot, now: float) -> None:
        for member in pilot.members.values():
            self.packer.remove(member)
            self._tell(member, Leave())
        self.send(now)

    def do_rounds(self, now: float) -> None:
        """Keep idle workers from leaving, and take back what waits behind a long task."""
        if now < self._next_round:
            return
        self._next_round = now + SHORT / 2
        for member in (it for pilot in self.pilots.values() for it in pilot.members.values()):
            if member.free[0] < 0 and now - member.ended > SHORT and not member.is_recalled:
                member.is_recalled = True
                self._tell(member, Recall())
                for ticket in member.held & self._began.keys():
                    self.packer.observe(member.bookings[ticket].need, now - self._began[ticket])
            elif now - member.told > SILENCE / 3 and not member.held:
                self._tell_capacity(member)
            elif now - max(member.told, member.ended) > SILENCE:  # its news may have gone astray
                member.told = now
                self.read(member, now)

    # Reports

    def read(self, member: Member, now: float, is_old: bool = False) -> None:
        for report in member.spool.read():
            self.stirred = now
            if type(report) is Ended:
                self._on_ended(member, report, now)
            elif type(report) is Started:
                if report.ticket in member.held:
                    self._began[report.ticket] = now
                    self.records.append(report)
            elif type(report) is Released:
                self._release(member, report, now)
            elif type(report) is Hello and not is_old:
                self._on_hello(member, report, now)
            elif type(report) is Closed:
                self.write_off(member, now, "lost", "its pilot ended while it ran")

    def _on_hello(self, member: Member, hello: Hello, now: float) -> None:
        if not member.hello and not member.pilot.is_dismissed:
            member.hello, member.cpus, member.memory = hello, hello.cpus, hello.memory
            member.free[0] += hello.cpus
            member.free[1] += hello.memory
            shape = self._site.pilot
            member.free[2] += hello.cards or (shape and shape.gpus) or UNCOUNTED
            member.pilot.deadline, member.pilot.idle_since = now + hello.seconds, now
            member.host = hello.host
            if hello.host not in self._avoided:
                self.packer.add(member)
            self._tell_capacity(member)

    def _on_ended(self, member: Member, ended: Ended, now: float) -> None:
        if ended.ticket not in member.held:
            return
        was_cancelled = ended.ticket in self._cancelled
        need, member.ended = self._free(member, ended.ticket, now).need, now
        if ended.stopped and not was_cancelled:
            self.packer.observe(need, 2 * ended.seconds)  # so that its next pilot has more time
            is_expired = now >= member.pilot.deadline - SHORT
            message = f"its pilot {'ran out of time' if is_expired else 'was ended'} while it ran"
            ended.stopped, ended.cause, ended.message = False, "lost", message
        elif ended.succeeded:
            self.packer.observe(need, ended.seconds)
            self.typical_seconds += (ended.seconds - self.typical_seconds) / 4
        if ended.succeeded and (ended.outputs or ended.stdout or ended.stderr or ended.result):
            self._late.append((ended, now))
        else:
            self.records.append(ended)

    def conclude(self, now: float) -> None:
        late, self._late = self._late, []
        for ended, since in late:
            if seen := once_visible(self._books.layout, ended, now - since, self._site.file_wait):
                self.records.append(seen)
            else:
                self._late.append((ended, since))

    @property
    def is_working(self) -> bool:
        return bool(self.holders or self._late)

    def _release(self, member: Member, released: Released, now: float) -> None:
        if tickets := [ticket for ticket in released.tickets if ticket in member.held]:
            for ticket in tickets:
                self._free(member, ticket, now)
            self.records.append(Released(tickets, released.outdated))

    def _free(self, member: Member, ticket: int, now: float) -> Booking:
        booking = self.packer.release(ticket)
        self._lend(booking, -1)
        member.held.remove(ticket)
        del self.holders[ticket]
        self._began.pop(ticket, None)
        self._cancelled.discard(ticket)
        member.pilot.idle_since = now
        return booking

    def write_off(self, member: Member, now: float, cause: Cause, message: str) -> None:
        """Its worker is gone. Only what had started is lost."""
        if not member.is_closed:
            member.spool.report_damage(self._books.notify)
        member.is_closed = True
        self.packer.remove(member)
        for ticket in sorted(member.held):
            if ticket in self._began or self._live[ticket].began:
                self._free(member, ticket, now)
                self.records.append(Ended(ticket, cause=cause, message=message))
        self._release(member, Released(sorted(member.held)), now)


def _size(need: Need) -> tuple[int, int]:
    return need.cpus, need.memory
