"""Asking the agent of a directory for an atom, from a flow or by hand."""

import asyncio
import contextlib
import getpass
import hashlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from sennit.agent.facts import FINAL, Link, Order, Profile, Stance
from sennit.agent.home import Ask, Home, Request, Stored
from sennit.agent.knowledge import Knowledge, Standing
from sennit.agent.repository import GitError, Repository
from sennit.flow import cycles
from sennit.flow.node import Node
from sennit.model.errors import SennitError, TaskFailed, UsageError
from sennit.system import content, files, spawning

RETRIES = 3
LONGEST_ATOM = 200
LARGEST_ORDER = 16_000  # bytes
LONGEST_CHAIN = 20
PLACING = 10.0  # seconds for which a launch waits to hear who runs its atom
LOADING = 120.0


class Unlaunchable(UsageError):
    """The commit is at fault, so another try would be no better."""


class Handle:
    """`started` says whether this call started the atom, and `agent` who runs or ran it."""

    def __init__(self, launcher: Launcher, order: Order, standing: Standing) -> None:
        self._launcher, self.atom, stance = launcher, order.atom, standing.stance
        self.started = stance.order.ticket == order.ticket
        self.agent = stance.agent or None
        self.state, self.commit = standing.state, stance.order.commit

    def __repr__(self) -> str:
        return f"<Atom {self.atom!r} {self.state} on {self.agent}>"

    async def wait(self) -> Any:
        """Its result, once it has succeeded anywhere. Raises `TaskFailed` if it is given up."""
        standing = await self._launcher.ending_of(self.atom)
        self.state, self.agent = standing.state, standing.stance.agent or None
        if self.state == "done":
            return standing.stance.result
        self._launcher.has_met_failed_atom = True
        why = "it was cancelled" if self.state == "cancelled" else standing.stance.message
        raise TaskFailed(f"The atom {self.atom}", why)


class Launcher:
    """What an agent hands to the flows that it runs."""

    def __init__(self, home: Home, commit: str, chain: tuple[Link, ...]) -> None:
        """The chain ends with the one that launches."""
        self.home, self.dir, self._commit = home, home.root, commit
        self._chain = (
            chain if len(chain) <= LONGEST_CHAIN else (chain[0], *chain[1 - LONGEST_CHAIN :])
        )
        self._read: tuple[str, Stored, Knowledge] | None = None
        self.has_met_bad_commit = self.has_met_failed_atom = False

    @classmethod
    def by_hand(cls, home: Home) -> Launcher:
        """At the newest commit, which the agent may not have fetched yet."""
        with contextlib.suppress(GitError):
            Repository(home).fetch()
        profile = (home.read() or Stored()).knowledge().own(Profile)
        link = Link(f"{getpass.getuser()}, by hand", profile.name if profile else "")
        return cls(home, Repository(home).commit_of() or "", (link,))

    def add(self, parent: Node, *asked: Any) -> Node:
        """As a flow, so that its parent waits for it even if nobody awaits it."""
        order, retries = self.draft(*asked)

        async def launch(_: Node, atom: str) -> Handle:
            try:
                return await self.launch(order, retries)
            except Unlaunchable as error:
                self.has_met_bad_commit |= not order.commit
                raise TaskFailed(f"The launch of {atom}", str(error)) from None

        return parent.add(launch, order.atom)

    def draft(
        self,
        file: Any,
        atom: Any,
        ref: Any,
        params: Any,
        retries: Any,
        typed: Mapping[str, str] = {},
    ) -> tuple[Order, int]:
        """An order that still has a ref in place of its commit."""
        if not isinstance(atom, str) or not atom.strip() or not atom.isprintable():
            raise UsageError(f"An atom's name is a text on one line, not {atom!r:.80}.")
        if len(atom.encode()) > LONGEST_ATOM:
            raise UsageError(
                f"An atom's name has at most {LONGEST_ATOM} bytes. Shorten {atom:.40}…"
            )
        name = os.path.normpath(file) if isinstance(file, str | os.PathLike) else ""
        if not name.isprintable() or name.partition("/")[0] in ("", ".", ".."):
            raise UsageError(
                f"`launch` takes the path of a file within the repository, not {file!r:.80}."
            )
        if not isinstance(ref, str | None) or not (ref or "").isprintable():
            raise UsageError(f"`ref` takes a branch, a tag or a commit, not {ref!r:.80}.")
        retries = RETRIES if retries is None else retries
        if type(retries) is not int or not 0 <= retries <= 10**6:
            raise UsageError(f"`retries` takes a count, not {retries!r:.80}.")
        try:
            values = msgspec.convert(plain(params or {}), dict[str, Any])
            order = Order(atom, name, ref or "", values, dict(typed))
            text = msgspec.msgpack.encode(order)
        except (
            TypeError,
            ValueError,
            OverflowError,
            RecursionError,
            msgspec.ValidationError,
        ) as error:
            raise UsageError(
                f"`params` takes a dict of plain data: texts, numbers, dates, lists, dicts "
                f"({error})."
            ) from None
        if len(text) > LARGEST_ORDER:
            raise UsageError("The parameters are over 16 KB. Put them in a file in the repository.")
        cycle, ticket = cycles.cycle_of(text.decode(errors="ignore")), os.urandom(6).hex()
        return msgspec.structs.replace(
            order, chain=self._chain, cycle=cycle, ticket=ticket
        ), retries

    async def launch(self, draft: Order, retries: int) -> Handle:
        order, atom = await asyncio.to_thread(self.pinned, draft), draft.atom
        stored, knowledge = self._facts()
        known = knowledge.standing(atom)
        is_fresh = stored.touched.get(atom, 0) > max(stored.now, time.time()) - stored.memory / 10
        if not (known and known.state != "failed" and is_fresh):
            await self.demand(Ask(order, retries))
        # Any agent's first order may be the one that runs, so only its later ones need not wait.
        deadline = time.monotonic() + (0 if knowledge.own(Stance, atom) else PLACING)

        def is_placed(it: Standing) -> bool:
            return it.stance.has_run or it.state in FINAL or time.monotonic() > deadline

        return Handle(self, order, await self._until(lambda: self._standing(atom, is_placed)))

    async def ending_of(self, atom: str) -> Standing:
        if self._chain[-1].atom == atom:
            raise UsageError(f"The atom {atom} would wait for itself.")
        ended = (*FINAL, "failed")
        return await self._until(lambda: self._standing(atom, lambda it: it.state in ended), True)

    async def demand(self, request: Request) -> None:
        file = self.home.post(request)
        try:
            await self._until(lambda: not os.path.exists(file))
        finally:
            files.remove(file)

    def idle(self, is_waiting_for_atom: bool) -> None:
        """Called while it waits. A run waits for its agent to come back, and a person does not."""
        if not self._chain[-1].commit and not self.home.is_running:
            raise SennitError(f"The agent of {self.dir} is not running. Start it first.")

    async def _until[T](self, look: Callable[[], T | None], is_for_atom: bool = False) -> T:
        began = time.monotonic()
        while not (found := look()):
            self.idle(is_for_atom)
            await asyncio.sleep(min(0.002 + (time.monotonic() - began) / 8, 0.25))
        return found

    def _standing(self, atom: str, will_do: Callable[[Standing], bool]) -> Standing | None:
        standing = self._facts()[1].standing(atom)
        return standing if standing and will_do(standing) else None

    def _facts(self) -> tuple[Stored, Knowledge]:
        signature = content.signature(self.home.at("facts"))
        if not self._read or self._read[0] != signature:
            stored = self.home.read() or Stored()
            self._read = signature, stored, stored.knowledge()
        return self._read[1:]

    def pinned(self, draft: Order) -> Order:
        repository = Repository(self.home)
        if not (commit := repository.find(draft.commit) if draft.commit else self._commit):
            raise Unlaunchable(
                f"The repository has no {draft.commit!r}, as far as this agent has fetched it. "
                "Push it, or correct the ref."
                if draft.commit
                else "The agent has not fetched any commit. `sennit agents` says why."
            )
        order = msgspec.structs.replace(draft, commit=commit)
        self._check(order, repository.checkout(commit))
        return order

    def _check(self, order: Order, folder: str) -> None:
        """An atom keeps its commit, so one whose file cannot even load must never be ordered.
        That is not tried again for parameters that differ only in their digits, as cycles' do."""
        shape = repr(
            (order.file, order.typed, re.sub(r"(?<!\w)\d+|(?<=\dT)\d+", "0", repr(order.params)))
        )
        proof = f"{folder}/.sennit-{hashlib.sha256(shape.encode()).hexdigest()[:16]}"
        if os.path.exists(proof):
            return
        try:
            done = subprocess.run(
                spawning.module_command(sys.executable, "agent.trial", self.dir),
                input=msgspec.msgpack.encode(order),
                cwd=folder,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=LOADING,
            )
        except subprocess.TimeoutExpired:
            raise Unlaunchable(f"{order.file} did not load within {LOADING:g} seconds.") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").rpartition("\0")[2].strip()[-1000:]
            raise Unlaunchable(f"At commit {order.commit[:10]}: {said}")
        files.replace(proof, b"")


def plain(value: Any) -> Any:
    """As data that can be gossiped. It raises what `msgspec` does."""

    def other(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, cycles.Cycle):
            return value.id
        if not hasattr(value, "tolist"):  # as NumPy's arrays and numbers have
            raise TypeError(f"it holds a {type(value).__name__}")
        return value.tolist()

    return msgspec.to_builtins(value, enc_hook=other)
