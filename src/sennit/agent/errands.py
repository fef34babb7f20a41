"""Slow work, each piece in a forked process, so that nothing holds up the heartbeat.

A fork costs a hundredth of what starting Python does. It is safe since the agent has no threads.
"""

import contextlib
import os
import pickle
import selectors
import signal
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

from sennit.model.errors import SennitError
from sennit.system import files

GRACE = 15.0  # seconds between being asked to end and being killed


class _Errand:
    def __init__(self, pid: int, pipe: int, then: Callable[[Any], None], deadline: float) -> None:
        self.pid, self.pipe, self.then, self.deadline = pid, pipe, then, deadline
        self.answer, self.signal = b"", signal.SIGTERM


class Errands:
    def __init__(self, selector: selectors.BaseSelector) -> None:
        self._selector = selector
        self.running: dict[str, _Errand] = {}

    def start[T](
        self,
        name: str,
        work: Callable[[], T],
        then: Callable[[T | SennitError], None],
        patience: float,
    ) -> None:
        """Unless one of that name is under way. `then` gets the result, or what went wrong."""
        if name in self.running:
            return
        ours, theirs = os.pipe()
        try:
            pid = os.fork()
        except OSError as error:
            os.close(ours)
            os.close(theirs)
            then(SennitError(f"No process could be started: {error.strerror}."))
            return
        if not pid:
            os.close(ours)
            self._serve(work, theirs, patience)
        os.close(theirs)
        os.set_blocking(ours, False)
        self.running[name] = _Errand(pid, ours, then, time.monotonic() + patience)
        self._selector.register(ours, selectors.EVENT_READ, lambda: self._read(name))

    def _serve(self, work: Callable[[], object], pipe: int, patience: float) -> None:
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            for fd in self._selector.get_map():  # or a restarted agent would find its port taken
                os.dup2(pipe, self._selector.get_key(fd).fd, inheritable=False)
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.default_int_handler)
            signal.alarm(int(patience + 2 * GRACE))  # in case the agent is gone by then
            try:
                answer = work()
            except (SennitError, OSError) as error:
                answer = SennitError(str(error))
            except KeyboardInterrupt:
                answer = SennitError(f"It did not end within {patience:g} seconds.")
            except BaseException as error:
                traceback.print_exc()
                answer = SennitError(repr(error))
            files.write_all(pipe, pickle.dumps(answer))
            sys.stdout.flush()
        finally:
            os._exit(0)

    def _read(self, name: str, has_exited: bool = False) -> None:
        if not (errand := self.running.get(name)):
            return
        try:
            while piece := os.read(errand.pipe, 1 << 16):
                errand.answer += piece
        except BlockingIOError:
            if not has_exited:
                return
        self._selector.unregister(errand.pipe)
        os.close(errand.pipe)
        del self.running[name]
        if not has_exited:
            os.waitpid(errand.pid, 0)
        try:
            answer = pickle.loads(errand.answer)
        except EOFError, pickle.UnpicklingError:
            answer = SennitError("Its process died, or did not end and was killed.")
        errand.then(answer)

    def end(self, name: str) -> None:
        if (errand := self.running.get(name)) and errand.signal == signal.SIGTERM:
            errand.deadline = 0

    def look(self) -> None:
        """A process that an errand forked may keep its pipe open, so its end is looked for too."""
        for name, errand in list(self.running.items()):
            if self.running.get(name) is not errand:  # an earlier one's `then` has dealt with it
                continue
            if os.waitpid(errand.pid, os.WNOHANG)[0]:
                self._read(name, has_exited=True)
            elif time.monotonic() > errand.deadline:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(errand.pid, errand.signal)
                errand.deadline, errand.signal = time.monotonic() + GRACE, signal.SIGKILL
