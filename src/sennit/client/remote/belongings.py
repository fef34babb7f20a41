"""What on this machine belongs to a run: its code, and the files in its directory."""

import os
import re
from collections import deque
from collections.abc import Iterator

from sennit.flow.sources import Source
from sennit.model.errors import SennitError
from sennit.model.hosts import MIRROR, path_on_client
from sennit.model.layout import STATE_FOLDER, within
from sennit.system import content

MOST_LISTED = 500_000  # names; the folders that are left are asked about when they are needed
LARGEST_SCRIPT = 1 << 22
_SCRIPT = re.compile(r".*\.(py|(ba|z|t?c)?sh|[Rr]|pl|pm|rb|jl|m|awk|lua|tcl|js|gp|xml)")
_NOT_DATA = {".git", ".hg", ".svn", "node_modules"}
_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}


def code_of(workflow: str, root: str) -> tuple[list[str], list[str]]:
    """The files to send, and the folders in which the workflow's imports are found.

    The workflow is read and not run, since it may import what only the host has.
    """
    home = os.path.dirname(workflow)
    given = os.environ.get("PYTHONPATH", "").split(":")
    search = [home, *map(os.path.abspath, filter(None, given))]
    pending = [workflow] if os.path.isfile(workflow) else []
    found = dict.fromkeys(pending)
    while pending:
        with open(file := pending.pop(), "rb") as opened:
            text = opened.read()
        used = list(_scripts_named(text, [root, home, os.path.dirname(file)]))
        if file.endswith(".py") or b"python" in text.partition(b"\n")[0]:
            source = Source(file, text)
            search += map(os.path.normpath, source.added_folders(os.getcwd()))
            used += source.imported_files([os.path.dirname(file), *search])
        pending += (it for it in dict.fromkeys(used) if it not in found)
        found.update(dict.fromkeys(used))
    settings = filter(os.path.isfile, (f"{it}/sennit.toml" for it in (home, root)))
    is_package = {os.path.dirname(it) for it in found}
    used_folders = [it for it in search if any(within(other, it) for other in is_package)]
    return list(found | dict.fromkeys(settings)), list(dict.fromkeys(used_folders))


def _scripts_named(text: bytes, starts: list[str]) -> Iterator[str]:
    """Any word may be a script, or a folder that one is in. A compiled program is never sent."""
    words = {os.fsdecode(it) for it in re.findall(rb"[\w./+\x80-\xff-]{1,255}", text)}
    words = {os.path.normpath(it.lstrip("/")) for it in words}
    by_first: dict[str, list[str]] = {}
    for word in words:
        by_first.setdefault(word.partition("/")[0], []).append(word)

    def named_in(folder: str) -> list[str]:
        names = by_first.keys() & {"..", *_names_in(folder)}
        return [os.path.normpath(f"{folder}/{it}") for name in names for it in by_first[name]]

    near = {path for folder in set(starts) for path in named_in(folder)}
    below = {path for folder in filter(os.path.isdir, near) for path in named_in(folder)}
    return filter(_is_script, sorted(near | below))


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.access(folder, os.R_OK) else []


def _is_script(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    if os.path.getsize(path) > LARGEST_SCRIPT or _is_installed(path):
        return False
    with open(path, "rb") as file:
        beginning = file.read(1024)
    return b"\0" not in beginning and bool(beginning[:2] == b"#!" or _SCRIPT.fullmatch(path))


def _is_installed(program: str) -> bool:
    prefix = os.path.dirname(os.path.dirname(program))
    return any(os.path.exists(f"{prefix}/{it}") for it in _ENVIRONMENT)


def listing(root: str) -> tuple[list[str], list[str]]:
    """The names in the run directory, and the folders that were not gone into."""
    names, unlisted, pending, seen = list[str](), list[str](), deque([""]), {root}
    while pending:
        folder = pending.popleft()
        try:
            items = list(os.scandir(f"{root}/{folder}")) if len(names) < MOST_LISTED else None
        except OSError:
            items = None
        if items is None or (folder and not _ENVIRONMENT.isdisjoint(it.name for it in items)):
            unlisted.append(folder)
            continue
        names += [folder] if folder else []
        for item in items:
            name = f"{folder}/{item.name}" if folder else item.name
            if item.name.startswith((STATE_FOLDER, "__pycache__")):
                continue
            if not (os.path.isdir(item) if item.is_symlink() else item.is_dir()):
                names += [name] if os.path.isfile(item) else []
            elif item.name in _NOT_DATA or (item.is_symlink() and os.path.realpath(item) in seen):
                unlisted.append(name)
            else:
                seen.update([os.path.realpath(item)] if item.is_symlink() else [])
                pending.append(name)
    return names, unlisted


def expanded(name: str, root: str) -> list[str]:
    """A file, or a folder with all that is in it."""
    path = path_on_client(name, root)
    if not os.path.isdir(path):
        return [name] if os.path.isfile(path) else []
    inside = content.walk(path, "", follow_links=True)
    return [name, *(f"{name}/{it}".lstrip("/") for it in inside)]


def check_name(name: str) -> None:
    """Of a file that a host asks for or offers. Its account is not given the run of this one."""
    parts = name.split("/")[name.startswith(MIRROR + "/") :]
    if any(it in ("", ".", "..") or it.startswith(STATE_FOLDER) for it in parts):
        raise SennitError(f"The host named the file {name!r}, which is no file of a run.")


def is_private(name: str, allowed: list[str]) -> bool:
    """Hidden paths outside the run directory hold keys and start-up files."""
    nearest = max((it for it in allowed if within(name, it)), key=len, default=MIRROR)
    return within(name, MIRROR) and "/." in name.removeprefix(nearest)
