"""A pass that really runs things."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Protocol

from sennit.core.history import success
from sennit.engine import homing
from sennit.engine.dispatch import Dispatcher, Why
from sennit.engine.foresight import Foresight
from sennit.engine.logs import tail_of
from sennit.engine.neighbours import Neighbours
from sennit.engine.orders import Orders
from sennit.engine.replay import Replay
from sennit.engine.setting import Setting
from sennit.engine.steps import perform_step
from sennit.engine.triage import Triage
from sennit.engine.watches import Watches
from sennit.flow.node import Node
from sennit.model.errors import TaskFailed, UsageError
from sennit.model.frames import Ended
from sennit.model.records import Attempt, Moved, Record
from sennit.model.states import FINISHED, TASKS
from sennit.model.units import printable, some
from sennit.sites.group import Sites
from sennit.system import blobs
from sennit.system.tracebacks import flow_error, place


class Observer(Protocol):
    """Whoever started the run. It is called on the engine's thread."""

    def notice(self, text: str) -> None: ...

    def failed(self, failure: TaskFailed) -> None: ...

    def confirm(self, question: str) -> str:
        """Returns "redo" or "keep", or raises `CostlyRerun`."""


class Keep(Exception):
    """The user would rather keep the old results, which takes another pass."""


class Execution(Replay):
    def __init__(
        self,
        setting: Setting,
        epoch: int,
        wake: Callable[[], None],
        sites: Sites,
        observer: Observer,
        triage: Triage,
    ) -> None:
        homing.finish_arrival(setting.launch.layout, setting.ledger)
        super().__init__(setting, epoch, wake)
        self._sites, self._observer = sites, observer
        self.tree.notice, self.tree.is_real = observer.notice, True
        self.holds_planned = not (self.launch.dispatch or self.selection)
        self._orders = Orders(
            self.tree, self.history, self.shipper, epoch, self.launch, self.changed
        )
        self.dispatcher = Dispatcher(
            self.ledger,
            sites,
            self.routing,
            self._orders,
            self.files,
            self.judge,
            self.disk,
            self.versions,
            self.background,
            triage,
            Foresight(self.tree, self.history),
            None if self.launch.redo else Neighbours(self.layout, self.history, self.disk),
            self,
        )
        self.watches = Watches(self.layout, self.history)
        self.dying: dict[int, Node | None] = {}  # attempts of no use, and who waits for each
        self._outdated: list[Attempt] = []
        self._looks = 0
        self.ran = 0
        self.again = False  # something has changed that this pass had already replayed

    def must_run(self, node: Node, reason: str, is_retry: bool = False) -> None:
        if node.kind == "watch":
            self.watches.add(node)
            if reason or not success(self.history.entries.get(node.path)):
                self.watches.fresh.add(node)
            return
        node.state = "queued"
        self.tree.graph.changed.append(node)
        if node.kind == "look" and not (node.base and node.base.stamp):
            self._look_afresh(node)
        elif reason or is_retry:
            self.dispatcher.queue(node, Why(reason, "retry" if is_retry else "run"))
        else:
            self.dispatcher.queue(node)

    def _look_afresh(self, node: Node) -> None:
        """There is nothing to record, and the guard may be waiting for what it finds."""

        def then(ended: Ended) -> None:
            self._looks -= 1
            self.endings.append((node, Attempt(0, node.path, "", 0, 0, ended=ended)))

        self._looks += 1
        self.background.run(functools.partial(perform_step, node, 0), then, writes=False)

    def found_running(self, node: Node, attempt: Attempt, reason: str) -> None:
        if reason or attempt.ticket in self.dying:
            self.dying[attempt.ticket] = node
            self._outdated.append(attempt)
        else:
            node.state = "queued"
            self.review.standing.pop(node.path, None)
            self.dispatcher.adopt(node, attempt)

    def awaits_client(self, node: Node, names: list[str]) -> None:
        assert self.arrivals
        self.arrivals.hold(node, names)
        note = f"it waits for the client to send {printable(some(names))}"
        self.notes.remarks.append(Moved("waiting", [node.path], note))

    def arrived(self, names: list[str], problem: str) -> None:
        self.disk.look_again()
        for node in self.arrivals.settle(names, bool(problem)) if self.arrivals else ():
            if problem:
                self.refused(node, "transfer", f"an input could not be sent: {problem}")
            else:
                self.tree.ready.append(node)

    def withdraw(self, node: Node) -> bool:
        if self.arrivals:
            self.arrivals.withdraw(node)
        self.watches.nodes.pop(node, None)
        entry = self.history.entries.get(node.path)
        if entry and entry.live and entry.live.ticket not in self.dispatcher.out:
            self.dying[entry.live.ticket] = None
            self._outdated.append(entry.live)
        return self.dispatcher.withdraw(node)

    def confirm(self, question: str) -> None:
        if self._observer.confirm(question) == "keep":
            raise Keep

    def rehome(self, under: str, folder: str) -> None:
        move = homing.Rehoming(self.layout, self.history, under, folder)
        self.ledger.record_all([*move.records(), move.prepare_files()])
        homing.finish_arrival(self.layout, self.ledger)
        self.disk.look_again()

    def failed(self, node: Node, attempt: Attempt | None) -> None:
        assert node.failure
        entry = self.history.entries.get(node.path)
        if attempt and attempt.ended:
            if attempt.ended.result:
                with contextlib.suppress(Exception):
                    node.failure.__cause__ = pickle.loads(
                        blobs.read(self.layout.state, attempt.ended.result)
                    )
            if tail := tail_of(self.layout, attempt, node.files.streams[1:] if node.files else ()):
                node.failure.add_note(tail)
        is_news = not (entry and entry.caught) and not any(node is it for it, _ in self.tree.errors)
        if is_news and node.kind in TASKS:
            self._observer.failed(node.failure)

    # What the dispatcher reports

    def ended(self, node: Node, attempt: Attempt) -> None:
        self.ran += node.kind in TASKS
        self.endings.append((node, attempt))

    def rebuilt(self, node: Node, attempt: Attempt) -> None:
        assert attempt.ended
        self.ran += node.kind in TASKS
        if attempt.ended.succeeded:
            self.files.made(node, attempt.outputs or {})
            self.again |= attempt.stamp != node.stamp
        else:
            self._observer.failed(TaskFailed(node.path, attempt.ended.message, attempt.ended.cause))

    def remark(self, node: Node, note: str) -> None:
        self.notes.remarks.append(Moved("queued", [node.path], note))

    # Each turn

    def absorb(self, records: Sequence[Record]) -> None:
        self.ledger.record_all(records)
        self.disk.look_again()
        self.judge.scripts.look_again()
        self.dispatcher.absorb(records)
        for ticket in [it for it in self.dying if it not in self.history.live]:
            node = self.dying.pop(ticket)
            if node and not node.cancelled:
                self.judge_node(node)

    def settle(self, paused: bool) -> bool:
        """With the flows at rest, store and start what they led to. Says if there is more to do."""
        self._report_errors()
        if self._poll_watches():
            return True
        if self.review.is_pending:
            if self.review.needs_whole_replay and (self.judging or self._looks):
                return False
            retired = len(self.review.retired)
            unwanted = self.review.conclude()
            for entry in self.review.retired[retired:]:
                self.again |= self.files.retire(entry)
            self.dying = dict.fromkeys(it.ticket for it in unwanted) | self.dying
            self._outdated += unwanted
        if self.dispatcher.settle_doubts(paused):
            return True
        self.notes.flush()
        self.dispatcher.dispatch(paused or bool(self.dying))
        if self._outdated:
            self._sites.cancel(self._outdated)
            self._outdated = []
        self.disk.start_reading()
        if self.arrivals:
            self.arrivals.publish([it for it, until in self.producers.awaiting.values() if until])
        has_due = self.dispatcher.has_work and not (paused or self.dying)
        return bool(has_due or self.tree.graph.changed or self.notes.remarks)

    def _report_errors(self) -> None:
        for node, error in self.tree.errors:
            if not isinstance(error, UsageError):
                self._observer.notice(flow_error(node.path, error))
            elif self.dispatcher.has_started:
                self._observer.notice(f"{place(error)}{error}")
            else:
                raise UsageError(f"{place(error)}{error}") from None
        self.tree.errors.clear()

    def _poll_watches(self) -> bool:
        before = len(self.watches.nodes)
        for node in list(self.watches.nodes):
            producer, last = node.work.producer, success(self.history.entries.get(node.path))
            if producer and producer.origins:
                del self.watches.nodes[node]
                node.origins = producer.origins
                self.tree.finish(node, "blocked")
            elif (
                last
                and node not in self.watches.fresh
                and last.inputs == self.watches.subject(node)
            ):
                del self.watches.nodes[node]
                self.replay(node, last)
        for node, problem in self.watches.poll():
            self.notes.flush()
            attempt = self._orders.attempt(node, "")
            attempt.inputs = self.watches.subject(node)
            self.ledger.record_all(
                [
                    attempt,
                    Ended(attempt.ticket, cause="timeout" if problem else None, message=problem),
                ]
            )
            self.endings.append((node, attempt))
        return len(self.watches.nodes) < before

    @property
    def is_busy(self) -> bool:
        """Is anything going on that will end by itself?"""
        watching = any(
            not it.work.producer or it.work.timeout is not None for it in self.watches.nodes
        )
        waits = self.background.reading or self.background.writing or self.dying
        held = self.arrivals and self.arrivals.held
        return bool(self.dispatcher.queued or waits or watching or held)

    @property
    def is_over(self) -> bool:
        return self.root.state in FINISHED or self.is_stuck

    def close(self) -> None:
        self.background.close()
        self._orders.close()
