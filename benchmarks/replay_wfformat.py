"""Replay recorded workflows with scaled sleeps, and compare with an ideal list schedule.

Each task notes its own start and end, from which every dependency is checked. The wall time is
that of the whole `sennit run` process. The exit status is 1 if a check fails. Needs `cc`.
"""

import argparse
import graphlib
import gzip
import heapq
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NAP = Path(__file__).resolve().with_name("nap.c")
TARGET = 1.1  # times the ideal
SHORTEST = 10  # seconds; the target is for replays of this length or more


class Task(NamedTuple):
    seconds: float
    parents: list[str]
    priority: int = 0


def load(file):
    """The tasks of a WfFormat 1.5 record, each after its parents."""
    with gzip.open(file) as opened:
        workflow = json.load(opened)["workflow"]
    seconds = {it["id"]: it["runtimeInSeconds"] for it in workflow["execution"]["tasks"]}
    parents = {it["id"]: it["parents"] for it in workflow["specification"]["tasks"]}
    order = graphlib.TopologicalSorter(parents).static_order()
    return {name: Task(seconds[name], parents[name]) for name in order}


def by_critical_path(tasks):
    """Gives the highest priority to the task with the longest chain of work ahead of it."""
    ahead = dict.fromkeys(tasks, 0.0)
    for name, task in reversed(tasks.items()):
        ahead[name] += task.seconds
        for parent in task.parents:
            ahead[parent] = max(ahead[parent], ahead[name])
    ranks = {name: rank for rank, name in enumerate(sorted(tasks, key=ahead.get))}
    return {name: task._replace(priority=ranks[name]) for name, task in tasks.items()}


def ideal(tasks, slots):
    """The makespan with no overhead: a free slot takes the most urgent task, the oldest first."""
    graph = graphlib.TopologicalSorter({name: task.parents for name, task in tasks.items()})
    graph.prepare()
    now, ready, running, arrivals = 0.0, [], [], itertools.count()
    while graph.is_active():
        for name in graph.get_ready():
            heapq.heappush(ready, (-tasks[name].priority, next(arrivals), name))
        while ready and len(running) < slots:
            *_, name = heapq.heappop(ready)
            heapq.heappush(running, (now + tasks[name].seconds, name))
        now, name = heapq.heappop(running)
        graph.done(name)
    return now


def replay(tasks, slots, scale):
    """The wall time, and a (name, start, end) for each time that a task ran."""
    names = list(tasks)
    numbers = {name: str(number) for number, name in enumerate(names)}
    graph = [
        {
            "name": numbers[name],
            "command": ["./nap", numbers[name], task.seconds * scale],
            "after": [numbers[parent] for parent in task.parents],
            "priority": task.priority,
        }
        for name, task in tasks.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "replay.json").write_text(json.dumps({"tasks": graph}))
        subprocess.run(["cc", "-O", "-o", "nap", NAP], cwd=folder, check=True)
        command = [sys.executable, "-m", "sennit", "run", "replay.json", "-j", str(slots)]
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        wall = time.monotonic() - began
        if done.returncode:
            sys.exit(f"The replay failed:\n{done.stderr}")
        rows = map(str.split, Path(folder, "times").read_text().splitlines())
    return wall, [(names[int(number)], float(start), float(end)) for number, start, end in rows]


def violations(tasks, slots, spans):
    if sorted(name for name, _, _ in spans) != sorted(tasks):
        yield "not every task ran exactly once"
        return
    ends = {name: end for name, _, end in spans}
    for name, start, _ in spans:
        for parent in tasks[name].parents:
            if start < ends[parent]:
                yield f"{name} started before {parent} ended"
    changes = sorted(change for _, start, end in spans for change in ((start, 1), (end, -1)))
    if (most := max(itertools.accumulate(step for _, step in changes))) > slots:
        yield f"{most} tasks ran at once on {slots} slots"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of WfFormat records, *.json.gz")
    parser.add_argument("--slots", type=int, default=8, help="default: 8")
    parser.add_argument("--seconds", type=float, default=20, help="ideal length; default: 20")
    parser.add_argument("--priorities", action="store_true", help="critical path first, in both")
    options = parser.parse_args()
    files = sorted(options.folder.glob("*.json.gz"))
    if not files:
        parser.error(f"{options.folder} holds no *.json.gz file")

    print("| workflow | tasks | edges | ideal s | wall s | wall / ideal | violations |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    problems = []
    for file in files:
        name, tasks = file.name.removesuffix(".json.gz"), load(file)
        if options.priorities:
            tasks = by_critical_path(tasks)
        wall, spans = replay(tasks, options.slots, options.seconds / ideal(tasks, options.slots))
        broken, ratio = list(violations(tasks, options.slots, spans)), wall / options.seconds
        edges = sum(len(task.parents) for task in tasks.values())
        print(
            f"| {name} | {len(tasks)} | {edges} | {options.seconds:.2f} | {wall:.2f} "
            f"| {ratio:.3f} | {len(broken)} |",
            flush=True,
        )
        if options.seconds >= SHORTEST and ratio > TARGET:
            broken.append(f"over the target of {TARGET} times the ideal")
        problems += [f"{name}: {it}" for it in broken]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
