"""The engine: it owns a run, and makes passes over its workflow until there is nothing to do."""

import os
import queue
import socket
import time
from typing import Any, NamedTuple

from msgspec.structs import replace

from sennit.engine.execution import Execution, Keep, Observer
from sennit.engine.inspection import at_rest
from sennit.engine.loop import Loop
from sennit.engine.ownership import Ownership
from sennit.engine.setting import Reopening, Setting
from sennit.engine.triage import Triage
from sennit.flow.workflow import Workflow
from sennit.model.errors import Paused, TaskFailed
from sennit.model.launch import Launch
from sennit.model.records import EPOCH, Finished, Restoring
from sennit.model.states import FINISHED, TASKS, RunState
from sennit.model.units import plural, some
from sennit.store.mailbox import Request

POLL = 0.25  # seconds between looks at what has no doorbell
QUICK_POLL = 0.03


class Result(NamedTuple):
    state: RunState
    value: Any = None
    failure: TaskFailed | None = None
    interrupted: bool = False
    is_spent: bool = False  # it stopped because its allocation has too little time left


class Engine:
    """`run` has a thread to itself. `request`, `state` and `ran` are for any other."""

    def __init__(
        self, owner: Ownership, launch: Launch, workflow: Workflow, observer: Observer
    ) -> None:
        self._owner, self._sites, self._history = owner, owner.sites, owner.history
        self._observer = observer
        born = self._history.clock
        until = born if launch.retry else owner.last_heard
        reopening = Reopening.asked(until, launch.retry, launch.cause, launch.retried)
        self.triage = Triage(owner.ledger, owner.sites, observer.notice)
        self.why_paused = ""  # if it has paused itself
        self.stays_paused = launch.is_detached
        local = self._local = owner.sites.local
        self._setting = Setting(
            launch, workflow, owner.ledger, local.cpus, local.memory, born, reopening
        ).with_arrivals()
        self.arrivals = self._setting.arrivals
        self._requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._paused = launch.paused
        self._at_rest = False  # paused, and no worker holds a task that it has not started
        self.stopping = self._restart = self._rang = self._is_spent = False
        self.is_ending_tasks = False  # so no flow is blocking it
        self.is_under_way = False  # the workflow has been accepted, and the journal says so
        self._loop: Loop | None = None
        self._pass: Execution | None = None
        self._ran_before = 0
        self._listening: tuple[socket.socket, int] | None = None
        self._next_poll = 0.0
        self._settled = True
        owner.sites.on_news = self._ring
        if self._paused:
            owner.sites.recall()

    def _ring(self) -> None:
        self._rang = True
        if self._loop:
            self._loop.wake()

    @property
    def state(self) -> RunState:
        return "paused" if self._at_rest else "running"

    @property
    def ran(self) -> int:
        return self._ran_before + (self._pass.ran if self._pass else 0)

    def request(self, request: Request) -> None:
        if request.action == "stop":
            self.stopping = True
            self._local.interrupt()
        self._requests.put(request)
        if self._loop:
            self._loop.wake()

    def run(self) -> Result:
        try:
            while (result := self._make_pass()) is None:
                pass
            return result
        finally:
            self._sites.dismiss()
            if self.is_under_way and not self._owner.trouble:
                self._owner.ledger.commit()

    def _make_pass(self) -> Result | None:
        self._ran_before, self._restart, self._listening = self.ran, False, None
        loop = self._loop = Loop()
        epoch = max(self._history.clock // EPOCH + 1, self._owner.lease.generation)
        this = self._pass = Execution(
            self._setting, epoch, loop.wake, self._sites, self._observer, self.triage
        )
        try:
            loop.drive(this.start, self._on_idle, lambda: setattr(this.tree, "closed", True))
        except Keep:
            self._setting = self._setting._replace(launch=replace(self._setting.launch, keep=True))
            return None
        finally:
            while this.background.writing:  # no file may move once the run is no longer ours
                time.sleep(0.005)
                this.background.finish()
            this.close()
        if self.stopping:
            self._end_all_tasks()
            return Result("stopped", interrupted=True, is_spent=self._is_spent and not self._paused)
        self._restore_last_versions(this)
        if self._restart or this.again or self._has_hollow_results(this):
            return None
        return self._finish(self._result_of(this))

    def _on_idle(self, has_timers: bool) -> float:
        this, loop = self._pass, self._loop
        assert this
        assert loop
        while not self._requests.empty():
            self._obey(self._requests.get(), this)
        if self.stopping or self._restart:
            loop.stop()
            return 0
        now = time.monotonic()
        is_due = now >= self._next_poll and self._settled
        # Workers get more for one lot of endings before the next lot is looked at.
        if is_due or (self._rang and self._settled):
            self._collect(this)
        this.background.finish()
        self._settled = False
        while not this.advance():
            self._settled = True
            self._pause_if_all_fail()
            if this.settle(self._paused):
                continue
            if not self.is_under_way and self._owner.ledger.is_committed:
                self._owner.publish("running")
                self.is_under_way = True
            if this.is_over:
                if this.dying:
                    break
                loop.stop()
                return 0
            if (is_due or not this.dispatcher.queued) and this.look_around(
                this.is_busy, has_timers
            ):
                continue
            if this.is_stuck:
                continue
            break
        else:
            return 0
        self._listen(loop)
        self._at_rest = self._paused and all(
            it.began or not it.worker for it in self._history.live.values()
        )
        if self.why_paused and not (self.stays_paused or self._history.live):
            loop.stop()
            return 0
        if is_due and (why := self._sites.why_spent):
            self._observer.notice(why)
            self.stopping = self._is_spent = True
            return 0
        if is_due:
            quick = self._local.has_adopted or this.watches.nodes
            self._next_poll = now + min(QUICK_POLL if quick else POLL, self._sites.patience)
        elif this.dispatcher.out:
            self._next_poll = min(self._next_poll, now + self._sites.patience)
        return 0 if self._rang else max(self._next_poll - now, 0.001)

    def _pause_if_all_fail(self) -> None:
        counts = self._history.counts
        if not self._paused and (why := self.triage.why_all_fail(counts["queued"])):
            self._paused, self.why_paused = True, why
            self._sites.recall()
            if self.stays_paused:
                self._observer.notice(f"{why} `sennit retry` or `sennit resume` goes on.")

    def _collect(self, this: Execution) -> None:
        self._rang = False
        self._owner.check()  # once deposed, we would only take the next owner's news away
        if records := self._sites.collect():
            this.absorb(records)

    def _listen(self, loop: Loop) -> None:
        doorbell = self._local.doorbell
        if doorbell is not (self._listening[0] if self._listening else None):
            if self._listening:
                loop.remove_reader(self._listening[1])
            self._listening = (doorbell, doorbell.fileno()) if doorbell else None
            if doorbell:
                loop.add_reader(doorbell.fileno(), setattr, self, "_rang", True)

    def _obey(self, request: Request, this: Execution) -> None:
        launch = self._setting.launch
        if request.settings:
            launch.sites = launch.sites | {request.site: request.settings}
            self._sites.describe(request.settings)
        if request.action == "retry":
            reopening = Reopening.asked(self._history.clock, True, request.cause, request.paths)
            self._setting, self._restart = self._setting._replace(reopening=reopening), True
            if self.why_paused:
                self._paused, self.why_paused, self.triage.in_a_row = False, "", {}
        elif request.action == "arrived":
            this.arrived(list(map(os.fsdecode, request.names)), request.problem)
        elif request.action == "limit":
            self._sites.limit(request.site, request.limits)
        elif request.action == "retarget":
            launch.target = request.site
            if began := self._history.latest_pass:
                self._owner.ledger.record(replace(began, site=request.site))
            self._sites.recall(sparing=request.site)
            this.dispatcher.reroute()
        elif request.action != "stop":
            self._paused = request.action == "pause"
            self.triage.is_overruled |= bool(self.why_paused) and not self._paused
            self.why_paused = ""
            if self._paused:
                self._sites.recall()

    def _end_all_tasks(self) -> None:
        self.is_ending_tasks = True
        if not self.is_under_way:
            self._owner.ledger.commit()
            self.is_under_way = True
        try:
            self._owner.end_all_tasks(only_here=self._is_spent)
        finally:
            self._finish(Result("stopped", interrupted=True))

    def _restore_last_versions(self, this: Execution) -> None:
        this.disk.look_again()
        if not self._history.live and (wanted := this.files.displaced()):
            self._owner.ledger.record(Restoring(wanted))
            self._owner.ledger.commit()
            self._owner.restore()

    def _has_hollow_results(self, this: Execution) -> bool:
        """Retiring a task can make the file that it read or rewrote a final result again."""
        retired = [it.spec for it in this.review.retired]
        files = {file for spec in retired for file in (*spec.inputs, *spec.outputs)}
        writers = filter(None, map(self._history.last_writer, files))
        return this.root.state == "done" and any(
            not os.path.lexists(self._owner.layout.on_disk(file))
            for writer in writers
            for file in files.intersection(writer.outputs or ())
            if self._history.entries[writer.path].spec.kind in TASKS
        )

    def _result_of(self, this: Execution) -> Result:
        if this.judge.kept:
            self._observer.notice(f"Kept the old results of {plural(this.judge.kept, 'task')}.")
        if self.why_paused and this.root.state not in FINISHED:
            return Result("failed", failure=Paused("", self.why_paused))
        has_failed = (
            any(it.state == "failed" for it in this.tree.nodes.values()) if this.planned else False
        )
        if this.planned and not has_failed:
            self._observer.notice(
                f"The plan has {plural(len(this.planned), 'job')} not yet sent, as the description "
                "asks. `sennit resume` sends them all, and `sennit resume PATH...` some."
            )
            return Result("stopped")
        failures = this.root.origins or [
            node
            for node in this.tree.nodes.values()
            if this.is_stuck and node.failure and node.state == "failed"
            if not any(node in flow.flow.seen for flow in this.tree.running if flow.flow)
        ]
        if failures:
            return Result("failed", failure=failures[0].failure)
        if selection := this.selection:
            if selection.unmatched:
                self._finish(Result("stopped"))
                raise selection.no_match()
            if unmet := selection.unmet():
                self._observer.notice(
                    f"{some(unmet)} cannot run before what it depends on. Use --until."
                )
            if outdated := [node.path for node in this.notes.outdated]:
                self._observer.notice(
                    f"Out of date, and not asked for: {some(outdated)}. A full run redoes that."
                )
            if this.is_stuck or outdated:
                return Result("stopped")
        return Result("done", this.root.value)

    def _finish(self, result: Result) -> Result:
        ledger = self._owner.ledger
        if result.state != "done":
            ledger.record_all(at_rest(self._history))
        message = str(result.failure or ("It was stopped." if result.interrupted else ""))
        ledger.record(Finished(result.state, time.time(), message))
        ledger.commit()
        return result
