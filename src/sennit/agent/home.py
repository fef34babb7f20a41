"""An agent's directory: what it stores there, and how other processes reach it through it."""

import contextlib
import hashlib
import os
import random
import re
import time
from typing import Any, NamedTuple

import msgspec

from sennit.agent.facts import Order
from sennit.agent.gossip import Copy, Gossip
from sennit.agent.knowledge import Knowledge
from sennit.agent.punctuality import Watch
from sennit.model.errors import UsageError
from sennit.store import lease
from sennit.system import files, trust

FORMAT = 1
MEMORY = 30 * 86400.0  # for which facts are kept, unless `--keep` says otherwise


class Stored(msgspec.Struct):
    format: int = FORMAT
    id: str = ""
    now: float = 0
    memory: float = MEMORY
    copies: list[Copy] = []
    touched: dict[str, float] = {}
    good: list[str] = []  # commits whose `main.py` has run well, the latest first
    watches: list[Watch] = []
    hands_over: bool = False

    def knowledge(self) -> Knowledge:
        """As the agent had it, for a reader."""
        gossip = Gossip(self.id, self.now, (), self.memory, random.Random(), self.copies)
        return Knowledge(gossip)


class Pulse(msgspec.Struct):
    """What changes too often to be stored with the facts."""

    phi: dict[str, float] = {}
    silence: dict[str, float] = {}
    ticked: float | None = None
    refused: dict[str, int] = {}


class Ask(msgspec.Struct, tag=True):
    order: Order
    retries: int


class Cancel(msgspec.Struct, tag=True):
    atom: str


class Drain(msgspec.Struct, tag=True):
    is_drained: bool
    hands_over: bool


Request = Ask | Cancel | Drain


def load[T](file: str, kind: type[T]) -> T | None:
    try:
        with open(file, "rb") as opened:
            return msgspec.msgpack.decode(opened.read(), type=kind)
    except FileNotFoundError, ValueError, msgspec.DecodeError:
        return None


def save(file: str, value: Any) -> None:
    files.replace(file, msgspec.msgpack.encode(value))


def folder_name(atom: str) -> str:
    """A name that is not safe as it is gets a hash, so that no two share a folder."""
    plain = re.sub(r"[^a-zA-Z0-9_.:=+@-]|^[.-]", "_", atom)
    return (
        atom if plain == atom else f"{plain[:100]}~{hashlib.sha256(atom.encode()).hexdigest()[:12]}"
    )


class Home(NamedTuple):
    root: str  # absolute

    @classmethod
    def find(cls, dir: str | os.PathLike[str]) -> Home:
        home = cls(os.path.realpath(os.path.expanduser(dir)))
        if not home.exists:
            raise UsageError(
                f"No agent has run in {'this directory' if dir == '.' else dir}. "
                "Pass the --dir that `sennit agent` was given."
            )
        return home

    @property
    def exists(self) -> bool:
        return os.path.exists(self.at("facts"))

    @property
    def state(self) -> str:
        return f"{self.root}/.agent"

    @property
    def atoms(self) -> str:
        return f"{self.root}/atoms"

    @property
    def is_running(self) -> bool:
        return lease.living_owner(self.state) is not None

    def make(self) -> None:
        for folder in (self.state, self.atoms):
            trust.make_below(self.root, os.path.basename(folder))

    def check(self) -> None:
        """Before acting on it. Git runs what its mirror's settings name."""
        trust.check_below(self.root, os.path.basename(self.state))

    def at(self, *parts: str) -> str:
        return os.path.join(self.state, *parts)

    def folder_of(self, atom: str) -> str:
        return f"{self.atoms}/{folder_name(atom)}"

    def read(self) -> Stored | None:
        """None if there is nothing, or only damage."""

        class Header(msgspec.Struct):
            format: int

        stored = load(self.at("facts"), Stored)
        if (header := stored or load(self.at("facts"), Header)) and header.format > FORMAT:
            raise UsageError(f"{self.root} was written by a newer Sennit. Upgrade this one.")
        return stored

    def post(self, request: Request) -> str:
        """The agent removes the file once it has stored what came of it."""
        self.check()
        save(file := self.at("requests", f"{time.time_ns()}-{os.urandom(4).hex()}"), request)
        with contextlib.suppress(OSError):  # it also looks by itself
            bell = os.open(self.at("bell"), os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(bell, b"!")
            finally:
                os.close(bell)
        return file

    def open_bell(self) -> int:
        files.make_folder(self.at("requests"))
        files.remove(self.at("bell"))
        os.mkfifo(self.at("bell"), 0o600)
        return os.open(self.at("bell"), os.O_RDWR | os.O_NONBLOCK)

    def requests(self) -> dict[str, Request | None]:
        names = sorted(files.listing(self.at("requests")))
        return {(file := self.at("requests", it)): load(file, Request) for it in names}  # type: ignore[arg-type]
