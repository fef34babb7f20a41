"""Simulated agents: the real gossip and placing, with a pretended network, clocks and runs."""

import heapq
import itertools
import random

import msgspec

from sennit.agent.facts import Order, Profile
from sennit.agent.gossip import Copy, Gossip
from sennit.agent.knowledge import Knowledge
from sennit.agent.placing import Placer, Start
from sennit.agent.suspicion import BEAT

MEMORY = 3600


class Agent:
    def __init__(self, fleet, name, seeds, priority=0):
        self.fleet, self.name, self.priority = fleet, name, priority
        self.seeds = [(it, 0) for it in seeds]
        self.offset = fleet.chance.uniform(1e6, 2e6)  # no two clocks agree
        self.disk, self.touched, self.edition = msgspec.msgpack.encode([]), {}, None
        self.runs = {}  # by atom, a token for each engine that is alive
        self.life, self.paused_until = None, 0

    def boot(self):
        fleet, self.life = self.fleet, object()
        copies = msgspec.msgpack.decode(self.disk, type=list[Copy])
        chance = random.Random(fleet.chance.random())
        self.gossip = Gossip(self.name, fleet.now + self.offset, self.seeds, MEMORY, chance, copies)
        self.knowledge = Knowledge(self.gossip)
        self.knowledge.say(Profile(self.name, self.priority))
        self.placer, self.last = Placer(self.knowledge, self.touched), fleet.now
        for atom in self.placer.own("running"):
            self.placer.interrupted(atom)
        self.every(BEAT, self.beat)
        self.every(fleet.tick, self.tick)

    def crash(self):
        self.life, self.runs = None, {}

    def later(self, seconds, act):
        life = self.life

        def wake():
            if life is None or life is not self.life:
                return
            if self.paused_until > self.fleet.now:
                self.later(self.paused_until - self.fleet.now, act)
                return
            self.gossip.advance(self.fleet.now - self.last)
            self.last = self.fleet.now
            self.settle(act() or [])

        self.fleet.at(self.fleet.now + seconds, wake)

    def every(self, seconds, act):
        def again():
            self.later(seconds, again)
            return act()

        self.later(0, again)

    def beat(self):
        if self.edition != (self.life, self.knowledge.edition):  # a crash loses the latest news
            self.edition = self.life, self.knowledge.edition
            self.disk = msgspec.msgpack.encode(self.gossip.copies())
        return self.gossip.beat() + self.placer.announcements(again=True)

    def tick(self):
        for atom in self.fleet.wanted() if self.placer.is_settled else ():
            self.ask(atom)

    def ask(self, atom, commit="c1", retries=3):
        self.placer.ask(Order(atom, "flow.py", commit), retries)

    def settle(self, letters):
        self.knowledge.absorb()
        for effect in self.placer.step():
            if isinstance(effect, Start):
                self.start(effect.order)
            else:
                self.runs.pop(effect.atom, None)
                self.later(0.1, lambda atom=effect.atom: self.placer.stopped(atom))
        for address, message in letters + self.placer.announcements(again=False):
            self.fleet.carry(self.name, address[0], message)

    def start(self, order):
        fleet, atom = self.fleet, order.atom
        assert atom not in self.runs
        token = self.runs[atom] = object()
        fleet.starts.append((atom, self.name, fleet.now, order.commit))

        def end():
            if self.runs.get(atom) is token:
                del self.runs[atom]
                if self.name in fleet.broken:
                    self.placer.failed(atom, "it broke")
                else:
                    fleet.successes.append((atom, self.name))
                    self.placer.succeeded(order, None)

        self.later(fleet.length(), end)


class Fleet:
    """Each agent joins through one other. `wanted` is what `main.py` would launch now."""

    def __init__(self, size, seed=0, loss=0.0, delay=0.002, priorities=()):
        self.chance, self.loss, self.delay = random.Random(seed), loss, delay
        self.now, self._events, self._order = 0.0, [], itertools.count()
        self.tick, self.wanted, self.length = 1.0, list, lambda: 2.0
        self.cuts, self.broken = set(), set()
        self.starts, self.successes, self.overheard = [], [], None
        names = [f"a{n}" for n in range(size)]
        seeds = [self.chance.sample(names[:n], min(n, 1)) for n in range(size)]
        self.agents = [
            Agent(self, *it) for it in itertools.zip_longest(names, seeds, priorities, fillvalue=0)
        ]
        self._named = dict(zip(names, self.agents, strict=True))

    def boot(self, spread=0.0):
        for agent in self.agents:
            self.at(self.now + self.chance.uniform(0, spread), agent.boot)
        return self

    def at(self, time, act):
        heapq.heappush(self._events, (time, next(self._order), act))

    def run(self, seconds):
        until = self.now + seconds
        while self._events and self._events[0][0] <= until:
            self.now, _, act = heapq.heappop(self._events)
            act()
        self.now = until
        return self

    def carry(self, source, target, message):
        if self.overheard is not None:
            self.overheard.append((source, target, message))
        if (source, target) not in self.cuts and self.chance.random() >= self.loss:
            agent = self._named[target]
            delay = self.chance.expovariate(1 / self.delay)
            agent.later(delay, lambda: agent.gossip.receive(message, (source, 0)))

    def split(self, side):
        inside = {it.name for it in side}
        pairs = list(itertools.product(inside, self._named.keys() - inside))
        self.cuts |= {*pairs, *((b, a) for a, b in pairs)}

    def running(self, atom):
        return [it.name for it in self.agents if atom in it.runs]

    def starters(self, atom):
        return [name for it, name, *_ in self.starts if it == atom]
