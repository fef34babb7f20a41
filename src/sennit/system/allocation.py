"""The batch job that this process is in: its nodes, its time, and how to reach each node."""

import contextlib
import math
import os
import re
import shlex
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from sennit.system import machine

DEADLINE_VARIABLE = "SENNIT_DEADLINE"  # Unix time on this host, for a scheduler that does not say


class Allocation(NamedTuple):
    scheduler: str  # empty for one whose jobs are known to have a single node
    job: str
    nodes: dict[str, int]  # the cores of each, by the scheduler's name for it
    host: str  # that name for this one; empty if we are outside, as in the shell of `salloc`

    @property
    def is_only_here(self) -> bool:
        return list(self.nodes) == [self.host]


def current() -> Allocation:
    """Outside any job, it is this machine."""
    variables, here = os.environ, os.uname().nodename
    if "SLURM_JOB_ID" in variables and "SLURM_JOB_CPUS_PER_NODE" in variables:
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", variables["SLURM_JOB_CPUS_PER_NODE"])
        cores = [int(count) for count, times in runs for _ in range(int(times or 1))]
        nodes = dict(zip(expand_hosts(variables["SLURM_JOB_NODELIST"]), cores, strict=False))
        job = variables["SLURM_JOB_ID"]
        if "SLURM_ARRAY_TASK_ID" in variables:
            job = "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(variables)
        return Allocation("slurm", job, nodes, variables.get("SLURMD_NODENAME", ""))
    if "PBS_NODEFILE" in variables:  # a line for each rank, which need not be one for each core
        scheduler = "torque" if "PBS_NUM_PPN" in variables else "pbs"
        least = int(variables.get("NCPUS", 1))
        nodes = {host: max(lines, least) for host, lines in Counter(_pbs_lines()).items()}
        job = variables["PBS_JOBID"].partition(".")[0]
    elif "LSB_MCPU_HOSTS" in variables:
        scheduler, job, nodes = "lsf", variables["LSB_JOBID"], _sum(variables["LSB_MCPU_HOSTS"])
    elif "PE_HOSTFILE" in variables:
        text = Path(variables["PE_HOSTFILE"]).read_text()
        scheduler, job, nodes = "sge", variables["JOB_ID"], _sum(text, r"(?m)^(\S+) (\d+)")
    else:
        return Allocation("", "", {here: machine.cpus()}, here)
    return Allocation(scheduler, job, nodes, next(iter(nodes)))


def _pbs_lines() -> list[str]:
    return Path(os.environ["PBS_NODEFILE"]).read_text().split()


def _sum(text: str, pattern: str = r"(\S+) (\d+)") -> dict[str, int]:
    nodes: dict[str, int] = {}
    for host, slots in re.findall(pattern, text):
        nodes[host] = nodes.get(host, 0) + int(slots)
    return nodes


def expand_hosts(text: str) -> list[str]:
    """Slurm's `gpu7,rack[1-2]n[08-10]`. Nodes need not have `scontrol`."""
    hosts = []
    for name in re.findall(r"(?:\[.*?\]|[^,])+", text):
        if not (found := re.search(r"\[(.*?)\]", name)):
            hosts.append(name)
            continue
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", found[1]):
            for number in range(int(first), int(last or first) + 1):
                hosts += expand_hosts(name.replace(found[0], f"{number:0{len(first)}}", 1))
    return hosts


def seconds_left(allocation: Allocation) -> float:
    """Infinite if nobody says."""
    variables = os.environ
    if end := variables.get(DEADLINE_VARIABLE) or variables.get("SLURM_JOB_END_TIME"):
        return float(end) - time.time()
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        argv = ["squeue", "--noheader", "--format=%L", f"--jobs={allocation.job}"]
        is_slurm = allocation.scheduler == "slurm"
        said = subprocess.run(argv, capture_output=True, timeout=10).stdout if is_slurm else b""
        if found := re.search(rb"(?m)^(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)$", said):
            parts = zip(found.groups(0), (86400, 3600, 60, 1), strict=True)
            return sum(int(count) * unit for count, unit in parts)
    return math.inf


def on_each_node(allocation: Allocation, script: str) -> list[list[str]]:
    """The commands that together start a script once on each node, with all of the node's cores.
    It finds its node's place among `nodes` in `${1:-$SLURM_NODEID}`."""
    if allocation.scheduler == "slurm" and not allocation.is_only_here:
        count = len(allocation.nodes)
        flags = ["--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--kill-on-bad-exit=1"]
        sizes = [f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"]
        return [["srun", *flags, "--input=none", "--export=ALL", *sizes, script]]
    return [
        _on_node(allocation, host, [script, str(number)])
        for number, host in enumerate(allocation.nodes)
    ]


def _on_node(allocation: Allocation, host: str, argv: list[str]) -> list[str]:
    if host == allocation.host:
        return argv
    if allocation.scheduler == "lsf":  # these two hand their words to a shell
        return ["blaunch", "-z", host, shlex.join(argv)]
    if allocation.scheduler == "sge":
        return ["qrsh", "-inherit", "-nostdin", host, shlex.join(argv)]
    return ["pbsdsh", "-n", str(_pbs_lines().index(host)), "--", *argv]
