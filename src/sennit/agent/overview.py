"""What `sennit agents` and the web pages show, read from an agent's directory."""

import os
import zlib

import msgspec

from sennit.agent import wire
from sennit.agent.facts import Alert, Profile, Progress, Stance
from sennit.agent.home import Home, Pulse, Stored, load
from sennit.agent.knowledge import Standing
from sennit.client.views import View
from sennit.model.errors import UsageError, suggest
from sennit.model.states import STATES

SUSPECT = 1.0  # phi


class Overview:
    def __init__(self, home: Home) -> None:
        self._home, self._stored = home, home.read() or Stored()
        self._knowledge, self._is_running = self._stored.knowledge(), home.is_running
        self._pulse = load(home.at("pulse"), Pulse) or Pulse()

    def whole(self) -> View:
        knowledge = self._knowledge
        own = knowledge.own(Profile)
        members = [self._member(id, it) for id, it in knowledge.of(Profile).items()]
        living = {it.name for it in members if it.state not in ("dead", "left")}
        shown = [it for it in members if it.state not in ("dead", "left") or it.name not in living]
        alerts = [next(iter(it.values())) for it in knowledge.all(Alert).values()]
        return View(
            agent=own.name if own else "",
            running=self._is_running,
            ticked=self._pulse.ticked,
            members=sorted(shown, key=lambda it: (-it.priority, it.name)),
            atoms=[self._atom(it) for it in sorted(knowledge.all(Stance))],
            cycles=[
                View(msgspec.structs.asdict(it))
                for it in sorted(alerts, key=lambda it: (it.cycle, it.schedule, it.event))
            ],
            refused=self._pulse.refused,
        )

    def _member(self, id: str, profile: Profile) -> View:
        member, is_self = self._knowledge.gossip.members[id], id == self._stored.id
        phi = self._pulse.phi.get(id, 0)
        if profile.has_left:
            state = "left"
        elif not (self._is_running if is_self else member.is_alive):
            state = "dead"
        else:
            state = "suspect" if phi >= SUSPECT else "alive"
        return View(
            name=profile.name,
            id=id,
            state=state,
            is_self=is_self,
            address=member.known.address and wire.show(member.known.address),
            phi=round(abs(phi), 2),
            silence=round(self._pulse.silence.get(id, 0), 1),
            priority=profile.priority,
            drained=profile.is_drained,
            commit=profile.commit or None,
            newest=profile.newest or None,
            faults=list(profile.faults.values()),
            version=profile.version,
        )

    def _progress(self, standing: Standing) -> Progress | None:
        """That of the agent that ran it, which need not be the one that tells of it."""
        profiles, found = (
            self._knowledge.of(Profile),
            self._knowledge.of(Progress, standing.stance.order.atom),
        )
        theirs = (
            it
            for id, it in found.items()
            if id in profiles and profiles[id].name == standing.stance.agent
        )
        return next(theirs, None)

    def _atom(self, atom: str) -> View:
        standing = self._knowledge.standing(atom)
        assert standing
        stance, order, progress = standing.stance, standing.stance.order, self._progress(standing)
        folder = self._home.folder_of(atom)
        return View(
            atom=atom,
            state=standing.state,
            agent=stance.agent or None,
            file=order.file,
            commit=order.commit,
            params=order.params | order.typed,
            cycle=order.cycle and order.cycle[1],
            chain=[View(msgspec.structs.asdict(it)) for it in order.chain],
            failures=standing.failures,
            message=stance.message,
            result=stance.result,
            counts=progress.counts if progress else dict.fromkeys(STATES, 0),
            dir=folder if os.path.isdir(folder) else None,
        )

    def atom(self, atom: str) -> View:
        """With its graphs by folder, and the atoms that it has launched."""
        known = self._knowledge.all(Stance)
        if not (standing := self._knowledge.standing(atom)):
            cure = suggest(atom, known) or " `sennit agents` lists them."
            raise UsageError(f"There is no atom {atom!r}.{cure}")
        progress = self._progress(standing)
        graphs = msgspec.json.decode(zlib.decompress(progress.graphs)) if progress else {}
        launched = [
            name
            for name, stances in known.items()
            if any(link.atom == atom for it in stances.values() for link in it.order.chain[-1:])
        ]
        return View(
            self._atom(atom),
            launched=sorted(launched),
            graphs={path: View(it, nodes=[*map(View, it["nodes"])]) for path, it in graphs.items()},
        )
