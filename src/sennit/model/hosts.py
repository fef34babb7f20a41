"""A machine that is reached over SSH, and how a run there names its client's files."""

import os
from typing import NamedTuple

import msgspec

from sennit.model.layout import within

# In a run's directory on a host, this folder stands for the client's "/".
MIRROR = ".sennit-client"
Offers = dict[str, tuple[str, int]]  # the digest and size of each file that a host has to give


class Host(msgspec.Struct):
    """As `[hosts.NAME]` in `sennit.toml` describes it."""

    name: str
    ssh: str
    ssh_options: tuple[str, ...] = ()
    sennit: tuple[str, ...] = ()
    dir: str = "sennit-runs"
    setup: tuple[str, ...] = ()
    paths: dict[str, str] = {}


class Client(NamedTuple):
    """What an engine on a host knows of the machine that started it."""

    root: str  # the run directory there
    home: str
    paths: dict[str, str]  # from its `[hosts.NAME]`


class Listing(NamedTuple):
    """What was in the client's run directory when it started the run."""

    names: list[str]
    unlisted: list[str]  # folders that the client must be asked about
    mirrored: list[str]  # what the host has in full already, whether listed or not
    edited: list[str]  # outputs that were pulled, and have been changed since


class Wanted(NamedTuple):
    """What an engine is waiting for its client to send."""

    names: list[str]  # each just as it was listed
    unlisted: list[str]  # each with all that is in it
    hoped: list[str]  # inputs with `wait`, which may yet appear on either machine


def rough_mark(signature: str) -> str:
    """A file's size and the second of its last change, which are all that every rsync keeps."""
    return signature.rpartition(" ")[0][:-9]


def name_on_host(path: str, root: str) -> str:
    """For a client's absolute path, given its run directory."""
    return os.path.relpath(path, root) if within(path, root) else MIRROR + path.rstrip("/")


def path_on_client(name: str, root: str) -> str:
    return (name.removeprefix(MIRROR) or "/") if within(name, MIRROR) else f"{root}/{name}"
