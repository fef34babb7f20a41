"""`sennit agent`: the loop that joins gossip, placing, ticks and engines."""

import contextlib
import functools
import gc
import hashlib
import os
import random
import selectors
import signal
import sys
import time
from typing import NamedTuple

import sennit
from sennit.agent import punctuality, sweeping, wire
from sennit.agent.alarms import Alarms
from sennit.agent.control import Control
from sennit.agent.engines import Engines
from sennit.agent.errands import Errands
from sennit.agent.facts import BUSY, Profile
from sennit.agent.gossip import Address, Gossip
from sennit.agent.home import MEMORY, Ask, Cancel, Home, Pulse, Stored, save
from sennit.agent.knowledge import Knowledge
from sennit.agent.placing import Placer, Start
from sennit.agent.repository import Repository
from sennit.agent.suspicion import BEAT
from sennit.agent.tick import Outcome
from sennit.model.errors import RunBusy, SennitError
from sennit.store import lease
from sennit.system import files, processes

CHORES = 60.0  # seconds between looking up the peers' names, and between sweeps
FAREWELL = 1.0


class Options(NamedTuple):
    repo: str
    listen: Address
    peers: tuple[Address, ...]
    secret: bytes
    every: float
    name: str
    priority: int
    keep: float | None
    site: str | None
    jobs: int | None


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # a log that is closed or full must not end the agent
        print(time.strftime("%F %T"), text, file=sys.stderr, flush=True)


def serve(home: Home, options: Options) -> None:
    """Until SIGTERM or Ctrl-C, upon which it stops its atoms and hands them over."""
    home.read()  # a newer Sennit's directory is not even claimed
    home.make()
    try:
        held = lease.Lease(home.state, say)
    except RunBusy:
        raise RunBusy(
            f"{home.root} already has an agent: {lease.latest(home.state)[1]}. "
            "Give each agent a --dir of its own."
        ) from None
    try:
        Agent(home, options, held).run()
    finally:
        held.release()


def _identity(home: Home, listen: Address) -> str:
    """A copy of the directory, as on a cloned machine, must be another agent."""
    place = processes.host(), home.root, os.stat(home.state).st_ino, listen
    return hashlib.sha256(repr(place).encode()).hexdigest()[:12]


class Agent:
    def __init__(self, home: Home, options: Options, held: lease.Lease) -> None:
        self._home, self._options, self._lease = home, options, held
        self._wire = wire.Wire(options.listen, options.secret)
        Repository(home).point_at(options.repo)
        self._stored = stored = self._recall(_identity(home, options.listen))
        now = max(stored.now, time.time())
        self._gossip = Gossip(stored.id, now, (), stored.memory, random.Random(), stored.copies)
        self._knowledge = Knowledge(self._gossip)
        before = self._knowledge.own(Profile) or Profile("")
        profile = Profile(options.name, options.priority, before.is_drained, commit=before.commit)
        self._knowledge.say(profile)
        placer = self._placer = Placer(self._knowledge, stored.touched)
        placer.describe(version=sennit.__version__)
        placer.hands_over = stored.hands_over
        self._selector = selectors.DefaultSelector()
        errands = self._errands = Errands(self._selector)
        self._alarms = Alarms(home, stored, placer, errands, say)
        self._engines = Engines(home, placer, errands, options.site, options.jobs, say)
        self._control = Control(
            home,
            stored,
            placer,
            errands,
            options.every,
            options.site,
            self._alarms.fault,
            self._ticked,
        )
        self._pulse, self._saved = Pulse(), -1
        self._answered: list[str] = []  # requests' files, to remove once their effects are stored
        self._next_beat = self._next_pulse = self._next_chores = 0.0
        self._signals, self._last = 0, time.monotonic()

    def _recall(self, id: str) -> Stored:
        stored = self._home.read() or Stored()
        if self._home.exists and not stored.id:
            say("The stored facts are damaged. They are learnt again from the other agents.")
        for copy in stored.copies:  # the directory has moved, with its atoms
            copy.known.id = id if copy.known.id == stored.id else copy.known.id
        stored.id, stored.memory = id, MEMORY if self._options.keep is None else self._options.keep
        return stored

    def run(self) -> None:
        bell = self._home.open_bell()
        self._selector.register(self._wire.socket, selectors.EVENT_READ, self._hear)
        self._selector.register(bell, selectors.EVENT_READ, lambda: self._rung(bell))
        signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, self._signalled)
        say(f"The agent {self._options.name} listens on {wire.show(self._options.listen)}.")
        gc.freeze()  # or each fork would copy the pages that a collection visits
        gc.set_threshold(10_000)
        while not self._signals:
            self._turn()
        self._leave()

    def _signalled(self, number: int, _: object) -> None:
        self._signals += number != signal.SIGCHLD

    def _leave(self) -> None:
        say("Stopping this agent's atoms, for others to take over. Another Ctrl-C leaves them.")
        self._placer.hands_over = True
        self._placer.describe(is_leaving=True)
        while (self._errands.running or self._placer.own(*BUSY)) and self._signals < 2:
            for name in ("tick", "fetch", "peers"):
                self._errands.end(name)
            self._turn()
        self._placer.describe(has_left=True)
        version, until = self._gossip.own.known.version, time.monotonic() + FAREWELL
        self._turn()
        while self._gossip.unaware_of(version) and time.monotonic() < until:
            self._turn()

    def _turn(self) -> None:
        events = self._selector.select(max(0, self._next_beat - time.monotonic()))
        now = time.monotonic()
        self._gossip.advance(now - self._last)
        self._last = now
        for key, _ in events:
            key.data()
        if is_beat := now >= self._next_beat:
            self._next_beat = now + BEAT
            self._beat()
        self._knowledge.absorb()
        effects = self._placer.step()
        self._save()
        self._wire.send(self._placer.announcements(again=is_beat))
        for effect in effects:
            if isinstance(effect, Start):
                self._engines.start(effect)
            else:
                self._engines.stop(effect)
        if not self._signals:
            self._control.look()

    def _hear(self) -> None:
        for source, message in self._wire.receive():
            self._wire.send(self._gossip.receive(message, source))
        self._knowledge.absorb()

    def _rung(self, bell: int) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(bell, 1 << 16)
        self._look()

    def _look(self) -> None:
        self._engines.look()
        self._errands.look()
        for file, request in self._home.requests().items():
            if file in self._answered:
                continue
            self._answered.append(file)
            if isinstance(request, Ask):
                self._placer.ask(request.order, request.retries)
            elif isinstance(request, Cancel):
                self._placer.cancel(request.atom)
            elif request and not self._signals:
                self._placer.describe(is_drained=request.is_drained)
                self._placer.hands_over = self._stored.hands_over = request.hands_over

    def _beat(self) -> None:
        gossip = self._gossip
        self._wire.send(gossip.beat())
        self._knowledge.absorb()
        self._look()
        self._knowledge.edition += self._alarms.look_at_members()  # readers see who is dead
        if gossip.now >= self._next_pulse:
            self._next_pulse = gossip.now + 0.9 * lease.BEAT
            self._lease.check()
            members = gossip.members.items()
            self._pulse.phi = {id: it.suspicion.phi(gossip.now) for id, it in members}
            self._pulse.silence = {id: gossip.now - it.suspicion.heard for id, it in members}
            self._pulse.refused = self._wire.refused
            with contextlib.suppress(OSError):  # `_save` reports a full disk
                self._lease.beat()
                save(self._home.at("pulse"), self._pulse)
        if gossip.now >= self._next_chores and not self._signals:
            self._next_chores = gossip.now + min(CHORES, max(self._stored.memory / 2, 1))
            self._do_chores()

    def _do_chores(self) -> None:
        def resolved(answer: tuple[list[Address], list[str]] | SennitError) -> None:
            if not isinstance(answer, SennitError):
                found, unknown = answer
                self._gossip.seeds = [*{*found, *(self._gossip.seeds if unknown else ())}]
                problem = f"No address is found for {', '.join(unknown)}. Check --peer."
                self._alarms.fault("peers", problem if unknown else "")

        options, home = self._options, self._home
        work = functools.partial(wire.resolve, options.peers, self._wire.socket.family)
        self._errands.start("peers", work, resolved, CHORES)
        commits = [self._placer.profile.newest, *self._stored.good]
        sweep = functools.partial(sweeping.sweep, home, self._stored.touched, commits, options.keep)
        self._errands.start("sweep", sweep, lambda _: None, 3600)
        self._wire.refused = {}
        self._knowledge.edition += 1  # so that the clock is stored now and then

    def _ticked(self, outcome: Outcome, began: float) -> None:
        """Only a tick that went well shows what is no longer asked for."""
        stored, self._pulse.ticked = self._stored, time.time()
        self._alarms.notify = outcome.notify or self._alarms.notify
        self._look()
        watched = [it.schedule for it in stored.watches if outcome.problem]
        stored.watches = punctuality.renewed(
            stored.watches, [*watched, *outcome.schedules], time.time()
        )
        self._alarms.look_at_cycles()
        if not outcome.problem:
            self._placer.expire(began - stored.memory)

    def _save(self) -> None:
        if self._saved == self._knowledge.edition and not self._answered:
            return
        self._stored.now, self._stored.copies = self._gossip.now, self._gossip.copies()
        try:
            save(self._home.at("facts"), self._stored)
        except OSError as error:
            self._alarms.fault("disk", f"The agent cannot store its facts: {error.strerror}.")
            return
        self._saved = self._knowledge.edition
        self._alarms.fault("disk", "")
        while self._answered:
            files.remove(self._answered.pop())
