"""The worker: one thread that waits on its engine, its tasks' pipes and SIGCHLD.

Its reports go to its spool. The socket to the engine carries orders one way, and only a doorbell
the other. If the engine dies, or a later one writes to the inbox file, the worker finishes what it
has started, takes further orders from that file, and exits.
"""

import contextlib
import gc
import os
import resource
import select
import signal
import time

from sennit.model.frames import (
    Cancel,
    Capacity,
    Closed,
    Ended,
    LineDecoder,
    Order,
    Recall,
    Released,
    Report,
    Start,
    Started,
)
from sennit.model.layout import Layout
from sennit.system import blobs
from sennit.system.spool import Spool, Tail
from sennit.worker import launch, outputs
from sennit.worker.backlog import Backlog
from sennit.worker.epilogue import Epilogue
from sennit.worker.jobs import (
    HANDLED,
    LINGER,
    MEMORY_UNIT,
    Job,
    Warm,
    census,
    detach_from_worker,
)
from sennit.worker.pool import BATCH_SECONDS, Pool
lazy from sennit.worker.gpus import Desk
lazy from sennit.worker.ranks import Ranks

ENGINE = 0  # the socket
TICK = 0.02  # seconds between looks at deadlines, and at most between doorbells
SLOW_TICK = 0.25  # ... between publications of running tasks' logs, and looks at the inbox
HEARTBEAT = 5.0
SPARE_DESCRIPTORS = 32


class Worker:
    def __init__(self, layout: Layout, name: str) -> None:
        self._layout, self._root, self._state, self._name = layout, layout.root, layout.state, name
        self._spool = Spool(layout.worker_file(name, "spool"))
        self._inbox: Tail[Order] = Tail(layout.worker_file(name, "inbox"), Order)
        self._orders: LineDecoder[Order] = LineDecoder(Order)
        self._pack = blobs.Pack(self._state, f"blobs/{name}")
        self._launcher = launch.Launcher(layout)
        self._backlog = Backlog()
        self._desk: Desk | None = None
        self._jobs: dict[int, Job] = {}  # by process group
        self._reading: dict[int, Job] = {}  # by pipe or channel
        self._finishing: dict[int, Job] = {}  # by the id of the child that runs its epilogue
        self._reports: list[Report] = []
        self._poll = select.poll()
        self._attached = True
        self._descriptors = _raise_descriptor_limit() - SPARE_DESCRIPTORS
        self._pool = Pool(layout, name, self._launcher, self._spool, self._descriptors // 10)
        self._lead = 0  # the backlog when the engine last sent or heard something
        self._news = self._endings = False  # that the engine has not been told of
        self._next_tick = self._next_slow_tick = self._next_heartbeat = 0.0

    def run(self) -> None:
        signals = self._listen()
        gc.freeze()
        while self._attached or self._jobs or self._finishing:
            census.cache_clear()
            for fd, _ in self._poll.poll(self._patience()):
                if fd == signals:
                    self._on_signals(os.read(fd, 4096))
                elif fd == ENGINE and self._attached:
                    self._on_orders()
                elif job := self._reading.get(fd):
                    self._on_readable(job, fd)
            if (now := time.monotonic()) >= self._next_tick:
                self._tick(now)
            while self._has_descriptors() and (order := self._next_order(now)):
                self._start(order)
            self._write_reports()
            # Early enough for the engine to send more, and no more often than that takes.
            if self._endings and self._backlog.count <= self._backlog.cpus + self._lead // 2:
                self._ring()
        self._pool.dismiss()
        if self._desk:
            self._desk.survey.end()

    def _accept(self, order: Start) -> None:
        if order.gpu:
            self._desk = self._desk or Desk()
            self._desk.push(order)
        else:
            self._backlog.push(order)

    def _next_order(self, now: float) -> Start | None:
        """Only one task at a time holds its cards while it waits for cores, and it goes first."""
        desk = self._desk
        if desk and desk.waiting and not self._backlog.urgent:
            for pid in desk.survey.local:  # a task that asked for no card may have used one
                self._pool.dismiss(pid)
            if order := desk.next_ready(now):
                self._backlog.push_urgent(order)
        return self._backlog.book_next()

    def _listen(self) -> int:
        signals, wake = os.pipe()
        for fd in (wake, ENGINE):
            os.set_blocking(fd, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in HANDLED:
            signal.signal(number, lambda *_: None)
        for fd in (signals, ENGINE):
            self._poll.register(fd, select.POLLIN)
        return signals

    def _patience(self) -> float:
        """Milliseconds. Long tasks let the worker sleep longer."""
        if self._desk and self._desk.waiting:
            self._next_tick = min(self._next_tick, time.monotonic() + 5 * TICK)
        if not self._jobs and not self._news:
            return SLOW_TICK * 1000
        return max(0, self._next_tick - time.monotonic()) * 1000 + 1

    # Orders and signals

    def _on_orders(self) -> None:
        try:
            data = os.read(ENGINE, 1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            self._detach()
        for order in self._orders.feed(data):
            if type(order) is Start:
                self._accept(order)
            else:
                self._obey(order)
        self._lead = self._backlog.count

    def _obey(self, order: Order) -> None:
        if isinstance(order, Capacity):
            self._backlog.cpus, self._backlog.memory = order.cpus, order.memory
            return
        tickets = set(order.tickets) if isinstance(order, Cancel) else None
        for job in self._jobs.values():
            self._recall(job)
            if tickets and job.order.ticket in tickets and not job.verdict:
                job.escalate("stopped")
        withdrawn = self._backlog.withdraw(tickets)
        if withdrawn := withdrawn + (self._desk.withdraw(tickets) if self._desk else []):
            self._report_ending(Released(withdrawn))

    def _detach(self) -> None:
        if self._attached:
            self._attached = False
            self._poll.unregister(ENGINE)
            self._obey(Recall())
            self._next_tick = self._next_slow_tick = 0

    def _on_signals(self, numbers: bytes) -> None:
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.wait4(-1, os.WNOHANG))[0]:
                self._on_exit(*reaped)
        if numbers.strip(bytes([signal.SIGCHLD])):
            self._detach()
            self._obey(Cancel([job.order.ticket for job in self._jobs.values()]))
            for job in self._jobs.values() if signal.SIGQUIT in numbers else ():
                job.escalate()

    # Starting

    def _has_descriptors(self) -> bool:
        """Under a low `ulimit -n`, a task waits for its pipes as it would for a core."""
        return not self._jobs or 2 * len(self._jobs) + 5 * Warm.count < self._descriptors

    def _start(self, order: Start) -> None:
        files = order.files
        if files and files.strict and outputs.changed_since_assigned(self._root, files):
            self._backlog.free(order.ticket)
            self._report_ending(Released([order.ticket], outdated=True))
            return
        job = Job(order, outputs.Inspection(self._root, files) if files else None, self._name)
        self._reports.append(Started(order.ticket, job.began))
        self._write_reports()
        try:
            job.prepare(self._layout)
            if job.ended:
                self._finish(job)
                return
            launch.make_folders(self._root, order := job.order)
            if order.code and not (order.mpi or order.container):
                self._pool.start(job, self._backlog)
            else:
                self._start_command(job)
        except (OSError, ValueError) as error:
            status, message = launch.explain(error, order)
            job.ended = Ended(order.ticket, job.began, exit_code=status, cause="exit")
            job.ended.message = message
            self._finish(job)
            return
        self._jobs[job.group] = job
        self._next_tick = min(self._next_tick, job.clock + TICK)
        for fd in (*job.pipes, job.runner.channel) if job.runner else job.pipes:
            self._reading[fd] = job
            self._poll.register(fd, select.POLLIN)

    def _start_command(self, job: Job) -> None:
        (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
        job.pipes = {stdout: "stdout", stderr: "stderr"}
        try:
            order = job.order
            if order.code:
                job.ranks = Ranks(self._state, order.ticket)
                order = job.ranks.prepare(self._root, order)
            job.group = self._launcher.spawn(order, stdout_end, stderr_end)
        finally:
            os.close(stdout_end)
            os.close(stderr_end)

    # Watching

    def _recall(self, job: Job) -> None:
        """Take back the rest of a runner's batch, so that the job is its current task alone."""
        if job.runner and not job.runner.recalled:
            for order in job.runner.take_back():
                self._backlog.push(order)
            if job.order is not job.runner.batch[-1]:
                job.order = job.runner.batch[-1]
                self._reports.append(Started(job.order.ticket, time.time()))
                self._endings = True

    def _on_readable(self, job: Job, fd: int) -> None:
        if job.runner:
            self._recall(job)
            if fd == job.runner.channel:
                self._on_handover(job, job.runner)
                return
        try:
            if not job.read(fd, self._state):
                self._unwatch(fd)
                del job.pipes[fd]
                os.close(fd)
        except BlockingIOError:  # it was drained earlier in this turn
            pass

    def _on_handover(self, job: Job, runner: Warm) -> None:
        try:
            data = os.read(runner.channel, 1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            self._unwatch(runner.channel)
        for handover in runner.decoder.feed(data):
            job.ended = handover.ended
            self._pool.observe(job, runner)
            holds_card = job.order.gpu and job.order.gpu.cards  # until its process ends
            if handover.reusable and not (job.verdict or holds_card) and len(job.pipes) == 2:
                job.drain(self._state)
                for fd in (*job.pipes, runner.channel):
                    self._unwatch(fd)
                job.pipes, job.runner = {}, None
                self._pool.keep(runner)
                self._finish(job)
            else:
                job.escalate()

    def _on_exit(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        if job := self._jobs.get(pid):
            if job.runner:
                self._on_runner_death(job, job.runner)
            if not job.ended:
                job.exited(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * MEMORY_UNIT)
            if not job.lingers(self._state):
                self._finish(job)
            elif len(job.signals) == 2 and not job.has_filters:
                job.deadline = time.monotonic() + LINGER
            self._next_tick = min(self._next_tick, time.monotonic() + TICK)
        elif job := self._finishing.pop(pid, None):
            if status:
                message = "the process that checked its logs and outputs died"
                self._reports.append(Ended(job.order.ticket, cause="lost", message=message))
            self._backlog.free(job.booking)
            self._news = self._endings = True
        elif self._desk and pid == self._desk.survey.pid:
            self._desk.survey.on_exit(time.monotonic())
        else:
            self._pool.dismiss(pid)

    def _on_runner_death(self, job: Job, runner: Warm) -> None:
        self._recall(job)
        # It may have died just before recording the previous task. If not, this is ignored.
        self._reports += [Released([order.ticket]) for order in runner.batch[-2:-1]]

    def _tick(self, now: float) -> None:
        slow = now >= self._next_slow_tick
        hurry = False
        for job in list(self._jobs.values()):
            if now - job.clock > 2 * BATCH_SECONDS:
                self._recall(job)
            if job.ended and not job.lingers(self._state):
                self._finish(job)
                continue
            if now >= job.deadline:
                job.escalate("timeout")
            if slow and now - job.clock > TICK:
                for capture in job.captures.values():
                    capture.publish()
            hurry |= bool(job.ended) or min(now - job.clock, job.deadline - now) < SLOW_TICK
        if slow:
            self._next_slow_tick = now + SLOW_TICK
            self._serve_next_engine(now)
        self._next_tick = now + (TICK if hurry or not self._jobs else SLOW_TICK)
        self._write_reports()
        if self._news:
            self._ring()

    def _serve_next_engine(self, now: float) -> None:
        for order in self._inbox.read():
            self._detach()  # ours was only paused, and has been deposed
            self._obey(order)
        if not self._attached and now >= self._next_heartbeat:
            self._next_heartbeat = now + HEARTBEAT
            running = [*self._jobs.values(), *self._finishing.values()]
            # A runner may be about to record the task before its current one.
            batches = [job.runner.batch[-2:] if job.runner else [job.order] for job in running]
            self._reports.append(Closed([order.ticket for batch in batches for order in batch]))

    # Ending

    def _finish(self, job: Job) -> None:
        self._jobs.pop(job.group, None)
        for fd in job.pipes:
            self._unwatch(fd)
            os.close(fd)
        if job.runner:
            self._unwatch(job.runner.channel)
            job.runner.close()
        ended = job.conclude(self._pack)
        if job.order.container:
            self._launcher.end_container(job.order, was_cut_short=not ended.succeeded)
        if self._desk:
            self._desk.release([job.order.ticket])
        if job.inspection or job.order.scan:
            epilogue = Epilogue(self._layout, job, ended)
            if epilogue.is_slow:
                self._finish_aside(job, epilogue, ended)
                return
            epilogue.run()
        self._backlog.free(job.booking)
        self._report_ending(ended)

    def _finish_aside(self, job: Job, epilogue: Epilogue, ended: Ended) -> None:
        if pid := os.fork():
            self._finishing[pid] = job
            return
        try:
            detach_from_worker({self._spool.fd})
            epilogue.run()
            self._spool.append([ended])
            os._exit(0)
        finally:
            os._exit(1)

    def _unwatch(self, fd: int) -> None:
        if self._reading.pop(fd, None):
            self._poll.unregister(fd)

    def _report_ending(self, report: Report) -> None:
        self._reports.append(report)
        self._endings = True
        if self._desk and type(report) is Released:
            self._desk.release(report.tickets)

    def _write_reports(self) -> None:
        if self._reports:
            self._spool.append(self._reports)
            self._reports.clear()
            self._news = True

    def _ring(self) -> None:
        self._news = self._endings = False
        self._lead = self._backlog.count
        self._announce()

    def _announce(self) -> None:
        with contextlib.suppress(OSError):
            os.write(ENGINE, b"!")


def _raise_descriptor_limit() -> int:
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual, min(most, 65536)), most))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
