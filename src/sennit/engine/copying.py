"""What of a run's directory a fork or a merge takes along."""

import os
from collections.abc import Container, Iterator
from typing import Literal

from sennit.core.history import History
from sennit.model.hosts import MIRROR
from sennit.model.layout import STATE_FOLDER, TEMPORARY, Layout, folders_above
from sennit.system import content, files

STORED = ("versions", "blobs", "logs", "merged")  # the parts of the state that records refer to
Kind = Literal["file", "folder", "environment"]


def contents(root: str, history: History, skip: str) -> Iterator[tuple[str, Kind]]:
    """Other runs' directories, such as earlier forks, are left out unless this run uses them."""
    used = {
        folder
        for entry in history.entries.values()
        for name in (entry.spec.recipe.cwd, *entry.spec.inputs, *entry.spec.outputs)
        for folder in (name, *folders_above(name))
    }
    pending = [""]
    while pending:
        folder = pending.pop()
        for item in list(os.scandir(os.path.join(root, folder))):
            name = os.path.join(folder, item.name)
            is_ours = item.name.startswith(STATE_FOLDER) and name not in (MIRROR, TEMPORARY)
            if is_ours or item.path == skip:
                continue
            if not item.is_dir(follow_symlinks=False):
                yield name, "file"
            elif os.path.exists(f"{item.path}/pyvenv.cfg") and name not in used:
                yield name, "environment"  # which works only where it is
            elif name in used or not os.path.isdir(f"{item.path}/{STATE_FOLDER}"):
                yield name, "folder"
                pending.append(name)


def copy_contents(
    root: str, history: History, target: str, skip: str, leave_out: Container[str] = ()
) -> None:
    for name, kind in contents(root, history, skip):
        if kind == "environment":
            os.symlink(f"{root}/{name}", f"{target}/{name}")
        elif kind == "folder":
            os.mkdir(f"{target}/{name}")
        elif name not in leave_out:
            files.copy_entry(f"{root}/{name}", f"{target}/{name}", root)


def copy_state(source: Layout, target: Layout, prefix: str = "") -> None:
    """Saved versions are known by their content, so they need no prefix."""
    for part in STORED:
        for name in content.walk(source.state, part, follow_links=False):
            copy = target.at(name if part == "versions" else prefix + name)
            if os.path.isfile(source.at(name)):
                files.make_folder(os.path.dirname(copy))
                files.copy(source.at(name), copy)
