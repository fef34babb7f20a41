"""What agents say. A fact is stored and gossiped by its fields' names, so fields may be added."""

from typing import Any, Literal

import msgspec

from sennit.model.states import State

Phase = Literal["waiting", "claimed", "running", "stopping", "done", "cancelled"]
BUSY = ("claimed", "running", "stopping")
FINAL = ("done", "cancelled")


class Link(msgspec.Struct, frozen=True):
    """Who launched: `main.py` at a tick, an atom, or a user by hand."""

    by: str
    agent: str
    commit: str = ""
    atom: str = ""


class Order(msgspec.Struct, frozen=True, omit_defaults=True):
    atom: str
    file: str
    commit: str
    params: dict[str, Any] = {}
    typed: dict[str, str] = {}  # parameters from a command line, whose types are not yet known
    chain: tuple[Link, ...] = ()  # the earliest first
    cycle: tuple[str, str] | None = None  # the schedule's name, and the cycle's id
    ticket: str = ""  # by which one call knows its own


class Stance(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one agent says of one atom."""

    order: Order
    phase: Phase = "waiting"
    agent: str = ""  # the name of the one that last ran it
    term: int = 0  # each claim takes a higher one than any that it knows of
    priority: int = 0
    has_run: bool = False  # so its order is the one to go on with
    is_untidy: bool = False  # jobs of this copy may be alive
    tries: int = 0  # the number of failures at which it is given up
    failures: int = 0  # on all agents
    own_failures: int = 0
    message: str = ""
    result: Any = None


class Profile(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    priority: int = 0
    is_drained: bool = False
    is_leaving: bool = False
    has_left: bool = False
    commit: str = ""  # whose `main.py` last ran well
    newest: str = ""
    faults: dict[str, str] = {}  # by what is at fault
    version: str = ""


class Progress(msgspec.Struct, frozen=True):
    counts: dict[State, int]
    graphs: bytes  # compressed JSON: the folded graph of each of the first few folders


class Alert(msgspec.Struct, frozen=True):
    schedule: str
    cycle: str
    event: Literal["late", "missed", "skipped"]


Fact = Stance | Profile | Progress | Alert
KINDS: dict[str, type[Fact]] = {it.__name__: it for it in (Stance, Profile, Progress, Alert)}
