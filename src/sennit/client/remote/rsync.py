"""Copying named files to or from a host.

rsync checks each file against a checksum of the original, and keeps what a cut leaves out of
sight, for the next try to go on from.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable

from sennit.client.remote.ssh import MARK, Ssh
from sennit.model.errors import SennitError, UsageError
from sennit.model.layout import STATE_FOLDER

_FLAGS = (
    "--files-from=- --from0 --copy-links --times --omit-dir-times --ignore-times "
    "--blocking-io --progress --timeout=120"
).split()
_DRAFTS = f"{STATE_FOLDER}/.drafts"  # a receiver that is killed leaves nothing among the data
_PROGRESS = re.compile(rb"[\r\n] +([\d,.]+) +\d+%[^\r\n(]*(\(xfe?r)?")
Progress = Callable[[int], object]  # it is told the bytes so far


class CopyFailed(SennitError):
    """Whether by the link or by a file, the caller finds out."""


def require() -> None:
    if not shutil.which("rsync"):
        raise UsageError("Files go to a host by rsync, which this machine lacks. Install it.")


class Rsync:
    def __init__(self, ssh: Ssh) -> None:
        self._ssh = ssh
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_ended = False

    def send(self, names: Iterable[str], here: str, there: str, progress: Progress = bool) -> None:
        flags = ["--perms", f"--temp-dir={_DRAFTS}", f"--partial-dir={STATE_FOLDER}-partial"]
        prepare = f"(umask go-w && mkdir -p {shlex.quote(f'{there}/{_DRAFTS}')}) && "
        self._copy(names, there, prepare, [*flags, f"{here}/", "host:."], progress)

    def fetch(self, names: Iterable[str], there: str, here: str, progress: Progress = bool) -> None:
        """`here` is a folder for drafts: a cut leaves part of a file in it."""
        self._copy(names, there, "", ["--inplace", "host:.", f"{here}/"], progress)

    def end(self) -> None:
        """From any thread."""
        self._is_ended = True
        for process in list(self._running):
            process.terminate()

    def _copy(
        self,
        names: Iterable[str],
        there: str,
        prepare: str,
        places: list[str],
        progress: Progress,
    ) -> None:
        """No name passes through a shell. The filter drops what login scripts print."""
        ssh = self._ssh.command(f'{prepare}cd {shlex.quote(there)} && exec "$@"', "-oBatchMode=yes")
        skip = f'while IFS= read -r line && [ "$line" != {shlex.quote(MARK)} ]; do :; done'
        shell = f'shift; {shlex.join(ssh)} "$@" | {{ {skip}; exec cat; }}'
        with tempfile.TemporaryFile() as listed, tempfile.TemporaryFile() as errors:
            listed.write(
                b"".join(b"/%b\0" % os.fsencode(name) for name in names)
            )  # or "#" is a remark
            listed.seek(0)
            with subprocess.Popen(
                ["rsync", *_FLAGS, "-e", """sh -c 'eval "$SENNIT_SHELL"' sh""", *places],
                stdin=listed,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | {"SENNIT_SHELL": shell},
            ) as process:
                self._running.add(process)
                if self._is_ended:
                    process.terminate()
                _follow(process, progress)
            self._running.discard(process)
            if process.returncode:
                errors.seek(0)
                lines = errors.read().decode(errors="replace").strip().splitlines()
                own = [it for it in lines if "rsync" in it or "file has vanished" in it]
                raise CopyFailed("\n".join((own or lines)[:3]) or "rsync was killed")


def _follow(process: subprocess.Popen[bytes], progress: Progress) -> None:
    assert process.stdout
    finished = 0
    while data := os.read(process.stdout.fileno(), 1 << 16):
        current = 0
        for digits, is_whole in _PROGRESS.findall(b"\n" + data):
            current = int(digits.translate(None, b",."))
            finished, current = (finished + current, 0) if is_whole else (finished, current)
        progress(finished + current)
