"""Calling a scheduler's programs."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from sennit.sites.schedulers.base import NoAnswer, Reply
from sennit.system import environment


class Caller:
    def __init__(self, timeout: float, folder: str = "/") -> None:
        self._timeout, self._folder = timeout, folder

    def __call__(
        self, argv: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None
    ) -> Reply:
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._folder,
                env={**environment.cleaned(), "PWD": self._folder, **(env or {})},
                errors="replace",
                start_new_session=True,  # Ctrl-C must not cut a submission or a cancel short
            )
        except OSError as error:
            return Reply(127, "", f"{argv[0]}: {error.strerror}")
        with process:
            try:
                stdout, stderr = process.communicate(stdin, self._timeout)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise NoAnswer(f"{argv[0]} did not answer in {self._timeout:g} seconds") from None
        return Reply(process.returncode, stdout, stderr)
