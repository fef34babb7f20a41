"""Workers inside a batch job, and the one that has a single task."""

import contextlib
import os
import signal
import time
from collections.abc import Iterable

from sennit.model.frames import ABSENT, Closed, Report, Start, Started
from sennit.system import content, files
from sennit.system.slot import Slot, look_again, pulse, starts_in
from sennit.worker.jobs import Job
from sennit.worker.loop import Worker
lazy from sennit.worker import mpi

# LSF and Grid Engine announce a limit with the last two.
ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2, signal.SIGXCPU)
SIGNAL_LAG = 0.01  # seconds; a scheduler signals a job's processes one by one


class JobWorker(Worker):
    """No engine is attached. Its input is a pipe from the job's leader, and its doorbell a file."""

    def __init__(self, slot: Slot, file_wait: float) -> None:
        os.environ["SENNIT_WORKER"] = slot.worker
        super().__init__(slot.layout, slot.worker)
        self._slot, self._file_wait = slot, file_wait
        self._signalled = False

    def _listen(self) -> int:
        signals = super()._listen()
        for number in ENDING:
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))
        return signals

    def _on_orders(self) -> None:
        super()._on_orders()
        if not self._attached:  # the job's leader was killed outright
            self._on_signals(bytes([signal.SIGQUIT]))

    def _serve_next_engine(self, now: float) -> None:
        """To a job, one engine is as good as another."""

    def _announce(self) -> None:
        files.flush(self._spool.fd)
        self._slot.announce()


class SingleWorker(JobWorker):
    def __init__(self, slot: Slot, order: Start, job: str, host: str, file_wait: float) -> None:
        super().__init__(slot, file_wait)
        self._job, self._host = job, host
        self._accept(order)
        self._start_number, self._beats = starts_in(slot.reports()), 0
        self._next_heartbeat = time.monotonic() + pulse(0)

    def _serve_next_engine(self, now: float) -> None:
        """A scheduler may lose sight of a job that is alive."""
        if now < self._next_heartbeat:
            return
        self._beats += 1
        self._next_heartbeat = now + pulse(self._beats)
        with contextlib.suppress(OSError):
            if self._slot.is_given_up(self._start_number):
                self._on_signals(bytes([signal.SIGQUIT]))
            self._spool.append([Closed([])])
            files.flush(self._spool.fd)

    def _start(self, order: Start) -> None:
        if order.mpi:
            order.mpi = mpi.over_this_job(order.mpi)
        if order.files:
            self._await([name for name, mark in order.files.watched.items() if mark])
        super()._start(order)

    def _finish(self, job: Job) -> None:
        time.sleep(SIGNAL_LAG)
        if self._signalled:  # the task may have had the signal first, and exited with 0
            job.verdict = job.verdict or "stopped"
        elif (
            job.order.files
            and not job.scratch
            and job.ended
            and job.ended.succeeded
            and not job.verdict
        ):
            self._await(job.order.files.outputs)
        super()._finish(job)
        self._detach()

    def _await(self, names: Iterable[str]) -> None:
        """Files that another host wrote may take a while to show here."""
        deadline = time.monotonic() + self._file_wait
        for path in map(self._slot.layout.on_disk, names):
            while content.signature(path) == ABSENT and not self._signalled:
                look_again(path)
                if content.signature(path) != ABSENT or time.monotonic() > deadline:
                    break
                time.sleep(0.2)

    def _report_ending(self, report: Report) -> None:
        super()._report_ending(report)
        self._detach()

    def _write_reports(self) -> None:
        for report in self._reports:
            if type(report) is Started:
                report.job, report.host = self._job, self._host
        super()._write_reports()
