"""`fork`: a copy of a run that shares nothing with it, and is rewound."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping

from sennit.core.history import History
from sennit.engine import rewinding
from sennit.engine.ownership import own
from sennit.model.errors import UsageError
from sennit.model.layout import STATE_FOLDER, Layout, folders_above, within
from sennit.model.records import Forked, Param
from sennit.store.journal import Journal
from sennit.system import content, files


def fork(
    parent: Layout,
    history: History,
    root: str,
    pattern: str,
    params: Mapping[str, Param],
    check: Callable[[], None],
) -> rewinding.Edit:
    """It is made under another name, and `check` has the last word before it gets its own."""
    if os.path.lexists(root) and (not os.path.isdir(root) or os.listdir(root)):
        raise UsageError(f"{root} is there already, and not empty. Fork into a new directory.")
    _refuse_shared_outputs(parent, history)
    edit = rewinding.rewind(parent, history, pattern, params)
    os.makedirs(os.path.dirname(root), exist_ok=True)
    draft = Layout(files.beside(root), parent.name)
    try:
        os.mkdir(draft.root)
        _copy_run(parent, history, draft, root)
        history.apply([*edit.records, Forked(parent.root)])
        for worker in history.workers.values():
            worker.gone = True
        Journal.create(draft.state, history.snapshot()).close()
        with own(draft, print) as owner:  # which restores the files
            owner.publish("stopped")
        check()
        os.rename(draft.root, root)
    except BaseException:
        shutil.rmtree(draft.root, ignore_errors=True)
        raise
    return edit


def _refuse_shared_outputs(parent: Layout, history: History) -> None:
    inside = os.path.realpath(parent.root)
    places = {
        name: entry.path
        for entry in history.entries.values()
        for name in (entry.spec.recipe.cwd, *map(os.path.dirname, entry.spec.outputs))
    }
    for name, path in places.items():
        if not within(os.path.realpath(parent.on_disk(name)), inside):
            raise UsageError(
                f"{path} works in {os.path.realpath(parent.on_disk(name))}, outside the run "
                "directory, where a fork would overwrite its parent's files. Only a run that keeps "
                "its outputs inside its directory can be forked."
            )


def _copy_run(parent: Layout, history: History, draft: Layout, root: str) -> None:
    used = {
        folder
        for entry in history.entries.values()
        for name in (entry.spec.recipe.cwd, *entry.spec.inputs, *entry.spec.outputs)
        for folder in (name, *folders_above(name))
    }
    for name, is_folder in _contents(parent.root, "", used, root):
        if is_folder and os.path.exists(parent.on_disk(f"{name}/pyvenv.cfg")):
            os.symlink(parent.on_disk(name), draft.on_disk(name))  # it works only where it is
        elif is_folder:
            os.mkdir(draft.on_disk(name))
        else:
            files.copy_entry(parent.on_disk(name), draft.on_disk(name), parent.root)
    files.make_folder(draft.state)
    for part in ("blobs", "logs", "merged", "versions"):
        for name in content.walk(parent.state, part, follow_links=False):
            if os.path.isfile(parent.at(name)):
                files.make_folder(os.path.dirname(draft.at(name)))
                files.copy(parent.at(name), draft.at(name))


def _contents(top: str, folder: str, used: set[str], skip: str) -> Iterator[tuple[str, bool]]:
    """Other runs' directories, such as earlier forks, are left out unless this run uses them."""
    for item in os.scandir(os.path.join(top, folder)):
        name, is_folder = os.path.join(folder, item.name), item.is_dir(follow_symlinks=False)
        is_run = is_folder and name not in used and os.path.isdir(f"{item.path}/{STATE_FOLDER}")
        if not (item.name.startswith(STATE_FOLDER) or item.path == skip or is_run):
            yield name, is_folder
            if is_folder and not os.path.exists(f"{item.path}/pyvenv.cfg"):
                yield from _contents(top, name, used, skip)
