"""A worker's warm runners, and how many Python tasks each is given at once."""

import os
import signal
import time

from sennit.model.frames import Start
from sennit.model.layout import Layout
from sennit.system import blobs
from sennit.system.spool import Spool
from sennit.worker.backlog import Backlog
from sennit.worker.jobs import Job, Warm, signal_group
from sennit.worker.launch import Launcher
lazy from sennit.worker.runner import Runner

BATCH_SECONDS = 0.005
LARGEST_BATCH = 256


class Pool:
    def __init__(
        self, layout: Layout, worker: str, launcher: Launcher, spool: Spool, most_idle: int
    ) -> None:
        self._layout, self._worker, self._launcher, self._spool = layout, worker, launcher, spool
        self._most_idle = most_idle
        self._idle: list[Warm] = []
        self._call_seconds: dict[object, float] = {}

    def start(self, job: Job, backlog: Backlog) -> None:
        first = job.order

        def alike(order: Start) -> bool:
            is_special = order.files or order.seconds or order.mpi or order.gpu or order.container
            return not is_special and order.code == code and order.cwd == cwd and order.env == env

        code, cwd, env = first.code, first.cwd, first.env
        share = backlog.count * first.cpus // backlog.cpus
        quick = int(BATCH_SECONDS / self._call_seconds.get(first.code, 1))
        most = min(share, quick, LARGEST_BATCH) if alike(first) else 0
        runner = job.runner = self._runner_for(first, min(backlog.cpus, self._most_idle))
        job.group, job.pipes = runner.pid, runner.pipes
        runner.give([first, *backlog.take_like(first, most, alike)])

    def _runner_for(self, order: Start, most_idle: int) -> Warm:
        """Libraries read their variables once, so a runner serves only tasks with the same ones."""
        key = (order.cpus, order.env)
        for runner in reversed(self._idle):
            if runner.key == key:
                self._idle.remove(runner)
                return runner
        if len(self._idle) >= most_idle > 0:
            self.dismiss(self._idle[0].pid)

        def serve(pipes: tuple[int, ...]) -> None:
            os.environb.clear()
            os.environb.update(self._launcher.environment(order))
            os.environb.pop(b"PWD", None)
            root, state = self._layout.root, self._layout.state
            name = f"blobs/{self._worker}-{order.ticket // 1024:x}/{order.ticket:x}"
            Runner(root, state, blobs.Pack(state, name), self._spool, pipes).serve()

        return Warm(key, serve, self._spool.fd)

    def observe(self, job: Job, runner: Warm) -> None:
        self._call_seconds[job.order.code] = (time.monotonic() - job.clock) / len(runner.batch)

    def keep(self, runner: Warm) -> None:
        self._idle.append(runner)

    def dismiss(self, pid: int | None = None) -> None:
        """That idle runner, if it is one, or all."""
        for runner in [it for it in self._idle if pid in (None, it.pid)]:
            self._idle.remove(runner)
            signal_group(runner.pid, signal.SIGKILL)
            runner.close()
            for fd in runner.pipes:
                os.close(fd)
