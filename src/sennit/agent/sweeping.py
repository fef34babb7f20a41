"""Freeing an agent's disk."""

import os
import time
from collections.abc import Collection

from sennit.agent import ordering, reports
from sennit.agent.home import Home, folder_name
from sennit.store import lease
from sennit.system import files

UNUSED = 3600.0  # seconds after which a checkout that no tick needs is removed


def _is_older(path: str, seconds: float) -> bool:
    return time.time() - os.lstat(path).st_mtime > seconds


def sweep(home: Home, atoms: Collection[str], commits: Collection[str], keep: float | None) -> None:
    """Spares these atoms and commits. Without `keep`, no atom's folder is removed."""
    spared = set(map(folder_name, atoms))
    for name in files.listing(home.at("engines")):
        if name.rpartition(".")[0] not in spared and _is_older(
            file := home.at("engines", name), 60
        ):
            files.remove(file)
    for name in set(files.listing(home.at("code"))).difference(commits):
        if _is_older(folder := home.at("code", name), UNUSED):
            _remove(folder)
    if keep is not None:
        _expire(home, spared, keep)
    files.sync(home.at("facts"))


def _expire(home: Home, spared: set[str], keep: float) -> None:
    for name in set(files.listing(home.atoms)) - spared:
        folder = os.path.join(home.atoms, name)
        if os.path.isdir(folder) and (order := reports.origin_of(folder)):  # so it is ours
            state = ordering.layout_of(folder, order).state
            last_used = state if os.path.isdir(state) else folder
            if _is_older(last_used, keep) and not lease.living_owner(state):
                _remove(folder)


def _remove(folder: str) -> None:
    """Half a folder must not be taken for a whole one."""
    os.rename(folder, doomed := files.beside(folder))
    files.remove_trees([doomed])
