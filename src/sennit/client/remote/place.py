"""What a run directory remembers of a host, in `.sennit/.hosts/HOST/`."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any
lazy import fcntl

import msgspec

from sennit.model.errors import UsageError
from sennit.model.hosts import Host
from sennit.model.layout import HOSTS
from sennit.system import files, trust


class Visit(msgspec.Struct):
    """How a run was last started there."""

    source: str  # FILE:flow on this machine, relative to the run directory
    began: float
    jobs: int | None = None
    site: str = "local"
    key: str = ""  # a digest of all its options
    offsets: tuple[int, int] = (0, 0)  # where that engine's output and log begin


class Twin(msgspec.Struct):
    """The directory on the host."""

    host: Host
    root: str
    client: str  # where this directory was, which tells a copy of it from a move


class Place:
    def __init__(self, root: str, name: str) -> None:
        self.root, self.name = root, name
        self.folder = os.path.join(root, HOSTS, name)

    @classmethod
    def all(cls, root: str) -> list[Place]:
        """Not those of another account, whose notes could have ssh run anything."""
        names = files.listing(os.path.join(root, HOSTS))
        below = os.path.basename(HOSTS)
        return [cls(root, it) for it in names if trust.is_usable(root, below, it, "twin.json")]

    @property
    def twin(self) -> Twin | None:
        return self._read("twin.json", Twin)

    def twin_name(self) -> str:
        stem = re.sub(r"[^\w.-]", "_", os.path.basename(self.root), flags=re.ASCII)
        return f"{stem.strip('.-')[:40] or 'run'}-{os.urandom(4).hex()}"

    def settle(self, host: Host, there: str) -> Twin:
        twin = Twin(host, there, self.root)
        self._write("twin.json", twin)
        return twin

    def refuse_if_copied(self) -> None:
        twin = self.twin
        original = twin and twin.client != self.root and Place(twin.client, self.name).twin
        if twin and original and original.root == twin.root:
            raise UsageError(
                f"This directory is a copy of {twin.client}, and both would work in {twin.root} on "
                f"{self.name}. Remove {self.folder} to start afresh, or branch with `sennit fork`."
            )

    def visits(self) -> dict[str, Visit]:
        names = (it.removesuffix(".run") for it in files.listing(self.folder) if it[-4:] == ".run")
        return {name: visit for name in names if (visit := self._read(f"{name}.run", Visit))}

    def note_visit(self, name: str, visit: Visit | None) -> None:
        if visit:
            self._write(f"{name}.run", visit)
        else:
            files.remove(f"{self.folder}/{name}.run")

    def last_status(self, name: str) -> dict[str, Any] | None:
        return self._read(f"{name}.status", dict)

    def note_status(self, name: str, status: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):  # a reader may have no right to write
            self._write(f"{name}.status", status)

    @contextlib.contextmanager
    def turn(self, lane: str) -> Iterator[None]:
        """Two commands that would move the same files take turns."""
        with open(files.open_to_append(f"{self.folder}/.{lane}"), "a") as file:
            with contextlib.suppress(OSError):  # a file system without locks
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _read[T](self, name: str, kind: type[T]) -> T | None:
        if not trust.check_below(self.root, *HOSTS.split("/"), self.name):
            return None
        try:
            with open(f"{self.folder}/{name}") as file:
                return msgspec.convert(json.load(file), kind)
        except FileNotFoundError, ValueError:
            return None

    def _write(self, name: str, value: Any) -> None:
        trust.make_below(self.root, *HOSTS.split("/"), self.name)
        text = json.dumps(value, default=msgspec.to_builtins)
        files.replace(f"{self.folder}/{name}", text.encode(), 0o600)  # `setup` may hold a secret
