"""From the directory and the name that a user gives to a run's place."""

import os

from sennit.model.errors import UsageError
from sennit.model.layout import Layout

Folder = str | os.PathLike[str]


def root_of(dir: Folder) -> str:
    root = os.path.realpath(os.path.expanduser(dir))
    if os.path.exists(root) and not os.path.isdir(root):
        raise UsageError(f"{dir} is a file, and a run needs a directory. Choose another --dir.")
    return root


def layout_of(dir: Folder, name: str) -> Layout:
    if not name or name.startswith(".") or "/" in name or not name.isprintable():
        raise UsageError(
            f"{name!r} cannot name a run. Choose a --name with no slash or leading dot."
        )
    return Layout(root_of(dir), name)
