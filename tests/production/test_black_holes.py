"""Telling bad hosts from bad tasks, by seeded simulation. The real one is in tests/real."""

import heapq
import random
from collections import Counter, deque

import pytest

from sennit.core import retries
from sennit.core.history import History
from sennit.engine.ledger import Ledger
from sennit.engine.triage import Triage
from sennit.model.frames import Ended, Started
from sennit.model.records import Added, Attempt, Recipe, Spec
from sennit.model.sites import SiteSettings


class Task:
    def __init__(self, number):
        self.number, self.path, self.recipe = number, f"t{number}", Recipe(f"./job {number}")


class Farm:
    """A stand-in for a site and its dispatcher, around the real triage and history."""

    def __init__(self, seed, tasks, fails, hosts=4, slots=4, seconds=100):
        self.random, self.fails, self.seconds = random.Random(seed), fails, seconds
        self.history, self.now, self.avoided, self.said = History(), 0.0, set(), []
        self.triage = Triage(Ledger(self.history), self, self.said.append, lambda: self.now)
        self.free = {f"n{it}": slots for it in range(hosts)}
        self.waiting, self.out, self.endings = deque(map(Task, range(tasks))), {}, []
        self.queued, self.lost, self.tickets = dict.fromkeys(self.waiting), Counter(), 0
        self.history.apply(
            Added(it.path, Spec("command", "", 0, it.recipe), "queued") for it in self.waiting
        )

    def settings_of(self, name):
        return SiteSettings(name, name)

    def avoid(self, _, hosts):
        self.avoided = hosts

    def run(self):
        while self.queued and not self.triage.why_all_fail(len(self.waiting)):
            assert self.now < 1e6
            while self.waiting and (
                open_ := [k for k, n in self.free.items() if n and k not in self.avoided]
            ):
                self._start(self.waiting.popleft(), self.random.choice(open_))
            self.now = min(self.now + 20, self.endings[0][0] if self.endings else 1e9)
            while self.endings and self.endings[0][0] <= self.now:
                self._end(heapq.heappop(self.endings)[2])
            for (task, *_), is_hosts in list(self.triage.review(self.out, self.queued)):
                self.waiting.append(task) if is_hosts else self.queued.pop(task)
        return self

    def _start(self, task, host):
        self.tickets += 1
        is_retry = bool(self.history.entries[task.path].attempts)
        attempt = Attempt(
            self.tickets, task.path, "@c", 0, 1, purpose="retry" if is_retry else "run"
        )
        self.history.apply([attempt, Started(self.tickets, self.now + 1, "job", host)])
        fails = self.fails(task.number, host, self.now)
        seconds = self.random.uniform(0.5, 1.5) * (1 if fails else self.seconds)
        ended = Ended(self.tickets, self.now + 1, seconds, cause="exit" if fails else None)
        heapq.heappush(self.endings, (self.now + seconds, self.tickets, ended))
        self.out[self.tickets], self.free[host] = (task, attempt), self.free[host] - 1

    def _end(self, ended):
        task, attempt = self.out.pop(ended.ticket)
        self.history.apply([ended])
        self.free[attempt.host] += 1
        self.lost[attempt.host] += not ended.succeeded
        if self.triage.observe(task, attempt, ended):
            self.triage.doubt(task, attempt)
        else:
            del self.queued[task]

    def failed(self):
        return {path for path, it in self.history.entries.items() if it.state == "failed"}


SEEDS = pytest.mark.parametrize("seed", range(10))


@SEEDS
@pytest.mark.parametrize("seconds", [3, 100, 3600])
def test_a_bad_host_costs_no_task_and_no_retry(seed, seconds):
    farm = Farm(seed, 100, lambda _, host, __: host == "n2", seconds=seconds).run()
    assert not farm.failed()
    assert "n2 of c is set aside" in farm.said[0]
    assert farm.lost["n2"] <= 8 * sum("set aside" in it for it in farm.said)
    assert not any(retries.failures(it.attempts) for it in farm.history.entries.values())


@SEEDS
def test_two_bad_hosts_do_not_vouch_for_each_other(seed):
    assert not Farm(seed, 200, lambda _, host, __: host in ("n1", "n2")).run().failed()


@SEEDS
def test_a_host_that_goes_bad_and_recovers_is_used_again(seed):
    farm = Farm(seed, 600, lambda _, host, now: host == "n2" and 500 < now < 700).run()
    assert not farm.failed()
    assert farm.said[-1] == "n2 of c gets tasks again."
    last = [it.attempts[-1] for it in farm.history.entries.values()]
    assert any(it.host == "n2" and it.began > 1000 for it in last)


@SEEDS
def test_buggy_tasks_fail_once_and_condemn_no_host(seed):
    farm = Farm(seed, 200, lambda number, *_: number % 40 == 7).run()
    assert farm.failed() == {f"t{it}" for it in range(7, 200, 40)}
    assert (farm.said, farm.tickets) == ([], 200)


@SEEDS
def test_a_run_of_buggy_tasks_clears_the_host_that_met_them(seed):
    farm = Farm(seed, 200, lambda number, *_: 50 <= number < 60).run()
    assert farm.failed() == {f"t{it}" for it in range(50, 60)}
    assert farm.tickets < 240
    assert not farm.avoided


@SEEDS
@pytest.mark.parametrize("hosts", [1, 4])
def test_when_everything_fails_feeding_pauses_and_no_host_is_blamed(seed, hosts):
    farm = Farm(seed, 1000, lambda *_: True, hosts=hosts).run()
    assert farm.tickets < 80
    assert not farm.said
    few = Farm(seed, 20, lambda *_: True, hosts=hosts).run()
    assert (len(few.failed()), few.tickets) == (20, 20)
