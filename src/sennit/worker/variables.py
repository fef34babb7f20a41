"""A runner's environment, which each of its tasks finds as if the process were new."""

import ctypes
import os

from sennit.model.frames import Start

_NAMES = (b"SENNIT_TASK", b"SENNIT_ATTEMPT", b"SENNIT_SEED")


class Variables:
    def __init__(self, libc: ctypes.PyDLL) -> None:
        self._putenv = libc.putenv  # `os.putenv` would have the C library keep each value for ever
        self._lent: dict[bytes, bytes] = {}  # its environment points into these
        # Comparing the dict behind os.environ is a hundred times cheaper than comparing that.
        self._present: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
        self._expected = dict.fromkeys(_NAMES, b"") | self._present  # first, to be found at once
        self._attempt = 0

    def name_attempt(self, order: Start) -> None:
        if self._present != self._expected:
            os.environb.clear()
            os.environb.update(self._expected)
        self._set(b"SENNIT_TASK", order.path.encode())
        self._set(b"SENNIT_SEED", b"%d" % order.seed)
        if order.attempt != self._attempt:
            self._attempt = order.attempt
            self._set(b"SENNIT_ATTEMPT", b"%d" % order.attempt)

    def _set(self, name: bytes, value: bytes) -> None:
        self._putenv(entry := name + b"=" + value)
        self._lent[name] = entry
        self._present[name] = self._expected[name] = value
