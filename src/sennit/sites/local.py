"""This machine: one worker of our own, and any that an earlier engine left running."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Sequence

from sennit.model.errors import SennitError
from sennit.model.frames import (
    Cancel,
    Capacity,
    Closed,
    Ended,
    Order,
    Recall,
    Released,
    Report,
    Start,
    encode_lines,
)
from sennit.model.layout import Layout
from sennit.model.records import Attempt, Hired, Record
from sennit.sites.base import Books
from sennit.system import files, processes, spawning
from sennit.system.spool import Spool, Tail

SILENCE = 120.0  # seconds after which a worker on another host counts as dead
MOST_FALSE_STARTS = 3


class _Worker:
    def __init__(self, layout: Layout, hired: Hired, channel: socket.socket | None = None) -> None:
        self.hired, self.name, self.channel = hired, hired.worker, channel
        self.is_child = channel is not None
        self.spool = Tail[Report](layout.worker_file(self.name, "spool"), Report, self.is_child)
        self.heard = time.monotonic()
        self.is_here = hired.process.host == processes.host()
        self.reported = self.ended = False

    def is_dead(self) -> bool:
        if not self.is_here:
            return time.monotonic() - self.heard > SILENCE
        return not self.channel and not processes.is_alive(self.hired.process)


class LocalSite:
    def __init__(self, books: Books, size: Capacity) -> None:
        self._layout, self._history, self._record = books.layout, books.history, books.record
        self._check_lease, self._notify = books.check_lease, books.notify
        self.cpus, self.memory = size.cpus, size.memory
        self._workers = {
            name: _Worker(self._layout, hired)
            for name, hired in self._history.workers.items()
            if not hired.gone
        }
        self._current: _Worker | None = None
        self._capacity: Capacity | None = None
        self._false_starts = 0
        for worker in self._workers.values():
            if not worker.is_here:  # its engine may be only paused, and still attached
                self._tell(worker, [Recall()])

    @property
    def doorbell(self) -> socket.socket | None:
        return self._current.channel if self._current else None

    @property
    def has_adopted(self) -> bool:
        """Workers with no doorbell have to be polled."""
        return any(worker is not self._current for worker in self._workers.values())

    def worker(self) -> str:
        if not self._current:
            self._current = self._hire()
            self._workers[self._current.name] = self._current
            self._record(self._current.hired)
            self._capacity = None
            self._share_machine()
        return self._current.name

    def _hire(self) -> _Worker:
        self._check_lease()
        files.make_folder(self._layout.at("workers"))
        recruit = spawning.recruit(lambda name: self._layout.worker_file(name, "log"))
        recruit.tell_run(*self._layout)
        hired = Hired(recruit.name, processes.identify(recruit.pid))
        return _Worker(self._layout, hired, recruit.channel)

    def send(self, orders: Sequence[Start]) -> None:
        self._tell(self._current, orders)

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        for worker in self._workers.values():
            if tickets := [it.ticket for it in attempts if it.worker == worker.name]:
                self._tell(worker, [Cancel(tickets)])

    def recall(self) -> None:
        self._tell(self._current, [Recall()])

    def interrupt(self, grace: bool = True) -> None:
        """End all tasks on this host. It may be called while a flow blocks the engine's thread."""
        for worker in list(self._workers.values()):
            process = worker.hired.process
            if worker.is_here and processes.is_alive(process):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGTERM if grace else signal.SIGQUIT)

    def _tell(self, worker: _Worker | None, orders: Sequence[Order]) -> None:
        if worker and worker.channel:
            with contextlib.suppress(ConnectionError):  # it has died, which `collect` will find
                worker.channel.sendall(encode_lines(orders))
        elif worker:
            inbox = self._layout.worker_file(worker.name, "inbox")
            with contextlib.closing(Spool(inbox, 0o600)) as spool:
                spool.append(orders)

    def collect(self) -> Sequence[Record]:
        records: list[Record] = []
        for worker in list(self._workers.values()):
            self._answer_doorbell(worker)
            dead = worker.is_dead()
            if dead:
                self._end_orphans(worker)
            if reports := worker.spool.read():
                worker.heard, worker.reported = time.monotonic(), True
                records += self._history.as_records(worker.name, reports)
                if worker.channel and any(type(report) is Closed for report in reports):
                    self._hang_up(worker)  # it was signalled
            elif dead:  # only now does the history hold all that it reported
                records += self._write_off(worker)
        self._share_machine()
        return records

    def _answer_doorbell(self, worker: _Worker) -> None:
        if worker.channel:
            try:
                closed = not worker.channel.recv(4096, socket.MSG_DONTWAIT)
            except BlockingIOError:
                closed = False
            except ConnectionError:
                closed = True
            if closed:
                self._hang_up(worker)

    def _hang_up(self, worker: _Worker) -> None:
        assert worker.channel
        worker.channel.close()
        worker.channel = self._current = None

    def _end_orphans(self, worker: _Worker) -> None:
        if not worker.ended and (held := self._held_by(worker)):
            if worker.is_here:
                spool = worker.spool.path
                last_seen = os.path.getmtime(spool) if os.path.exists(spool) else 0
                processes.end_orphans(worker.hired.process, worker.name, last_seen)
            else:  # in case its host ever wakes
                self.cancel(held)
        worker.ended = True

    def _held_by(self, worker: _Worker) -> list[Attempt]:
        return [it for it in self._history.live.values() if it.worker == worker.name]

    def _write_off(self, worker: _Worker) -> list[Record]:
        del self._workers[worker.name]
        worker.spool.close()
        worker.spool.report_damage(self._notify)
        held = self._held_by(worker)
        if worker.is_child:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(worker.hired.process.pid, 0)
            self._false_starts = 0 if worker.reported else self._false_starts + 1
            if self._false_starts >= MOST_FALSE_STARTS:
                with open(self._layout.worker_file(worker.name, "log"), errors="replace") as log:
                    raise SennitError(
                        f"The worker dies as it starts. It said:\n{log.read()[-2000:]}"
                    )
        message = "its worker died while it ran"
        return [
            *(Ended(it.ticket, cause="lost", message=message) for it in held if it.began),
            Released([it.ticket for it in held if not it.began]),
            Hired(worker.name, worker.hired.process, gone=True),
        ]

    def _share_machine(self) -> None:
        """What adopted tasks are using is not the new worker's to give out."""
        if not self._current:
            return
        free = Capacity(self.cpus, self.memory)
        for worker in self._workers.values():
            if worker is not self._current and worker.is_here:
                for attempt in self._held_by(worker):
                    if entry := self._history.entries.get(attempt.path):
                        free.cpus -= entry.spec.cores
                        free.memory = max(0, free.memory - max(entry.spec.memory, default=0))
        if free != self._capacity:
            self._capacity = free
            self._tell(self._current, [free])

    def dismiss(self) -> None:
        """Let the worker go. If it has tasks, it finishes them for the next engine to find."""
        if worker := self._current:
            self._hang_up(worker)
            worker.spool.close()
            if not self._held_by(worker):
                # It has nothing to lose, and may be starting still, or waiting on a full disk.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(worker.hired.process.pid, signal.SIGKILL)
                worker.reported = True
                for record in self._write_off(worker):
                    self._record(record)

    def sweep(self) -> None:
        """Remove the files of workers that are gone. The journal must be on disk first."""
        for name in files.listing(self._layout.at("workers")):
            worker, _, kind = name.partition(".")
            file = self._layout.worker_file(worker, kind)
            hired = self._history.workers.get(worker)
            may_wake = kind == "inbox" and hired and hired.process.host != processes.host()
            if not (
                worker in self._workers or may_wake or (kind == "log" and os.path.getsize(file))
            ):
                files.remove(file)
