"""Faults and unpunctual cycles: shown to every agent, and notified once."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable

from sennit.agent import punctuality
from sennit.agent.errands import Errands
from sennit.agent.facts import Profile
from sennit.agent.home import Home, Stored
from sennit.agent.placing import Placer
from sennit.engine import notifying
from sennit.formats.settings import Settings
from sennit.model.units import some
from sennit.system import processes

_TEXTS = {
    "late": "is late, and has not finished",
    "missed": "is missed: its window has ended",
    "skipped": "is skipped, as `catch_up` asks",
}


class Alarms:
    def __init__(
        self,
        home: Home,
        stored: Stored,
        placer: Placer,
        errands: Errands,
        say: Callable[[str], None],
    ) -> None:
        self._home, self._stored, self._placer, self._errands = home, stored, placer, errands
        self._knowledge, self._say = placer.knowledge, say
        self.notify = Settings("", home.root).notify  # until a commit has loaded
        self._present: dict[str, Profile] = {}
        self._sent = 0

    @property
    def _is_speaker(self) -> bool:
        """One agent speaks for all, if they can hear each other."""
        return (
            self._placer.is_settled
            and min(self._knowledge.present(), default="") == self._placer.gossip.id
        )

    def fault(self, subject: str, text: str) -> None:
        """An empty text ends it."""
        faults = dict(self._placer.profile.faults)
        before, text = faults.pop(subject, ""), text[:1000].encode(errors="replace").decode()
        if text != before:
            self._placer.describe(faults=faults | ({subject: text} if text else {}))
            self._say(text or f"No more fault with {subject}.")
        if text and text.partition(":")[0] != before.partition(":")[0]:  # details may vary
            self._tell("fault", text)

    def look_at_members(self) -> bool:
        """Says whether any has come or gone."""
        before, self._present = self._present, self._knowledge.present()
        for id in self._present.keys() - before.keys() - {self._placer.gossip.id}:
            self._say(f"The agent {self._present[id].name} is here.")
        for id in before.keys() - self._present.keys() - {self._placer.gossip.id}:
            has_left = self._knowledge.of(Profile).get(id, before[id]).has_left
            self._say(
                text := f"The agent {before[id].name} {'has left' if has_left else 'is lost'}."
            )
            if self._is_speaker and not has_left:
                self._tell("fault", text)
        return before.keys() != self._present.keys()

    def look_at_cycles(self) -> None:
        """The others keep up too, so that they can take over."""
        stored, found = self._stored, defaultdict(list)
        alerts = list(
            punctuality.unreported(self._knowledge, stored.watches, time.time(), stored.memory)
        )
        for alert in alerts if self._is_speaker else ():
            self._knowledge.say(alert, subject := punctuality.subject_of(alert))
            stored.touched[subject] = self._placer.gossip.now
            found[alert.schedule, alert.event].append(alert.cycle)
        for (schedule, event), cycles in found.items():
            which = (
                f"The cycle {cycles[0]}"
                if len(cycles) == 1
                else f"Each of the cycles {some(cycles)}"
            )
            self._say(text := f"{which} of {schedule} {_TEXTS[event]}.")
            self._tell(event, text, schedule=schedule, cycle=" ".join(cycles[:1000]))

    def _tell(self, event: str, message: str, **more: str) -> None:
        if event in self.notify.on and (self.notify.command or self.notify.webhook):
            name, self._sent = self._placer.profile.name, self._sent + 1
            facts = {"event": event, "name": name, "dir": self._home.root, "host": processes.host()}
            facts |= {"message": message, "text": f"Sennit agent {name}: {message}", **more}
            work = functools.partial(notifying.tell, self.notify, facts, {}, self._say)
            self._errands.start(
                f"notify {self._sent}", work, lambda _: None, 3 * notifying.PATIENCE
            )
