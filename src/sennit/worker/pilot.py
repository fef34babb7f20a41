"""What a pilot job runs, with the arguments ROOT NAME CPUS SECONDS FILE_WAIT.

It starts a worker on each node of its allocation, and lasts as long as they do. Their files lie
beside the job's own, numbered from 1.
"""

import os
import signal
import subprocess
import sys
import time

import msgspec

from sennit.model.frames import Hello
from sennit.model.layout import Layout
from sennit.system import allocation, files, spawning
from sennit.system.slot import Slot

WIND_DOWN = 15.0  # seconds before the end at which tasks are ended, so that their logs are kept


def main(root: str, name: str, cpus: str, seconds: str, file_wait: str) -> int:
    slot = Slot(Layout(root, name), os.environ[spawning.WORKER_VARIABLE].partition("/")[0], 0)
    if not slot._replace(number=1).claim(0, os.urandom(8).hex()):
        sys.exit("It was requeued. A new pilot takes its place.")
    began, job, here = time.monotonic(), slot.claimant(0), slot.started().host
    found = allocation.current()
    nodes = found.nodes if found else {here: int(cpus)}
    length = min(float(seconds), found.seconds if found else float(seconds))
    left = length - min(WIND_DOWN, length / 10) - (time.monotonic() - began)
    job = found.job if found and "@" in job else job  # the engine's own allocation
    hellos = [Hello(host, job, min(cores, int(cpus)), 0, left) for host, cores in nodes.items()]
    files.replace(slot.file("nodes"), msgspec.json.encode(hellos))

    is_alone = not found or list(nodes) == [found.host]
    where = "here" if is_alone else "there"
    argv = spawning.worker_command(sys.executable, "node", root, name, slot.token, where, file_wait)
    commands = allocation.on_each_node(found, argv) if found and not is_alone else [argv]
    return _run_all(commands)


def _run_all(commands: list[list[str]]) -> int:
    """If we are killed outright, a worker here sees its input close, and ends its tasks."""
    variables = spawning.environment_outside_tasks()
    children = {
        (
            it := subprocess.Popen(argv, stdin=subprocess.PIPE, env=variables, process_group=0)
        ).pid: it
        for argv in commands
    }

    def end_all(*_: object) -> None:
        for pid in list(children):
            os.kill(pid, signal.SIGTERM)

    signal.signal(signal.SIGTERM, end_all)
    failed = 0
    while children:
        pid, status = os.wait()
        children.pop(pid).returncode = status
        if status and not failed:  # the engine learns of a dead node only from the job's end
            failed = 1
            end_all()
    return failed


sys.exit(main(*sys.argv[1:]))
