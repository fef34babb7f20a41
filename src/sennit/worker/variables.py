"""A runner's environment, which each of its tasks finds as if the process were new."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

from sennit.model.frames import Start

_NAMES = (b"SENNIT_TASK", b"SENNIT_ATTEMPT", b"SENNIT_SEED")


class Variables:
    """Each change that a task makes in Python, short of clearing them all, passes through
    `os.putenv` or `os.unsetenv`."""

    def __init__(self, libc: ctypes.PyDLL) -> None:
        self._putenv = libc.putenv  # `os.putenv` would have the C library keep each value for ever
        self._lent: dict[bytes, bytes] = {}  # its environment points into these
        self._environ, self._attempt = os.environ, 0
        self._shown: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
        self._usual = dict.fromkeys(_NAMES, b"") | self._shown  # first, to be found at once
        self._changed: set[bytes] = set()
        self._reset()
        os.putenv, os.unsetenv = self._noting(os.putenv), self._noting(os.unsetenv)

    def _noting(self, change: Callable[..., None]) -> Any:
        def noted(name: str | bytes, *value: str | bytes) -> None:
            change(name, *value)
            self._changed.add(os.fsencode(name))

        return noted

    def name_attempt(self, order: Start) -> None:
        os.environ = self._environ  # noqa: B003  (a task may have put a dict in its place)
        if self._changed or not self._shown:
            self._reset()
        self._set(b"SENNIT_TASK", order.path.encode())
        self._set(b"SENNIT_SEED", b"%d" % order.seed)
        if order.attempt != self._attempt:
            self._attempt = order.attempt
            self._set(b"SENNIT_ATTEMPT", b"%d" % order.attempt)

    def _reset(self) -> None:
        for name in list(self._changed):
            os.unsetenv(name)
        os.environb.clear()
        os.environb.update(self._usual)
        self._changed, self._attempt = set(), 0

    def _set(self, name: bytes, value: bytes) -> None:
        self._putenv(entry := name + b"=" + value)
        self._lent[name], self._shown[name] = entry, value
