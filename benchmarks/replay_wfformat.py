"""Replay recorded workflows with scaled sleeps, and compare with an ideal list schedule.

Each is run three times: with nothing known, so that the first come goes first; again, with those
durations on record; and afresh, with a `time` in proportion to each task. The last two are given
as shares of the first.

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


def replay(folder, tasks, slots, scale, order):
    """The wall time, and a (name, start, end) for each time that a task ran."""
    names = list(tasks)
    numbers = {name: str(number) for number, name in enumerate(names)}
    graph = [
        {
            "name": numbers[name],
            "command": ["./nap", numbers[name], task.seconds * scale],
            "after": [numbers[parent] for parent in task.parents],
            "env": {"ORDER": order},  # so that each is run again
        }
        | ({"time": 1e4 * task.seconds * scale + 1} if order == "time" else {})
        for name, task in tasks.items()
    ]
    Path(folder, "replay.json").write_text(json.dumps({"tasks": graph}))
    Path(folder, "times").unlink(missing_ok=True)
    command = [sys.executable, "-m", "sennit", "run", "replay.json", "-j", str(slots)]
    command += ["--name", "fresh"] * (order == "time")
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
    options = parser.parse_args()
    files = sorted(options.folder.glob("*.json.gz"))
    if not files:
        parser.error(f"{options.folder} holds no *.json.gz file")

    print("| workflow | tasks | first come, s | / ideal | by records | by `time` | ideal gain |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    problems, slots = [], options.slots
    for file in files:
        name, tasks, walls = file.name.removesuffix(".json.gz"), load(file), []
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cc", "-O", "-o", "nap", NAP], cwd=folder, check=True)
            for order in ("first come", "records", "time"):
                scale = options.seconds / ideal(tasks, slots)
                wall, spans = replay(folder, tasks, slots, scale, order)
                walls.append(wall)
                problems += [f"{name}: {it}" for it in violations(tasks, slots, spans)]
        first, *others = walls
        best = ideal(by_critical_path(tasks), slots) / ideal(tasks, slots)
        cells = [first, first / options.seconds, *(it / first for it in others), best]
        print(f"| {name} | {len(tasks)} |", *(f"{it:.2f} |" for it in cells), flush=True)
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
