"""Telling whether a file has changed: cheaply by its metadata, and surely by its content."""

import os
import stat
from collections.abc import Iterable, Iterator
lazy import hashlib

from sennit.model.frames import ABSENT, FOLDER, UNKNOWN, Content
from sennit.model.layout import STATE_FOLDER

_NOT_DATA = (STATE_FOLDER, "__pycache__")


def digest_of(data: bytes | memoryview | str) -> str:
    whole = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.sha256(whole).hexdigest()


def signature(path: str) -> str:
    """Changes whenever the content may have: the change time also shows a back-dated write."""
    try:
        status = os.stat(path)
    except OSError:
        return ABSENT
    if not stat.S_ISREG(status.st_mode):
        return FOLDER if stat.S_ISDIR(status.st_mode) else "special"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def size_in(signed: str) -> int:
    return int(signed.partition(" ")[0]) if " " in signed else 0


def read_content(path: str) -> Content:
    before = signature(path)
    if " " not in before:  # nothing to read, and reading a pipe would empty it
        return Content(before, before)
    digest, piece = hashlib.sha256(), min(size_in(before) + 4096, 1 << 18)
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            while data := os.read(fd, piece):  # `file_digest` costs more than a small file does
                digest.update(data)
        finally:
            os.close(fd)
    except OSError:
        return Content(UNKNOWN, before)
    return Content(digest.hexdigest() if signature(path) == before else UNKNOWN, before)


def current(path: str, known: Content | None) -> Content:
    """The file is read only if its metadata has moved since it was known."""
    return known if known and known.signature == signature(path) else read_content(path)


def walk(root: str, folder: str, follow_links: bool) -> Iterator[str]:
    """Everything below a folder, named like the folder: relative to `root`, or absolute."""
    pending, seen = [folder], set()
    while pending:
        current = pending.pop()
        where = os.path.join(root, current)
        if os.path.islink(where):
            if not follow_links or os.path.realpath(where) in seen:
                continue
            seen.add(os.path.realpath(where))
        try:
            items = list(os.scandir(where))
        except OSError:
            continue
        for item in items:
            if not item.name.startswith(_NOT_DATA):
                name = os.path.join(current, item.name)
                yield name
                if os.path.isdir(item) if item.is_symlink() else item.is_dir():  # links may loop
                    pending.append(name)


def mark_in(signed: str) -> str:
    """Without the change time, which a new link or mode also moves."""
    return signed.rpartition(" ")[0]


def mark_of_folder(signatures: Iterable[tuple[str, str]]) -> str:
    return digest_of(repr(sorted((file, mark_in(it)) for file, it in signatures if it != FOLDER)))


def mark(root: str, name: str) -> str:
    """Sizes and modification times of a file, or of all in a folder: has it been written to?"""
    signed = signature(os.path.join(root, name))
    if signed != FOLDER:
        return mark_in(signed)
    files = walk(root, name, follow_links=True)
    return mark_of_folder((file, signature(os.path.join(root, file))) for file in files)


def is_recordable(name: str) -> bool:
    """Frames and records are UTF-8, which the name of a file need not be."""
    return name.isascii() or name == name.encode(errors="replace").decode()
