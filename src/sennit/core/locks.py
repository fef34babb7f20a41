"""Tasks take turns at a file: one writes it, or any number read the same version."""

from collections.abc import Mapping

WRITE = "write"


class FileLocks[T]:
    def __init__(self) -> None:
        self._uses: dict[str, tuple[str, int]] = {}
        self._holders: dict[T, Mapping[str, str]] = {}
        self._waiting: dict[str, list[T]] = {}

    def acquire(self, task: T, uses: Mapping[str, str]) -> str | None:
        """All the files or none. Returns the one that it must wait for, if there is one."""
        for file, use in uses.items():
            if file in self._uses and (use == WRITE or use != self._uses[file][0]):
                self._waiting.setdefault(file, []).append(task)
                return file
        self.seize(task, uses)
        return None

    def seize(self, task: T, uses: Mapping[str, str]) -> None:
        """For a task that is already running."""
        for file, use in uses.items():
            self._uses[file] = (use, self._uses.get(file, (use, 0))[1] + 1)
        self._holders[task] = uses

    def release(self, task: T) -> list[T]:
        """Returns the tasks that should try again."""
        freed: list[T] = []
        for file in self._holders.pop(task, ()):
            use, count = self._uses.pop(file)
            if count > 1:
                self._uses[file] = (use, count - 1)
            else:
                freed += self._waiting.pop(file, ())
        return freed

    def is_being_written(self, file: str) -> bool:
        return file in self._uses and self._uses[file][0] == WRITE
