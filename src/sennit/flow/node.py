"""`Node`: a flow's handle on itself and on what it adds."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import msgspec

from sennit.core.graph import Vertex
from sennit.flow.scope import Scope
from sennit.flow.strands import Strand
from sennit.model.errors import TaskFailed, UsageError
from sennit.model.layout import folders_above, within
from sennit.model.records import Recipe
from sennit.model.states import FINISHED, Kind

if TYPE_CHECKING:
    from sennit.flow.tree import Tree

PathLike = str | os.PathLike[str]


class Declared(msgspec.Struct, gc=False):
    """A node's files, by the names that the run knows them by."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    streams: tuple[str | None, str | None, str | None] = (None, None, None)
    folders: tuple[str, ...] = ()  # made before it starts
    fetched: tuple[str, ...] = ()  # from a client like inputs, but not watched
    # For a SUMS job, whose data are too large to hash, and which names its outputs as it ends:
    surveyed: Sequence[str] | None = None

    def writes(self, file: str) -> bool:
        return self.surveyed is not None or any(within(file, output) for output in self.outputs)

    def rewritten(self) -> set[str]:
        """The inputs and outputs that overlap."""
        found = set()
        for names, others in ((self.inputs, set(self.outputs)), (self.outputs, set(self.inputs))):
            for name in names if others else ():
                if holders := others.intersection((name, *folders_above(name))):
                    found |= {name, *holders}
        return found


class Flow:
    """What only a flow's node has."""

    __slots__ = (
        "awaiting children copies dropped error failures returned seen strands unfinished".split()
    )

    def __init__(self) -> None:
        self.children: list[Node] = []
        self.copies: dict[str, int] = {}  # how often each made-up name has been used
        self.unfinished = 0
        self.strands: set[Strand] = set()
        self.dropped: list[Strand] = []  # they raised, with nobody waiting for them
        self.awaiting: dict[asyncio.Future[None], Node] = {}  # what its strands wait for
        self.returned = False
        self.error: BaseException | None = None
        self.failures: dict[Node, None] = {}  # those behind its children that did not succeed
        self.seen: dict[Node, None] = {}  # those that were raised in it


class Node(Vertex):
    """A task, a file step or a flow. Await it for its result."""

    tree: Tree
    parent: Node  # the root's is itself
    kind: Kind
    scope: Scope
    recipe: Recipe
    work: Any = None
    flow: Flow | None = None
    position: int = 0
    after: tuple[Node, ...] = ()
    files: Declared | None = None
    value: Any = None  # a flow's result, or a task's in pickled form
    failure: TaskFailed | None = None
    waiters: list[asyncio.Future[None]] | None = None
    late: bool = False  # its recipe awaits the results of other nodes
    noted: bool = False  # the journal has its spec
    cancelled: bool = False

    @property
    def name(self) -> str:
        return self.path.removeprefix(self.parent.path + "/")

    @property
    def cwd(self) -> Path:
        """The folder in which its tasks start."""
        return Path(self.tree.layout.on_disk(self.scope.cwd))

    @property
    def props(self) -> Mapping[str, Any]:
        return MappingProxyType(self.scope.props)

    def add(
        self,
        what: PathLike | Sequence[Any] | Callable[..., Any],
        /,
        *args: Any,
        name: str | None = None,
        after: Node | Iterable[Node] = (),
        **options: Any,
    ) -> Node:
        """Add a shell command, an argument list, a function or a flow. It starts when it can."""
        return self.tree.builder.add(self, what, args, name, after, options)

    def cancel(self) -> bool:
        """Stop it, and all in it. That fails no flow. False if it had already finished."""
        return self.tree.cancel(self)

    def done(self) -> bool:
        """Has it finished, in whatever way?"""
        return self.state in FINISHED

    def __await__(self) -> Generator[Any, None, Any]:
        if self.state not in FINISHED or self.value is UNKNOWN_RESULT:
            yield from self.tree.wait(self)
        return self.tree.deliver(self)

    def read(self, path: PathLike) -> Node:
        """The text of a file."""
        return self.tree.filing.add_step(self, "read", path)

    def glob(self, pattern: PathLike) -> Node:
        """The paths that match, sorted, as strings relative to `cwd`. `**` goes into folders."""
        return self.tree.filing.add_step(self, "glob", pattern)

    def write(self, path: PathLike, text: str | bytes) -> Node:
        return self.tree.filing.add_step(self, "write", path, text=text)

    def copy(self, source: PathLike, target: PathLike) -> Node:
        """`target` is the new name, or a folder to put it in if it ends with a slash."""
        return self.tree.filing.add_step(self, "copy", source, target)

    def move(self, source: PathLike, target: PathLike) -> Node:
        return self.tree.filing.add_step(self, "move", source, target)

    def link(self, source: PathLike, target: PathLike) -> Node:
        """Make `target` a symbolic link to `source`."""
        return self.tree.filing.add_step(self, "link", source, target)

    def remove(self, path: PathLike) -> Node:
        """Remove a file, or a folder with all in it. One that is not there is no error."""
        return self.tree.filing.add_step(self, "remove", path)

    def wait_for(
        self,
        path: PathLike,
        *,
        producer: Node | None = None,
        settle: float | str = 1.0,
        timeout: float | str | None = None,
    ) -> Node:
        """Finishes once the file has not changed for `settle`, or its producer has succeeded."""
        return self.tree.filing.add_watch(self, path, producer, settle, timeout)

    def launch(
        self,
        file: PathLike,
        *,
        atom: str,
        ref: str | None = None,
        params: Mapping[str, Any] | None = None,
        retries: int | None = None,
    ) -> Node:
        """Under `sennit agent`: run a file of the repository as a run of its own, unless the atom
        is running or has succeeded anywhere. Await it for `started`, `agent` and `wait()`."""
        if not (agent := self.tree.launch.agent):
            raise UsageError(
                "`launch` needs an agent. Commit the workflow, and have `sennit agent` rerun it "
                "as main.py, or give it to `sennit launch`."
            )
        return agent.add(self, file, atom, ref, params, retries)  # type: ignore[no-any-return]

    def predecessors(self) -> Iterable[Node]:
        return (*super().predecessors(), *(self.flow.children if self.flow else ()))

    def __repr__(self) -> str:
        return f"<Node {self.path!r} {self.state}>"


UNKNOWN_RESULT = object()  # in a dry run, of a task that would run
Coroutine.register(Node)  # so that `TaskGroup.create_task` takes one
