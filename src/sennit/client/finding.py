"""Finding a directory's runs, on this machine and on hosts."""

import os
import time

from sennit.client.naming import Folder, layout_of, root_of
from sennit.client.run import Run
from sennit.model.errors import UsageError, suggest
from sennit.model.layout import HOSTS, STATE_FOLDER, UNNAMED, Layout
from sennit.model.units import some
from sennit.store import lease, summary
from sennit.system import files
lazy from sennit.client.remote import run as remote


def runs(dir: Folder = ".") -> list[Run]:
    """The runs in a directory, the latest first."""
    root = root_of(dir)
    found = []
    for name in files.listing(os.path.join(root, STATE_FOLDER)):
        layout = Layout(root, name)
        if (brief := summary.read(layout)) or lease.living_owner(layout.state):
            found.append((brief.began if brief else time.time(), name, Run(layout)))
        elif os.path.exists(layout.at("summary.json")):  # emptied by a power cut
            found.append((0, name, Run(layout)))
    if os.path.isdir(os.path.join(root, HOSTS)):
        found += [(it.visit.began, it.name, it) for it in remote.runs(root)]
    return [run for *_, run in sorted(found, key=lambda it: it[:2], reverse=True)]


def last_host(layout: Layout) -> str:
    """Where the run of that name was last started; empty for this machine."""
    everywhere = runs(layout.root) if os.path.isdir(layout.on_disk(HOSTS)) else []
    return next((run.host or "" for run in everywhere if run.name == layout.name), "")


def attach(dir: Folder = ".", name: str | None = None, *, create: bool = False) -> Run:
    """The latest run in a directory, or the one of that name. `create` is for merging into."""
    found = runs(dir)
    for run in found:
        if name in (None, run.name, run.full_name):
            return run
    if create:
        return Run(layout_of(dir, name or UNNAMED))
    where = "this directory" if dir == "." else dir
    if name is None or not found:
        raise UsageError(
            f"There is no run in {where}. Start one with `sennit run FILE`, or pass --dir."
        )
    names = [run.name for run in found]
    cure = suggest(name, names) or f" It has {some(names, 10)}."
    raise UsageError(f"There is no run {name!r} in {where}.{cure}")
