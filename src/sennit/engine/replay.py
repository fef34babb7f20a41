"""One pass over a workflow: its flows are entered from the top, and each task is matched against
the journal. What stands gives its recorded result, in recorded order. The rest must run."""

import functools
import heapq
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from sennit.core import retries
from sennit.core.history import outcome
from sennit.engine.background import Background
from sennit.engine.disk import Disk, Unread
from sennit.engine.filestate import FileState
from sennit.engine.homing import relocated
from sennit.engine.judge import Judge
from sennit.engine.notes import Notes
from sennit.engine.parents import refuse_writes_into
from sennit.engine.producers import Producers, find_cycle
from sennit.engine.review import Review
from sennit.engine.routing import Routing
from sennit.engine.selection import Selection
from sennit.engine.setting import Setting
from sennit.flow.canonical import Roots
from sennit.flow.node import UNKNOWN_RESULT, Node
from sennit.flow.params import Parameters
from sennit.flow.pins import Pins, why_frozen
from sennit.flow.scope import Scope
from sennit.flow.shipping import Shipper
from sennit.flow.sources import Sources
from sennit.flow.tree import Tree
from sennit.model.errors import TaskFailed, UsageError, failure
from sennit.model.frames import Blob
from sennit.model.records import EPOCH, Attempt, Entry, Moved
from sennit.model.states import FINISHED, TASKS, Cause
from sennit.store.versions import Versions
from sennit.system import blobs

if TYPE_CHECKING:
    from sennit.engine.arrivals import Arrivals

STALL_GRACE = 10.0  # seconds for a sleeping coroutine to add what a task is waiting for


class Replay:
    """A subclass says what becomes of the tasks that must run."""

    holds_planned = False

    def __init__(self, setting: Setting, epoch: int, wake: Callable[[], None]) -> None:
        self.setting, self.launch, self.layout = setting, setting.launch, setting.launch.layout
        self.ledger, self.history = setting.ledger, setting.ledger.history
        workflow, history = setting.workflow, self.history
        self._parameters = Parameters(workflow.main)
        self._values = setting.begin_pass(epoch, self._parameters)
        roots = Roots(folder for it in history.passes.values() for folder in (it.root, it.folder))
        self.shipper = Shipper(Sources(workflow.sources), roots, workflow.scripts)
        pins = Pins(history, self._parameters.value_of, self.ledger.record, self.rehome)
        self.routing = Routing(self.launch, setting.cpus, setting.memory)
        self.tree = Tree(self.layout, history, pins, self.shipper, roots, self.routing.never_fits)
        self.arrivals = self.tree.arrivals = setting.arrivals
        if self.arrivals:
            self.arrivals.begin_pass()
        self.tree.launch, self.tree.record = self.launch, self.ledger.record
        self.background = Background(wake)
        self.disk = Disk(self.layout, self.ledger, self.background)
        self._parents = [it for it in history.forked_from if it != self.layout.root]
        self.versions = Versions(self.layout)
        self.producers = Producers(self.tree, self.disk)
        self.files = FileState(history, self.disk, self.producers, self.versions)
        self.judge = Judge(self.tree, self.ledger, self.files, workflow.version, setting.born)
        self.judge.keep = self.launch.keep
        self.notes = Notes(self.tree, self.ledger)
        self.review = Review(self.tree, self.ledger, self.launch, self.confirm)
        partial = self.launch.only or self.launch.until
        self.selection = Selection(self.launch, self.tree) if partial else None
        self._recorded: list[tuple[int, str, Node, Attempt]] = []
        self.endings: deque[tuple[Node, Attempt]] = deque()
        self._unfetched: set[Node] = set()  # not asked for, so their inputs were left on the client
        self.changed: set[Node] = set()  # since they failed
        self.planned: list[Node] = []
        self.judging = 0  # nodes whose verdict awaits the hashing of a file
        self._stalled_since: float | None = None
        self.is_stuck = False  # a partial or dry run can go no further

    def start(self) -> None:
        scope = Scope(self._values, retries=self.launch.retries)
        self.root = self.tree.plant(self.setting.workflow.main, self._values, scope, self.advance)

    # For subclasses

    def must_run(self, node: Node, reason: str, is_retry: bool = False) -> None:
        raise NotImplementedError

    def found_running(self, node: Node, attempt: Attempt, reason: str) -> None:
        """An earlier engine or pass started it. With a `reason`, that attempt is of no use."""
        raise NotImplementedError

    def awaits_client(self, node: Node, names: list[str]) -> None:
        raise NotImplementedError

    def withdraw(self, node: Node) -> bool:
        return True

    def confirm(self, question: str) -> None:
        """Return if the finished work that is described may be discarded."""

    def rehome(self, under: str, folder: str) -> None:
        """A merged flow turns out to work in this folder."""
        raise NotImplementedError

    def failed(self, node: Node, attempt: Attempt | None) -> None:
        """`node.failure` has just been set."""

    # Each turn

    def advance(self) -> bool:
        """Do all that needs no waiting. Returns early, with True, when a coroutine has work."""
        tree, recorded, endings = self.tree, self._recorded, self.endings
        tree.woke = False
        while not tree.step():
            if tree.added or tree.cancelled:
                self._take_in()
            elif tree.ready:
                while tree.ready:
                    self._admit(tree.ready.popleft())
            elif recorded and not self.judging:
                self._deliver(*heapq.heappop(recorded)[2:])
            elif endings:
                node, attempt = endings.popleft()
                self._deliver(node, attempt)
            elif self.selection and (freed := self.selection.take_freed()):
                for node, reason in freed:
                    if node in self._unfetched:
                        self._admit(node)
                    else:
                        self._decide(node, reason)
            else:
                self.disk.start_reading()
                return False
        return True

    def _take_in(self) -> None:
        tree = self.tree
        self.shipper.settle()
        tree.graph.changed += tree.added
        for node in tree.added:
            if node.files and node.files.outputs:
                tree.ready += self.producers.declare(node)
            if node.kind == "python" and node.recipe.code not in self.history.code:
                self.notes.note_code(node)
            if self.selection:
                self.selection.consider(node)
        tree.added.clear()
        while tree.cancelled:
            node = tree.cancelled.pop()
            self.producers.awaiting.pop(node, None)
            if node.state not in FINISHED and self.withdraw(node):
                tree.stop(node)

    def _admit(self, node: Node) -> None:
        """All that it was told to wait for has finished."""
        if node.state in FINISHED or node.cancelled:
            return
        if node.origins:
            self.tree.finish(node, "blocked")
            return
        try:
            if node.late and not any(it.value is UNKNOWN_RESULT for it in node.after):
                self.tree.builder.complete(node)
                self.tree.graph.changed.append(node)
            if self._parents:
                refuse_writes_into(self._parents, node)
            if self.arrivals and self._needs_client(node, self.arrivals):
                return
            if node.files and node.files.inputs and not self._link(node):
                return
        except (UsageError, TaskFailed) as error:
            self.mistaken(node, error)
            return
        self.judge_node(node)

    def _needs_client(self, node: Node, arrivals: Arrivals) -> bool:
        due = self.producers.due_from_client(node, arrivals)
        if due and self.selection and not self.selection.wants(node):
            self._unfetched.add(node)
            self._decide(node, "")
        elif due:
            self.awaits_client(node, due)
        return bool(due)

    def _link(self, node: Node) -> bool:
        linked = self.producers.link(node)
        if self.selection:
            self.selection.linked(node)
        if node in self.producers.awaiting:
            name = self.producers.awaiting[node][0]
            self.notes.remarks.append(
                Moved("waiting", [node.path], f"its input {name} is not there yet")
            )
        return linked

    def mistaken(self, node: Node, error: Exception) -> None:
        self.tree.errors.append((node, error))
        self.refused(node, "rejected", str(error))

    def judge_node(self, node: Node) -> None:
        entry = self.history.entries.get(node.path)
        last = entry and (entry.live or outcome(entry))
        if node.kind == "look" and not (node.base and node.base.stamp):
            self.must_run(node, "")  # no task precedes it, so it looks afresh
        elif not entry or not last:
            self._decide(node, entry.forgotten if entry else "")
        else:
            try:
                reason = self.judge.reason_to_rerun(node, entry, last)
            except Unread:
                self.judging += 1
                self.disk.when_read(functools.partial(self._judge_again, node))
            else:
                self._follow_verdict(node, self.history.entries[node.path], reason)

    def _judge_again(self, node: Node) -> None:
        self.judging -= 1
        if not node.cancelled:
            self.judge_node(node)

    def _follow_verdict(self, node: Node, entry: Entry, reason: str) -> None:
        if entry.live:
            self.found_running(node, entry.live, reason)
            return
        last = entry.attempts[-1]
        assert last.ended
        if last.ended.succeeded:
            if node.kind == "watch" and node.work.producer and not reason:
                self.must_run(node, "")  # whether it stands depends on its producer
            elif not reason:
                self.replay(node, last)
            elif self.selection and self.launch.only and not self.selection.wants(node):
                self.notes.outdated[node] = reason
                self.notes.remarks.append(Moved("waiting", [node.path], reason))
                self.replay(node, last)
            else:
                self._decide(node, reason)
        elif reason or self._is_reopened(entry, last):
            self.changed.update([node] if reason else [])
            self._decide(node, reason or f"last time {last.ended.message}")
        elif (
            last.stamp > self.setting.reopening.until
            and not entry.caught
            and (retries.may_retry(entry.attempts, entry.spec, node.scope.retries))
        ):
            self.must_run(node, f"in its last attempt {last.ended.message}", is_retry=True)
        else:
            self.replay(node, last)

    def _is_reopened(self, entry: Entry, last: Attempt) -> bool:
        assert last.ended
        until, caught, cause, paths = self.setting.reopening
        if last.ended.stopped or (
            last.ended.cause == "lost" and last.stamp <= self.setting.born and not entry.caught
        ):
            return True
        return (
            last.stamp <= until
            and (caught or not entry.caught)
            and cause in (None, last.ended.cause)
            and (paths is None or entry.path in paths)
        )

    def _decide(self, node: Node, reason: str) -> None:
        if self.selection and not self.selection.wants(node):
            self.selection.held[node] = reason
            self.notes.remarks.append(Moved("waiting", [node.path], "the run was not asked for it"))
        elif self.tree.only_plans and self.holds_planned and not self._is_sent_again(node):
            self.planned.append(node)
            self.notes.remarks.append(Moved("waiting", [node.path], "it is planned, and not sent"))
        elif reason and (entry := self.history.entries[node.path]).frozen:
            self.mistaken(node, UsageError(f"{why_frozen(entry)}. It must run because {reason}."))
        elif (
            node.scope.may_not_fit
            and node.kind in TASKS
            and (problem := self.routing.never_fits(node.scope))
        ):
            self.mistaken(node, UsageError(f"{node.path} can never start: {problem}."))
        else:
            if self.review.has_records and node.kind != "look":
                self.review.will_run(node, reason)
            self.must_run(node, reason)

    def _is_sent_again(self, node: Node) -> bool:
        entry = self.history.entries.get(node.path)
        return self.setting.reopening.caught and bool(entry and entry.attempts)

    def replay(self, node: Node, attempt: Attempt) -> None:
        self.review.standing.pop(node.path, None)
        heapq.heappush(self._recorded, (attempt.stamp, node.path, node, attempt))

    def _deliver(self, node: Node, attempt: Attempt) -> None:
        ended = attempt.ended
        assert ended
        if node.state in FINISHED:
            return
        if node.kind != "look":
            node.stamp = attempt.stamp
        if ended.cause:
            node.failure = failure(node.path, ended.message, ended.cause, ended.exit_code)
            self.failed(node, attempt)
            self.tree.fail(node, node.failure)
            return
        if node.kind == "python" and not node.files:  # so it is never rebuilt
            node.work.arguments = b""
        if ended.result:
            node.value = (
                ended.result
                if attempt.stamp > self.setting.born
                else self._recorded_result(attempt, ended.result)
            )
        if attempt.outputs:
            self.files.made(node, attempt.outputs)
        self.tree.finish(node, "done")

    def _recorded_result(self, attempt: Attempt, result: Blob) -> Blob:
        began = self.history.passes.get(attempt.ticket // EPOCH)
        if began and began.root != self.layout.root:
            data = blobs.read(self.layout.state, result)
            if began.root.encode() in data or began.root.rpartition("/")[2].encode() in data:
                return relocated(data, began.root, self.layout.on_disk(began.home).rstrip("/"))
        return result

    def refused(self, node: Node, cause: Cause, message: str) -> None:
        node.failure = failure(node.path, message, cause)
        self.failed(node, None)
        self.tree.fail(node, node.failure)
        self.notes.remarks.append(Moved("failed", [node.path], message, cause))

    # When nothing happens

    def look_around(self, is_busy: bool, has_timers: bool) -> bool:
        """Deal with inputs that have come or never will. Says whether that led to anything."""
        tree, producers = self.tree, self.producers
        stalled = not is_busy and all(map(_is_waiting, tree.running))
        if not stalled:
            self._stalled_since = None
        elif has_timers and producers.awaiting:
            self._stalled_since = self._stalled_since or time.monotonic()
            stalled = time.monotonic() - self._stalled_since > STALL_GRACE
        if stalled and self.selection and self.selection.search(list(producers.awaiting)):
            return True
        if producers.awaiting:
            self.disk.look_again()
            held = bool(self.selection and self.selection.held)
            tree.ready += producers.look_for_awaited(stalled and not held)
            if tree.ready or not held:
                return bool(tree.ready)
        if stalled and (cycle := find_cycle(list(tree.nodes.values()))):
            names = " -> ".join(node.path for node in cycle[:12])
            problem = f"These wait for each other, in a cycle: {names}."
            if by_files := [node for node in cycle if node.files]:
                error = UsageError(f"{problem} Check their inputs and outputs.")
                self.mistaken(by_files[0], error)
            elif has_timers:  # a time-out may yet break it
                return False
            else:
                raise UsageError(f"{problem} Check what they await, and their `after`.")
            return True
        self.is_stuck = stalled and not has_timers and self.may_end_unfinished()
        return False

    def may_end_unfinished(self) -> bool:
        return bool(self.planned or (self.selection and self.selection.held))


def _is_waiting(node: Node) -> bool:
    """For a node, and not merely for its turn to hear of one that has finished."""
    awaiting = node.flow.awaiting if node.flow else {}
    return bool(awaiting) and not any(future.done() for future in awaiting)
