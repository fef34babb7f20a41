"""Local capacity. Control groups are played by a table of their files."""

import os

import pytest

from sennit.system import machine

GIB = 1 << 30


@pytest.fixture
def node(monkeypatch):
    """A node of 128 cores, and the files that describe our control group."""
    texts = {}
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.setattr(machine, "_read", lambda path: texts.get(os.path.normpath(path), ""))
    return texts


def test_the_tightest_control_group_above_us_sets_the_capacity(node):
    node["/proc/self/cgroup"] = "0::/job/step\n"
    node["/sys/fs/cgroup/job/step/cpu.max"] = "max 100000\n"
    node["/sys/fs/cgroup/job/step/memory.max"] = "max\n"
    assert machine.cpus() == 128
    node["/sys/fs/cgroup/job/cpu.max"] = "150000 100000\n"
    node["/sys/fs/cgroup/job/memory.max"] = f"{GIB}\n"
    assert (machine.cpus(), machine.memory()) == (2, GIB)


def test_control_groups_of_the_first_version_count_too(node):
    node["/proc/self/cgroup"] = "5:memory:/job\n4:cpu,cpuacct:/job\n"
    for folder, quota in (("cpu", -1), ("cpu/job", 300000)):
        node[f"/sys/fs/cgroup/{folder}/cpu.cfs_quota_us"] = f"{quota}\n"
        node[f"/sys/fs/cgroup/{folder}/cpu.cfs_period_us"] = "100000\n"
    node["/sys/fs/cgroup/memory/job/memory.limit_in_bytes"] = f"{GIB}\n"
    assert (machine.cpus(), machine.memory()) == (3, GIB)


@pytest.mark.usefixtures("node")
def test_a_batch_allocation_sets_the_capacity():
    os.environ.update(SLURM_CPUS_ON_NODE="2", SLURM_MEM_PER_CPU="512")
    assert (machine.cpus(), machine.memory()) == (2, GIB)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_a_run_confined_to_one_core_has_one_core(project):
    project.write("flow.py", "async def main(node):\n    node.add('true', cpus=2)")
    confined = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    assert "-j" in project.run(expect=2, **confined).stderr
    project.run("-j", 2, **confined)
