"""The batch job that this process is in: its nodes, its time, and how to reach each node."""

import math
import os
import re
import subprocess
import time
from collections.abc import Sequence
from typing import NamedTuple

DEADLINE_VARIABLE = "SENNIT_DEADLINE"  # Unix time on this host, for a scheduler that does not say


class Allocation(NamedTuple):
    scheduler: str
    job: str
    nodes: dict[str, int]  # the cores of each, by the scheduler's name for it
    host: str  # that name for this one; empty if we are outside, as in the shell of `salloc`
    seconds: float  # that are left, or infinity


def current() -> Allocation | None:
    variables = os.environ
    if "SLURM_JOB_ID" not in variables or "SLURM_JOB_CPUS_PER_NODE" not in variables:
        return None
    names = _output(["scontrol", "show", "hostnames", variables["SLURM_JOB_NODELIST"]]).split()
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", variables["SLURM_JOB_CPUS_PER_NODE"])
    cores = [int(count) for count, times in runs for _ in range(int(times or 1))]
    seconds = float(variables.get(DEADLINE_VARIABLE, math.inf)) - time.time()
    nodes, host = dict(zip(names, cores, strict=True)), variables.get("SLURMD_NODENAME", "")
    return Allocation("slurm", variables["SLURM_JOB_ID"], nodes, host, seconds)


def on_each_node(allocation: Allocation, argv: Sequence[str]) -> list[list[str]]:
    """The commands that together start a program once on each node, with our environment and all
    of the node's cores. Each fails if any of its programs does."""
    count = len(allocation.nodes)
    flags = ["--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--kill-on-bad-exit=1"]
    sizes = [f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"]
    return [["srun", *flags, "--input=none", "--export=ALL", *sizes, *argv]]


def node_number() -> int:
    """In a program that `on_each_node` started: its node's place among `nodes`, from 0."""
    return int(os.environ["SLURM_NODEID"])


def _output(argv: list[str]) -> str:
    return subprocess.run(argv, capture_output=True, text=True, timeout=60, check=True).stdout
