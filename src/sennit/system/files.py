"""Writing and copying files so that a crash leaves nothing partial under a final name."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Callable
lazy import fcntl
lazy import shutil

FULL = (errno.ENOSPC, errno.EDQUOT)
_FICLONE = 0x40049409


def make_folder(path: str) -> None:
    """Nobody else may write in a run's state, whatever the umask: it holds pickles."""
    if not os.path.isdir(path):
        make_folder(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o755)


def open_to_append(path: str, mode: int = 0o644) -> int:
    make_folder(os.path.dirname(path))
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, mode)


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def flush(fd: int) -> None:
    """Let other hosts see what is in a file that stays open. NFS sends it at each close."""
    os.close(os.dup(fd))


def beside(path: str) -> str:
    """A temporary name from which a rename to `path` is atomic."""
    return os.path.join(os.path.dirname(path), f".sennit-{os.urandom(6).hex()}")


def replace(path: str, data: bytes, mode: int = 0o644) -> None:
    draft = beside(path)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except BaseException:
        remove(draft)
        raise


def copy(source: str, target: str) -> None:
    """An independent copy, which shares blocks where the file system can."""
    draft = beside(target)
    try:
        try:
            if sys.platform != "linux":
                raise OSError(errno.ENOTSUP, "no reflinks")
            with open(source, "rb") as original, open(draft, "wb") as clone:
                fcntl.ioctl(clone, _FICLONE, original.fileno())
        except OSError:
            shutil.copyfile(source, draft)
        shutil.copystat(source, draft)
        os.replace(draft, target)
    except BaseException:
        remove(draft)
        raise


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def remove_trees(folders: list[str]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def listing(folder: str) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except FileNotFoundError, NotADirectoryError:
        return []


def sync(path: str) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def once_there_is_room[T](write: Callable[[], T]) -> T:
    """A worker holds on to finished work while the disk is full, rather than lose it."""
    while True:
        try:
            return write()
        except OSError as error:
            if error.errno not in FULL:
                raise
            time.sleep(0.5)


def copy_entry(source: str, target: str, old_top: str) -> None:
    """Copy a file or link from one tree into another. No link leads back into the old tree."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.islink(source):
        way = os.readlink(source)
        end = os.path.normpath(os.path.join(os.path.dirname(source), way))
        if (end + "/").startswith(old_top + "/"):
            way = os.path.relpath(end, os.path.dirname(source)) if os.path.isabs(way) else way
        else:
            way = end
        os.symlink(way, target)
    elif os.path.isfile(source):
        copy(source, target)
