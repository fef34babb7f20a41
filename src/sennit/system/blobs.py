"""Results and logs. Small ones are packed together, so that a task costs no file."""

import os

from sennit.model.frames import Blob, Ref
from sennit.system import content, files

INLINE = 512  # up to this many bytes travel in the frame itself
PACKED = 256 * 1024  # more than this get a file of their own, which `clean` can free alone


class Pack:
    """A file to which one process appends."""

    def __init__(self, state: str, name: str, mode: int = 0o644) -> None:
        self._state, self._name, self._mode = state, name, mode
        self._fd: int | None = None
        self._large = 0

    def keep(self, data: bytes) -> Blob:
        return data if len(data) <= INLINE else self.put(data)

    def put(self, data: bytes) -> Ref:
        if len(data) > PACKED:
            return self._put_alone(data)
        if self._fd is None:
            self._fd = files.open_to_append(os.path.join(self._state, self._name), self._mode)
        offset = os.lseek(self._fd, 0, os.SEEK_END)
        files.write_all(self._fd, data)
        files.flush(self._fd)
        return Ref(self._name, offset, len(data))

    def _put_alone(self, data: bytes) -> Ref:
        self._large += 1
        name = f"{self._name}.{self._large // 1024}/{self._large}"
        path = os.path.join(self._state, name)
        files.make_folder(os.path.dirname(path))
        files.replace(path, data, self._mode)
        return Ref(name, 0, len(data))

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


def read(state: str, blob: Blob) -> bytes:
    if isinstance(blob, bytes):
        return blob
    with open(os.path.join(state, blob.file), "rb") as file:
        file.seek(blob.offset)
        return file.read(blob.size)


def intact(state: str, ref: Ref) -> bool:
    """A power cut can take the end of a file and leave the record that refers to it."""
    try:
        return os.path.getsize(os.path.join(state, ref.file)) >= ref.offset + ref.size
    except OSError:
        return False


def whole(path: str) -> Ref:
    """A file as it now stands. One that is missing is empty."""
    return Ref(path, 0, content.size_in(content.signature(path)))


def end_of(state: str, log: Ref, most: int) -> str:
    """Its last bytes as text, or nothing if they cannot be read."""
    size = min(log.size, most)
    try:
        data = read(state, Ref(log.file, log.offset + log.size - size, size)) if size else b""
    except OSError:
        return ""
    return data.decode(errors="replace")
