"""What is wrong at a site. Each kind is told once, and `status` shows it while it lasts."""

from collections.abc import Callable


class Troubles:
    def __init__(self, site: str, notify: Callable[[str], None]) -> None:
        self._site, self._notify = site, notify
        self._current: dict[str, str] = {}
        self._told = {"queued"}  # waiting in a queue is no news

    def __str__(self) -> str:
        """Safe from any thread."""
        return " ".join(self._current.copy().values())

    def note(self, about: str, what: str, words: object) -> None:
        """With no words, that trouble is over."""
        if words is None:
            self.clear(about)
            return
        self._current[about] = f"The site {self._site} {what}: {str(words).rstrip('.')}."
        if about not in self._told:
            self._told.add(about)
            self._notify(self._current[about])

    def clear(self, about: str) -> None:
        self._current.pop(about, None)
