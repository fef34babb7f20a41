"""Files of frames that grow at one end while another process reads them."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from sennit.model.frames import Data, LineDecoder, encode_lines
from sennit.model.units import plural
from sennit.system import files


class Spool:
    """The writing end, which a worker shares with its runners."""

    def __init__(self, path: str, mode: int = 0o644) -> None:
        self.fd = files.open_to_append(path, mode)

    def append(self, frames: Sequence[Data]) -> None:
        # The first newline parts these frames from one that a killed writer left torn.
        lines = b"\n" + encode_lines(frames)
        try:
            if os.write(self.fd, lines) == len(lines):
                return
        except OSError as error:
            if error.errno not in files.FULL:
                raise
        files.once_there_is_room(lambda: files.write_all(self.fd, lines))

    def close(self) -> None:
        os.close(self.fd)


class Tail[T]:
    """The reading end. It opens the file anew each time, which makes NFS look again, unless the
    writer `is_here`."""

    def __init__(self, path: str, kinds: Any, is_here: bool = False) -> None:
        self.path, self._is_here = path, is_here
        self._fd: int | None = None
        self.decoder: LineDecoder[T] = LineDecoder(kinds)
        self._offset = 0

    def read(self) -> list[T]:
        try:
            fd = self._fd = os.open(self.path, os.O_RDONLY) if self._fd is None else self._fd
        except FileNotFoundError:
            return []
        try:
            frames = []
            while data := os.pread(fd, 1 << 16, self._offset):
                self._offset += len(data)
                frames += self.decoder.feed(data)
            return frames
        finally:
            if not self._is_here:
                self.close()

    def report_damage(self, notify: Callable[[str], None]) -> None:
        """For when its writer has gone, and all has been read."""
        if count := self.decoder.damaged + self.decoder.is_cut:
            notify(
                f"{plural(count, 'report')} in {self.path} could not be read. The intact ones are "
                "kept, and a task whose ending is missing runs again."
            )

    def close(self) -> None:
        if self._fd is not None:
            fd, self._fd = self._fd, None
            os.close(fd)
