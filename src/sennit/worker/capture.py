"""Keeping what a task prints."""

import os

from sennit.model.frames import Ref
from sennit.model.layout import log_file
from sennit.system import blobs, files


class Capture:
    """One stream of one attempt. It gets a file only while it is long, or slow in coming."""

    def __init__(self, state: str, ticket: int, stream: str) -> None:
        self._state = state
        self._name = log_file(ticket, stream)
        self._held = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        self._held += data
        self._size += len(data)
        if len(self._held) > blobs.PACKED:
            self.publish()

    def publish(self) -> None:
        """Put what has come so far where `sennit logs` can follow it."""
        while self._held:
            del self._held[: files.once_there_is_room(self._write)]

    def _write(self) -> int:
        fd = files.open_to_append(os.path.join(self._state, self._name))
        try:
            return os.write(fd, self._held)
        finally:
            os.close(fd)

    def finish(self, pack: blobs.Pack) -> Ref:
        if len(self._held) == self._size:
            return files.once_there_is_room(lambda: pack.put(bytes(self._held)))
        self.publish()
        whole = Ref(self._name, 0, self._size)
        if self._size > blobs.PACKED:
            return whole
        packed = files.once_there_is_room(lambda: pack.put(blobs.read(self._state, whole)))
        os.unlink(os.path.join(self._state, self._name))
        return packed
