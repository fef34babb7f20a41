"""Slow calls, made one at a time and off the engine's thread."""

import threading
from collections.abc import Callable
from typing import Any


class Errands:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.wake = wake  # has the engine collect soon
        self._then: Callable[[Any], None] | None = None
        self._answers: list[Any] = []

    def beside(self) -> Errands:
        """For calls that must not wait behind these."""
        return type(self)(self.wake)

    @property
    def is_busy(self) -> bool:
        return self._then is not None

    def run[T](self, work: Callable[[], T], then: Callable[[T | Exception], None]) -> None:
        """`finish` hands `then` the result, or the exception. A plug-in's bug is no answer."""

        def call() -> None:
            try:
                self._answers.append(work())
            except Exception as error:
                self._answers.append(error)
            self.wake()

        self._then = then
        self.aside(call)

    def aside(self, work: Callable[[], object]) -> None:
        threading.Thread(target=work, daemon=True).start()

    def finish(self) -> None:
        if self._then and self._answers:
            then, self._then = self._then, None
            then(self._answers.pop())
