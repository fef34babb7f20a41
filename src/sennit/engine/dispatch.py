"""Taking a task that must run through its queue, its files and its attempts."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from sennit.core import retries
from sennit.core.feeder import Feeder
from sennit.core.locks import WRITE
from sennit.engine.background import Background
from sennit.engine.disk import Disk, Unread
from sennit.engine.filestate import FileState, Plan
from sennit.engine.foresight import Foresight
from sennit.engine.judge import Judge, digests
from sennit.engine.ledger import Ledger
from sennit.engine.neighbours import Neighbours
from sennit.engine.orders import Orders, grant
from sennit.engine.routing import Routing
from sennit.engine.steps import perform_step
from sennit.engine.triage import Triage
from sennit.flow.node import Node
from sennit.flow.scope import Scope
from sennit.model.errors import UsageError
from sennit.model.frames import UNKNOWN, Content, Ended, Files, Released, Start
from sennit.model.records import Attempt, Hashed, Placed, Purpose, Record
from sennit.model.sites import LOCAL, site_of
from sennit.model.states import TASKS, Cause
from sennit.sites.group import Sites
from sennit.store.versions import Versions
from sennit.system import content

MOST_BOUNCES = 3  # times that a task comes back because its files keep changing


class Why(NamedTuple):
    reason: str = ""
    purpose: Purpose = "run"


_NEW = Why()


class Listener(Protocol):
    def ended(self, node: Node, attempt: Attempt) -> None:
        """Its last attempt is over."""

    def refused(self, node: Node, cause: Cause, message: str) -> None:
        """It cannot start."""

    def rebuilt(self, node: Node, attempt: Attempt) -> None: ...

    def remark(self, node: Node, note: str) -> None:
        """Why it waits."""


class Dispatcher:
    def __init__(
        self,
        ledger: Ledger,
        sites: Sites,
        routing: Routing,
        orders: Orders,
        files: FileState,
        judge: Judge,
        disk: Disk,
        versions: Versions,
        background: Background,
        triage: Triage,
        foresight: Foresight,
        neighbours: Neighbours | None,
        listener: Listener,
    ) -> None:
        self._triage, triage.doubts = triage, {}
        self._ledger, self._history, self._orders = ledger, ledger.history, orders
        self._sites, self._site_of = sites, routing.site_of
        self._files, self._judge, self._disk, self._versions = files, judge, disk, versions
        self._background, self._listener = background, listener
        self._feeder: Feeder[Node] = Feeder(sites.local.cpus, sites.local.memory)
        self.queued: dict[Node, Why] = {}  # from `queue` until the last attempt has ended
        self.out: dict[int, tuple[Node, Attempt]] = {}
        self.due: list[Node] = []  # they need no place in the feeder, or have one already
        self._foresight, self._neighbours = foresight, neighbours
        self._arrived: list[Node] = []  # they are ranked once the flows are at rest
        self._staged: list[tuple[Node, Plan]] = []
        self._moving: dict[str, list[Node]] = {}  # files, with the tasks that wait for them to rest
        self._rebuilding: dict[Node, list[Node]] = {}  # with the tasks that wait for it
        self._rebuilt_for: set[tuple[Node, Node]] = set()
        self._bounces: dict[Node, int] = {}
        self._attempts: list[Record] = []
        self._starts: dict[str, list[Start]] = defaultdict(list)  # by site
        self.has_started = self._has_ranked = False

    def queue(self, node: Node, why: Why = _NEW) -> None:
        self.queued[node] = why
        (self._arrived if node.kind in TASKS else self.due).append(node)

    def _line_up(self) -> None:
        """Tasks that go one at a time gain nothing by another order, and so keep theirs."""
        arrived, self._arrived, queued = self._arrived, [], self.queued
        is_blind = len(queued) < 2 or self._foresight.is_blind
        for node in filter(queued.__contains__, arrived):
            scope, memory, ahead = node.scope, 0, 0.0
            site = self._site_of(scope)
            if scope.memory:
                is_retry = queued[node].purpose == "retry"
                memory = grant(node, self._history.entries.get(node.path), is_retry)[0]
            if not (is_blind or self._goes_alone(scope, site)):
                ahead, self._has_ranked = self._foresight.ahead_of(node), True
            self._feeder.push(node, scope, memory, site, ahead)

    def _goes_alone(self, scope: Scope, site: str) -> bool:
        is_small = site == LOCAL and self._sites.local.cpus == 1
        return is_small or any(limit.most == 1 for limit in scope.limits)

    def reroute(self) -> None:
        self._wake(self._feeder.drain())

    def adopt(self, node: Node, attempt: Attempt) -> None:
        self.queued[node] = Why(attempt.reason, "run")
        self.out[attempt.ticket] = node, attempt
        site = site_of(attempt.worker)
        self._feeder.adopt(node, node.scope, max(node.scope.memory, default=0), site)
        if node.files:
            uses = (attempt.inputs or {}) | dict.fromkeys(node.files.outputs, WRITE)
            self._files.locks.seize(node, uses)

    def withdraw(self, node: Node) -> bool:
        """False if it is running, in which case it is cancelled, and ends later."""
        entry = self._history.entries.get(node.path)
        if entry and entry.live and entry.live.ticket in self.out:
            self._sites.cancel([entry.live])
            return False
        self.queued.pop(node, None)
        self._triage.doubts.pop(node, None)
        self._feeder.give_back(node)
        return True

    @property
    def has_work(self) -> bool:
        return bool(self.due or self._staged or self._arrived)

    def dispatch(self, paused: bool) -> None:
        """Assign what can go now. It is in the journal before it is sent."""
        if not paused:
            due, staged, self._staged = self.due.copy(), self._staged, []
            self.due.clear()
            for node, plan in staged:
                self._assign(node, plan)
            for node in due:
                self._prepare(node)
            if self._arrived:
                self._line_up()
            for node in self._feeder.take(self.queued.__contains__, self._sites.window):
                if node.files:
                    self._prepare(node)
                else:
                    self._assign(node, None)
        self._ledger.record_all(self._attempts)
        self._ledger.commit()
        for site, starts in self._starts.items():
            self._sites.get(site).send(starts)
        self._attempts, self._starts = [], defaultdict(list)

    # Before an attempt

    def _prepare(self, node: Node) -> None:
        if node not in self.queued:
            return
        if self._moving and node.files and self._awaits_rest(node, node.files.inputs):
            return
        try:
            plan = self._files.plan(node)
            objection = self._neighbours and self._neighbours.objection(node)
        except Unread:
            self._disk.when_read(functools.partial(self.due.append, node))
            return
        if self._moving and self._awaits_rest(node, [change.file for change in plan.changes]):
            return
        gone = [(it, file) for it, file in plan.rebuild if (node, it) not in self._rebuilt_for]
        if objection:
            self._refuse(node, "rejected", objection)
        elif gone:
            self._await_rebuild(node, *gone[0])
        elif missing := plan.missing + [file for _, file in plan.rebuild]:
            self._refuse(node, "missing-input", self._files.explain_missing(node, missing))
        elif file := self._files.locks.acquire(node, plan.uses):
            self._feeder.give_back(node)
            self._listener.remark(node, f"another task is using {file}")
        else:
            self._stage(node, plan)

    def _awaits_rest(self, node: Node, files: Iterable[str]) -> bool:
        """Readers share a lock, so several may want one version put back. The first does it."""
        file = next((file for file in files if file in self._moving), None)
        if file is not None:
            self._moving[file].append(node)
        return file is not None

    def _await_rebuild(self, node: Node, producer: Node, file: str) -> None:
        self._feeder.give_back(node)
        self._rebuilt_for.add((node, producer))
        if producer not in self._rebuilding:
            self.queue(
                producer, Why(f"{node.path} needs its output {file}, which is gone", "rebuild")
            )
        self._rebuilding.setdefault(producer, []).append(node)
        self._listener.remark(node, f"{producer.path} is making {file} again")

    def _stage(self, node: Node, plan: Plan) -> None:
        moving = {change.file for change in plan.changes}
        self._ledger.record_all(
            [Placed(it.file, UNKNOWN, it.source) if it.file in moving else it for it in plan.claims]
        )
        if not moving:
            self._assign(node, plan)
            return
        self._ledger.commit()
        self._moving.update((file, []) for file in moving)
        self.has_started = True

        def work() -> dict[str, Content] | OSError:
            try:
                return self._versions.apply(plan.changes, self._history.hashes)
            except OSError as error:
                return error

        self._background.run(work, functools.partial(self._on_staged, node, plan), writes=True)

    def _on_staged(self, node: Node, plan: Plan, after: dict[str, Content] | OSError) -> None:
        self._disk.look_again()
        for change in plan.changes:
            self.due += self._moving.pop(change.file)
        if isinstance(after, OSError):
            self._refuse(node, "transfer", f"a file could not be saved or restored: {after}")
            return
        for claim in plan.claims:
            if now := after.get(claim.file):
                self._ledger.record_all(
                    [Hashed(claim.file, now), Placed(claim.file, now.digest, claim.source)]
                )
        self._staged.append((node, plan))

    def _assign(self, node: Node, plan: Plan | None) -> None:
        why = self.queued.get(node)
        if why is None:  # cancelled while its files were being moved
            self._release(node)
            return
        is_task = node.kind in TASKS
        site = self._site_of(node.scope)
        try:
            worker = self._sites.get(site).worker() if is_task else ""
            inputs = (plan.inputs or None) if plan else None
            attempt = self._orders.attempt(node, worker, why.reason, why.purpose, inputs)
        except UsageError as error:
            self._refuse(node, "rejected", str(error))
            return
        if not is_task:
            self._perform(node, attempt)
            return
        try:
            order = self._orders.order(node, attempt)
        except UsageError as error:
            self._refuse(node, "exception", str(error))
            return
        if self._has_ranked:
            order.ahead = self._feeder.ahead_of(node)
        scripts = self._judge.scripts_of(node) if node.kind == "command" else None
        if scripts or node.files or order.scratch is not None:
            attempt.scripts = digests(scripts) if scripts else None
            order.files = self._files_of(node, scripts or {})
        self.out[attempt.ticket] = node, attempt
        self._attempts.append(attempt)
        self._starts[site].append(order)
        self.has_started = True

    def _files_of(self, node: Node, scripts: dict[str, Content]) -> Files:
        watched = {
            name: content.mark_in(it.signature) for name, it in scripts.items() if it.signature
        }
        files = Files(watched, strict=self._bounces.get(node, 0) < MOST_BOUNCES)
        if node.files:
            files.outputs, files.streams = node.files.outputs, node.files.streams
            files.folders = node.files.folders
            watched |= {name: self._disk.mark(name) for name in node.files.inputs}
            files.rewritten = tuple(node.files.rewritten())
        return files

    def _perform(self, node: Node, attempt: Attempt) -> None:
        """A file step needs no core, so a thread of the engine does it."""
        again = bool(self._history.entries[node.path].seed)
        self.out[attempt.ticket] = node, attempt
        self._ledger.record(attempt)
        self._ledger.commit()

        def then(ended: Ended) -> None:
            self._disk.look_again()
            self._judge.scripts.look_again()
            ended.result = self._orders.keep_result(ended.result)
            self._ledger.record(ended)
            self.absorb([ended])

        self._background.run(
            functools.partial(perform_step, node, attempt.ticket, again), then, writes=True
        )

    # After an attempt

    def absorb(self, records: Sequence[Record]) -> None:
        """Act on reports that the history has already taken in."""
        for record in records:
            if type(record) is Ended:
                if found := self.out.pop(record.ticket, None):
                    self._on_ended(*found, record)
            elif type(record) is Released:
                for node, _ in filter(None, (self.out.pop(it, None) for it in record.tickets)):
                    self._release(node)
                    if record.outdated:
                        self._bounces[node] = self._bounces.get(node, 0) + 1
                    self._again(node, self.queued[node])

    def _on_ended(self, node: Node, attempt: Attempt, ended: Ended) -> None:
        self._release(node, ended.seconds)
        is_task = node.kind in TASKS
        may_be_hosts = is_task and self._triage.observe(node, attempt, ended)
        if is_task and (ended.cause or ended.stopped):
            entry = self._history.entries[node.path]
            if ended.stopped or retries.may_retry(entry.attempts, entry.spec, node.scope.retries):
                self._again(node, Why(f"in its last attempt {ended.message}", "retry"))
                return
        if may_be_hosts:
            self._triage.doubt(node, attempt)
        else:
            self._conclude(node, attempt)

    def settle_doubts(self, paused: bool) -> bool:
        """Says whether any failure has been put down to its task or to its host."""
        settled = list(self._triage.review(self.out, {} if paused else self.queued))
        for (node, attempt, _), is_hosts in settled:
            if is_hosts:
                self._again(node, Why(f"its host {attempt.host} was set aside", "retry"))
            else:
                self._conclude(node, attempt)
        return bool(settled)

    def _conclude(self, node: Node, attempt: Attempt) -> None:
        del self.queued[node]
        if node in self._rebuilding:
            self._listener.rebuilt(node, attempt)
            self._wake(self._rebuilding.pop(node))
        else:
            self._listener.ended(node, attempt)

    def _again(self, node: Node, why: Why) -> None:
        if node.cancelled:
            del self.queued[node]
            node.tree.cancelled.append(node)
        else:
            self.queue(node, why)
            if node not in self._rebuilding:
                node.tree.graph.changed.append(node)

    def _refuse(self, node: Node, cause: Cause, message: str) -> None:
        self._release(node)
        if self.queued.pop(node, None) is None:
            return
        if node in self._rebuilding:
            self._wake(self._rebuilding.pop(node))
        else:
            self._listener.refused(node, cause, message)

    def _release(self, node: Node, seconds: float | None = None) -> None:
        self._feeder.give_back(node, seconds)
        if node.files:
            self._wake(self._files.locks.release(node))

    def _wake(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node in self.queued:
                self.queue(node, self.queued[node])
