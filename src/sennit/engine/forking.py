"""`fork`: a copy of a run that shares nothing with it, and is rewound."""

import os
import shutil
from collections.abc import Callable, Mapping

lazy import psutil

from sennit.core.history import History
from sennit.engine import copying, rewinding
from sennit.engine.ownership import own
from sennit.model.errors import UsageError
from sennit.model.layout import STATE_FOLDER, Layout, within
from sennit.model.records import Entry, Forked, Param
from sennit.model.states import TASKS
from sennit.store.journal import Journal
from sennit.system import content, files, processes


def fork(
    parent: Layout,
    history: History,
    root: str,
    pattern: str,
    params: Mapping[str, Param],
    check: Callable[[], None],
) -> rewinding.Edit:
    """It is made under another name, and `check` has the last word before it gets its own."""
    refuse_unless_empty(root)
    _refuse_shared_outputs(parent, history)
    edit = rewinding.rewind(parent, history, pattern, params)
    files.make_folder(os.path.dirname(root))
    draft = Layout(_new_draft(root), parent.name)
    try:
        os.mkdir(draft.root, 0o755)
        copying.copy_contents(parent.root, history, draft.root, skip=root)
        files.make_folder(draft.state)
        copying.copy_state(parent, draft)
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


def refuse_unless_empty(root: str) -> None:
    if os.path.lexists(root) and (not os.path.isdir(root) or os.listdir(root)):
        raise UsageError(f"{root} is there already, and not empty. Fork into a new directory.")


def _new_draft(root: str) -> str:
    """A fork to the same place that was killed has left its draft, which may be large."""
    folder, name = os.path.split(root)
    prefix = f"{STATE_FOLDER}-{content.digest_of(name + processes.host())[:12]}-"
    for old in os.listdir(folder):
        if old.startswith(prefix) and not psutil.pid_exists(int(old.removeprefix(prefix))):
            shutil.rmtree(os.path.join(folder, old), ignore_errors=True)
    return os.path.join(folder, f"{prefix}{os.getpid()}")


def _refuse_shared_outputs(parent: Layout, history: History) -> None:
    inside = os.path.realpath(parent.root)
    places = {
        name: entry.path
        for entry in history.entries.values()
        for name in (
            entry.spec.recipe.cwd,
            *map(os.path.dirname, entry.spec.outputs),
            *(
                os.path.dirname(file)
                for it in entry.attempts
                for file in it.outputs or ()
                if file[0] == "/"
            ),
            *_rewritten(entry),
        )
    }
    for name, path in places.items():
        if not within(os.path.realpath(parent.on_disk(name)), inside):
            raise UsageError(
                f"{path} works in {os.path.realpath(parent.on_disk(name))}, outside the run "
                "directory, where a fork would overwrite its parent's files. Only a run that keeps "
                "its outputs inside its directory can be forked."
            )


def _rewritten(entry: Entry) -> set[str]:
    """Any other output that is a link is removed before its task starts."""
    return set(entry.spec.inputs).intersection(
        entry.spec.outputs if entry.spec.kind in TASKS else ()
    )
