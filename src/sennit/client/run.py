"""A run, as seen from outside its engine."""

import functools
import os
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from sennit.client import views
from sennit.client.naming import Folder, layout_of
from sennit.client.observers import Quiet, warn
from sennit.client.views import View
from sennit.core.history import History
from sennit.engine import inspection
from sennit.model.errors import UsageError, suggest
from sennit.model.layout import HOSTS, SUBMITTED, Layout
from sennit.model.sites import LOCAL
from sennit.model.states import CAUSES, STATES
from sennit.store import lease, mailbox, summary
from sennit.store.mailbox import Request
from sennit.system import files, trust
lazy from sennit.client import editing, following, production, starting, steering
lazy from sennit.client.board import Board
lazy from sennit.client.finding import attach, runs
lazy from sennit.client.submitted import Chain
lazy from sennit.model.launch import Launch

POLL = 0.05  # seconds
LIVE = ("running", "paused")


class Run:
    """Reading never locks or writes, and works whether or not the run has an engine."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.dir, self.name = layout
        self.host: str | None = None
        self.forked: View | None = None

    def __repr__(self) -> str:
        return f"<Run {self.name!r} in {self.dir}>"

    @property
    def full_name(self) -> str:
        """It tells the run from its namesakes on other hosts."""
        return f"{self.name}@{self.host or LOCAL}"

    # Reading

    def status(self) -> View:
        """`state`, and `counts` of tasks by state."""
        generation, owner = lease.latest(self.layout.state)
        owner = owner if owner and owner.may_be_alive() else None
        brief = summary.read(self.layout)
        is_current = bool(brief and brief.generation == generation)
        if owner:
            brief = brief or summary.Summary("running", dict.fromkeys(STATES, 0))
            if not is_current or brief.state not in LIVE:  # it is starting, or about to exit
                brief.state, brief.message, brief.ended = "running", "", None
        elif not brief or not is_current or brief.state in LIVE:
            history = self.history()
            brief = inspection.summarise(
                history, history.finished.state if history.finished else "stopped"
            )
            if not history.finished:
                brief.message = "Its engine has died. `sennit run` goes on from here."
        if not owner and (chain := self.chain()):
            brief.state, brief.message = chain.between_engines() or (brief.state, brief.message)
        elif not owner and brief.state == "stopped" and files.listing(self.layout.at(SUBMITTED)):
            brief.message = "It was submitted. Only its owner can see whether a job waits."
        return View(
            state=brief.state,
            counts=brief.counts,
            name=self.name,
            workflow=brief.workflow,
            began=brief.began or None,
            ended=brief.ended,
            owner=owner and str(owner),
            message=brief.message,
            ran=brief.ran,
            host=None,
            dir=self.dir,
            connected=True,
            client_needed=bool(owner) and is_current and brief.client_needed,
        )

    def chain(self) -> Chain | None:
        """The jobs of `submit`, if it was ever submitted."""
        if not os.path.exists(self.layout.at(SUBMITTED)):
            return None
        return Chain.of(self.layout)

    def history(self, about: str = "") -> History:
        history, damage = inspection.read_history(self.layout, about)
        if damage:
            warn(f"The journal is damaged ({'; '.join(damage)}). This shows its intact records.")
        if not lease.living_owner(self.layout.state):
            history.apply(inspection.at_rest(history))
        return history

    def tasks(self, path: str | None = None, state: str | None = None) -> list[View]:
        """The tasks at or under a path or pattern. Flows and file steps are left out."""
        _check_word("state", state, STATES)
        return views.tasks(self.history(), path, state)

    def show(self, path: Folder) -> View:
        """All that is known of a node, or of the task that made a file."""
        path = os.fspath(path)
        return views.show(self.history(path), self.layout, path, self.status().state)

    def logs(self, path: str, *, stderr: bool = False, attempt: int | None = None) -> str:
        """What a task printed. `read_log` gives the exact bytes."""
        return b"".join(self.read_log(path, stderr=stderr, attempt=attempt)).decode(
            errors="replace"
        )

    def read_log(
        self, path: str, *, stderr: bool = False, attempt: int | None = None, follow: bool = False
    ) -> Iterator[bytes]:
        """In pieces. With `follow`, it waits for more until the task has ended."""
        return following.read_log(self, path, stderr, attempt, follow)

    def graph(self) -> View:
        return views.graph(self.history())

    def failures(self) -> list[View]:
        """The failed tasks in groups, each with the command that retries it."""
        is_here = self.dir == os.path.realpath(".")
        name = self.full_name if os.path.isdir(self.layout.on_disk(HOSTS)) else self.name
        where = [
            *["--dir", self.dir] * (not is_here),
            *["--name", name] * (len(runs(self.dir)) > 1),
        ]
        groups: list[View] = self._production("failures")
        for it in groups:
            host = ["--host", it.host] if it.host else []
            which = ["--cause", it.cause, *host, "--signature", it.id]
            it["retry"] = shlex.join(["sennit", "retry", *where, *which])
        return groups

    def figures(self) -> View:
        """Success by stage, pass and site, and the times of copies from scratch folders."""
        return self._production("figures")  # type: ignore[no-any-return]

    def catalog(self) -> list[View]:
        """Every output, with its size, checksum and origin."""
        return self._production("catalog")  # type: ignore[no-any-return]

    def verify(self) -> View:
        """Read every output again. `problems` lists those that are not as they were made."""
        return self._production("verify")  # type: ignore[no-any-return]

    def view(self, name: str, *, waits: bool = False, **asked: Any) -> View | None:
        """What a web page shows. None while a large journal is first read, unless it `waits`."""
        return self._board.view(name, asked, waits)

    @functools.cached_property
    def _board(self) -> Board:
        return Board(self)

    def _production(self, query: str) -> Any:
        return getattr(production, query)(self.layout, self.history())

    # Controlling a live run

    def wait(self, timeout: float | None = None, observer: Quiet | None = None) -> View:
        """Block until the run has no engine and waits for none, and return its status."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        pulse, began, next_look = lease.Pulse(self.layout.state), time.monotonic(), 0.0
        while True:
            if pulse.is_beating():
                began = next_look = time.monotonic()
            elif time.monotonic() >= next_look:  # which may ask a scheduler
                if (status := self.status()).state not in LIVE or pulse.has_expired:
                    return status
                next_look = time.monotonic() + min(1 + (time.monotonic() - began) / 4, 60)
            if time.monotonic() > deadline:
                raise TimeoutError(f"The run {self.name} has not ended after {timeout:g} seconds.")
            if observer and (brief := summary.read(self.layout)):
                observer.progress(brief)
            time.sleep(POLL)

    def stop(self) -> View:
        """End the run and its tasks, also those that a dead engine left, and wait for that."""
        trust.check_state(*self.layout)
        if chain := self.chain():
            chain.forbid()
        if self._request(Request("stop")):
            self.wait()
        if chain:
            chain.cancel()
        if (status := self.status()).counts["running"] or status.counts["queued"]:
            editing.stop_orphans(self.layout)
        return self.status()

    def pause(self) -> View:
        """Start no more tasks. Those that are running finish."""
        return self._steer("pause", "paused")

    def resume(self, *paths: str, redo: bool = False, keep: bool = False) -> View:
        """With no engine, it starts one in the background for what waits, or for those paths."""
        if paths or not self.status().owner:
            starting.detach(*self.plan_resume(paths, redo=redo, keep=keep), Quiet())
            return self.status()
        return self._unpause()

    def _unpause(self) -> View:
        return self._steer("resume", "running")

    def plan_resume(self, paths: tuple[str, ...], **options: bool) -> tuple[str, Launch]:
        if (status := self.status()).owner:
            raise UsageError(
                "A live run is resumed as a whole. To send only some, `sennit stop` it first."
            )
        if status.state == "done" and not paths:
            raise UsageError(f"The run {self.name} is done, and has no engine to resume.")
        return starting.relaunch(self, dispatch=True, only=paths, **options)

    def limit(
        self,
        site: str | None = None,
        *,
        max_queued: int | None = None,
        max_running: int | None = None,
    ) -> View:
        """Change the limits of one site, or of each, until its engine ends."""
        limits = {"max_queued": max_queued, "max_running": max_running}
        self._demand(steering.limit(self.layout, site, limits))
        return self.status()

    def retarget(self, site: str) -> View:
        """Move all that has not started to another site, except tasks with `site="local"`."""
        self._demand(steering.retarget(self.layout, site))
        return self.status()

    def _demand(self, request: Request) -> None:
        if not self._request(request):
            raise UsageError(
                f"The run {self.name} has no engine to {request.action}. "
                "`sennit run FILE` starts one."
            )

    def _steer(self, action: Literal["pause", "resume"], goal: str) -> View:
        self._demand(Request(action))
        deadline = time.monotonic() + 10  # a flow may be blocking it
        while (
            (status := self.status()).state in LIVE
            and status.state != goal
            and time.monotonic() < deadline
        ):
            time.sleep(POLL)
        return status

    def _request(self, request: Request) -> bool:
        """False if there is no engine to take it."""
        trust.check_state(*self.layout)
        pulse = lease.Pulse(self.layout.state)
        if not pulse.is_beating():
            return False
        request.generation = lease.latest(self.layout.state)[0]
        file = mailbox.post(self.layout, request)
        while os.path.exists(file):
            if not pulse.is_beating():
                files.remove(file)
                return False
            time.sleep(POLL / 2)
        return True

    # Changing what counts as done

    def retry(
        self,
        cause: str | None = None,
        *,
        paths: str | Iterable[str] = (),
        host: str | None = None,
        signature: str | None = None,
        **options: Any,
    ) -> View:
        """Rerun failed tasks, also those that a flow caught. With no engine, this blocks."""
        if again := self.plan_retry(cause, paths, host, signature, **options):
            starting.execute(*again, Quiet())
        return self.status()

    def plan_retry(
        self,
        cause: str | None,
        paths: str | Iterable[str],
        host: str | None,
        signature: str | None,
        **options: Any,
    ) -> tuple[str, Launch] | None:
        """What to start, unless there is an engine, which has then been told."""
        _check_word("cause", cause, CAUSES)
        patterns, chosen = [paths] if isinstance(paths, str) else list(paths), None
        if patterns or host or signature:
            groups = [
                it
                for it in self.failures()
                if host in (None, it.host) and signature in (None, it.id)
            ]
            named = {task.path for it in patterns for task in self.tasks(it)}
            chosen = tuple(
                it for group in groups for it in group.tasks if it in named or not patterns
            )
            if not chosen:
                raise UsageError("No failed task fits that. `sennit failures` lists them.")
        if self._ask_to_retry(cause, chosen):
            return None
        return starting.relaunch(self, retry=True, cause=cause, retried=chosen, **options)

    def _ask_to_retry(self, cause: str | None, paths: Iterable[str] | None) -> bool:
        return self._request(
            Request("retry", cause=cause, paths=None if paths is None else tuple(paths))
        )

    def last_start(self) -> tuple[str, int | None, str]:
        """The workflow, cores and site with which it can be resumed."""
        trust.check_state(*self.layout)
        if self.chain():
            raise UsageError(
                f"The run {self.name} was submitted, and would now run on this machine. "
                "Use `sennit submit` again, which reruns what failed."
            )
        began = (history := self.history()).latest_pass
        if not began or not (source := starting.source_of(self.layout, history)):
            raise UsageError(
                f"The workflow of the run {self.name} is not in a file that can be loaded again. "
                "Run it as before, and pass retry=True."
            )
        return source, began.cpus, began.site

    def scan(self) -> View:
        """Apply the rules of the settings, as they now are, to the tasks that have ended."""
        return View(self._rescan(), failures=self.failures(), figures=self.figures())

    def _rescan(self) -> View:
        return editing.scan(self)

    def rewind(
        self, path: str, params: Mapping[str, Any] | None = None, *, dry_run: bool = False
    ) -> View:
        """Forget a node and all that followed it. New `params` apply from there on."""
        return editing.rewind(self, path, params or {}, dry_run)

    def mark(self, path: str, state: Literal["pending", "done"]) -> View:
        _check_word("mark", state, ("pending", "done"))
        return editing.mark(self, path, state)

    def fork(self, dir: Folder, at: str, params: Mapping[str, Any] | None = None) -> Run:
        """A copy in a new directory, rewound to `at`. Its `forked` says what was done."""
        copy = Run(layout_of(dir, self.name))
        copy.forked = editing.fork(self, copy.dir, at, params or {})
        return copy

    def merge(self, other: Folder | Run, under: str = "") -> View:
        """Adopt another run's finished work, as if it had been done at the path `under`."""
        return editing.merge(self, other if isinstance(other, Run) else attach(other), under)

    def pull(self, *paths: Folder, everything: bool = False, observer: Quiet | None = None) -> View:
        """Fetch a host's outputs, or what it has at these paths. A local run has nothing to."""
        return View(files=[], bytes=0, kept=[], removed=[])

    def clean(self, *, intermediates: bool = False, dry_run: bool = False) -> View:
        """Free saved versions and superseded logs, and on request the intermediate files."""
        return editing.clean(self, intermediates, dry_run)


def _check_word(what: str, word: str | None, choices: tuple[str, ...]) -> None:
    if word is not None and word not in choices:
        cure = suggest(str(word), choices) or f" Use one of {', '.join(choices)}."
        raise UsageError(f"Unknown {what} {word!r}.{cure}")
