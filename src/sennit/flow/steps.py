"""The file steps of a flow. Each can safely be done again if a crash hides that it was done."""

import errno
import os
from typing import NamedTuple
lazy import glob
lazy import shutil

from sennit.system import files

LOOKS = ("read", "glob")


class Step(NamedTuple):
    action: str
    source: str  # as the flow wrote it
    target: str = ""
    text: bytes = b""

    def uses(self) -> tuple[list[str], list[str]]:
        """Its inputs and its outputs."""
        source, target = self.source, self.target
        return {
            "read": ([source], []),
            "glob": ([], []),
            "write": ([], [source]),
            "copy": ([source], [target]),
            "move": ([source], [source, target]),
            "link": ([], [target]),
            "remove": ([], [source]),
        }[self.action]

    def perform(self, cwd: str, again: bool) -> str | list[str] | None:
        source = os.path.normpath(os.path.join(cwd, self.source))
        target = os.path.normpath(os.path.join(cwd, self.target)) if self.target else source
        if self.action == "read":
            with open(source, encoding="utf-8-sig") as file:
                return file.read()
        if self.action == "glob":
            return sorted(glob.glob(self.source, root_dir=cwd, recursive=True))
        if self.action == "remove":
            is_folder = os.path.isdir(source) and not os.path.islink(source)
            (shutil.rmtree if is_folder else files.remove)(source)
            return None
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if self.action == "write":
            mode = os.stat(target).st_mode & 0o777 if os.path.exists(target) else 0o666
            files.replace(target, self.text, mode)
        elif self.action == "link":
            draft = files.beside(target)
            way = os.path.relpath(_real(source), os.path.dirname(_real(target)))
            os.symlink(self.source if os.path.isabs(self.source) else way, draft)
            os.replace(draft, target)
        elif self.action == "move" and again and not os.path.lexists(source):
            os.lstat(target)
        elif os.path.isdir(target) and (self.action == "move" or not os.path.isdir(source)):
            if not (again and os.path.isdir(source)):
                raise OSError(errno.EISDIR, "it is a folder; give the full new name", target)
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(source)
        elif self.action == "move":
            shutil.move(source, target)
        elif os.path.isdir(source):
            try:
                shutil.copytree(source, target, copy_function=files.copy, dirs_exist_ok=True)
            except shutil.Error as problems:  # a list of (source, target, reason)
                raise OSError(problems.args[0][0][2]) from None
        else:
            files.copy(source, target)
        return None


def _real(path: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
