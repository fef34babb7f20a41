"""What each coroutine has awaited, which is what the nodes that it adds next depend on."""

import asyncio
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sennit.flow.node import Node


class Strand(asyncio.Task[Any]):
    """An asyncio task with a frontier. Whoever waits for the task takes over its frontier."""

    def begin(self, flow: Node, base: Node | None) -> None:
        self.flow = flow
        self.base = base  # all that it had awaited at its last `add`
        self.awaited: dict[Node, None] = {}  # since then
        self.watchers: list[Strand] = []
        self.watched = False

    def on_done(self, callback: Callable[[Strand], None]) -> None:
        """As `add_done_callback`, but without counting as a wait."""
        super().add_done_callback(callback)

    def hand_on(self) -> None:
        for watcher in self.watchers:
            watcher._take_over(self)
        self.watchers.clear()

    def _take_over(self, other: Strand) -> None:
        if other.base and other.base is not self.base:
            self.awaited[other.base] = None
        self.awaited.update(other.awaited)

    def _watch(self) -> None:
        self.watched = True
        if watcher := current():
            if self.done():
                watcher._take_over(self)
            else:
                self.watchers.append(watcher)

    def __await__(self) -> Generator[Any, None, Any]:
        if self.done():  # or else the waiting task adds a callback
            self._watch()
        return super().__await__()

    def add_done_callback(self, callback: Any, /, *, context: Any = None) -> None:
        self._watch()
        super().add_done_callback(callback, context=context)

    def result(self) -> Any:
        self._watch()
        return super().result()

    def exception(self) -> BaseException | None:
        self._watch()
        return super().exception()


def current(loop: asyncio.AbstractEventLoop | None = None) -> Strand | None:
    """Finding the loop costs a system call."""
    task = asyncio.current_task(loop)
    return task if type(task) is Strand else None
