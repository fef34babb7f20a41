"""A hundred thousand tasks, by what can be counted. `make bench` has the times."""

import subprocess
import sys

import pytest

FLOW = """
    async def part(node, first):
        for number in range(first, first + 1000):
            node.add(abs, number)

    async def main(node, *, parts: int):
        for number in range(parts):  # each is added only once the last has run
            await node.add(part, 1000 * number)
"""
# Runs it, and prints the peak memory in KiB and, if asked to, the number of calls in Python.
MEASURE = """
import itertools, resource, sys, threading, sennit
calls = itertools.count()
if sys.argv[2:]:
    threading.setprofile(count := lambda frame, event, _: event == "call" and next(calls))
    sys.setprofile(count)
sennit.run("flow.py", name=sys.argv[1], params={"parts": int(sys.argv[1])}, jobs=2)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak // 1024 if sys.platform == "darwin" else peak, next(calls))
"""


def measure(project, *arguments):
    command = [sys.executable, "-c", MEASURE, *map(str, arguments)]
    return map(int, subprocess.check_output(command, cwd=project.dir, env=project.env).split())


@pytest.fixture
def project(project):
    project.write("flow.py", FLOW)
    return project


def test_memory_and_files_keep_to_their_budgets_and_status_reads_no_journal(project):
    peak, _ = measure(project, 100)
    assert peak < 100_000 * 4
    assert len(list((project / ".sennit").rglob("*"))) < 100
    for journal in project.dir.glob(".sennit/100/journal.*"):
        journal.unlink()
    assert project.json("status")["counts"]["done"] == 100_000


def test_the_work_for_each_task_does_not_grow_in_a_run_or_a_restart(project):
    for _ in ("run", "restart"):
        small, middle, large = ([*measure(project, parts, "count")][1] for parts in (1, 3, 9))
        assert 0 < (large - middle) / 6 < 1.5 * (middle - small) / 2
