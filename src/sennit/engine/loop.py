"""An asyncio loop that tells us when every coroutine is waiting.

That is the moment to hand a flow its next result, so that a replay meets results one at a time,
in the order of the first run.
"""

import asyncio
import selectors
from collections.abc import Callable
from typing import Any

_MOST_BUSY_TURNS = 1000  # a coroutine that spins must not hold up the run

Idle = Callable[[bool], float]  # told whether timers are set; returns how long it can wait


class _Selector(selectors.DefaultSelector):
    on_idle: Idle | None = None
    _turns = 0

    def select(self, timeout: float | None = None) -> Any:
        self._turns += 1
        if self.on_idle and (timeout != 0 or self._turns % _MOST_BUSY_TURNS == 0):
            patience = self.on_idle(timeout is not None)
            timeout = patience if timeout is None else min(timeout, patience)
        return super().select(timeout) if timeout != 0 or self._turns % 16 == 0 else []


class Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._hooked = _Selector()
        super().__init__(self._hooked)
        self.set_exception_handler(self._report)

    def wake(self) -> None:
        """From any thread."""
        try:
            self.call_soon_threadsafe(bool)
        except RuntimeError:  # it has closed
            return

    def drive(self, start: Callable[[], None], on_idle: Idle, ending: Callable[[], None]) -> None:
        """Run until `stop` is called, then cancel what coroutines are left."""
        self._hooked.on_idle = on_idle
        self.call_soon(start)
        try:
            while not self._run_until_stopped():
                pass
        finally:
            self._hooked.on_idle = None
            ending()
            self.set_task_factory(None)
            if tasks := asyncio.all_tasks(self):
                for task in tasks:
                    task.cancel()
                self.run_until_complete(asyncio.wait(tasks, timeout=1))
            self.close()

    def _run_until_stopped(self) -> bool:
        try:
            self.run_forever()
        except SystemExit, KeyboardInterrupt:  # from a coroutine, whose task has stored it
            return False
        return True

    def _report(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """A failure that nobody retrieved has failed its flow already."""
        if "future" not in context and "task" not in context:
            self.default_exception_handler(context)
