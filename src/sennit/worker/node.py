"""The worker on one node of a pilot, with the arguments ROOT NAME TOKEN FILE_WAIT NUMBER.

It reads its orders from its inbox file, the more often the more recently anything has happened.
"""

import os
import signal
import sys
import time
from collections import deque

import msgspec

from sennit.model.frames import (
    ABSENT,
    Closed,
    Ended,
    Hello,
    Leave,
    Order,
    Recall,
    Released,
    Report,
    Start,
)
from sennit.model.layout import Layout
from sennit.system import cards, content, files, machine
from sennit.system.slot import PARENT_VARIABLE, SILENCE, Slot, look_again
from sennit.worker.jobs import NEVER
from sennit.worker.leading import lead
from sennit.worker.loop import ENGINE
from sennit.worker.single import SIGNAL_LAG, JobWorker

QUICKEST, SLOWEST = 0.01, 1.0  # seconds between looks at the inbox


class NodeWorker(JobWorker):
    def __init__(self, slot: Slot, hello: Hello, file_wait: float) -> None:
        if "SLURM_JOB_ID" in os.environ:  # only this keeps a task's own `srun` on its node
            files.replace(slot.file("hosts"), f"{hello.host}\n".encode() * hello.cpus)
            os.environ["SLURM_HOSTFILE"] = slot.file("hosts")
        super().__init__(slot, file_wait)
        self._hello, self._heard = hello, time.monotonic()
        self._stirred, self._deadline = self._heard, self._heard + hello.seconds
        self._next_look = 0.0
        self._fresh: deque[tuple[float, Ended]] = deque()  # a signal may yet prove to be the cause
        self._unready: dict[int, tuple[Start, float]] = {}  # their inputs do not show here yet
        self._backlog.cpus, self._backlog.memory = hello.cpus, hello.memory
        self._launcher.host = hello.host
        self._greet()

    def run(self) -> None:
        super().run()
        time.sleep(SIGNAL_LAG)
        self._release_endings(NEVER)
        self._spool.append([*self._reports, Closed([])])
        self._ring()

    def _greet(self) -> None:
        self._hello.seconds = min(self._deadline - time.monotonic(), 1e9)
        self._spool.append([self._hello])
        self._ring()

    def _patience(self) -> float:
        return max(0, self._next_tick - time.monotonic()) * 1000 + 1

    def _tick(self, now: float) -> None:
        self._release_endings(now - SIGNAL_LAG)
        if self._attached and now >= self._next_look:
            self._look(now)
            self._next_look = now + min(max((now - self._stirred) / 10, QUICKEST), SLOWEST)
        super()._tick(now)
        if self._attached:
            self._next_tick = min(self._next_tick, self._next_look)
        if self._fresh:
            self._next_tick = min(self._next_tick, self._fresh[0][0] + SIGNAL_LAG)

    def _look(self, now: float) -> None:
        for order in self._inbox.read():
            self._heard = now
            if type(order) is Start:
                self._stirred = now
                self._unready[order.ticket] = order, now + self._file_wait
            else:
                self._obey(order)
        for order, deadline in list(self._unready.values()):
            if not order.files or now > deadline or self._shows(order.files.watched):
                self._accept(self._unready.pop(order.ticket)[0])
        self._lead = self._backlog.count
        is_idle = not (self._jobs or self._finishing or self._backlog.count or self._unready)
        is_idle &= not (self._desk and self._desk.waiting)
        if now > self._deadline or (is_idle and now > max(self._heard, self._stirred) + SILENCE):
            self._on_signals(bytes([signal.SIGTERM]))

    def _shows(self, watched: dict[str, str]) -> bool:
        paths = (self._slot.layout.on_disk(name) for name, mark in watched.items() if mark)
        absent = next((it for it in paths if content.signature(it) == ABSENT), None)
        if absent:
            look_again(absent)
        return not absent

    def _obey(self, order: Order) -> None:
        if type(order) is Leave:
            self._on_signals(bytes([signal.SIGTERM]))
            return
        is_recall = type(order) is Recall
        tickets = list(self._unready) if is_recall else getattr(order, "tickets", ())
        if dropped := [ticket for ticket in tickets if self._unready.pop(ticket, None)]:
            self._report_ending(Released(dropped))
        super()._obey(order)
        if is_recall and self._attached:
            self._write_reports()
            self._greet()

    def _report_ending(self, report: Report) -> None:
        if type(report) is Ended:
            self._stirred = time.monotonic()
            self._fresh.append((self._stirred, report))
            self._next_look = min(self._next_look, self._stirred + 2 * SIGNAL_LAG)
            self._next_tick = min(self._next_tick, self._stirred + SIGNAL_LAG)
        else:
            super()._report_ending(report)

    def _release_endings(self, until: float) -> None:
        while self._fresh and self._fresh[0][0] <= until:
            _, ended = self._fresh.popleft()
            if self._signalled:
                ended.stopped, ended.cause, ended.result = True, None, b""
            super()._report_ending(ended)


def main(root: str, name: str, token: str, file_wait: str, number: str) -> int:
    job = Slot(Layout(root, name), token, 0)
    look_again(job.file("nodes"))
    with open(job.file("nodes"), "rb") as file:
        hello = msgspec.json.decode(file.read(), type=list[Hello])[int(number)]
    hello.memory = machine.memory()
    hello.cards = len(
        cards.tokens(os.environ, cards.NVIDIA) or cards.tokens(os.environ, cards.AMD) or ()
    )
    is_launched = os.environ.pop(PARENT_VARIABLE, "") != str(os.getppid())
    slot, (theirs, ours) = job._replace(number=int(number) + 1), os.pipe()

    def work() -> None:
        if is_launched:  # a launcher's input says nothing of the pilot's life
            os.dup2(theirs, ENGINE)
        for fd in (theirs, ours):
            os.close(fd)
        NodeWorker(slot, hello, float(file_wait)).run()

    return int(not lead(work, slot.worker))


os._exit(main(*sys.argv[1:]))
