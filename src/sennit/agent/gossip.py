"""Scuttlebutt reconciliation, after van Renesse and others. It has no clock and no socket.

Each agent writes only its own facts, under one rising version. A message says how far its sender
knows each member, and the answer brings what comes after that, in order and with no gap.

There are no tombstones. An agent deletes by raising its `floor`, after it has given new versions to
what it keeps from below there. A copy drops what is under the floor only once it is complete, so
it never lacks a fact that its owner still holds.
"""

import itertools
import random
from collections.abc import Collection, Iterable, Iterator

import msgspec

from sennit.agent.suspicion import BEAT, CONVICTION, Suspicion

Address = tuple[str, int]
FANOUT = 3
ROOM = 8000  # bytes of facts in a message, though one always fits
FRESH = 10.0  # seconds within which a challenge must come back
_GENERATION = 1 << 32  # each start counts on from a new multiple of this
_LONGEST_TALK = 100  # messages
_LONGEST_STEP = 2 * BEAT


class Digest(msgspec.Struct, array_like=True, gc=False):
    """How far an agent knows a member."""

    id: str
    beat: int = 0
    latest: int = 0  # the member's own version at that beat
    floor: int = 0
    version: int = 0  # of our copy
    address: Address | None = None
    silence: float = 0  # only of one that is thought dead


class Delta(msgspec.Struct, array_like=True, gc=False):
    id: str
    since: int
    until: int
    facts: list[tuple[str, int, bytes]]


class Message(msgspec.Struct, array_like=True):
    """Only one that echoes a fresh challenge is believed, so the first of a talk just asks."""

    sender: str
    serial: int
    challenge: tuple[int, float]
    echo: tuple[int, float] | None
    turn: int
    digests: list[Digest]
    deltas: list[Delta]


Letter = tuple[Address, Message]


class Member:
    def __init__(self, id: str, heard: float) -> None:
        self.known = Digest(id)
        self.facts: dict[str, tuple[int, bytes]] = {}  # in the order of their versions
        self.suspicion = Suspicion(heard)
        self.is_alive = False
        self.serial = 0  # of its last message
        self.confirmed = 0  # our version that it had when we last had all of its own

    @property
    def is_current(self) -> bool:
        return self.known.version == self.known.latest

    def after(self, version: int) -> list[tuple[str, int, bytes]]:
        newest_first = ((key, *it) for key, it in reversed(self.facts.items()))
        return list(itertools.takewhile(lambda it: it[1] > version, newest_first))[::-1]

    def store(self, key: str, version: int, value: bytes) -> None:
        self.facts.pop(key, None)
        self.facts[key] = version, value

    def below(self, floor: int) -> list[str]:
        return list(itertools.takewhile(lambda key: self.facts[key][0] <= floor, self.facts))


class Copy(msgspec.Struct, array_like=True):
    """A member, as it is stored."""

    known: Digest
    heard: float
    facts: dict[str, tuple[int, bytes]]


class Gossip:
    def __init__(
        self,
        id: str,
        now: float,
        seeds: Iterable[Address],
        memory: float,
        chance: random.Random,
        copies: Iterable[Copy] = (),
    ) -> None:
        """A member that has been silent for `memory` seconds is forgotten."""
        self.id, self.now, self.seeds = id, now, list(seeds)
        self._memory, self._chance = memory, chance
        self._session = chance.getrandbits(63)
        self.members = {id: Member(id, now)}
        self.changed: set[tuple[str, str]] = set()  # members and keys, for the caller to clear
        for copy in copies:
            member = self.members[copy.known.id] = Member(copy.known.id, copy.heard)
            member.known, member.facts = copy.known, copy.facts
            self.changed.update((copy.known.id, key) for key in copy.facts)
        self.own = self.members[id]
        self.own.is_alive = True
        self._begin_generation(max(self.own.known.beat // _GENERATION + 1, int(now)))
        self._judge()

    def _begin_generation(self, number: int) -> None:
        """Whatever an earlier start told others and failed to store is now under the floor."""
        known = self.own.known
        known.beat = known.latest = known.version = self.own.serial = number * _GENERATION
        self._raise_floor(known.version)

    def copies(self) -> list[Copy]:
        return [Copy(it.known, it.suspicion.heard, it.facts) for it in self.members.values()]

    # Our own facts

    def write(self, key: str, value: bytes) -> None:
        known = self.own.known
        known.version = known.latest = known.version + 1
        self.own.store(key, known.version, value)
        self.changed.add((self.id, key))

    def delete(self, keys: Collection[str]) -> None:
        if keys:
            self.changed.update((self.id, key) for key in keys)
            self._raise_floor(max(self.own.facts.pop(key)[0] for key in keys))

    def _raise_floor(self, floor: int) -> None:
        known = self.own.known
        known.floor = floor
        known.version = known.latest = known.version + 1
        for key in self.own.below(floor):
            self.write(key, self.own.facts[key][1])

    # Time

    def advance(self, seconds: float) -> None:
        """A pause of our own is no evidence against anybody, so most of it does not count."""
        self.now += min(seconds, _LONGEST_STEP)

    def _judge(self) -> None:
        self.own.suspicion.heard = self.now
        for id, member in list(self.members.items()):
            member.is_alive = member.suspicion.phi(self.now) < CONVICTION
            if not member.is_alive and self.now - member.suspicion.heard > self._memory:
                self.changed.update((id, key) for key in self.members.pop(id).facts)

    def beat(self) -> list[Letter]:
        """Once in each `BEAT`. Seeds and the dead are tried too, or no partition would heal."""
        self.own.known.beat += 1
        self._judge()
        living = self._addresses(self.living())
        others = sorted({*self.seeds, *self._addresses(self.members.values())}.difference(living))
        chosen = self._chance.sample(living, min(FANOUT, len(living)))
        return self._ask(chosen + self._chance.sample(others, min(FANOUT, len(others))))

    def living(self) -> list[Member]:
        return [it for it in self.members.values() if it.is_alive and it is not self.own]

    def unaware_of(self, version: int) -> list[Member]:
        return [it for it in self.living() if it.confirmed < version]

    def announce(self, version: int) -> list[Letter]:
        """For news that should not wait for chance."""
        return self._ask(self._addresses(self.unaware_of(version)))

    # Talking

    def _addresses(self, members: Iterable[Member]) -> list[Address]:
        return [it.known.address for it in members if it.known.address]

    def _ask(self, addresses: list[Address]) -> list[Letter]:
        question = addresses and self._message(None, [])
        return [(it, question) for it in addresses if question]

    def _message(self, asked: Message | None, deltas: list[Delta]) -> Message:
        self.own.serial += 1
        digests = [
            msgspec.structs.replace(
                it.known, silence=0 if it.is_alive else self.now - it.suspicion.heard
            )
            for it in self.members.values()
        ]
        echo, turn = (asked.challenge, asked.turn + 1) if asked else (None, 0)
        challenge = self._session, self.now
        return Message(self.id, self.own.serial, challenge, echo, turn, digests, deltas)

    def receive(self, message: Message, source: Address) -> list[Letter]:
        if (sender := self.members.get(message.sender)) is self.own:
            return []
        has_learnt = False
        if message.echo:
            session, then = message.echo
            is_old = self.now - then > FRESH or (sender and message.serial <= sender.serial)
            if session != self._session or is_old:
                return []
            has_learnt = self._learn(message, source)
        deltas = list(self._deltas({it.id: it.version for it in message.digests}))
        if message.turn < 2 or ((has_learnt or deltas) and message.turn < _LONGEST_TALK):
            return [(source, self._message(message, deltas))]
        return []

    def _learn(self, message: Message, source: Address) -> bool:
        """Says whether there were new facts."""
        has_learnt, our_version = False, 0
        for digest in message.digests:
            if digest.id != self.id:
                self._note(digest)
            elif digest.beat > self.own.known.beat:  # our folder came from a backup
                self._begin_generation(digest.beat // _GENERATION + 1)
            else:
                our_version = digest.version
        for delta in message.deltas:
            member = self.members.get(delta.id)
            if member and delta.since <= member.known.version < delta.until <= member.known.latest:
                self._apply(member, delta)
                has_learnt = True
        if sender := self.members.get(message.sender):
            sender.serial, sender.known.address = message.serial, source
            if sender.is_current:
                sender.confirmed = our_version
        return has_learnt

    def _note(self, digest: Digest) -> None:
        member = self.members.get(digest.id)
        if not member:
            if digest.silence > self._memory:
                return
            member = self.members[digest.id] = Member(digest.id, self.now - digest.silence)
        known = member.known
        if digest.beat > known.beat:
            if known.beat and not digest.silence:
                member.suspicion.hear(self.now)
            known.beat, member.is_alive = digest.beat, member.is_alive or not digest.silence
        if digest.latest > known.latest:
            known.latest, known.floor = digest.latest, digest.floor
        known.address = known.address or digest.address

    def _apply(self, member: Member, delta: Delta) -> None:
        for key, version, value in delta.facts:
            if version > member.known.version:
                member.store(key, version, value)
                self.changed.add((delta.id, key))
        member.known.version = delta.until
        for key in member.below(member.known.floor) if member.is_current else ():
            del member.facts[key]
            self.changed.add((delta.id, key))

    def _deltas(self, versions: dict[str, int]) -> Iterator[Delta]:
        """Our own come first, and those of the dead last."""
        ahead = [it for id, it in self.members.items() if it.known.version > versions.get(id, 0)]
        room = ROOM
        for member in sorted(ahead, key=lambda it: (it is not self.own, not it.is_alive)):
            id = member.known.id
            delta = Delta(id, versions.get(id, 0), member.known.version, [])
            for fact in member.after(delta.since):
                if room <= 0:
                    delta.until = delta.facts[-1][1]
                    break
                delta.facts.append(fact)
                room -= len(fact[0]) + len(fact[2]) + 16
            yield delta
            if room <= 0:
                return
