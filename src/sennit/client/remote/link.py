"""The conversation with `sennit remote` on a host."""

import contextlib
import os
import re
import select
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import sennit
from sennit.client.remote import wire
from sennit.client.remote.ssh import Ssh
from sennit.model.errors import Disconnected, SennitError, UsageError
from sennit.model.hosts import Host

GREETING = b"sennit speaks "
LONGEST_PAUSE = 60.0  # seconds between tries to connect
_REFUSED = re.compile(r"Permission denied|Host key verification|Too many authentication")


class LoginRefused(Disconnected):
    """Trying again would only count against the account."""


class Link:
    """It connects when it is first called, and again after a loss, but ever more slowly."""

    def __init__(self, host: Host, say: Callable[[str], None]) -> None:
        self.host, self.say = host, say
        self.ssh = Ssh(host)
        self._process: subprocess.Popen[bytes] | None = None
        self._heard, self._complaints = bytearray(), bytearray()
        self._trouble: Disconnected | None = None
        self._pause = self._retry_at = 0.0
        self._turn = threading.Lock()

    def call(self, action: str, *arguments: Any, patience: float | None = None) -> Any:
        with self._turn:
            (value,) = self.stream(action, *arguments, patience=patience)
        return value

    def stream(self, action: str, *arguments: Any, patience: float | None = None) -> Iterator[Any]:
        """`patience` is for a link that dies in silence."""
        is_over = False
        try:
            self._ask(wire.encode([action, *arguments]))
            while (reply := wire.decode(self._line(patience)))[0] not in ("end", "error"):
                if reply[0] == "say":
                    self.say(reply[1])
                else:
                    yield reply[1]
            is_over, self._pause, self._trouble = True, 0, None
        finally:
            if not is_over:  # the rest of its reply would be taken for the next one's
                self.close()
        if reply[0] == "error":
            raise wire.revive(*reply[1])

    def persist(self, work: Callable[[], Any], until: float = float("inf")) -> Any:
        """Do something that can safely be done again, however often the link drops."""
        has_said = False
        while True:
            try:
                value = work()
            except LoginRefused:
                raise
            except Disconnected as error:
                if self._retry_at > until:
                    raise
                pause = max(0, self._retry_at - time.monotonic())
                if not has_said or pause > LONGEST_PAUSE / 2:
                    self.say(f"{error} The run goes on there. Trying again in {pause:.0f}s.")
                has_said = True
                time.sleep(pause)
            else:
                if has_said:
                    self.say(f"Connected to {self.host.name} again.")
                return value

    def close(self) -> None:
        if self._process:
            self._finalize()
            self._process = None

    def _ask(self, request: bytes) -> None:
        if self._process and self._process.poll() is not None:
            self.close()
        is_new = not self._process
        process = self._process or self._connect()
        assert process.stdin
        if is_new:
            self._await_greeting()
        with contextlib.suppress(BrokenPipeError):  # reading will say why
            process.stdin.write(request)
            process.stdin.flush()

    def _connect(self) -> subprocess.Popen[bytes]:
        if self._trouble and time.monotonic() < self._retry_at:
            raise self._trouble.with_traceback(None)
        self._heard.clear()
        self._complaints.clear()
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = subprocess.Popen(self.ssh.command(self.ssh.sennit("remote")), **pipes)
        self._finalize = weakref.finalize(self, _end, self._process)
        return self._process

    def _await_greeting(self) -> None:
        while not (line := self._line(None, is_logging_in=True)).startswith(GREETING):
            pass
        if (version := line.removeprefix(GREETING).decode()) != sennit.__version__:
            raise UsageError(mismatch(self.host, version))

    def _line(self, patience: float | None, is_logging_in: bool = False) -> bytes:
        assert self._process
        assert self._process.stdout
        assert self._process.stderr
        output, errors = self._process.stdout.fileno(), self._process.stderr.fileno()
        watched, searched = [output, errors], 0
        while (end := self._heard.find(b"\n", searched)) < 0:
            searched = len(self._heard)
            ready = select.select(watched, [], [], 0.5 if is_logging_in else patience)[0]
            if not ready and not is_logging_in:
                raise self._lost(f"it has not answered for {patience:g} seconds")
            if not ready and self._complaints and sys.stderr.isatty():  # how to give a code
                self.say(self._complaints.decode(errors="replace").strip())
                self._complaints.clear()
            for fd in ready:
                data = os.read(fd, 1 << 20)
                (self._heard if fd == output else self._complaints).extend(data)
                if not data and fd == output:
                    raise self._why_it_ended(errors, is_logging_in)
                watched = watched if data else [output]
        line = bytes(self._heard[:end])
        del self._heard[: end + 1]
        return line

    def _why_it_ended(self, errors: int, is_logging_in: bool) -> SennitError:
        assert self._process
        status = self._process.wait()
        if select.select([errors], [], [], 0)[0]:
            self._complaints += os.read(errors, 1 << 16)
        said = self._complaints.decode(errors="replace").strip()
        name, last = self.host.name, said.rpartition("\n")[2].strip()
        if status == 255 and is_logging_in and _REFUSED.search(last):
            cure = f"Check that `ssh {self.host.ssh}` works, then give the command again"
            return self._lost(f"{last.rstrip('.')}. {cure}", LoginRefused)
        if not 0 <= status < 128:
            return self._lost(last.rstrip(".") or "the connection was lost")
        if not is_logging_in:
            return SennitError(f"Sennit on {name} has failed:\n{said[-3000:]}")
        if version := version_on(self.ssh):
            return UsageError(mismatch(self.host, version))
        return UsageError(
            f"Sennit does not start on {name}: {last}\n"
            f"`sennit doctor --on {name}` finds out why, and can install it there."
        )

    def _lost(self, why: str, kind: type[Disconnected] = Disconnected) -> Disconnected:
        self._pause = min(2 * self._pause or 1, LONGEST_PAUSE)
        self._retry_at = time.monotonic() + (LONGEST_PAUSE if kind is LoginRefused else self._pause)
        self._trouble = kind(f"Disconnected from {self.host.name}: {why}.")
        return self._trouble


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()


def version_on(ssh: Ssh) -> str:
    """Empty if no Sennit starts there."""
    found = re.search(r"sennit, version (\S+)", ssh.run(ssh.sennit("--version"))[1])
    return found[1] if found else ""


def mismatch(host: Host, version: str) -> str:
    return (
        f"{host.name} has Sennit {version}, and this machine has {sennit.__version__}. "
        f"Both need the same: `sennit doctor --on {host.name}` can install this one there."
    )
