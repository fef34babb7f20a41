"""The gossiped facts, decoded, and what they add up to for each atom."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from sennit.agent.facts import BUSY, FINAL, KINDS, Fact, Profile, Stance
from sennit.agent.gossip import Gossip

_DECODERS = {name: msgspec.msgpack.Decoder(kind) for name, kind in KINDS.items()}


class Standing(NamedTuple):
    state: str  # waiting, running, failed, done or cancelled
    stance: Stance  # the one that counts
    holder: str  # the id of its agent
    failures: int
    tries: int


def key_of(kind: type[Fact], subject: str = "") -> str:
    return f"{kind.__name__}:{subject}"


def rank(holder: str, stance: Stance) -> tuple[int, int, str]:
    """Of two copies or claims the lower stays: the earlier, then the preferred agent's."""
    return stance.term, -stance.priority, holder


class Knowledge:
    def __init__(self, gossip: Gossip) -> None:
        self.gossip = gossip
        self._facts: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
        self.stirred: set[str] = set()  # atoms of which there is news, for the caller to clear
        self.edition = 0
        self.absorb()

    def absorb(self) -> None:
        gossip = self.gossip
        self.edition += bool(gossip.changed)
        while gossip.changed:
            id, key = gossip.changed.pop()
            kind, _, subject = key.partition(":")
            holders = self._facts[kind].setdefault(subject, {})
            holders.pop(id, None)
            with contextlib.suppress(KeyError, msgspec.DecodeError):  # gone, or a later release's
                fact = _DECODERS[kind].decode(gossip.members[id].facts[key][1])
                if not isinstance(fact, Stance) or fact.order.atom == subject:
                    holders[id] = fact
            if not holders:
                del self._facts[kind][subject]
            if kind == Stance.__name__:
                self.stirred.add(subject)

    def all[F: Fact](self, kind: type[F]) -> Mapping[str, Mapping[str, F]]:
        """By subject, and then by the id of the agent that says it."""
        return self._facts[kind.__name__]

    def of[F: Fact](self, kind: type[F], subject: str = "") -> Mapping[str, F]:
        return self.all(kind).get(subject, {})

    def own[F: Fact](self, kind: type[F], subject: str = "") -> F | None:
        return self.of(kind, subject).get(self.gossip.id)

    def say(self, fact: Fact, subject: str = "") -> bool:
        """Says whether that was news."""
        if fact == self.own(type(fact), subject):
            return False
        self.gossip.write(key_of(type(fact), subject), msgspec.msgpack.encode(fact))
        self.absorb()
        return True

    def is_present(self, id: str) -> bool:
        profile = self.of(Profile).get(id)
        return self.gossip.members[id].is_alive and not (profile and profile.has_left)

    def present(self) -> dict[str, Profile]:
        return {id: it for id, it in self.of(Profile).items() if self.is_present(id)}

    def busy_with(self, atom: str) -> dict[str, Stance]:
        stances = self.of(Stance, atom).items()
        return {id: it for id, it in stances if it.phase in BUSY and self.is_present(id)}

    def standing(self, atom: str) -> Standing | None:
        if not (stances := self.of(Stance, atom)):
            return None
        failures = max(it.failures for it in stances.values())
        tries = max(it.tries for it in stances.values())
        final = [id for id, it in stances.items() if it.phase in FINAL]
        running = [id for id, it in self.busy_with(atom).items() if it.phase == "running"]
        if final:
            holder = min(final, key=lambda id: (stances[id].phase != "done", rank(id, stances[id])))
            state: str = stances[holder].phase
        elif running:
            holder, state = min(running, key=lambda id: rank(id, stances[id])), "running"
        else:
            holder = max(stances, key=lambda id: (stances[id].has_run, rank(id, stances[id])))
            state = "failed" if failures >= tries else "waiting"
        return Standing(state, stances[holder], holder, failures, tries)
