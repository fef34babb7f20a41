"""Saved versions of declared outputs, each under its digest."""

import contextlib
import errno
import os
from typing import NamedTuple

from sennit.model.frames import ABSENT, FOLDER, UNKNOWN, Content
from sennit.model.layout import Layout
from sennit.store import journal
from sennit.system import content, files


class Change(NamedTuple):
    """Save what is in a file, and leave the wanted version there."""

    file: str
    wanted: str


def is_version(digest: str) -> bool:
    return len(digest) == 64


class Versions:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.folder = layout.at("versions")

    def file_of(self, digest: str) -> str:
        return f"{self.folder}/{digest[:2]}/{digest}"

    def has(self, digest: str) -> bool:
        return digest in (ABSENT, FOLDER) or os.path.exists(self.file_of(digest))

    def apply(self, changes: list[Change], known: dict[str, Content]) -> dict[str, Content]:
        """Slow, so not for the engine's loop. Returns what is in each file afterwards."""
        after = {}
        if any(is_version(wanted) for _, wanted in changes):
            # A power cut must not keep a rewrite in place and lose the record that it was due.
            journal.sync(journal.current_file(self._layout.state))
        for file, wanted in sorted(changes, reverse=True):  # a folder's files come first
            path = self._layout.on_disk(file)
            found = content.current(path, known.get(file))
            if is_version(found.digest):
                self._save(path, found.digest, leave=found.digest == wanted)
            if found.digest != wanted:
                self._restore(path, wanted, found.digest)
            signature = content.signature(path)
            after[file] = Content(wanted if " " in signature else signature, signature)
        return after

    def _save(self, path: str, digest: str, leave: bool) -> None:
        saved = self.file_of(digest)
        if os.path.exists(saved) or (os.path.islink(path) and not leave):
            return
        files.make_folder(os.path.dirname(saved))
        if not leave and os.stat(path).st_nlink == 1:  # another link could still change it
            try:
                os.rename(path, saved)
                return
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
        files.copy(path, saved)
        files.sync(saved)

    def _restore(self, path: str, wanted: str, found: str) -> None:
        if found == FOLDER:
            with contextlib.suppress(OSError):  # what else is in it is somebody else's
                os.rmdir(path)
        elif wanted in (ABSENT, FOLDER) and (is_version(found) or os.path.islink(path)):
            files.remove(path)
        if wanted == FOLDER:
            os.makedirs(path, exist_ok=True)
        elif is_version(wanted):
            saved = self.file_of(wanted)
            if content.read_content(saved).digest not in (wanted, UNKNOWN):
                files.remove(saved)
                raise OSError(errno.EIO, "its saved version is damaged", path)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            files.copy(saved, path)
