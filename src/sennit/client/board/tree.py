"""A run's tasks in folders, as their paths put them."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from sennit.client import views
from sennit.client.views import View
from sennit.core.history import History
from sennit.model.layout import folders_above
from sennit.model.records import Entry
from sennit.model.states import STATES

PAGE = 200  # rows


class Tree:
    def __init__(self, history: History) -> None:
        self._history = history
        self.tasks = views.only_tasks(history.entries.values())
        self.inside: dict[str, list[Entry]] = defaultdict(list)  # directly
        for entry in self.tasks:
            self.inside[entry.path.rpartition("/")[0]].append(entry)
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)  # at any depth
        self.folders: dict[str, dict[str, None]] = defaultdict(dict)
        for folder, entries in self.inside.items():
            own, chain = Counter([it.state for it in entries]), [folder, *folders_above(folder)]
            for name in chain:
                self.counts[name].update(own)
            for child, parent in itertools.pairwise(chain):
                self.folders[parent][child] = None

    def page(
        self,
        path: str = "",
        search: str = "",
        state: str = "",
        offset: int = 0,
        size: int = PAGE,
        is_flat: bool = False,
    ) -> View:
        """A folder's contents; or with a search or a state, the tasks anywhere in it that fit."""
        folders, tasks = list(self.folders.get(path, ())), self.inside.get(path, [])
        if search or state or is_flat:
            folders, tasks = [], self._fitting(path, search.lower(), state)
        rows = [self._folder(it) for it in folders[offset : offset + size]]
        start = max(0, offset - len(folders))
        rows += (
            View(views.task(self._history, it), counts=None)
            for it in tasks[start : start + size - len(rows)]
        )
        return View(path=path, rows=rows, offset=offset, size=size, total=len(folders) + len(tasks))

    def _fitting(self, path: str, search: str, state: str) -> list[Entry]:
        tasks, prefix = self.tasks, f"{path}/"
        tasks = [it for it in tasks if it.state == state] if state else tasks
        tasks = [it for it in tasks if it.path.startswith(prefix)] if path else tasks
        return [it for it in tasks if search in it.path.lower()] if search else tasks

    def _folder(self, path: str) -> View:
        counts = self.counts[path]
        return View(path=path, state=overall(counts), counts={it: counts[it] for it in STATES})


def overall(states: Iterable[str]) -> str:
    present = set(states)
    order = ("failed", "running", "queued", "blocked", "stopped", "waiting")
    return next((it for it in order if it in present), "done")
