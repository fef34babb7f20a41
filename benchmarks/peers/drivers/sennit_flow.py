"""The workloads as one Sennit workflow, with its default settings."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
from common import tasks


def inc(i):
    return i + 1


async def main(node, *, workload: str, n: int):
    if workload == "pyfunc":
        calls = [node.add(inc, i) for i in range(n)]
        total = sum([await call for call in calls])
        if total != n * (n + 1) // 2:
            raise ValueError(f"wrong sum: {total}")
        return
    added = []
    for i, argv, deps in tasks(workload, n):
        added.append(node.add(argv, name=f"t{i}", after=[added[d] for d in deps]))
