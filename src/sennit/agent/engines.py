"""Starting, watching and stopping the engines of this agent's atoms."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable

from sennit.agent import ordering, reports
from sennit.agent.errands import Errands
from sennit.agent.home import Home, load, save
from sennit.agent.placing import Placer, Start, Stop
from sennit.agent.reports import Brief, Report
from sennit.client.run import Run
from sennit.model.errors import SennitError
from sennit.model.records import Process
from sennit.store import journal
from sennit.system import content, files, processes, spawning

STOPPING = 120.0  # seconds


def _is_alive(process: Process | None) -> bool:
    return bool(process and process.host == processes.host() and processes.is_alive(process))


def _stop(home: Home, atom: str) -> None:
    """Also the tasks and jobs that a dead engine has left."""
    brief = load(reports.file_of(home, atom, "brief"), Brief)
    if brief and brief.process and _is_alive(brief.process):
        with contextlib.suppress(ProcessLookupError):
            os.kill(brief.process.pid, signal.SIGTERM)
        while _is_alive(brief.process):
            time.sleep(0.02)
    if order := reports.origin_of(folder := home.folder_of(atom)):
        layout = ordering.layout_of(folder, order)
        if journal.current_file(layout.state):
            Run(layout).stop()


class _Engine:
    def __init__(self, process: Process | None, child: subprocess.Popen[bytes] | None) -> None:
        self.process, self.child = process, child
        self.seen = ""  # the signature of its report

    @property
    def is_alive(self) -> bool:
        return self.child.poll() is None if self.child else _is_alive(self.process)


class Engines:
    def __init__(
        self,
        home: Home,
        placer: Placer,
        errands: Errands,
        site: str | None,
        jobs: int | None,
        say: Callable[[str], None],
    ) -> None:
        self._home, self._placer, self._errands, self._say = home, placer, errands, say
        self._site, self._jobs = site, jobs
        self._running: dict[str, _Engine] = {}
        files.make_folder(home.at("engines"))
        for atom in placer.own("running"):
            brief = load(reports.file_of(home, atom, "brief"), Brief)
            self._running[atom] = _Engine(brief.process if brief else None, None)
        self.look(is_restart=True)

    def start(self, start: Start) -> None:
        atom, home = start.order.atom, self._home
        self._say(f"{atom}: starting {start.order.file} at {start.order.commit[:10]}.")
        earlier = load(file := reports.file_of(home, atom, "brief"), Brief)
        if earlier and _is_alive(earlier.process):  # we crashed before we had stored its start
            self._running[atom] = _Engine(earlier.process, None)
            return
        try:
            files.remove(reports.file_of(home, atom, "report"))
            files.remove(log_file := reports.file_of(home, atom, "log"))
            with open(files.open_to_append(log_file), "wb") as log:
                child = subprocess.Popen(
                    spawning.module_command(sys.executable, "agent.engine", home.root, atom),
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=spawning.environment_outside_tasks(),
                    start_new_session=True,
                )
            assert child.stdin
            with child.stdin:
                process = processes.identify(child.pid)
                save(
                    file, Brief(*start, self._placer.profile.name, self._site, self._jobs, process)
                )
                child.stdin.write(b"go")
        except OSError as error:
            self._failed(atom, f"Its engine could not be started: {error}")
        else:
            self._running[atom] = _Engine(process, child)

    def stop(self, stop: Stop) -> None:
        atom = stop.atom
        if atom in self._running:
            self._say(f"{atom}: stopping this copy, since {stop.why}.")

        def stopped(problem: SennitError | None) -> None:
            if problem:
                self._say(f"{atom}: it could not be stopped. {problem}")
            self.look()
            self._running.pop(atom, None)
            self._placer.stopped(atom)

        self._errands.start(f"stop {atom}", lambda: _stop(self._home, atom), stopped, STOPPING)

    def look(self, is_restart: bool = False) -> None:
        for atom, engine in list(self._running.items()):
            is_alive = engine.is_alive  # first, so that a last report cannot be missed
            signature = content.signature(file := reports.file_of(self._home, atom, "report"))
            if signature == engine.seen and is_alive:
                continue
            engine.seen, report = signature, load(file, Report)
            if report and report.progress:
                self._placer.knowledge.say(report.progress, atom)
            if not is_alive:
                del self._running[atom]
                self._ended(atom, report, is_restart)

    def _ended(self, atom: str, report: Report | None, is_restart: bool) -> None:
        if report and report.state == "done":
            self._say(f"{atom}: done.")
            self._placer.succeeded(report.order, report.result, report.message)
        elif f"stop {atom}" in self._errands.running:
            pass
        elif is_restart and not (report and report.state == "failed"):
            self._placer.interrupted(atom)
        else:
            log = os.path.relpath(reports.file_of(self._home, atom, "log"), self._home.root)
            self._failed(atom, (report and report.message) or f"Its engine died. See {log}.")

    def _failed(self, atom: str, message: str) -> None:
        self._say(f"{atom}: {message}")
        self._placer.failed(atom, message)
