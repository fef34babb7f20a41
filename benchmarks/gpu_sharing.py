"""The cost of choosing a card, and what sharing by memory gains on a simulated four-card machine.

The choosing and its ledger are real. The cards and the tasks' durations are simulated. Tasks that
share a card slow each other once their loads add up to more than all of it.
"""

import os
import random
import tempfile
import time

from sennit.model.frames import Gpu, Start
from sennit.system.cards import Card
from sennit.worker.gpus import Desk

CARDS = [Card(f"GPU-{number}", total=24 << 30) for number in range(4)]


def simulate(policy, tasks):
    """`tasks` holds each one's seconds alone, gigabytes, and share of a card's computing."""
    desk, now, running, spent = Desk(), 0.0, {}, 0.0
    desk.survey.cards, desk.survey.taken = CARDS, float("inf")
    waiting = list(enumerate(tasks, 1))
    while waiting or desk.waiting or running:
        while waiting and len(desk.waiting) < 32:  # as the engine feeds a worker of 16 cores
            ticket, (_, size, _) = waiting.pop(0)
            order = Start(ticket, "", 1, 1, "", gpu=Gpu(1, size << 30, policy=policy))
            desk.waiting[ticket] = order, now
        began = time.perf_counter()
        while order := desk.next_ready(now):
            running[order.ticket] = [order.gpu.cards[0], *tasks[order.ticket - 1]]
        spent += time.perf_counter() - began
        loads = {
            it.id: sum(task[3] for task in running.values() if task[0] == it.id) for it in CARDS
        }
        step, ticket = min((it[1] * max(1, loads[it[0]]), key) for key, it in running.items())
        for task in running.values():
            task[1] -= step / max(1, loads[task[0]])
        now += step
        del running[ticket]
        desk.release([ticket])
    return now, spent / len(tasks)


def main():
    rng = random.Random(1)
    sizes = [rng.choice([2, 2, 4, 4, 8, 12, 20]) for _ in range(2000)]
    lengths = [rng.uniform(60, 600) for _ in sizes]
    print("| tasks' load | policy | hours | against one a card | ms to choose |")
    print("| --- | --- | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as os.environ["SENNIT_GPU_LEDGER"]:
        for name, load in ("as their memory", lambda size: size / 24), ("all of a card", bool):
            tasks = [(it, size, load(size)) for it, size in zip(lengths, sizes, strict=True)]
            results = {policy: simulate(policy, tasks) for policy in ("idle", "memory")}
            for policy, (seconds, cost) in results.items():
                figures = f"{seconds / 3600:.1f} | {seconds / results['idle'][0]:.2f}"
                print(f"| {name} | {policy} | {figures} | {cost * 1000:.2f} |")


if __name__ == "__main__":
    main()
