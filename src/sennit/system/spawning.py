"""Starting a worker's process. This imports little, so that the command line can start one first,
and have it load on another core while the engine does."""

import contextlib
import os
import socket
import sys
from collections.abc import Callable
from typing import NamedTuple

WORKER_VARIABLE = "SENNIT_WORKER"  # every process of every task inherits these
TASK_VARIABLE = "SENNIT_TASK"
LAUNCHER_VARIABLE = "SENNIT_LAUNCHER"
_JOB_VARIABLES = "SLURM_JOB_ID PBS_JOBID LSB_JOBID SGE_JOB_SPOOL_DIR _CONDOR_JOB_AD SENNIT_DEADLINE"
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_IS_UTF8 = sys.getfilesystemencoding() in ("utf-8", "ascii")  # else names follow the locale


class Recruit(NamedTuple):
    """A worker that waits to be told its run. It leaves if the channel closes first."""

    name: str
    pid: int
    channel: socket.socket

    def tell_run(self, root: str, name: str) -> None:
        text = os.fsencode(f"{root}\0{name}")
        with contextlib.suppress(ConnectionError):  # it has died, which its engine will find
            self.channel.sendall(len(text).to_bytes(4) + text)


def hear_run(channel: socket.socket) -> list[str]:
    size = int.from_bytes(channel.recv(4, socket.MSG_WAITALL))
    return os.fsdecode(channel.recv(size, socket.MSG_WAITALL)).split("\0") if size else []


_early: list[tuple[Recruit, object]] = []


def module_command(
    python: str, module: str, *arguments: str, packages: str = _PACKAGES
) -> list[str]:
    """The run directory is kept off its path, where a user's `signal.py` would be found."""
    ours = "sys.path.insert(0, sys.argv.pop(1)); import sennit; sys.path.append(sys.path.pop(0))"
    check = "sys.version_info < (3, 15) and sys.exit(sys.executable + ' is older than Python 3.15')"
    code = (
        f"import sys; {check}; {ours}; import sennit.{module}"  # not some other installed version
    )
    return [python, "-P", f"-Xutf8={_IS_UTF8:d}", "-c", code, packages, *arguments]


def environment_outside_tasks() -> dict[str, str]:
    """For a process that must not be taken for part of the task that we may be running in."""
    return {k: v for k, v in os.environ.items() if k not in (WORKER_VARIABLE, TASK_VARIABLE)}


def is_in_a_job() -> bool:
    return any(name in os.environ for name in _JOB_VARIABLES.split())


def recruit_early() -> None:
    _early.append((_spawn(lambda _: os.devnull), _heritage()))


def recruit(log_of: Callable[[str], str]) -> Recruit:
    """The early one serves unless loading the workflow has changed what tasks inherit."""
    if _early:
        early, heritage = _early.pop()
        if heritage == _heritage():
            return early
        early.channel.close()
    return _spawn(log_of)


def _heritage() -> object:
    mask = os.umask(0o077)
    os.umask(mask)
    return dict(os.environb), mask


def _spawn(log_of: Callable[[str], str]) -> Recruit:
    name = os.urandom(5).hex()
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
    with theirs:
        pid = os.posix_spawn(
            sys.executable,
            module_command(sys.executable, "worker.__main__", name),
            environment_outside_tasks() | {WORKER_VARIABLE: name},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                (os.POSIX_SPAWN_OPEN, 1, log_of(name), _APPEND, 0o644),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsigmask=(),
        )
    return Recruit(name, pid, ours)
