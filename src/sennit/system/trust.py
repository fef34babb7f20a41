"""Refusing what another account could have planted: pickles, settings and scripts all run as us.

A group that may write is taken to have been let in on purpose. Sennit never lets one in itself.
"""

import os
import pwd
import shlex
import stat

from sennit.model.errors import UsageError
from sennit.model.layout import STATE_FOLDER
from sennit.system import files

VARIABLE = "SENNIT_TRUST"  # names of accounts, with commas
EVERYONE = "*"  # for a file system that keeps no owners or permissions


def check(path: str, author: str = "") -> bool:
    """Says whether it exists. The owner of the file `author` is trusted too."""
    for follow_symlinks in (False, True):
        try:
            status = os.stat(path, follow_symlinks=follow_symlinks)
        except FileNotFoundError, NotADirectoryError, PermissionError:
            return False
        owner = status.st_uid
        if not (_trusts(owner) or (os.path.exists(author) and os.stat(author).st_uid == owner)):
            raise _foreign(path, owner)
    if _is_open(status):
        deep = "-R " * stat.S_ISDIR(status.st_mode)
        raise _open(path, f"See that nobody has, then run: chmod {deep}o-w {shlex.quote(path)}")
    return True


def check_folder(folder: str) -> None:
    """Where all may write, as in /tmp, none must be able to replace what we put there."""
    if os.path.isdir(folder) and _is_open(status := os.stat(folder)):
        if not _trusts(status.st_uid):
            raise _foreign(folder, status.st_uid)
        if not status.st_mode & stat.S_ISVTX:
            raise _open(folder, f"Use another folder, or run: chmod o-w {shlex.quote(folder)}")


def check_found(path: str) -> None:
    """For a file that was only come across by its name, in a folder that may be open to all."""
    if os.path.lexists(path) and _is_open(os.stat(os.path.dirname(path) or ".")):
        check(path)


def check_below(root: str, *names: str) -> bool:
    """Each step of the way down. Says whether the last exists."""
    check_folder(root)
    return all(check(os.path.join(root, *names[:depth])) for depth in range(1, len(names) + 1))


def make_below(root: str, *names: str) -> None:
    """It looks again afterwards, since another account may have been quicker."""
    if not check_below(root, *names):
        files.make_folder(os.path.join(root, *names))
        check_below(root, *names)


def check_state(root: str, *names: str) -> bool:
    """Before a run's state is acted on, as opposed to shown."""
    return check_below(root, STATE_FOLDER, *names)


def is_usable(root: str, *names: str) -> bool:
    """For a reader, which passes over the private files of somebody else's state."""
    try:
        path = os.path.join(root, STATE_FOLDER, *names)
        return os.access(path, os.R_OK) and check_state(root, *names)
    except UsageError:
        return False


def _named() -> list[str]:
    return os.environ.get(VARIABLE, "").replace(",", " ").split()


def _name_of(account: int) -> str:
    try:
        return pwd.getpwuid(account).pw_name
    except KeyError:
        return str(account)


def _trusts(account: int) -> bool:
    return account in (0, os.geteuid()) or not {EVERYONE, _name_of(account)}.isdisjoint(_named())


def _is_open(status: os.stat_result) -> bool:
    return bool(status.st_mode & stat.S_IWOTH) and EVERYONE not in _named()


def _foreign(path: str, owner: int) -> UsageError:
    name = _name_of(owner)
    return UsageError(
        f"{path} belongs to {name}, who could use it to run code as you. Work in a folder of "
        f"your own, or if you trust them, set {VARIABLE}={shlex.quote(name)}."
    )


def _open(path: str, cure: str) -> UsageError:
    return UsageError(
        f"Anyone may write to {path}, and could use it to run code as you. {cure}\n"
        f"On a file system that keeps no permissions, set {VARIABLE}='{EVERYONE}'."
    )
