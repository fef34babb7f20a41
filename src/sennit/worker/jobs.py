"""The worker's side of a running task: a command's processes, or a runner's current call."""

import contextlib
import functools
import os
import signal
import sys
import time
from collections.abc import Callable
lazy import socket

from msgspec.structs import replace

from sennit.model.frames import Ended, Handover, LineDecoder, Start, encode_lines
from sennit.model.layout import STREAMS, Layout
from sennit.model.units import format_duration
from sennit.system import blobs, files
from sennit.worker.capture import Capture
from sennit.worker.outputs import Inspection
lazy from sennit.system import processes
lazy from sennit.worker.ranks import Ranks
lazy from sennit.worker.scratch import Scratch

GRACE = 5.0  # seconds from TERM to KILL
LINGER = 1.0  # for what a task left in the background to finish writing
MEMORY_UNIT = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss
NEVER = float("inf")
# All but the first tell the worker to end its tasks and leave. SIGQUIT gives them no grace.
HANDLED = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


class Job:
    """A booking, and the process groups that use it."""

    def __init__(self, order: Start, inspection: Inspection | None, worker: str) -> None:
        self._worker = worker
        self.order = order
        self.booking = order.ticket
        self.inspection = inspection
        self.group = 0
        self._strays: set[int] = set()  # further groups that its processes have made
        self.pipes: dict[int, str] = {}  # those still open, with the stream that each carries
        self.runner: Warm | None = None
        self.scratch: Scratch | None = None
        self.ranks: Ranks | None = None  # of a Python task with `mpi` or a container
        self.captures: dict[str, Capture] = {}
        self.began = time.time()
        self.clock = time.monotonic()
        self.deadline = self.clock + order.seconds if order.seconds else NEVER
        self.ended: Ended | None = None  # set when its leader is gone; others may linger
        self.signals = [signal.SIGTERM, signal.SIGKILL]  # those not yet sent
        self.verdict = ""  # "stopped" or "timeout", if we ended it

    def prepare(self, layout: Layout) -> None:
        """It has ended already if there is no process to start."""
        order = self.order
        if order.scratch is not None:
            self.scratch = Scratch(layout, order)
            if order.kept and self.scratch.reopen(order.kept.kept):
                self.ended = replace(
                    order.kept, ticket=order.ticket, cause=None, message="", kept=""
                )
                self.ended.began = self.began
                return
        if order.gpu and order.gpu.why_none and not order.gpu.form:
            cure = "Give it a cpu_fallback, or run it where there is such a card"
            self.ended = Ended(order.ticket, self.began, cause="rejected")
            self.ended.message = f"{order.gpu.why_none}. {cure}"
        elif self.scratch:
            self.order = self.scratch.enter(order)

    @property
    def has_filters(self) -> bool:
        """Bash does not wait for the `sort` in `> >(sort > out)`, so we do."""
        return isinstance(self.order.command, str) and ">(" in self.order.command

    def read(self, fd: int, state: str) -> bytes:
        data = os.read(fd, 1 << 16)
        if data:
            stream = self.pipes[fd]
            if stream not in self.captures:
                self.captures[stream] = Capture(state, self.order.ticket, stream)
            self.captures[stream].add(data)
        return data

    def drain(self, state: str) -> bool:
        """Read what is left, but not for ever. Says whether all writers have gone."""
        closed = 0
        for fd in self.pipes:
            os.set_blocking(fd, False)
            with contextlib.suppress(BlockingIOError):
                for _ in range(32):
                    if not self.read(fd, state):
                        closed += 1
                        break
        return closed == len(self.pipes)

    def lingers(self, state: str) -> bool:
        """Its leader is gone: is anything else left? If not, its output has all been read."""
        if _is_alive(self.group) or any(map(_is_alive, self._strays)):
            return True
        if self.drain(state):
            return False
        self._find_strays()
        return any(map(_is_alive, self._strays))

    def _find_strays(self) -> None:
        self._strays |= census(self._worker).get(self.order.path, set()) - {self.group}

    def escalate(self, verdict: str = "") -> None:
        if not self.ended or self.has_filters:
            self.verdict = self.verdict or verdict
        if self.signals:
            self._find_strays()
            number = self.signals.pop(0)
            for group in (self.group, *self._strays):
                signal_group(group, number)
        self.deadline = time.monotonic() + GRACE

    def exited(self, status: int, cpu: float, memory: int) -> None:
        code = os.waitstatus_to_exitcode(status)
        seconds = time.monotonic() - self.clock
        ended = self.ended = Ended(self.order.ticket, self.began, seconds, cpu, memory, b"", code)
        if code < 0:
            ended.cause, ended.exit_code = "signal", 128 - code
            ended.message = f"it was killed by signal {-code} ({signal.strsignal(-code)})"
        elif code or self.runner:
            ended.cause, ended.message = "exit", f"it exited with status {code}"
            if self.runner:
                ended.message = f"its process exited with status {code} before it returned"

    def conclude(self, pack: blobs.Pack) -> Ended:
        ended = self.ended
        assert ended
        if gpu := self.order.gpu:
            ended.cards, ended.why_cpu = gpu.cards, gpu.why_none if gpu.form else ""
        if self.ranks:
            self.ranks.conclude(ended)
        if self.verdict == "stopped":
            ended.stopped, ended.cause, ended.message = True, None, "it was stopped"
        elif self.verdict:
            ended.cause = "timeout"
            ended.message = f"it ran past its time limit of {format_duration(self.order.seconds)}"
        for stream, capture in self.captures.items():
            setattr(ended, stream, capture.finish(pack))
        return ended


def signal_group(group: int, number: int) -> bool:
    """Says whether anything was there to signal."""
    try:
        os.killpg(group, number)
    except ProcessLookupError, PermissionError:
        return False
    return True


def _is_alive(group: int) -> bool:
    if not signal_group(group, 0):
        return False
    return processes.group_is_alive(group)


@functools.cache
def census(worker: str) -> dict[str, set[int]]:
    """Dear, so one look serves all jobs, until the worker's next turn clears it."""
    return processes.groups_by_task(worker)


class Warm:
    """The worker's handle on a runner."""

    count = 0  # of those that are not closed

    def __init__(self, key: object, serve: Callable[[tuple[int, ...]], None], keep: int) -> None:
        self.key = key
        self.channel, theirs = (end.detach() for end in socket.socketpair())
        self._tokens, self._token_source = os.pipe()
        os.set_blocking(self._tokens, False)
        (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
        self.pipes = dict(zip((stdout, stderr), STREAMS, strict=True))
        self.decoder: LineDecoder[Handover] = LineDecoder(Handover)
        self.batch: list[Start] = []
        self.recalled = False
        self.pid = os.fork()
        if not self.pid:
            status = 1
            try:
                os.setpgid(0, 0)
                os.dup2(stdout_end, 1)
                os.dup2(stderr_end, 2)
                pipes = (theirs, self._tokens, stdout, stderr)
                detach_from_worker({keep, *pipes})
                serve(pipes)
                status = 0
            finally:
                os._exit(status)
        with contextlib.suppress(OSError):
            os.setpgid(self.pid, self.pid)  # whichever of the two runs first
        Warm.count += 1
        for fd in (theirs, stdout_end, stderr_end):
            os.close(fd)

    def give(self, batch: list[Start]) -> None:
        self.batch, self.recalled = batch, len(batch) == 1
        os.write(self._token_source, bytes(len(batch) - 1))
        with contextlib.suppress(ConnectionError):  # it has died, which SIGCHLD will say
            files.write_all(self.channel, encode_lines([batch]))

    def take_back(self) -> list[Start]:
        """The tasks that it has not begun. The last one left in its batch is the current one."""
        self.recalled = True
        try:
            count = len(os.read(self._tokens, len(self.batch)))
        except BlockingIOError:
            return []
        self.batch, rest = self.batch[:-count], self.batch[-count:]
        return rest

    def close(self) -> None:
        Warm.count -= 1
        for fd in (self.channel, self._tokens, self._token_source):
            os.close(fd)


def detach_from_worker(keep: set[int]) -> None:
    """In a forked child: hold nothing open that would hide the death of the worker or a task."""
    signal.set_wakeup_fd(-1)
    for number in HANDLED:
        signal.signal(number, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for fd in {int(name) for name in os.listdir("/dev/fd")} - {0, 1, 2, *keep}:
        with contextlib.suppress(OSError):
            os.close(fd)
