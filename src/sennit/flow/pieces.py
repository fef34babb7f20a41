"""Large arguments, held and stored once however many tasks are given them."""

import weakref
from collections.abc import Callable
from pickle import PickleBuffer

from sennit.model.frames import Blob, Ref
from sennit.system.content import digest_of

LARGE = 1 << 14  # bytes


class Piece:
    __slots__ = ("__weakref__", "_blob")

    def __init__(self, data: bytes) -> None:
        self._blob: Blob = data

    def stored(self, put: Callable[[bytes], Ref]) -> Ref:
        """It then takes no more memory."""
        if isinstance(self._blob, bytes):
            self._blob = put(self._blob)
        return self._blob


Pickled = bytes | list[bytes | Piece]


class Cutter:
    """A file to pickle into. A pickler writes each large buffer apart, wherever it lies, and the
    rest in frames, so the same data give the same pieces."""

    def __init__(self) -> None:
        self._known: weakref.WeakValueDictionary[str, Piece] = weakref.WeakValueDictionary()
        self._written: list[bytes | Piece] = []

    def write(self, data: bytes | PickleBuffer) -> None:
        view = PickleBuffer(data).raw()
        if len(view) < LARGE:
            self._written.append(bytes(view))
        else:
            digest = digest_of(view)
            piece = self._known[digest] = self._known.get(digest) or Piece(bytes(view))
            self._written.append(piece)

    def take(self) -> Pickled:
        written, self._written = self._written, []
        return written[0] if len(written) == 1 and isinstance(written[0], bytes) else written
