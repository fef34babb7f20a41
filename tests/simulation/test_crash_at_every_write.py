"""The real engine and core on random graphs, killed at each of their journal writes in turn.

The journal is a list, and a simulated worker stands in for processes, so a seed fixes everything.
"""

import asyncio
import itertools
import random
from collections import Counter
from types import SimpleNamespace

import pytest

import sennit
from sennit.client.starting import Quiet
from sennit.engine.engine import Engine
from sennit.engine.ownership import Ownership
from sennit.flow.workflow import Workflow
from sennit.model.frames import Closed, Ended, LineDecoder, Released, Started
from sennit.model.launch import Launch
from sennit.model.layout import Layout
from sennit.model.records import Hired, Process, Record
from sennit.system.frozen import FrozenSources

CPUS = 3


class Crash(BaseException):
    pass


class Plan:
    """Flows of tasks, and what each task must wait for, worked out without the engine."""

    def __init__(self, seed):
        self.rng, self.tasks = random.Random(seed), {}
        self.top = self._flow("", set(), 0)

    def _flow(self, prefix, before, depth):
        rng, awaited = self.rng, set(before)
        flow = SimpleNamespace(steps=[], limit=rng.choice([None, 1, 2]) if depth else None)
        flow.tasks = set()
        for number in range(rng.randint(2, 4) if depth else 7):
            step = SimpleNamespace(name=f"n{number}", path=f"{prefix}n{number}", flow=None)
            step.after = rng.sample(flow.steps, min(len(flow.steps), rng.randint(0, 2)))
            step.needs = awaited.union(*(it.tasks | it.needs for it in step.after))
            if depth < 2 and rng.random() < 0.25:
                step.flow = self._flow(step.path + "/", step.needs, depth + 1)
                step.tasks = step.flow.tasks
            else:
                step.tasks, self.tasks[step.path] = {step.path}, step
                step.cpus, step.limits = rng.choice([1, 1, 2]), []
                step.fails = rng.choices(["never", "once", "always"], [20, 4, 1])[0]
            flow.steps.append(step)
            flow.tasks |= step.tasks
            step.awaits = rng.sample(flow.steps, 1 + (number > 2)) if rng.random() < 0.3 else []
            awaited = awaited.union(*(it.tasks | it.needs for it in step.awaits))
        for path in flow.tasks if flow.limit else ():
            self.tasks[path].limits.append(flow)
        return flow

    @property
    def successes(self):
        doomed = {path for path, task in self.tasks.items() if task.fails == "always"}
        return {path for path, it in self.tasks.items() if not doomed & (it.needs | {path})}

    def workflow(self):
        async def play(node, steps):
            added = {}
            for step in steps():
                options = {"name": step.name, "after": [added[it.name] for it in step.after]}
                if step.flow:
                    inner = step.flow.steps.copy
                    added[step.name] = node.add(play, inner, limit=step.flow.limit, **options)
                else:
                    added[step.name] = node.add(["true"], cpus=step.cpus, retries=1, **options)
                await asyncio.gather(*(added[it.name] for it in step.awaits))

        async def main(node: sennit.Node):
            await play(node, self.top.steps.copy)

        return Workflow(main, "", "", "version", FrozenSources())


class Worker:
    """It starts and ends tasks in a random order, and checks each start against the plan."""

    def __init__(self, world):
        self.world, self.name = world, f"worker{len(world.workers)}"
        self.backlog, self.running, self.spool = [], [], []
        self.is_dead = False

    def step(self):
        world, rng = self.world, self.world.rng
        free = CPUS - sum(it.cpus for worker in world.workers for it in worker.running)
        fitting = [order for order in self.backlog if order.cpus <= free]
        if fitting and rng.random() < 0.6:
            self.backlog.remove(order := rng.choice(fitting))
            world.check_start(order.path)
            self.running.append(order)
            self.spool.append(Started(order.ticket, 1.0))
        elif self.running:
            order = self.running.pop(rng.randrange(len(self.running)))
            fails = world.plan.tasks[order.path].fails
            failed = fails == "always" or (fails == "once" and not world.failures[order.path])
            (world.failures if failed else world.successes)[order.path] += 1
            self.spool.append(Ended(order.ticket, 1.0, cause="exit" if failed else None))


class World:
    def __init__(self, plan, seed, root):
        self.plan, self.rng, self.layout = plan, random.Random(seed), Layout(str(root), "run")
        self.journal, self.workers, self.generation = [], [], 0
        self.starts, self.successes, self.failures = Counter(), Counter(), Counter()

    def check_start(self, path):
        task = self.plan.tasks[path]
        running = {order.path for worker in self.workers for order in worker.running}
        assert task.needs <= self.successes.keys(), f"{path} started too early"
        assert path not in running, f"{path} runs beside itself"
        assert all(len(running & flow.tasks) < flow.limit for flow in task.limits)
        self.starts[path] += 1

    def run(self, monkeypatch, crash_at=None, is_stored=False):
        """Returns None if the engine was killed."""
        world, writes = self, itertools.count()

        class Owner(Ownership):
            is_dead = False

            def _open_journal(self):
                self.history.apply(LineDecoder(Record).feed(b"".join(world.journal)))

            def _write(self, parts):
                dies = next(writes) == crash_at
                if not self.is_dead and (is_stored or not dies):
                    world.journal.append(b"".join(it.lines for it in parts))
                self.is_dead |= dies
                if self.is_dead:
                    raise Crash

            def publish(self, *_):
                pass

        self.generation += 1
        launch = Launch(self.layout, jobs=CPUS)
        monkeypatch.setattr("sennit.sites.group.LocalSite", lambda books, _: Site(self, books))
        owner = Owner(launch, SimpleNamespace(generation=self.generation, check=bool), print)
        owner.sites.local.ring = lambda: owner.sites.on_news()
        try:
            owner.recover()
            owner.sites.local.is_recovered = True
            return Engine(owner, launch, self.plan.workflow(), Quiet()).run().state
        except Crash:
            return None

    def orphan_workers(self, kill):
        """Returns the tasks that died with them."""
        died = []
        for worker in self.workers:
            worker.backlog = []
            if kill:
                died += [order.path for order in worker.running]
                worker.is_dead, worker.running = True, []
            elif not worker.is_dead:
                worker.spool.append(Closed([order.ticket for order in worker.running]))
                for _ in range(self.rng.randint(0, 2)):
                    worker.step()
        return died


class Site:
    cpus, memory, damaged, doorbell = CPUS, 1 << 30, 0, None
    has_adopted = is_recovered = False

    def __init__(self, world, books):
        self.world, self.history, self.read = world, books.history, Counter()
        world.workers.append(Worker(world))
        self.own = world.workers[-1]
        books.record(Hired(self.own.name, Process("host", 0, 0, 0)))

    def worker(self):
        return self.own.name

    def send(self, orders):
        self.own.backlog += orders
        self.ring()

    def collect(self):
        records = []
        for worker in self.world.workers:
            for _ in range(self.world.rng.randint(0, 3) * self.is_recovered):
                worker.step()
            new, self.read[worker] = worker.spool[self.read[worker] :], len(worker.spool)
            records += self.history.as_records(worker.name, new)
            held = [it for it in self.history.live.values() if it.worker == worker.name]
            if worker.is_dead and held and not new:
                records += [Ended(it.ticket, cause="lost") for it in held if it.began]
                records.append(Released([it.ticket for it in held if not it.began]))
        self.ring()
        return records

    def dismiss(self):
        pass


@pytest.mark.parametrize("seed", range(12))
def test_no_task_is_lost_or_doubled_wherever_the_engine_dies(seed, tmp_path, monkeypatch):
    plan = Plan(seed)
    verdict = "done" if plan.successes == plan.tasks.keys() else "failed"
    for crash_at, is_stored in ((n, it) for n in itertools.count() for it in (False, True)):
        world = World(plan, seed, tmp_path)
        if world.run(monkeypatch, crash_at, is_stored):
            break
        died = world.orphan_workers(kill=(crash_at + seed) % 3 == 0)
        if not world.run(monkeypatch, crash_at // 2, not is_stored):  # ... or while it recovers
            died += world.orphan_workers(kill=False)
        assert world.run(monkeypatch) == verdict
        assert world.successes == Counter(plan.successes)
        assert world.starts == world.successes + world.failures + Counter(died)
    assert crash_at > 2
    assert world.successes == Counter(plan.successes)
