"""The errors that users see. Each message names the cause and the cure."""

from collections.abc import Iterable
lazy import difflib


class SennitError(Exception):
    """Something that Sennit can explain without a traceback."""

    exit_status = 1


class UsageError(SennitError):
    """Bad input: a workflow, option, parameter or command that cannot be used as it is."""

    exit_status = 2


class RunBusy(UsageError):
    """Another engine owns the run."""


class CostlyRerun(UsageError):
    """Going on would discard much finished work, and nobody has agreed to that."""


class StorageError(SennitError):
    """The run's state cannot be written."""


class Disconnected(SennitError):
    """A host cannot be reached. Its runs go on."""


class Stopped(SennitError):
    """The run was stopped before it finished."""


class TaskFailed(SennitError):
    """Awaiting a node that did not succeed. `path` names the node where the failure began."""

    def __init__(
        self, path: str, message: str, cause: str | None = None, exit_code: int | None = None
    ) -> None:
        Exception.__init__(self, path, message, cause, exit_code)  # OSError would misread them
        self.path = path
        self.message = message
        self.cause = cause
        self.exit_code = exit_code

    def __str__(self) -> str:
        return f"{self.path or 'The workflow'} failed: {self.message}"

    @property
    def notes(self) -> list[str]:
        """The ends of its logs."""
        return getattr(self, "__notes__", [])


class Paused(TaskFailed):
    """The run stopped feeding, since every task was failing."""

    def __str__(self) -> str:
        return self.message


class TimedOut(TaskFailed, TimeoutError):
    """A failure whose cause is `timeout`."""


class MissingInput(TaskFailed, FileNotFoundError):
    """A failure whose cause is `missing-input`."""


def failure(path: str, message: str, cause: str | None, exit_code: int | None = None) -> TaskFailed:
    kind = {"timeout": TimedOut, "missing-input": MissingInput}.get(cause or "", TaskFailed)
    return kind(path, message, cause, exit_code)


def suggest(word: str, choices: Iterable[str], most: int = 1, cutoff: float = 0.6) -> str:
    """A sentence that offers the choices nearest to `word`, or nothing if none is near."""
    near = difflib.get_close_matches(word, list(choices), most, cutoff)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
