"""One tick: `main.py` from its first line, in a process that ends with it."""

import os
import signal
import time
from typing import NamedTuple

from sennit.agent.facts import Link
from sennit.agent.home import Home
from sennit.agent.launching import Launcher
from sennit.agent.repository import Repository
from sennit.client import starting
from sennit.client.observers import Quiet
from sennit.client.run import Run
from sennit.flow.cycles import Cycles, Schedule
from sennit.model.errors import UsageError
from sennit.model.launch import Launch, Notify
from sennit.model.layout import Layout
from sennit.system import files

MAIN = "main.py"


class Outcome(NamedTuple):
    problem: str = ""
    is_commits_fault: bool = False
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
        self.has_given_way = False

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


def tick(home: Home, commit: str, agent: str, every: float) -> Outcome:
    os.chdir(folder := Repository(home).checkout(commit))
    layout, Cycles.made = Layout(folder, "main"), []
    files.remove_trees([layout.state])
    launcher = _TickLauncher(home, Link(MAIN, agent, commit), layout, every)
    launch = Launch(layout, agent=launcher, is_tick=True)
    if not os.path.isfile(MAIN):
        return Outcome(f"There is no {MAIN} at the top of the repository. Commit one.", True)
    try:
        result = starting.execute(MAIN, launch, _Silent())
    except UsageError as error:
        return Outcome(str(error), True)
    if result.interrupted and not launcher.has_given_way:
        raise KeyboardInterrupt
    schedules = tuple(it.schedule for it in Cycles.made)
    problem = str(result.failure or "").removeprefix("The workflow failed: ")
    return Outcome(problem, launcher.has_met_bad_commit, schedules, launch.notify)
