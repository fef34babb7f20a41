"""A dry run: a pass that pretends to run what must run, and writes nothing."""

import asyncio
import itertools
import os
import sys
import time
from collections.abc import Callable

import msgspec

from sennit.core.history import History, success
from sennit.core.staleness import NOT_RUN
from sennit.engine import homing, merging
from sennit.engine.disk import Unread
from sennit.engine.inspection import read_history
from sennit.engine.ledger import Ledger
from sennit.engine.loop import Loop
from sennit.engine.neighbours import Neighbours
from sennit.engine.replay import Replay
from sennit.engine.setting import Reopening, Setting
from sennit.engine.steps import perform_step
from sennit.flow.node import UNKNOWN_RESULT, Node
from sennit.flow.workflow import Workflow
from sennit.model.errors import SennitError, UsageError
from sennit.model.frames import UNKNOWN
from sennit.model.launch import Launch
from sennit.model.records import EPOCH, Attempt, Recipe, Retired
from sennit.model.states import FINISHED, TASKS
from sennit.system import machine, trust
from sennit.system.tracebacks import flow_error, place

# Seconds that a dry run waits for sleeping flows: with no task in its plan, and with some.
PATIENCE = (10.0, 1.0)
_SPENT = Recipe("")


class Planned(msgspec.Struct, gc=False):
    path: str
    reason: str
    certain: bool = True  # False if a result that is not yet known could spare it
    decides: bool = False  # the rest of the plan depends on its result


class Plan(msgspec.Struct):
    tasks: list[Planned]
    retired: list[str]
    undecided: list[str]  # tasks whose results the rest of the plan depends on
    discarded: list[Planned] = []  # finished tasks that would or may rerun, or be retired


class Preview(Replay):
    def __init__(self, setting: Setting, wake: Callable[[], None]) -> None:
        super().__init__(setting, setting.ledger.history.clock // EPOCH + 1, wake)
        self.tree.notice = lambda text: print(text, file=sys.stderr)
        self._planned: list[Planned] = []
        self._open: dict[Node, Planned] = {}  # those of which there may be more to say
        self._stamp = self.history.clock
        self._watching: list[Node] = []
        self._on_client: set[Node] = set()  # their inputs are not missing
        self._halted: list[str] = []  # flows that cannot go on until tasks have really run
        self._asleep_since = 0.0
        self._neighbours = Neighbours(self.layout, self.history, self.disk)
        arriving = self.history.arriving.items()
        self.disk.elsewhere = {
            name: origin
            for name, origin in arriving
            if os.path.lexists(self.layout.on_disk(origin))
        }

    def rehome(self, under: str, folder: str) -> None:
        move = homing.Rehoming(self.layout, self.history, under, folder)
        self.ledger.record_all(move.records())
        self.disk.elsewhere |= move.origins
        self.disk.look_again()

    def must_run(self, node: Node, reason: str, is_retry: bool = False) -> None:
        producer = node.work.producer if node.kind == "watch" else None
        if node.kind == "look" and not (node.base and node.base.stamp > self.setting.born):
            self.endings.append(
                (node, Attempt(0, node.path, "", 0, 0, ended=perform_step(node, 0)))
            )
        elif producer and producer.state not in FINISHED:
            self._watching.append(node)
        elif producer and producer.stamp <= self.setting.born and node.path in self.review.standing:
            self.replay(node, self.review.standing[node.path])
        else:
            if node.kind not in ("look", "watch"):
                self._plan(node, reason or NOT_RUN)
            self._pretend(node)
            if node.files and node.files.inputs and node.kind != "look":
                self._check_inputs(node)
            if node.files and node.kind in TASKS and not self.launch.redo:
                self._check_outputs(node)

    def _plan(self, node: Node, reason: str) -> None:
        self._planned.append(planned := Planned(node.path, reason))
        if node.files or node.kind == "python":
            self._open[node] = planned

    def _pretend(self, node: Node) -> None:
        self._stamp += 1
        node.stamp = self._stamp
        node.value = UNKNOWN_RESULT if node.kind in ("python", "look") else None
        if node.kind in TASKS and not node.files:  # its room goes to the plan
            node.work, node.recipe = None, _SPENT
        self.tree.finish(node, "done")

    def _check_inputs(self, node: Node) -> None:
        """Find the inputs that are missing, and the producers that would make them again."""
        assert node.files
        coming = [name for name in node.files.inputs if self._will_be_written(name, node)]
        if len(coming) == len(node.files.inputs) or node in self._on_client:
            return
        try:
            plan = self.files.plan(node)
        except Unread:
            self.disk.when_read(lambda: self._check_inputs(node))
            return
        for file in plan.missing:
            if not self._will_be_written(file, node):
                self._open[node].reason += f"; its input {file} is missing"
        for producer, file in plan.rebuild:
            if producer not in self._open and not self._will_be_written(file, node):
                self._plan(producer, f"{node.path} needs its output {file}, which is gone")
                if producer.files and producer.files.inputs:
                    self._check_inputs(producer)

    def _check_outputs(self, node: Node) -> None:
        try:
            if objection := self._neighbours.objection(node):
                self._open[node].reason += f"; it would be refused, since {objection}"
        except Unread:
            self.disk.when_read(lambda: self._check_outputs(node))

    def _will_be_written(self, name: str, reader: Node) -> bool:
        writers = (*self.producers.writers(name), *self.producers.writers_below(name))
        earlier = [it for it in writers if it.order < reader.order]
        return any(it.stamp > self.setting.born for it in earlier)

    def awaits_client(self, node: Node, names: list[str]) -> None:
        if node.kind == "look":
            self._pretend(node)
        else:
            is_new = not success(self.history.entries.get(node.path))
            self._on_client.add(node)
            self._decide(node, "" if is_new else f"the client has {names[0]} to send")

    def found_running(self, node: Node, attempt: Attempt, reason: str) -> None:
        self.must_run(node, reason or "it was started earlier, and has not finished")

    def may_end_unfinished(self) -> bool:
        return True

    def on_idle(self, has_timers: bool) -> float:
        self.tree.woke = False
        self.background.finish()
        while not self.tree.woke and not self.advance():
            self.tree.graph.changed.clear()
            for node, error in self.tree.errors:
                if isinstance(error, UsageError):
                    raise UsageError(f"{place(error)}{error}") from None
                if not self._planned:  # or else it may only miss what a task would have made
                    raise SennitError(flow_error(node.path, error))
                self._halted.append(node.path or ".")
            self.tree.errors.clear()
            ready = [it for it in self._watching if it.work.producer.state in FINISHED]
            for node in ready:
                self._watching.remove(node)
                self.must_run(node, "")
            for node, (name, _) in self.producers.awaiting.items():
                self.producers.awaiting[node] = name, None  # a dry run does not wait
            if ready or self.look_around(self.disk.is_reading, has_timers):
                continue
            if self.disk.is_reading:
                return 0.1
            if self.root.state not in FINISHED and not self.is_stuck:
                self._asleep_since = self._asleep_since or time.monotonic()
                if time.monotonic() - self._asleep_since < PATIENCE[bool(self._planned)]:
                    return 0.1
                self._halted += [flow.path or "." for flow in self.tree.running][-1:]
                self.is_stuck = True
            asyncio.get_running_loop().stop()
            return 0
        return 0

    def plan(self) -> Plan:
        nodes, entries = self.tree.nodes, self.history.entries
        retiring = set(self.review.retiring())
        needed = {
            it
            for flow in nodes.values()
            if flow.flow and flow.state == "waiting"
            for it in flow.work[3]
        }
        unknown = [
            it
            for it in nodes.values()
            if it.value is UNKNOWN_RESULT and (it.waiters or it in needed)
        ]
        for node in unknown:
            if planned := self._open.get(node):
                planned.decides = True
        undecided = [*(it.path for it in unknown), *self._halted]
        planned_tasks = self._planned
        if self._open:  # a producer that must run again is found late
            planned_tasks.sort(key=lambda it: nodes[it.path].order)
        if undecided:
            certain = {it.path for it in planned_tasks}
            later = [
                it.path for it in nodes.values() if it.state not in FINISHED and it.kind in TASKS
            ]
            later += [
                it
                for it in self.review.doomed()
                if entries[it].spec.kind in TASKS and it not in nodes
            ]
            planned_tasks += [
                Planned(path, "it follows a result that is not yet known", certain=False)
                for path in later
                if path not in retiring and path not in certain and not self.selection
            ]
        if self.selection and self.selection.unmatched:
            if not undecided:
                raise self.selection.no_match()
            self.selection.refuse_misspelt(self.setting.workflow.sources.texts.values())
        retired = sorted(it for it in retiring if entries[it].spec.kind in TASKS)
        gone = (Planned(it, "the workflow no longer adds it") for it in retired)
        lost = itertools.chain(planned_tasks, gone)
        discarded = [
            it for it in lost if success(entries.get(it.path)) and not entries[it.path].forgotten
        ]
        return Plan(planned_tasks, retired, undecided, discarded)


def preview(launch: Launch, workflow: Workflow) -> Plan:
    launch = msgspec.structs.replace(launch, layout=merging.claimable(launch.layout))
    plan, with_files = _rehearse(launch, workflow, [])
    if with_files and not launch.keep:  # without them, a file that is gone may be a final result
        again, _ = _rehearse(launch, workflow, with_files)
        return Plan(again.tasks, plan.retired, again.undecided, plan.discarded)
    return plan


def _rehearse(launch: Launch, workflow: Workflow, retired: list[str]) -> tuple[Plan, list[str]]:
    """Also returns the nodes that it would retire, of those that declare files."""
    history = read_history(launch.layout)[0] if trust.check_state(*launch.layout) else History()
    history.apply([Retired(retired)])
    for file in history.restoring:  # a command was killed, and a real run would finish its job
        history.apply([msgspec.structs.replace(history.placed[file], digest=UNKNOWN)])
    reopening = Reopening.asked(history.clock, launch.retry, launch.cause, launch.retried)
    cpus = launch.jobs or machine.cpus()
    setting = Setting(
        launch, workflow, Ledger(history), cpus, machine.memory(), history.clock, reopening
    ).with_arrivals()
    loop = Loop()
    dry = Preview(setting, loop.wake)
    plans = []

    def ending() -> None:
        if dry.is_stuck or dry.root.state in FINISHED:
            plans.append(dry.plan())
        dry.tree.closed = True
        dry.background.close()

    loop.drive(dry.start, dry.on_idle, ending)
    specs = {path: history.entries[path].spec for path in dry.review.retiring()}
    return plans[0], [path for path, spec in specs.items() if spec.inputs or spec.outputs]
