"""A host's ledger of the cards that tasks hold, across runs and users.

A claim is an empty file, named CARD BYTES RANDOM, that its holder keeps locked. So it lapses when
the holder dies. The folder is on the host's own disk, where locks can be trusted.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator

WHOLE = -1  # in place of bytes: the card is not to be shared
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Claims:
    def __init__(self) -> None:
        folder = os.environ.get("SENNIT_GPU_LEDGER", "/tmp/sennit-gpus")
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder)
            os.chmod(folder, 0o1777)
        self._folder = os.open(folder, _READ | os.O_DIRECTORY)
        self._own: dict[int, dict[str, int]] = {}  # by ticket: descriptors, by name

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Raises BlockingIOError while another worker is choosing."""
        fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            fcntl.flock(self._folder, fcntl.LOCK_UN)

    def read(self) -> dict[str, list[int]]:
        """The bytes of each living claim, by card."""
        found: dict[str, list[int]] = {}
        for name in os.listdir(self._folder):
            with contextlib.suppress(OSError, ValueError):
                card, size, _ = name.split(" ")
                if self._is_held(name):
                    found.setdefault(card.replace("%", "/"), []).append(int(size))
        return found

    def _is_held(self, name: str) -> bool:
        with open(os.open(name, _READ, dir_fd=self._folder)) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        os.unlink(name, dir_fd=self._folder)
        return False

    def take(self, ticket: int, card: str, size: int) -> None:
        name = f"{card.replace('/', '%')} {size} {os.urandom(6).hex()}"
        fd = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, dir_fd=self._folder)
        os.fchmod(fd, 0o644)
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._own.setdefault(ticket, {})[name] = fd

    def holds(self, card: str) -> bool:
        start = f"{card.replace('/', '%')} "
        return any(name.startswith(start) for names in self._own.values() for name in names)

    def release(self, ticket: int) -> None:
        for name, fd in self._own.pop(ticket, {}).items():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._folder)
            os.close(fd)
