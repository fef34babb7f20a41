"""From a node to its attempt, which the journal gets, and its order, which a worker gets."""

from msgspec.structs import replace

from sennit.core import retries
from sennit.core.history import History, continued
from sennit.engine.seeds import Seeds
from sennit.flow.builder import Call
from sennit.flow.node import Node
from sennit.flow.shipping import Shipper
from sennit.flow.tree import Tree
from sennit.model.frames import Blob, Form, Gpu, Mpi, Ref, Start
from sennit.model.launch import Launch
from sennit.model.layout import within
from sennit.model.records import Attempt, Entry, Purpose
from sennit.model.rules import combined
from sennit.system.blobs import Pack


def grant(node: Node, entry: Entry | None, is_retry: bool) -> tuple[int, float]:
    """Memory and time. A list moves on to its next item after an attempt has run out."""
    scope = node.scope
    if not scope.memory and not scope.time:
        return 0, 0
    causes = retries.failures(entry.attempts if entry and is_retry else ())
    return retries.granted(scope.memory, causes["memory"]), retries.granted(
        scope.time, causes["timeout"]
    )


class Orders:
    def __init__(
        self,
        tree: Tree,
        history: History,
        shipper: Shipper,
        epoch: int,
        launch: Launch,
        changed: set[Node],
    ) -> None:
        self._gpus, self._rules = launch.gpus, launch.scan
        self.changed = changed  # since they failed, so what they kept is of no use
        self._history, self._shipper = history, shipper
        self._pack = Pack(tree.layout.state, f"shipped/{epoch}", 0o600)  # it may hold secrets
        self._results = Pack(tree.layout.state, f"blobs/steps-{epoch}")
        self._ticket = history.clock
        self._seeds = Seeds(history)

    def attempt(
        self,
        node: Node,
        worker: str,
        reason: str = "",
        purpose: Purpose = "run",
        inputs: dict[str, str] | None = None,
    ) -> Attempt:
        self._ticket += 1
        history, path = self._history, node.path
        seed = history.entries[path].seed or self._seeds.new(path)
        return Attempt(self._ticket, path, worker, history.clock, seed, reason, purpose, inputs)

    def order(self, node: Node, attempt: Attempt) -> Start:
        entry, work = self._history.entries[node.path], node.work
        number = len(continued(entry)) + 1 if entry.attempts else 1
        if node.kind == "command":
            order = Start(attempt.ticket, node.path, number, attempt.seed, work)
        else:
            code, arguments, pieces = self._shipped(work)
            order = Start(attempt.ticket, node.path, number, attempt.seed, None, code, arguments)
            if pieces or work.nodes:
                order.pieces = pieces
                order.results = [self._result_of(it) for it in work.nodes] or None
        if self._rules or not node.scope.is_plain:
            self._apply_options(order, node, entry, attempt.purpose == "retry")
        return order

    def _apply_options(self, order: Start, node: Node, entry: Entry, is_retry: bool) -> None:
        scope = node.scope
        order.cwd, order.cpus, order.env = scope.cwd, scope.cores, scope.env
        order.memory, order.seconds = grant(node, entry, is_retry)
        order.native, order.container, order.spread = scope.native, scope.container, scope.spread
        order.priority, order.scan = scope.priority, combined(self._rules, scope.scan)
        order.scratch, order.near = scope.scratch, scope.prefer_host
        if scope.scratch is not None and entry.attempts:
            self._offer_kept(node, entry, order)
        if scope.gpu:
            order.gpu = self._gpu(node, scope.gpu)
        if scope.mpi:
            order.mpi = Mpi(scope.mpi, scope.cpus)

    def _shipped(self, call: Call) -> tuple[Ref, Blob, list[Blob] | None]:
        pack, arguments = self._pack, call.arguments
        code = call.function.stored or self._shipper.store(call.function, pack.put)
        if isinstance(arguments, bytes):
            return code, pack.keep(arguments), None
        return (
            code,
            b"",
            [pack.keep(it) if isinstance(it, bytes) else it.stored(pack.put) for it in arguments],
        )

    def _offer_kept(self, node: Node, entry: Entry, order: Start) -> None:
        last = entry.attempts[-1]
        is_unchanged = continued(entry) and node not in self.changed
        if last.ended and last.ended.cause == "transfer" and last.ended.kept and is_unchanged:
            order.kept = last.ended
            if not within(last.ended.kept, node.tree.layout.state):
                order.near = last.host
        self.changed.discard(node)

    def _gpu(self, node: Node, wanted: Gpu) -> Gpu:
        work, form = node.work if node.scope.cpu_form is True else node.scope.cpu_form, None
        if work and node.kind == "command":
            form = Form(work)
        elif work:
            form = Form(None, *self._shipped(work))
        return replace(wanted, policy=self._gpus.policy, timeout=self._gpus.timeout, form=form)

    def keep_result(self, result: Blob) -> Blob:
        return self._results.keep(result) if isinstance(result, bytes) else result

    def close(self) -> None:
        self._pack.close()
        self._results.close()

    def _result_of(self, node: Node) -> Blob:
        if node.flow:
            return self._pack.keep(self._shipper.pickle(node.value, f"The result of {node.path}"))
        blob: Blob = node.value or b""
        return self._pack.keep(blob) if isinstance(blob, bytes) else blob
