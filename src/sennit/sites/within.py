"""Using the allocation that the engine is in, as one pilot that needs no queue."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

import psutil

from sennit.model.sites import ALLOCATION, PilotShape, SiteSettings
from sennit.sites import schedulers
from sennit.sites.schedulers.base import Call, Job, Request
from sennit.system import allocation, processes

LONGEST = 1e9  # seconds


def settings() -> SiteSettings | None:
    """None if this machine's own worker can use all that there is."""
    found = allocation.current()
    if found.is_only_here and allocation.DEADLINE_VARIABLE not in os.environ:
        return None
    time = max(1, min(allocation.seconds_left(found), LONGEST))
    shape = PilotShape(max(found.nodes.values()), time, len(found.nodes))
    return SiteSettings(ALLOCATION, ALLOCATION, pilot=shape, poll=0.2)


class Within:
    """In place of a scheduler. A job is a process, and its id is PID@HOST@SCHEDULER@ALLOCATION."""

    programs: Sequence[str] = ()
    largest_array = 1
    options: Mapping[str, str] = {}
    job_index, job_id, job_host = "0", "$$$SENNIT_WITHIN", "$HOSTNAME"

    def __init__(self) -> None:
        self._children: list[subprocess.Popen[bytes]] = []

    def submit(self, request: Request, call: Call) -> list[str]:
        found = allocation.current()
        folder = call(["pwd"]).stdout.removesuffix("\n")
        place = f"@{processes.host()}@{found.scheduler}@{found.job}"
        child = subprocess.Popen(
            [f"{folder}/{request.script}"],
            env=os.environ | {"SENNIT_WITHIN": place},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,  # Ctrl-C is for the engine
        )
        self._children.append(child)
        return [f"{child.pid}{place}"]

    def poll(self, ids: Sequence[str], call: Call) -> list[Job]:
        self._children = [child for child in self._children if child.poll() is None]
        return [Job(id, "running" if _is_alive(id, call) else "ended") for id in ids]

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        return []

    def cancel(self, ids: Sequence[str], call: Call) -> None:
        """One on another host leaves by itself, once it is idle."""
        for id in filter(_is_here, ids):
            if _is_alive(id, call):
                os.kill(int(id.partition("@")[0]), signal.SIGTERM)


def _is_here(id: str) -> bool:
    return id.split("@")[1] == processes.host()


def _is_alive(id: str, call: Call) -> bool:
    pid, _, scheduler, job = id.split("@", 3)
    if not _is_here(id) and not scheduler:  # it had one node, and went with its engine
        return False
    if not _is_here(id):
        listed = schedulers.load(scheduler).poll([job], call)
        return any(it.id == job and it.state == "running" for it in listed)
    try:
        return "SENNIT_WITHIN" in psutil.Process(int(pid)).environ()
    except psutil.Error:
        return False
