"""A warm process, forked from the worker, that calls Python tasks one after another.

It gets tasks in batches, and takes a token from a pipe before each but the first. So the worker
can take back the rest of a batch at any moment, by emptying that pipe, and then knows which task
is running. It does so before it reads any output, which is how output finds its task.
"""

import contextlib
import ctypes
import faulthandler
import os
import pickle
import resource
import select
import signal
import sys
import time
from typing import TextIO

from msgspec.structs import replace

from sennit.model.frames import Blob, Ended, Handover, LineDecoder, Start, encode_lines
from sennit.system import blobs, files
from sennit.system.spool import Spool
from sennit.worker import functions, launch
from sennit.worker.jobs import MEMORY_UNIT
from sennit.worker.variables import Variables

_PR_SET_CHILD_SUBREAPER = 36
TOO_BRIEF_TO_MEASURE = 1e-4  # seconds; such a call counts as busy throughout, in the same memory
_PLAIN = frozenset({int, float, str, bool, bytes})


class Runner:
    def __init__(
        self, root: str, state: str, pack: blobs.Pack, spool: Spool, pipes: tuple[int, ...]
    ) -> None:
        faulthandler.enable(2)  # a crash in compiled code shows the line that called it
        self._libc = ctypes.PyDLL(None)
        if sys.platform == "linux":  # what a task leaves behind then counts among our children
            self._libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._root, self._pack, self._spool = root, pack, spool
        self._channel, self._tokens, *output = pipes
        self._news = select.poll()  # of output, or that the worker has gone
        for fd in (self._channel, *output):
            self._news.register(fd, select.POLLIN)
        self._functions = functions.Functions(state)
        self._variables = Variables(self._libc)
        self._streams = sys.stdin, sys.stdout, sys.stderr = _standard_streams()
        self._cpu, self._memory, self._is_fork = 0.0, 0, False
        os.register_at_fork(after_in_child=lambda: setattr(self, "_is_fork", True))

    def serve(self) -> None:
        decoder: LineDecoder[list[Start]] = LineDecoder(list[Start])
        with contextlib.suppress(ConnectionError):
            while data := os.read(self._channel, 1 << 16):
                for batch in decoder.feed(data):
                    self._run_batch(batch)
        os.killpg(0, signal.SIGKILL)  # the worker is gone

    def _run_batch(self, batch: list[Start]) -> None:
        _forget_peak_memory()
        self._cpu, self._memory = time.process_time(), 0
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        for order in batch:
            ended = self._run(order)
            if order is batch[-1] or self._news.poll(0) or not self._take_token():
                break
            self._spool.append((ended,))
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        ended.cpu += after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        if after.ru_maxrss > before.ru_maxrss:
            ended.memory = max(ended.memory, after.ru_maxrss * MEMORY_UNIT)
        reusable = ended.cause != "memory" and not _has_children()
        files.write_all(self._channel, encode_lines([Handover(ended, reusable)]))

    def _take_token(self) -> bool:
        try:
            return bool(os.read(self._tokens, 1))
        except BlockingIOError:
            return False

    def _run(self, order: Start) -> Ended:
        began, clock = time.time(), time.monotonic()
        result: Blob = b""
        saved, failure = None, None
        try:
            self._variables.name_attempt(order)
            if order.files:
                saved = self._redirect(order)
            result = self._call(order)
        except BaseException as error:
            functions.record_failure(failure := Ended(order.ticket, began), error, self._pack)
        self._restore_streams(saved)
        if self._is_fork:  # of the task
            os._exit((failure and failure.exit_code) or 0)
        cpu = seconds = time.monotonic() - clock
        if seconds > TOO_BRIEF_TO_MEASURE or not self._memory:
            usage = resource.getrusage(resource.RUSAGE_SELF)
            cpu = max(0, usage.ru_utime + usage.ru_stime - self._cpu)
            self._memory = usage.ru_maxrss * MEMORY_UNIT
        self._cpu += cpu
        if failure:
            return replace(failure, seconds=seconds, cpu=cpu, memory=self._memory)
        return Ended(order.ticket, began, seconds, cpu, self._memory, result, 0)

    def _call(self, order: Start) -> Blob:
        value = self._functions.call(self._root, order)
        if value is None:
            return b""
        data = pickle.dumps(value) if type(value) in _PLAIN else functions.pickle_result(value)
        if len(data) <= blobs.INLINE:
            return data
        return files.once_there_is_room(lambda: self._pack.put(data))

    def _redirect(self, order: Start) -> dict[int, int]:
        saved = {}
        for number, fd in launch.open_streams(self._root, order).items():
            saved[number] = os.dup(number)
            os.dup2(fd, number)
            os.close(fd)
        sys.stdin = _standard_streams()[0]  # the usual one may hold what it read ahead
        return saved

    def _restore_streams(self, saved: dict[int, int] | None) -> None:
        sys.stdin, sys.stdout, sys.stderr = self._streams
        self._libc.fflush(None)  # what compiled code has printed
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except ValueError:  # the task closed one
            self._streams = sys.stdin, sys.stdout, sys.stderr = _standard_streams()
        for number, fd in saved.items() if saved else ():
            os.dup2(fd, number)
            os.close(fd)


def _standard_streams() -> tuple[TextIO, TextIO, TextIO]:
    return (
        open(0, closefd=False),
        open(1, "w", buffering=1, closefd=False),
        open(2, "w", buffering=1, closefd=False, errors="backslashreplace"),
    )


def _forget_peak_memory() -> None:
    """So that a task is not charged with an earlier one's peak. Only Linux can."""
    with contextlib.suppress(OSError), open("/proc/self/clear_refs", "wb", buffering=0) as file:
        file.write(b"5")


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
