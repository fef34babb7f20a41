"""Recognising processes, and ending those that a dead worker left behind."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

import psutil

from sennit.model.records import Process
from sennit.system.spawning import TASK_VARIABLE, WORKER_VARIABLE


def host() -> str:
    return os.uname().nodename


def identify(pid: int) -> Process:
    return Process(host(), pid, psutil.Process(pid).create_time(), psutil.boot_time())


def is_alive(process: Process) -> bool:
    """For a process of this host. Setting the clock moves the time of birth and of boot alike."""
    try:
        found = psutil.Process(process.pid)
        shift = found.create_time() - process.born
        same = min(abs(shift), abs(shift - (psutil.boot_time() - process.booted))) < 0.005
        return same and found.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def group_is_alive(group: int) -> bool:
    """Zombies do not count: in a container there may be nobody to reap them."""
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def groups_by_task(marker: str) -> dict[str, set[int]]:
    """The process groups of a worker's tasks. `timeout` and `mpirun` make their own."""
    groups: dict[str, set[int]] = {}
    for process, variables in _our_processes():
        if variables.get(WORKER_VARIABLE) == marker and TASK_VARIABLE in variables:
            with contextlib.suppress(OSError):
                groups.setdefault(variables[TASK_VARIABLE], set()).add(os.getpgid(process.pid))
    return groups


def end_orphans(worker: Process, marker: str, last_seen: float) -> None:
    """Kill what a dead worker started, and return only once it is gone."""
    _end_all(lambda: _orphans(worker, marker, last_seen))


def end_marked(marker: str) -> None:
    """The same, for a worker that had no session of its own, and whose marker we bear too."""

    def marked() -> list[psutil.Process]:
        found = (it for it, its in _our_processes() if its.get(WORKER_VARIABLE) == marker)
        return [it for it in found if it.pid != os.getpid()]

    _end_all(marked)


def _end_all(find: Callable[[], list[psutil.Process]]) -> None:
    while orphans := find():
        for orphan in orphans:
            with contextlib.suppress(psutil.Error):
                orphan.kill()
        time.sleep(0.01)


def _orphans(worker: Process, marker: str, last_seen: float) -> list[psutil.Process]:
    """A task may clear its environment or leave the worker's session, but seldom does both."""
    marked, session, is_ours = [], [], False
    for process, variables in _our_processes():
        with contextlib.suppress(OSError, psutil.Error):
            has_marker = variables.get(WORKER_VARIABLE) == marker
            if os.getsid(process.pid) == worker.pid:
                session.append(process)
                # The id may since have gone to a stranger, whose processes would all be younger.
                is_ours |= has_marker or worker.born <= process.create_time() <= last_seen + 1
            elif has_marker:
                marked.append(process)
    return marked + (session if is_ours else [])


def _our_processes() -> Iterator[tuple[psutil.Process, dict[str, str]]]:
    """This user's living processes, with their variables where those can be read."""
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            process, variables = psutil.Process(pid), {}
            if process.uids().real == os.getuid() and process.status() != psutil.STATUS_ZOMBIE:
                with contextlib.suppress(psutil.AccessDenied):
                    variables = process.environ()
                yield process, variables
