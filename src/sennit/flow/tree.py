"""The growing tree of one pass: it runs flows, and carries endings and failures to them."""

import asyncio
import pickle
import zlib
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Protocol, cast

from sennit.core.graph import Graph
from sennit.core.history import History
from sennit.flow import strands
from sennit.flow.builder import Builder
from sennit.flow.canonical import Roots, substitute
from sennit.flow.filing import Filing
from sennit.flow.node import UNKNOWN_RESULT, Flow, Node
from sennit.flow.pins import Pins
from sennit.flow.scope import Scope
from sennit.flow.shipping import Shipper
from sennit.flow.strands import Strand
from sennit.model.errors import SennitError, TaskFailed, UsageError
from sennit.model.launch import Launch
from sennit.model.layout import Layout
from sennit.model.records import Recipe, Record
from sennit.model.states import FINISHED, State
from sennit.system import blobs
from sennit.system.tracebacks import headline, place

DEEPEST = 500  # flows within flows
_JOIN = Recipe("")
_NOT_ITS_OWN = (TaskFailed, asyncio.CancelledError)


class Elsewhere(Protocol):
    def matches(self, pattern: str, cwd: str) -> list[str]:
        """The files of another machine that a glob should find too."""


class Tree:
    """The engine takes nodes from `ready` and calls `finish`. The other lists are for it too."""

    # For a format that keeps a plan:
    launch: Launch
    record: Callable[[Record], None]
    notice: Callable[[str], None]

    def __init__(
        self,
        layout: Layout,
        history: History,
        pins: Pins,
        shipper: Shipper,
        roots: Roots,
        never_fits: Callable[[Scope], str],
    ) -> None:
        self.layout, self.history, self.pins, self.never_fits = layout, history, pins, never_fits
        self.builder = Builder(self, shipper, roots)
        self.filing = Filing(self, roots)
        self.graph: Graph[Node] = Graph()
        self.nodes: dict[str, Node] = {}
        self.ready: deque[Node] = deque()
        self.added: list[Node] = []
        self.cancelled: list[Node] = []
        self.complete: list[Node] = []  # flows that will add nothing more
        self.caught: dict[Node, bool] = {}  # failures that a flow went on from, or at last did not
        self.errors: list[tuple[Node, BaseException]] = []  # flows' own, as soon as raised
        self.running: dict[Node, None] = {}  # flows whose coroutines have not all ended
        self.woke = False  # a coroutine has something to do
        self.closed = False
        self.has_times = False  # some node has the option `time`
        self.arrivals: Elsewhere | None = None
        self.only_plans = False  # no task is to start unless the user has asked for that
        self.is_real = False  # not a dry run
        self._strands = 0
        self._starting: deque[Node] = deque()
        self._closing: deque[Node] = deque()

    def plant(
        self,
        main: Callable[..., Any],
        keywords: dict[str, Any],
        scope: Scope,
        advance: Callable[[], bool],
    ) -> Node:
        self._advance = advance
        self._loop = asyncio.get_running_loop()
        self._loop.set_task_factory(self._make_strand)
        recipe = Recipe(getattr(main, "__name__", "main"))
        work = main, (), keywords, ()
        root = self.nodes[""] = Node(
            "", self, cast(Node, None), "flow", scope, recipe, work, Flow()
        )
        root.parent = root
        self._starting.append(root)
        return root

    # Adding

    def check_open(self, parent: Node) -> None:
        if self.closed or parent.cancelled:
            raise asyncio.CancelledError
        if parent not in self.running:
            what = "has returned, or not begun" if parent.flow else "is a task"
            raise UsageError(
                f"Nothing can be added to {parent.path or 'the workflow'}, which {what}. "
                "A flow adds to the node that it is given."
            )

    def unused_path(self, parent: Node, path: str) -> str:
        """Identical unnamed siblings are numbered."""
        assert parent.flow
        first, copies = path, parent.flow.copies
        while (path in self.nodes and path not in self.pins.lent) or path in self.pins.taken:
            copies[first] = copies.get(first, 1) + 1
            path = f"{first}~{copies[first]}"
        return self.pins.path_for(parent, path, self.nodes) if self.pins.any else path

    def adopt(self, node: Node, after: list[Node]) -> Node:
        flow = node.parent.flow
        assert flow
        if node.flow and node.path.count("/") > DEEPEST:
            raise UsageError(
                f"Flows are nested over {DEEPEST} deep. Use a loop in place of recursion."
            )
        if after:
            node.after = tuple(dict.fromkeys(after))
            for dependency in node.after:
                if dependency.flow or dependency.tree is not self:
                    self._check_outside(node.parent, dependency)
            self.graph.link(node, node.after)
        if strand := strands.current(self._loop):
            node.base = self._frontier(strand) if strand.awaited else strand.base
        node.position = len(flow.children)
        flow.children.append(node)
        flow.unfinished += 1
        self.nodes[node.path] = node
        self.added.append(node)
        if node.origins or not node.pending:
            self._decided(node)
        return node

    def _check_outside(self, flow: Node, awaited: Node) -> None:
        if awaited.tree is not self:
            raise UsageError(f"The node {awaited.path!r} is from another run of the workflow.")
        while flow is not awaited and flow.parent is not flow:
            flow = flow.parent
        if flow is awaited:
            raise UsageError(
                f"That is a cycle: {awaited.path or 'the workflow'} ends only after all that is "
                "in it, so nothing in it can wait for it. Wait for one of its children."
            )

    def _frontier(self, strand: Strand) -> Node | None:
        """One node that stands for all that the strand has awaited, so that edges stay few."""
        awaited, strand.awaited = strand.awaited, {}
        covered = set()
        for node in awaited:
            covered.add(node.base)
            for origin in node.origins:
                self.caught[origin] = True
        members = [it for it in (strand.base, *awaited) if it and it not in covered]
        members = list(dict.fromkeys(members))
        strand.base = members[0] if len(members) == 1 else self._join(strand.flow, members)
        return strand.base

    def _join(self, flow: Node, members: list[Node]) -> Node:
        names = "\n".join(sorted(member.path for member in members)).encode()
        path = f"{flow.path}//{zlib.crc32(names):08x}{zlib.adler32(names):08x}"
        if path not in self.nodes:
            join = self.nodes[path] = Node(path, self, flow, "join", flow.scope, _JOIN)
            join.after = join.dependencies = tuple(members)
            for member in members:
                join.absorb(member)
            self.graph.finish(join, "done")
        return self.nodes[path]

    # Awaiting

    def wait(self, node: Node) -> Generator[Any]:
        strand = strands.current(self._loop)
        flow = (strand.flow if strand else node.parent).flow
        assert flow
        if node.flow and strand:
            self._check_outside(strand.flow, node)
        waiters = node.waiters = node.waiters or []
        if self._strands == 1 and not self.closed:
            self._advance()  # nothing else could run, so the loop need not turn to find that out
            if node.waiters is None:
                return
        future = self._loop.create_future()
        waiters.append(future)
        flow.awaiting[future] = node
        try:
            yield from future
        finally:
            del flow.awaiting[future]

    def deliver(self, node: Node) -> Any:
        strand = strands.current(self._loop)
        if strand and node.kind != "look":
            strand.awaited[node] = None
        if node.origins:
            if strand and strand.flow.flow:
                strand.flow.flow.seen.update(dict.fromkeys(node.origins))
            assert node.origins[0].failure
            raise node.origins[0].failure.with_traceback(None)
        return self.result(node)

    def result(self, node: Node) -> Any:
        if node.flow or not node.value:
            return node.value if node.flow else None
        try:
            blob = node.value
            return pickle.loads(
                blob if type(blob) is bytes else blobs.read(self.layout.state, blob)
            )
        except Exception as error:
            raise TaskFailed(
                node.path,
                f"its recorded result cannot be loaded ({type(error).__name__}: {error}). "
                f"To run it again: sennit mark {node.path} pending",
                "exception",
            ) from None

    def _make_strand(self, loop: asyncio.AbstractEventLoop, work: Any, **settings: Any) -> Any:
        creator = strands.current()
        settings.pop("eager_start", None)  # a strand must know its flow before its first step
        if creator is None:
            return asyncio.Task(work, loop=loop, **settings)
        base = self._frontier(creator) if creator.awaited else creator.base
        return self._spin(
            _awaiting(work) if type(work) is Node else work, creator.flow, base, settings
        )

    def _spin(
        self, work: Coroutine[Any, Any, Any], node: Node, base: Node | None, settings: Any
    ) -> Strand:
        assert node.flow
        strand = Strand(work, loop=self._loop, **settings)
        strand.begin(node, base)
        strand.on_done(self._strand_ended)
        node.flow.strands.add(strand)
        self._strands += 1
        return strand

    # Flows

    def step(self) -> bool:
        """Start and close what flows can be. Says whether that gave a coroutine work."""
        while self._starting or (self._closing and not self.woke):
            if self._starting:
                self._start(self._starting.popleft())
            else:
                self._close(self._closing.popleft())
        return self.woke

    def _decided(self, node: Node) -> None:
        (self._starting if node.flow else self.ready).append(node)

    def _start(self, node: Node) -> None:
        if node.state in FINISHED:
            return
        if node.origins:
            self.finish(node, "blocked")
        elif not any(argument.value is UNKNOWN_RESULT for argument in node.work[3]):
            node.state = "running"
            self.graph.changed.append(node)
            self.running[node] = None
            for previous in node.predecessors():
                node.absorb(previous)
            if self.pins.any:
                self.pins.enter(node)
            strand = self._spin(self._run(node), node, node.base, {})
            strand.awaited = dict.fromkeys(it for it in node.after if it.kind != "look")
            strand.watched = self.woke = True

    async def _run(self, node: Node) -> None:
        flow, (function, arguments, keywords, nodes) = node.flow, node.work
        assert flow
        node.work = None  # its arguments may be large
        try:
            if nodes:
                arguments, keywords = substitute((arguments, keywords), self._resolve)
            node.value = await function(node, *arguments, **keywords)
        except BaseException as error:
            flow.error = error
            own = [it for it in _leaves(error) if not isinstance(it, _NOT_ITS_OWN)]
            self.errors += [(node, it) for it in own]
        flow.returned = True

    def _resolve(self, value: Any) -> Any:
        return self.result(value) if type(value) is Node and value.state == "done" else value

    def _strand_ended(self, strand: Strand) -> None:
        node, flow = strand.flow, strand.flow.flow
        assert flow
        strand.hand_on()
        flow.strands.discard(strand)
        self._strands -= 1
        if not strand.watched and not strand.cancelled() and asyncio.Task.exception(strand):
            flow.dropped.append(strand)
        if not flow.strands:
            flow.returned = True  # also if it was cancelled before its first line
            self.running.pop(node, None)
            if not flow.error and not node.cancelled and not flow.dropped:
                self.complete.append(node)
        if flow.returned and not flow.unfinished:
            self._closing.append(node)

    def _close(self, node: Node) -> None:
        flow = node.flow
        assert flow
        if node.state in FINISHED or flow.unfinished:
            return
        if flow.strands:  # nothing is left for them to wait for
            for strand in flow.strands:
                self.woke |= strand.cancel()
            return
        if node.cancelled:
            self.stop(node)
            return
        unseen = (strand.exception() for strand in flow.dropped if not strand.watched)
        error = flow.error or next(unseen, None)
        raised = [it for leaf in _leaves(error) for it in self._origins_of(node, leaf)]
        for origin in flow.seen:
            if origin in raised or not error:
                self.caught[origin] = origin not in raised
        uncaught = [it for it in flow.failures if it not in flow.seen and not it.cancelled]
        node.origins = tuple(dict.fromkeys(raised + uncaught))
        if not node.origins:
            self._settle_result(node)
        self.finish(node, "failed" if node.origins else "done")

    def _settle_result(self, node: Node) -> None:
        """A flow may return nodes, which stand for their results."""

        def resolve(value: Any) -> Any:
            if type(value) is Node and value.value is UNKNOWN_RESULT:
                raise LookupError
            return self._resolve(value)

        try:
            node.value = substitute(node.value, resolve)
        except LookupError:
            node.value = UNKNOWN_RESULT
        except RecursionError, TaskFailed:
            pass

    def _origins_of(self, node: Node, error: BaseException) -> list[Node]:
        """The failed nodes behind an error, or the flow itself if the error is its own."""
        origin = self.nodes.get(error.path) if isinstance(error, TaskFailed) else None
        if origin and origin.failure is error and not origin.cancelled:
            return [origin]
        own = isinstance(error, SennitError)
        node.failure = TaskFailed(
            node.path, place(error) + (str(error) if own else headline(error)), "exception"
        )
        node.failure.__cause__ = error
        cause = error.__cause__ or error.__context__
        behind = self.nodes.get(cause.path) if isinstance(cause, TaskFailed) else None
        return [node, *([behind] if behind and behind.failure is cause else [])]

    # Ending

    def finish(self, node: Node, state: State) -> None:
        for origin in node.origins if state == "blocked" else ():
            node.absorb(origin)
        for dependant in self.graph.finish(node, state):
            self._decided(dependant)
        if node.waiters is not None and node.value is not UNKNOWN_RESULT:
            for future in node.waiters:
                if not future.done():
                    future.set_result(None)
            node.waiters, self.woke = None, True
        parent = node.parent
        if parent is not node:
            flow = parent.flow
            assert flow
            parent.absorb(node)
            if node.origins:
                flow.failures.update(dict.fromkeys(node.origins))
            flow.unfinished -= 1
            if flow.returned and not flow.unfinished:
                self._closing.append(parent)

    def fail(self, node: Node, failure: TaskFailed, state: State = "failed") -> None:
        node.failure, node.origins = failure, (node,)
        self.finish(node, state)

    def stop(self, node: Node) -> None:
        node.stamp = 0  # it will be cancelled on every replay, which must make nothing stale
        self.fail(node, TaskFailed(node.path, "it was cancelled"), "stopped")

    def cancel(self, top: Node) -> bool:
        pending, was_open = [top], top.state not in FINISHED
        while pending:
            node = pending.pop()
            if node.state in FINISHED or node.cancelled:
                continue
            node.cancelled = True
            if node.flow and node.state == "running":
                pending += node.flow.children
                for strand in node.flow.strands:
                    strand.cancel()
            else:
                self.cancelled.append(node)
        return was_open


def _leaves(error: BaseException | None) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for part in error.exceptions for leaf in _leaves(part)]
    return [error] if error else []


async def _awaiting(node: Node) -> Any:
    return await node
