"""A Python task with `mpi` or a container, which is a command to its worker. The order goes to its
ranks, of which there may be one, in a file. What came of it returns in another."""

import contextlib
import os
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sennit.model.frames import Ended, Start, encode
from sennit.system import files, spawning
from sennit.system.slot import look_again

LENT = "/opt/sennit-packages"  # where a container finds those that a Python task cannot do without


class Ranks:
    def __init__(self, state: str, ticket: int) -> None:
        self._state, self._ticket = state, ticket
        self._order, self._ending = (f"{state}/ranks/{ticket:x}.{it}" for it in ("order", "ended"))

    # For the worker

    def prepare(self, root: str, order: Start) -> Start:
        files.make_folder(os.path.dirname(self._order))
        files.remove(self._ending)  # of a job that was requeued
        files.replace(self._order, encode(replace(order, env=None)), 0o600)
        arguments = root, self._state, str(self._ticket)
        command = spawning.module_command(sys.executable, "worker.rank", *arguments)
        if order.container:
            command = spawning.module_command("python3", "worker.rank", *arguments, packages=LENT)
        return replace(order, command=tuple(command))

    def conclude(self, ended: Ended) -> None:
        """A launcher's exit status says little of why, and need not even say that a rank failed."""
        look_again(self._ending)
        try:
            told = msgspec.json.decode(Path(self._ending).read_bytes(), type=Ended)
        except FileNotFoundError, msgspec.DecodeError:
            if ended.succeeded:
                ended.cause, ended.message = "exit", "it exited before its function returned"
        else:
            if ended.succeeded or not told.succeeded:
                ended.result, ended.cause, ended.message = told.result, told.cause, told.message
                ended.exit_code = told.exit_code
        for file in (self._order, self._ending):
            files.remove(file)

    # For the ranks

    def order(self) -> Start:
        look_again(self._order)
        return msgspec.json.decode(Path(self._order).read_bytes(), type=Start)

    def report(self, ended: Ended) -> None:
        """The first failure is the cause of any others."""
        with contextlib.suppress(FileExistsError), open(self._ending, "xb") as file:
            file.write(encode(ended))
