"""Asking `nvidia-smi` in the background. The worker reaps it."""

import os
import signal
import tempfile
from xml.etree.ElementTree import ParseError

from sennit.system import cards, spawning
from sennit.worker.jobs import signal_group

_WITH_SLICES = ["sh", "-c", "nvidia-smi -q -x && nvidia-smi -L"]
_END = b"</nvidia_smi_log>"


class Survey:
    def __init__(self) -> None:
        self.cards: list[cards.Card] = []  # those granted; the last good answer stands
        self.trouble = ""
        self.taken = -float("inf")  # when the last answer came
        self.local: set[int] = set()  # the listed processes that could then be seen from here
        self.pid = 0
        self._found: list[cards.Card] = []
        self._deadline, self._has_slices = 0.0, False
        self._output = tempfile.TemporaryFile()  # noqa: SIM115

    def begin(self, now: float, timeout: float) -> None:
        argv = _WITH_SLICES if self._has_slices else ["nvidia-smi", "-q", "-x"]
        self._output.seek(0)
        self._output.truncate()
        self._deadline = now + timeout
        streams = [(os.POSIX_SPAWN_DUP2, self._output.fileno(), number) for number in (1, 2)]
        try:
            self.pid = os.posix_spawnp(argv[0], argv, os.environ, file_actions=streams, setpgroup=0)
        except OSError:
            self._conclude(now, "nvidia-smi is not installed")

    def watch(self, now: float) -> None:
        if self.pid and now > self._deadline:  # it may be beyond even SIGKILL, so we do not wait
            self.end()
            self._conclude(now, "nvidia-smi did not answer")

    def end(self) -> None:
        if self.pid:
            signal_group(self.pid, signal.SIGKILL)

    def on_exit(self, now: float) -> None:
        self._output.seek(0)
        said = self._output.read()
        xml, _, listing = said[max(0, said.find(b"<?xml")) :].partition(_END)
        try:
            self._found = cards.parse(xml + _END, listing.decode(errors="replace"))
        except ParseError, ValueError:
            words = said.decode(errors="replace").strip().partition("\n")[0][:200]
            self._conclude(now, f"nvidia-smi failed: {words}")
            return
        if not self._has_slices and any(card.is_slice for card in self._found):
            self.pid, self._has_slices = 0, True
        else:
            self._conclude(now, "")

    def _conclude(self, now: float, trouble: str) -> None:
        self.pid, self.taken, self.trouble = 0, now, trouble
        self.cards = cards.granted(self._found, os.environ, spawning.is_in_a_job())
        self.local = {pid for card in self.cards for pid, _ in card.processes if exists(pid)}


def exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")
