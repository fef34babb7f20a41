"""One tick: `main.py` from its first line, in a process that ends with it."""

import hashlib
import os
import re
import signal
import time
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sennit.agent.facts import Link, Order
from sennit.agent.home import Home, load, save
from sennit.agent.launching import Launcher, Unlaunchable
from sennit.agent.repository import Repository
from sennit.client import starting
from sennit.client.observers import Quiet
from sennit.client.run import Run
from sennit.flow import cycles
from sennit.flow.cycles import Schedule
from sennit.model.errors import UsageError
from sennit.model.launch import Launch, Notify
from sennit.model.layout import Layout
from sennit.model.sites import LOCAL
from sennit.system import files
lazy from sennit.sites import choosing

MAIN = "main.py"
Blame = Literal["", "commit", "luck"]  # the first if the commit has done all that it could


class Outcome(NamedTuple):
    problem: str
    blame: Blame = "luck"
    schedules: tuple[Schedule, ...] = ()
    notify: Notify | None = None


class _Silent(Quiet):
    """The agent shows a fault once, and not at each tick."""

    def notice(self, text: str) -> None:
        pass


class _TickLauncher(Launcher):
    """A `main.py` that only waits for atoms gives way to the next tick."""

    def __init__(self, home: Home, link: Link, layout: Layout, every: float) -> None:
        super().__init__(home, link.commit, (link,))
        self._layout, self._agent, self._next_tick = layout, os.getppid(), time.monotonic() + every
        self.has_given_way, self.stale_ref = False, ""

    def pinned(self, draft: Order) -> Order:
        """A ref that has gone or is broken stands for the last commit at which it was sound."""
        if not draft.commit:
            return super().pinned(draft)
        key = hashlib.sha256(f"{draft.commit}\0{draft.file}".encode()).hexdigest()[:16]
        sound = load(file := self.home.at(f"ref-{key}"), str)
        try:
            order = super().pinned(draft)
        except Unlaunchable as error:
            if not sound:
                raise
            self.stale_ref = f"{error} Meanwhile {draft.commit} stands for {sound[:10]}."
            return super().pinned(replace(draft, commit=sound))
        if order.commit != sound:
            save(file, order.commit)
        return order

    def idle(self, is_waiting_for_atom: bool) -> None:
        is_due = (
            is_waiting_for_atom and time.monotonic() > self._next_tick and not self._has_tasks()
        )
        if (is_due or os.getppid() != self._agent) and not self.has_given_way:
            self.has_given_way = True
            os.kill(os.getpid(), signal.SIGTERM)

    def _has_tasks(self) -> bool:
        counts = Run(self._layout).status().counts
        return bool(counts["running"] or counts["queued"])


def tick(home: Home, commit: str, agent: str, every: float, site: str | None) -> Outcome:
    os.chdir(folder := Repository(home).checkout(commit))
    layout = Layout(folder, "main")
    files.remove_trees([layout.state])
    launcher = _TickLauncher(home, Link(MAIN, agent, commit), layout, every)
    launch = Launch(layout, agent=launcher, is_tick=True)
    if not os.path.isfile(MAIN):
        return Outcome(f"There is no {MAIN} at the top of the repository. Commit one.", "commit")
    try:
        with cycles.watching() as schedules:
            result = starting.execute(MAIN, launch, _Silent())
        if site and site != LOCAL:
            choosing.check_known(site, launch.sites)
    except UsageError as error:
        return Outcome(str(error), "commit")
    if result.interrupted and not launcher.has_given_way:
        raise KeyboardInterrupt
    problem = re.sub(r"^(The workflow|\S*launch-\w+) failed: ", "", str(result.failure or ""))
    blame: Blame = "commit" if launcher.has_met_bad_commit else "luck"
    if not problem or (blame == "luck" and launcher.has_met_failed_atom):
        blame = ""
    return Outcome(problem or launcher.stale_ref, blame, tuple(schedules), launch.notify)
