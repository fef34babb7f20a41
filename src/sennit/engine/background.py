"""Slow work on files, kept off the engine's loop."""

import queue
import threading
from collections.abc import Callable
from typing import Any

THREADS = 4


class Background:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._todo: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads = 0
        self.reading = 0  # jobs that may be abandoned
        self.writing = 0  # jobs that must be seen to their end

    def run[T](self, work: Callable[[], T], then: Callable[[T], None], writes: bool) -> None:
        """`then` is called by `finish`, on the caller's thread."""
        self.writing += writes
        self.reading += not writes
        self._todo.put((work, then, writes))
        if self._threads < min(THREADS, self.reading + self.writing):
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()

    def finish(self) -> None:
        while not self._done.empty():
            result, then, writes = self._done.get()
            self.writing -= writes
            self.reading -= not writes
            then(result)

    def close(self) -> None:
        for _ in range(self._threads):
            self._todo.put(None)

    def _serve(self) -> None:
        while job := self._todo.get():
            work, then, writes = job
            try:
                self._done.put((work(), then, writes))
            except Exception as error:
                self._done.put((error, _raise, writes))
            self._wake()


def _raise(error: Exception) -> None:
    raise error
