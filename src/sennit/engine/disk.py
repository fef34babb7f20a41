"""The engine's view of the files on disk. It never reads one on the loop."""

import functools
from collections import Counter
from collections.abc import Callable

from sennit.engine.background import THREADS, Background
from sennit.engine.ledger import Ledger
from sennit.model.frames import FOLDER, UNKNOWN, Content
from sennit.model.layout import Layout, within
from sennit.model.records import Hashed
from sennit.system import content

MOST_READINGS = 3


class Unread(Exception):
    """Some files must be hashed first. `Disk.when_read` says when they have been."""


class Disk:
    def __init__(self, layout: Layout, ledger: Ledger, background: Background) -> None:
        self._root, self._ledger, self._background = layout.root, ledger, background
        self._hashes = ledger.history.hashes
        self._signatures: dict[str, str] = {}
        self._listings: dict[tuple[str, bool], list[str]] = {}
        self.elsewhere: dict[str, str] = {}  # for a dry run: files that a real one would move first
        self._missed = False
        self._unread: dict[str, None] = {}
        self._callbacks: list[Callable[[], None]] = []
        self._jobs = 0
        self._readings: Counter[str] = Counter()  # in a row that were outdated when wanted

    @property
    def is_reading(self) -> bool:
        return bool(self._callbacks or self._jobs)

    def look_again(self) -> None:
        """Forget what was seen, because something may have been written since."""
        self._signatures.clear()
        self._listings.clear()

    def signature(self, file: str) -> str:
        found = self._signatures.get(file)
        if found is None:
            found = self._signatures[file] = content.signature(self._path(file))
        return found

    def listing(self, name: str, follow_links: bool = True) -> list[str]:
        """Of a folder. Where a link in an output leads is not the task's own."""
        if self.signature(name) != FOLDER:
            return []
        if (name, follow_links) not in self._listings:
            found = content.walk(self._root, name, follow_links)
            arriving = (it for it in self.elsewhere if it != name and within(it, name))
            self._listings[name, follow_links] = list(dict.fromkeys([*found, *arriving]))
        return self._listings[name, follow_links]

    def mark(self, name: str) -> str:
        """What a worker will find, unless the file changes first."""
        if self.signature(name) != FOLDER:
            return content.mark_in(self.signature(name))
        return content.mark_of_folder((file, self.signature(file)) for file in self.listing(name))

    def is_known_as(self, file: str, digest: str) -> bool:
        """Without reading it."""
        known = self._hashes.get(file)
        return (
            known is not None and known.digest == digest and known.signature == self.signature(file)
        )

    def digest(self, file: str) -> str:
        """Not to be trusted until `check` has passed."""
        signature = self.signature(file)
        if " " not in signature:
            return signature
        known = self._hashes.get(file)
        if known and known.signature == signature:
            if self._readings:
                del self._readings[file]
            return known.digest
        if self._readings[file] >= MOST_READINGS:  # it keeps changing, and we cannot wait for ever
            return UNKNOWN
        self._unread[file] = None
        self._missed = True
        return UNKNOWN

    def read_now(self, file: str) -> str:
        """A digest, for when the loop has ended."""
        return content.current(self._path(file), self._hashes.get(file)).digest

    def check(self) -> None:
        if self._missed:
            self._missed = False
            raise Unread

    def when_read(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)

    def start_reading(self) -> None:
        """One round at a time, so that many nodes that need one file share one reading of it."""
        if self._jobs or not self._callbacks:
            return
        files, callbacks = list(self._unread), self._callbacks
        self._unread, self._callbacks = {}, []
        self._jobs = min(THREADS, len(files)) or 1
        for share in [files[number :: self._jobs] for number in range(self._jobs)]:
            then = functools.partial(self._on_read, callbacks)
            self._background.run(functools.partial(self._read, share), then, writes=False)

    def _read(self, files: list[str]) -> dict[str, Content]:
        return {file: content.current(self._path(file), self._hashes.get(file)) for file in files}

    def _on_read(self, callbacks: list[Callable[[], None]], found: dict[str, Content]) -> None:
        self._readings.update(found.keys())
        self._hashes.update(found)
        self._ledger.record_all(
            [Hashed(*item) for item in found.items() if content.is_recordable(item[0])]
        )
        self._jobs -= 1
        if not self._jobs:
            self.look_again()
            for callback in callbacks:
                callback()

    def _path(self, file: str) -> str:
        if self.elsewhere:
            file = self.elsewhere.get(file, file)
        return file if file[:1] == "/" else f"{self._root}/{file}"
