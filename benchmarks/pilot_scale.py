"""Simulate pilots at scale: 70,000 jobs on 100 cores, and a million tasks on 1,000 nodes.

The pilot site, its packer, the history and the files that pass between hosts are real. The
scheduler, the workers and the clock are simulated, and flows and SQLite are left out. The CPU time
is that of the site and the history. File operations are those that the engine's side makes.
"""

import argparse
import heapq
import itertools
import math
import random
import sys
import tempfile
import time
from collections import deque

from sennit.core.history import History
from sennit.model.frames import Ended, Hello, Mpi, Order, Start, Started
from sennit.model.layout import Layout
from sennit.model.records import Added, Attempt, Recipe, Spec
from sennit.model.sites import PilotShape, SiteSettings
from sennit.sites.base import Books
from sennit.sites.errands import Errands
from sennit.sites.pilots import PilotSite
from sennit.sites.schedulers.base import Job
from sennit.system.slot import Slot
from sennit.system.spool import Spool, Tail

QUEUE_WAIT = 60  # seconds
FILE_EVENTS = {"open", "os.listdir", "os.remove", "os.symlink", "os.rename", "os.mkdir"}


class Inline(Errands):
    def aside(self, work):
        work()


class Cluster:
    """A scheduler, and workers that start each order as it comes. No task here is sent ahead."""

    programs, largest_array, options = (), 1, {}
    job_index = job_id = job_host = ""

    def __init__(self, layout, shape):
        self.layout, self.shape = layout, shape
        self.now, self.events, self.order = 0.0, [], itertools.count()
        self.jobs, self.inboxes, self.durations, self.written = {}, {}, {}, deque()
        self.began, self.held, self.used = {}, 0.0, 0.0

    def at(self, seconds, action, *arguments):
        heapq.heappush(self.events, (self.now + seconds, next(self.order), action, arguments))

    def submit(self, request, call):
        self.jobs[request.token] = Job(request.token, "queued", request.token)
        self.at(QUEUE_WAIT, self.start, request.token)
        return [request.token]

    def poll(self, ids, call):
        return list(self.jobs.values())

    def explain(self, ids, call):
        return []

    def cancel(self, ids, call):
        for id in ids:
            self.at(0, self.end, id)

    def report(self, slot, report):
        spool = Spool(slot.file("spool"))
        spool.append([report])
        spool.close()
        slot.announce()

    def start(self, token):
        if token in self.jobs:
            shape, self.began[token] = self.shape, self.now
            self.jobs[token] = Job(token, "running", token)
            for number in range(1, shape.nodes + 1):
                slot = Slot(self.layout, token, number)
                self.inboxes[slot.file("inbox")] = slot, Tail(slot.file("inbox"), Order)
                self.report(slot, Hello(f"n{number}", token, shape.cpus, 1 << 40, shape.time))
            self.at(shape.time, self.end, token)

    def end(self, token):
        self.jobs.pop(token, None)
        if token in self.began:
            self.held += (self.now - self.began.pop(token)) * self.shape.nodes * self.shape.cpus

    def finish(self, slot, order, seconds):
        if slot.token in self.jobs:
            self.used += seconds * (order.mpi.ranks if order.mpi else 1)
            self.report(slot, Ended(order.ticket, seconds=seconds))

    def advance(self, seconds):
        while self.written:
            slot, inbox = self.inboxes[self.written.popleft()]
            for order in inbox.read():
                if type(order) is Start:
                    self.report(slot, Started(order.ticket, self.now))
                    duration = self.durations.pop(order.ticket)
                    self.at(duration, self.finish, slot, order, duration)
        until = self.now + seconds
        while self.events and self.events[0][0] <= until:
            self.now, _, action, arguments = heapq.heappop(self.events)
            action(*arguments)
        self.now = until


def simulate(root, shape, tasks):
    """`tasks` holds the seconds and ranks of each."""
    layout, history = Layout(root, "run"), History()
    cluster, meter = Cluster(layout, shape), {"on": False, "files": 0}

    def audit(event, arguments):
        if meter["on"] and event in FILE_EVENTS:
            meter["files"] += 1
            if arguments[0] in cluster.inboxes:
                cluster.written.append(arguments[0])

    sys.addaudithook(audit)
    books = Books(
        layout, history, lambda it: history.apply([it]), bool, bool, lambda: True, id, bool
    )
    settings = SiteSettings("cluster", "simulated", pilot=shape)
    site = PilotSite(books, settings, cluster, Inline(bool), lambda: cluster.now)
    waiting, tickets, cpu, total = deque(range(len(tasks))), itertools.count(1), 0.0, len(tasks)
    spec = Spec("command", "", 0, Recipe("work"))
    while history.counts["done"] < total or cluster.jobs:
        meter["on"], before = True, time.process_time()
        for _ in range(min(len(waiting), site.window() - len(history.live))):
            ticket, (seconds, ranks) = next(tickets), tasks[number := waiting.popleft()]
            cluster.durations[ticket], path = seconds, str(number)
            history.apply([Added(path, spec, "queued"), Attempt(ticket, path, "@", 0, 1)])
            mpi = Mpi(ranks, 1) if ranks > 1 else None
            site.send([Start(ticket, path, 1, 1, "work", cpus=ranks, mpi=mpi)])
        records = site.collect()
        lost = [it.ticket for it in records if type(it) is Ended and it.cause]
        waiting.extendleft(int(history.live[ticket].path) for ticket in lost)
        history.apply(records)
        meter["on"], cpu = False, cpu + time.process_time() - before
        cluster.advance(site.patience)
    return cluster.now, cluster.used / cluster.held, cpu, meter["files"]


def lognormal(rng, mean):
    return max(2, mean * rng.lognormvariate(0, 0.6) / math.exp(0.18))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the number of tasks")
    scale, rng = parser.parse_args().scale, random.Random(1)
    studies = {
        "70,000 jobs of 5,500 hours on 100 cores": (
            PilotShape(cpus=20, time=12 * 3600, max=5),
            [(lognormal(rng, 5500 * 3600 / 70_000), 1) for _ in range(int(70_000 * scale))],
        ),
        "a million tasks, 1% with MPI, on 1,000 nodes of 32 cores": (
            PilotShape(cpus=32, time=12 * 3600, nodes=100, max=10),
            [
                (lognormal(rng, 600), rng.choice([8, 64]) if rng.random() < 0.01 else 1)
                for _ in range(int(1_000_000 * scale))
            ],
        ),
    }
    print("| study | hours | cores in use | CPU s | of a core | file operations a second |")
    print("| --- | --: | --: | --: | --: | --: |")
    for name, (shape, tasks) in studies.items():
        with tempfile.TemporaryDirectory() as root:
            seconds, use, cpu, files = simulate(root, shape, tasks)
        load = f"{cpu:.0f} | {cpu / seconds:.2%} | {files / seconds:.1f}"
        print(f"| {name} | {seconds / 3600:.1f} | {use:.1%} | {load} |", flush=True)


if __name__ == "__main__":
    main()
