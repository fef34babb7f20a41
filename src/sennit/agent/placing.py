"""Which atoms this agent is to run and to stop. It has no clock, disk or socket.

The best agent for an atom claims it, and starts once each living member has both seen the claim
and told all that it has said itself. Of two claims, then, at least one agent sees both, and neither
starts without seeing the other. `knowledge.rank` says which gives way.
"""

import hashlib
from typing import Any, NamedTuple

from msgspec.structs import replace

from sennit.agent.facts import BUSY, FINAL, Alert, Order, Profile, Progress, Stance
from sennit.agent.gossip import Letter
from sennit.agent.knowledge import Knowledge, Standing, key_of, rank

SETTLING = 3.0  # seconds in which an agent that has just started finds the others
CLAIM_PATIENCE = 5.0  # for a member that others can reach and we cannot
DEFERENCE = 10.0  # to a better agent that does not claim
FAILURES_TO_MOVE = 2
LONGEST_BACK_OFF = 600.0


class Start(NamedTuple):
    order: Order
    otherwise: Order  # as it was asked for here, in case the first one's commit is out of reach


class Stop(NamedTuple):
    atom: str
    why: str


def back_off(failures: int) -> float:
    return min(2.0 ** min(failures, 20), LONGEST_BACK_OFF) if failures else 0


class Placer:
    def __init__(self, knowledge: Knowledge, touched: dict[str, float]) -> None:
        """`touched` is when each of our subjects was last asked for or changed."""
        self.knowledge, self.gossip, self.touched = knowledge, knowledge.gossip, touched
        self._urgent = 0  # our latest version that the others should not wait for
        self.hands_over = False
        self._settled_at = self.gossip.now + SETTLING
        self._open: set[str] = set()
        self._failed: dict[str, tuple[int, float]] = {}  # how often, and when we heard of the last
        self._due: dict[str, float] = {}
        self._claims: dict[str, tuple[int, float]] = {}  # the version and the time of each
        self._stopping: set[str] = set()

    @property
    def is_settled(self) -> bool:
        return self.gossip.now >= self._settled_at

    @property
    def profile(self) -> Profile:
        profile = self.knowledge.own(Profile)
        assert profile
        return profile

    def describe(self, **changes: Any) -> None:
        if self.knowledge.say(replace(self.profile, **changes)):
            self._urgent = self.gossip.own.known.version

    def own(self, *phases: str) -> list[str]:
        stances = self.knowledge.all(Stance).items()
        id = self.gossip.id
        return sorted(atom for atom, it in stances if id in it and it[id].phase in phases)

    def _say(self, stance: Stance, is_urgent: bool = True, **changes: Any) -> None:
        atom = stance.order.atom
        self.touched[atom], stance = self.gossip.now, replace(stance, **changes)
        if stance.phase != "claimed":
            self._claims.pop(atom, None)
        if self.knowledge.say(stance, atom) and is_urgent:
            self._urgent = self.gossip.own.known.version

    # What happens

    def ask(self, order: Order, retries: int) -> None:
        """To ask for an atom that was given up is to ask for one more try."""
        standing = self.knowledge.standing(order.atom)
        own = self.knowledge.own(Stance, order.atom) or Stance(order)
        if not standing:
            self._say(own, tries=retries + 1)
        elif standing.state == "failed":
            self._say(own, tries=standing.failures + 1)
        else:
            self._say(own, False, tries=standing.tries)

    def cancel(self, atom: str) -> None:
        standing = self.knowledge.standing(atom)
        if standing and standing.state not in FINAL:
            own = self.knowledge.own(Stance, atom) or Stance(standing.stance.order)
            self._say(own, phase="cancelled", message="")

    def succeeded(self, order: Order, result: Any, note: str = "") -> None:
        if own := self.knowledge.own(Stance, order.atom):
            self._say(own, order=order, phase="done", is_untidy=False, message=note, result=result)

    def failed(self, atom: str, message: str) -> None:
        own, standing = self.knowledge.own(Stance, atom), self.knowledge.standing(atom)
        if own and standing and own.phase == "running":
            counts = {"failures": standing.failures + 1, "own_failures": own.own_failures + 1}
            self._say(own, True, phase="waiting", message=message, **counts)

    def interrupted(self, atom: str) -> None:
        """Its engine went down with this machine, which is no fault of the atom's."""
        if own := self.knowledge.own(Stance, atom):
            self._say(own, phase="waiting")

    def stopped(self, atom: str) -> None:
        self._stopping.discard(atom)
        if own := self.knowledge.own(Stance, atom):
            self._say(own, phase=own.phase if own.phase in FINAL else "waiting", is_untidy=False)

    # What follows

    def step(self) -> list[Start | Stop]:
        self._open |= self.knowledge.stirred
        self.knowledge.stirred.clear()
        return [effect for atom in sorted(self._open) if (effect := self._consider(atom))]

    def _consider(self, atom: str) -> Start | Stop | None:
        standing, own = self.knowledge.standing(atom), self.knowledge.own(Stance, atom)
        due = self._due.pop(atom, None)
        if atom in self._stopping:
            return None
        if standing and own and own.is_untidy and (why := self._why_stop(standing, own)):
            self._stopping.add(atom)
            self._say(own, phase=own.phase if own.phase in FINAL else "stopping")
            return Stop(atom, why)
        if not standing or standing.state in (*FINAL, "failed"):
            self._close(atom, standing, own)
        elif own and own.phase == "claimed":
            return self._follow_claim(standing, own)
        elif self._has_backed_off(atom, standing) and not self.knowledge.busy_with(atom):
            due = self._due[atom] = self.gossip.now if due is None else due
            if self._may_run and (self.gossip.now - due > DEFERENCE or self._is_best(atom)):
                return self._claim(standing, own or Stance(standing.stance.order))
        return None

    def _why_stop(self, standing: Standing, own: Stance) -> str:
        if standing.state in FINAL:
            return f"it is {standing.state}"
        if own.phase == "stopping" or self.hands_over:
            return "this agent hands it over"
        is_elsewhere = standing.state == "running" and standing.holder != self.gossip.id
        if is_elsewhere and self.gossip.members[standing.holder].is_current:
            return f"{standing.stance.agent} runs it"
        return "it was given up" if standing.state == "failed" and own.phase != "running" else ""

    def _close(self, atom: str, standing: Standing | None, own: Stance | None) -> None:
        """We repeat how it ended, since its own agent may be lost or may forget it first."""
        if standing and own and own.phase not in FINAL:
            if standing.state == "failed":
                self._say(own, False, phase="waiting", failures=standing.failures)
            else:
                self._say(standing.stance, False, is_untidy=False, own_failures=0)
        self._open.discard(atom)
        self.knowledge.stirred.discard(atom)
        if not standing or standing.state in FINAL:
            self._failed.pop(atom, None)

    @property
    def _may_run(self) -> bool:
        return self.is_settled and not self.profile.is_drained and not self.hands_over

    def _has_backed_off(self, atom: str, standing: Standing) -> bool:
        failures, since = self._failed.get(atom, (0, 0.0))
        if standing.failures > failures:
            failures, since = self._failed[atom] = standing.failures, self.gossip.now
        return self.gossip.now >= since + back_off(failures)

    def _is_best(self, atom: str) -> bool:
        stances = self.knowledge.of(Stance, atom)
        able = {
            id: it
            for id, it in self.knowledge.present().items()
            if not (it.is_drained or it.is_leaving)
        }

        def demerit(id: str) -> tuple[int, int, int, bytes]:
            stance = stances.get(id)
            strikes = stance.own_failures // FAILURES_TO_MOVE if stance else 0
            last_ran = stance.term if stance and stance.has_run else 0
            lot = hashlib.sha256(f"{id} {atom}".encode()).digest()  # it spreads atoms among equals
            return strikes, -last_ran, -able[id].priority, lot

        return min(able, key=demerit) == self.gossip.id

    def _claim(self, standing: Standing, own: Stance) -> Start | None:
        atom = own.order.atom
        term = 1 + max(it.term for it in self.knowledge.of(Stance, atom).values())
        own = replace(own, failures=standing.failures, tries=standing.tries)
        self._say(own, phase="claimed", term=term, priority=self.profile.priority)
        self._claims[atom] = self.gossip.own.known.version, self.gossip.now
        return self._follow_claim(standing, self.knowledge.of(Stance, atom)[self.gossip.id])

    def _follow_claim(self, standing: Standing, own: Stance) -> Start | None:
        atom, ours = own.order.atom, rank(self.gossip.id, own)
        is_beaten = any(
            it.phase != "claimed" or rank(id, it) < ours
            for id, it in self.knowledge.busy_with(atom).items()
        )
        has_failed_since = not self._has_backed_off(atom, standing)
        if is_beaten or has_failed_since or not self._may_run or atom not in self._claims:
            self._say(own, phase="waiting")
            return None
        version, since = self._claims[atom]
        if self.gossip.now - since < CLAIM_PATIENCE and any(
            self.knowledge.is_present(it.known.id) for it in self.gossip.unaware_of(version)
        ):
            return None
        order = own.order if own.has_run or not standing.stance.has_run else standing.stance.order
        self._say(
            own, order=order, phase="running", agent=self.profile.name, has_run=True, is_untidy=True
        )
        return Start(order, own.order)

    def announcements(self, again: bool) -> list[Letter]:
        """Urgent news goes out once. A claim goes `again` to whoever has not confirmed it."""
        awaited = [version for version, _ in self._claims.values() if again]
        version, self._urgent = max([self._urgent, *awaited]), 0
        return self.gossip.announce(version)

    # Forgetting

    def expire(self, before: float) -> None:
        """Drop our facts on what nobody here has asked for since then."""
        old = [it for it, time in self.touched.items() if time < before and self._may_forget(it)]
        keys = [key_of(kind, it) for it in old for kind in (Stance, Progress, Alert)]
        self.gossip.delete([it for it in keys if it in self.gossip.own.facts])
        self.knowledge.absorb()
        for it in old:
            del self.touched[it]

    def _may_forget(self, atom: str) -> bool:
        """Not while its launcher may ask again, or while others would take it for unfinished."""
        if not (own := self.knowledge.own(Stance, atom)):
            return True
        launcher = self.knowledge.standing(own.order.chain[-1].atom) if own.order.chain else None
        others = self.knowledge.of(Stance, atom).values()
        return not (
            own.phase in BUSY
            or own.is_untidy
            or (launcher and launcher.state in ("waiting", "running"))
            or (own.phase in FINAL and any(it.phase not in FINAL for it in others))
        )
