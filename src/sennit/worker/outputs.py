"""A task's files, looked at before it starts and after it ends."""

import os
from collections.abc import Iterable, Mapping

from sennit.model.frames import ABSENT, FOLDER, Content, Ended, Files
from sennit.system import content


def signatures(root: str, outputs: Iterable[str]) -> dict[str, str]:
    """Of the outputs, and of everything in those that are folders."""
    found = {}
    for output in outputs:
        found[output] = content.signature(os.path.join(root, output))
        if found[output] == FOLDER:
            for file in content.walk(root, output, follow_links=False):
                found[file] = content.signature(os.path.join(root, file))
    return found


def changed_since_assigned(root: str, files: Files) -> bool:
    return any(content.mark(root, name) != mark for name, mark in files.watched.items())


class Inspection:
    """Finds what one attempt wrote. In a folder, files that it left alone are not its own."""

    def __init__(self, root: str, files: Files) -> None:
        self._root, self._files = root, files
        self._before = signatures(root, files.outputs)
        self._after: dict[str, str] = {}
        self.written: list[str] = []

    def look(self, ended: Ended) -> int:
        """Find what was written, and return how many bytes there are to hash."""
        files, before = self._files, self._before
        after = self._after = dict.fromkeys(before, ABSENT) | signatures(self._root, files.outputs)
        declared = set(files.outputs)
        self.written = [
            file for file in after if file in declared or after[file] != before.get(file, ABSENT)
        ]
        ended.changed = tuple(
            name
            for name, mark in files.watched.items()
            if name not in files.rewritten and content.mark(self._root, name) != mark
        )
        return sum(content.size_in(after[file]) for file in self.written)

    def require_outputs(self, ended: Ended, among: Iterable[str] | None = None) -> None:
        files, before, after = self._files, self._before, self._after
        for output in (files.outputs if among is None else among) if ended.succeeded else ():
            is_file = " " in after[output]
            if after[output] == ABSENT:
                ended.cause = "missing-output"
                ended.message = f"it did not write its output {output}"
            elif is_file and after[output] == before[output] and output not in files.rewritten:
                ended.cause = "missing-output"
                ended.message = (
                    f"it did not write its output {output}, which was there before it started. "
                    "If it may leave the file as it is, list the file in `inputs` too"
                )

    def hash(self, ended: Ended, known: Mapping[str, Content] = {}) -> None:
        ended.outputs = {
            file: known.get(file) or content.read_content(os.path.join(self._root, file))
            for file in (*self.written, *known)
            if content.is_recordable(file)
        }
