"""One owner per run, without file locks.

Owners are numbered folders. Whoever makes folder N+1 owns the run, and may try once N has been
released, is known to be dead, or has shown no heartbeat for a while.
"""

import contextlib
import errno
import itertools
import os
import time
from collections.abc import Callable

import msgspec

from sennit.model.errors import RunBusy, SennitError
from sennit.model.records import Process
from sennit.system import files, processes

BEAT = 1.0  # seconds
EXPIRY = 90.0  # longer than NFS may cache what it knows of a file


class Owner(msgspec.Struct):
    process: Process
    beats: int = 0
    released: bool = False

    def __str__(self) -> str:
        return f"process {self.process.pid} on {self.process.host}"

    @property
    def is_here(self) -> bool:
        return self.process.host == processes.host()

    def may_be_alive(self) -> bool:
        return not self.released and (not self.is_here or processes.is_alive(self.process))


def latest(state: str) -> tuple[int, Owner | None]:
    """The newest generation, and its owner unless a power cut or a full disk took the record."""
    while True:
        numbers = [int(name) for name in files.listing(os.path.join(state, "owners"))]
        if not numbers:
            return 0, None
        folder = os.path.join(state, "owners", str(max(numbers)))
        try:
            with open(os.path.join(folder, "owner.json"), "rb") as file:
                return max(numbers), msgspec.json.decode(file.read(), type=Owner)
        except FileNotFoundError, msgspec.DecodeError:
            if os.path.isdir(folder):  # or else a newer owner has just removed it
                return max(numbers), None


def living_owner(state: str) -> Owner | None:
    owner = latest(state)[1]
    return owner if owner and owner.may_be_alive() else None


class Pulse:
    """Watches an owner. Only our own clock is used: we look for a change, never at its time."""

    def __init__(self, state: str) -> None:
        self._state = state
        self._seen, self._since = latest(state), time.monotonic()
        self.has_beaten = self.has_expired = False

    def is_beating(self) -> bool:
        now = latest(self._state)
        if now != self._seen:
            self._seen, self._since, self.has_beaten = now, time.monotonic(), True
        owner = now[1]
        if not owner or not owner.may_be_alive():
            return False
        self.has_expired = not owner.is_here and time.monotonic() - self._since > EXPIRY
        return not self.has_expired


class Lease:
    def __init__(self, state: str, notify: Callable[[str], None]) -> None:
        self._state, self._notify = state, notify
        self._owner = Owner(processes.identify(os.getpid()))
        self.expired = False  # the last owner may only be paused, with the journal still open
        while True:
            number, owner = latest(state)
            if owner and owner.may_be_alive():
                self._outwait(owner)
            self.generation = number + 1
            if self._claim():
                break
        for name in files.listing(os.path.join(state, "owners")):
            if int(name) < self.generation:
                _remove_folder(self._folder(int(name)))

    def _outwait(self, owner: Owner) -> None:
        pulse = Pulse(self._state)
        for look in itertools.count():
            if owner.is_here or pulse.has_beaten or not pulse.is_beating():
                break
            if look == 8:
                self._notify(
                    f"The run's last engine, {owner}, shows no sign of life. "
                    f"Its claim expires after {EXPIRY:g} seconds of that."
                )
            time.sleep(BEAT / 4)
        if not owner.is_here and not pulse.is_beating():
            self.expired = pulse.has_expired
            return
        owner = latest(self._state)[1] or owner
        raise RunBusy(
            f"This run already has an engine: {owner}. Follow it with `sennit status --watch`, "
            "end it with `sennit stop`, or start another run with --name or --dir."
        )

    def _claim(self) -> bool:
        """The folder is made under another name, so that it is never seen without its owner."""
        draft = files.beside(self._folder(self.generation))
        files.make_folder(draft)
        try:
            files.replace(os.path.join(draft, "owner.json"), msgspec.json.encode(self._owner))
            os.rename(draft, self._folder(self.generation))
        except OSError as error:
            _remove_folder(draft)
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY):
                return False
            raise
        return latest(self._state)[0] == self.generation

    def is_held(self) -> bool:
        ours, next_one = self._folder(self.generation), self._folder(self.generation + 1)
        return os.access(ours, os.F_OK) and not os.access(next_one, os.F_OK)

    def check(self) -> None:
        if not self.is_held():
            owner = latest(self._state)[1]
            what = f"was taken over by {owner}" if owner else "has lost its state folder"
            raise SennitError(f"This run {what}, so this engine has stopped.")

    def beat(self) -> None:
        self._owner.beats += 1
        with contextlib.suppress(FileNotFoundError):  # deposed, which `check` reports
            files.replace(self._record, msgspec.json.encode(self._owner))

    def release(self) -> None:
        self._owner.released = True
        try:
            self.beat()
        except OSError:  # the disk is full, and our process may live on, as a notebook's does
            with contextlib.suppress(OSError):
                os.unlink(self._record)

    @property
    def _record(self) -> str:
        return os.path.join(self._folder(self.generation), "owner.json")

    def _folder(self, generation: int) -> str:
        return f"{self._state}/owners/{generation}"


def _remove_folder(folder: str) -> None:
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            os.unlink(os.path.join(folder, name))
        os.rmdir(folder)
