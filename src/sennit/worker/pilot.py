"""What a pilot job runs, with the arguments ROOT NAME CPUS SECONDS FILE_WAIT.

It starts a worker on each node of its allocation, and lasts as long as they do. Their files lie
beside the job's own, numbered from 1.
"""

import os
import shlex
import signal
import subprocess
import sys
import time

import msgspec

from sennit.model.frames import Hello
from sennit.model.layout import Layout
from sennit.system import allocation, environment, files, spawning
from sennit.system.slot import PARENT_VARIABLE, Slot, wind_down


def main(root: str, name: str, cpus: str, seconds: str, file_wait: str) -> int:
    slot = Slot(Layout(root, name), os.environ[spawning.WORKER_VARIABLE].partition("/")[0], 0)
    if not slot._replace(number=1).claim(0, os.urandom(8).hex()):
        sys.exit("It was requeued. A new pilot takes its place.")
    began, job, here = time.monotonic(), slot.claimant(0), slot.started().host
    found = allocation.current()
    nodes = found.nodes if found.scheduler else {here: int(cpus)}
    length = min(float(seconds), allocation.seconds_left(found))
    left = length - wind_down(length) - (time.monotonic() - began)
    job = found.job if "@" in job else job  # the engine's own allocation
    # Slurm may round a share up to whole cores or nodes. Others may put several on one node.
    most = int(cpus) if found.scheduler == "slurm" else sys.maxsize
    hellos = [Hello(host, job, min(cores, most), 0, left) for host, cores in nodes.items()]
    files.replace(slot.file("nodes"), msgspec.json.encode(hellos))

    # Only `srun` takes the environment to other nodes.
    argv = spawning.module_command(sys.executable, "worker.node", root, name, slot.token, file_wait)
    start = f"""set -- "${{1:-$SLURM_NODEID}}"
export {spawning.WORKER_VARIABLE}={slot.token}/$(($1 + 1))
exec {shlex.join(argv)} "$1"
"""
    script = b"#!/bin/bash\n" + environment.as_script() + os.fsencode(start)
    files.replace(slot.file("node.sh"), script, 0o700)
    return _run_all(allocation.on_each_node(found, slot.file("node.sh")))


def _run_all(commands: list[list[str]]) -> int:
    """If we are killed outright, a worker here sees its input close, and ends its tasks."""
    variables = spawning.environment_outside_tasks() | {PARENT_VARIABLE: str(os.getpid())}
    started = (
        subprocess.Popen(argv, stdin=subprocess.PIPE, env=variables, process_group=0)
        for argv in commands
    )
    children = {child.pid: child for child in started}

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
