"""A warm process, forked from the worker, that calls Python tasks one after another.

It gets tasks in batches, and takes a token from a pipe before each but the first. So the worker
can take back the rest of a batch at any moment, by emptying that pipe, and then knows which task
is running. It does so before it reads any output, which is how output finds its task.
"""

import contextlib
import faulthandler
import os
import pickle
import resource
import select
import signal
import sys
import time
from typing import TextIO

from sennit.model.frames import Ended, Handover, LineDecoder, Start, encode_lines
from sennit.system import blobs, files
from sennit.system.spool import Spool
from sennit.worker import functions, launch
from sennit.worker.jobs import MEMORY_UNIT

_PR_SET_CHILD_SUBREAPER = 36
_PLAIN = frozenset({int, float, str, bool, bytes})


class Runner:
    def __init__(
        self, root: str, state: str, pack: blobs.Pack, spool: Spool, pipes: tuple[int, ...]
    ) -> None:
        import ctypes

        faulthandler.enable(2)  # a crash in compiled code shows the line that called it
        self._libc = ctypes.PyDLL(None)
        if sys.platform == "linux":  # what a task leaves behind then counts among our children
            self._libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._root, self._pack, self._spool = root, pack, spool
        self._channel, self._tokens, *output = pipes
        self._output = select.poll()
        for fd in output:
            self._output.register(fd, select.POLLIN)
        self._functions = functions.Functions(state)
        self._worker = os.getppid()
        self._pid = os.getpid()
        # Comparing the dict behind os.environ is a hundred times cheaper than comparing that.
        self._variables: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
        self._expected = self._variables.copy()
        self._streams = sys.stdin, sys.stdout, sys.stderr = _standard_streams()
        self._lent: dict[bytes, bytes] = {}  # the C library's environment points into these
        self._cpu = 0.0

    def serve(self) -> None:
        decoder: LineDecoder[list[Start]] = LineDecoder(list[Start])
        with contextlib.suppress(ConnectionError):
            while data := os.read(self._channel, 1 << 16):
                for batch in decoder.feed(data):
                    self._run_batch(batch)
        os.killpg(self._pid, signal.SIGKILL)  # the worker is gone

    def _run_batch(self, batch: list[Start]) -> None:
        _forget_peak_memory()
        self._cpu = time.process_time()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        for order in batch:
            ended = self._run(order)
            if order is batch[-1] or self._output.poll(0) or not self._take_token():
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
            return os.getppid() == self._worker and bool(os.read(self._tokens, 1))
        except BlockingIOError:
            return False

    def _run(self, order: Start) -> Ended:
        ended = Ended(order.ticket, time.time())
        began = time.monotonic()
        saved: dict[int, int] = {}
        try:
            self._name_attempt(order)
            if order.files:
                saved = self._redirect(order)
            self._call(order, ended)
        except BaseException as error:
            functions.record_failure(ended, error, self._pack)
        self._restore_streams(saved)
        if os.getpid() != self._pid:  # the task forked, and this is its child
            os._exit(ended.exit_code or 0)
        ended.seconds = time.monotonic() - began
        usage = resource.getrusage(resource.RUSAGE_SELF)
        cpu = usage.ru_utime + usage.ru_stime
        ended.cpu, self._cpu = max(0, cpu - self._cpu), cpu
        ended.memory = usage.ru_maxrss * MEMORY_UNIT
        return ended

    def _call(self, order: Start, ended: Ended) -> None:
        value = self._functions.call(self._root, order)
        if value is not None:
            data = pickle.dumps(value) if type(value) in _PLAIN else functions.pickle_result(value)
            small = len(data) <= blobs.INLINE
            ended.result = data if small else files.once_there_is_room(lambda: self._pack.put(data))
        ended.exit_code = 0

    def _name_attempt(self, order: Start) -> None:
        if self._variables != self._expected:  # an earlier task changed them
            os.environb.clear()
            os.environb.update(self._expected)
        for name, value in (
            (b"SENNIT_TASK", order.path.encode()),
            (b"SENNIT_ATTEMPT", b"%d" % order.attempt),
            (b"SENNIT_SEED", b"%d" % order.seed),
        ):
            if self._expected.get(name) != value:
                # `os.putenv` would have the C library keep each value for ever.
                self._libc.putenv(entry := b"%s=%s" % (name, value))
                self._lent[name] = entry
                self._variables[name] = self._expected[name] = value

    def _redirect(self, order: Start) -> dict[int, int]:
        saved = {}
        for number, fd in launch.open_streams(self._root, order).items():
            saved[number] = os.dup(number)
            os.dup2(fd, number)
            os.close(fd)
        sys.stdin = _standard_streams()[0]  # the usual one may hold what it read ahead
        return saved

    def _restore_streams(self, saved: dict[int, int]) -> None:
        sys.stdin, sys.stdout, sys.stderr = self._streams
        self._libc.fflush(None)  # what compiled code has printed
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except ValueError:  # the task closed one
            self._streams = sys.stdin, sys.stdout, sys.stderr = _standard_streams()
        for number, fd in saved.items():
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
