"""How much of this machine is ours, by affinity, control group and batch allocation."""

import contextlib
import math
import os
import re
from collections.abc import Iterator

from sennit.model.layout import folders_above

_GRANTED_CPUS = ("SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC")


def cpus() -> int:
    limits = [os.process_cpu_count() or 1, *_variables(_GRANTED_CPUS)]
    slot = _read(os.environ.get("_CONDOR_MACHINE_AD", ""))
    limits += map(int, re.findall(r"(?m)^Cpus = (\d+)", slot) if slot else ())
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min(limits + [math.ceil(quota / period) for quota, period in quotas])


def memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [megabytes << 20 for megabytes in _variables(("SLURM_MEM_PER_NODE",))]
    limits += [megabytes * cpus() << 20 for megabytes in _variables(("SLURM_MEM_PER_CPU",))]
    groups = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min(limits + [limit for (limit,) in groups])


def _variables(names: tuple[str, ...]) -> list[int]:
    return [
        int(text) for name in names if (text := os.environ.get(name, "")).isdigit() and int(text)
    ]


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for our control group and each above it that sets a limit."""
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            for folder in [group, *folders_above(group)]:
                texts = [_read(f"/sys/fs/cgroup/{controller}{folder}/{name}") for name in names]
                words = " ".join(texts).split()
                if words and all(word.isdigit() for word in words):
                    yield [int(word) for word in words]


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path) as file:
        return file.read()
    return ""
