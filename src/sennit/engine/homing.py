"""Bringing a merged or moved run's files, and what its records say of them, to their new folder."""

import contextlib
import os
import pickle
from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import PurePath
lazy import shutil

from msgspec.structs import replace

from sennit.core import lineage
from sennit.core.history import History
from sennit.engine.ledger import Ledger
from sennit.flow.canonical import substitute
from sennit.model.errors import UsageError
from sennit.model.layout import Layout, within
from sennit.model.records import Arriving, Entry, Placed, Recipe, Record
from sennit.model.units import some
from sennit.system import content, files

Rename = Callable[[str], str]
_WAITING = "arriving"  # in the state folder


def mover(old: str, new: str) -> Rename:
    """Renames what is within one folder, or flow, to the same place in another."""

    def rename(name: str) -> str:
        if not within(name, old):
            return name
        return "/".join(filter(None, (new, name[len(old) + 1 :] if old else name)))

    return rename


def with_files_moved(entry: Entry, move: Rename) -> Entry:
    def keys(digests: dict[str, str] | None) -> dict[str, str] | None:
        return digests and {move(name): digest for name, digest in digests.items()}

    def recipe(old: Recipe | None) -> Recipe:
        assert old
        streams = old.streams and tuple(name and move(name) for name in old.streams)
        return replace(old, cwd=move(old.cwd), streams=streams)

    spec = entry.spec
    inputs, outputs = tuple(map(move, spec.inputs)), tuple(map(move, spec.outputs))
    attempts = tuple(
        replace(
            it,
            recipe=recipe(it.recipe),
            inputs=it.inputs if spec.kind == "watch" else keys(it.inputs),
            scripts=keys(it.scripts),
            outputs=keys(it.outputs),
        )
        for it in entry.attempts
    )
    spec = replace(spec, recipe=recipe(spec.recipe), inputs=inputs, outputs=outputs)
    return replace(entry, spec=spec, attempts=attempts)


def written_by(entries: Iterable[Entry]) -> set[str]:
    return {file for it in entries for attempt in it.attempts for file in attempt.outputs or ()}


def placements(history: History, theirs: Iterable[Placed], move: Rename) -> list[Placed]:
    """What this run found in a file before it first wrote it stays as it is."""
    return [
        Placed(move(it.file), it.digest, history.placed.get(move(it.file), it).source)
        for it in theirs
    ]


def vacant(
    layout: Layout, origins: Mapping[str, str], outputs: Container[str]
) -> tuple[dict[str, str], list[str]]:
    """Of the files that are to come from these paths, those that are not here, and those that
    are here with other content. An adopted task's output cannot be among the latter."""
    free = {name: it for name, it in origins.items() if not os.path.lexists(layout.on_disk(name))}
    differing = [
        name
        for name, origin in origins.items()
        if name not in free
        if content.read_content(origin).digest != content.read_content(layout.on_disk(name)).digest
    ]
    if clashes := sorted(name for name in differing if name in outputs):
        raise UsageError(
            f"Merging would overwrite {some(clashes)} with other content. Merge --under a flow "
            "that has a folder of its own, or move the file away. Nothing was changed."
        )
    return free, differing


def copy_aside(layout: Layout, origins: Mapping[str, str], top: str) -> dict[str, str]:
    """Copies that nothing sees until the journal says that they are arriving."""
    files.remove_trees([layout.at(_WAITING)])
    waiting = {name: layout.at(_WAITING, name) for name in origins}
    for name, origin in origins.items():
        if _is_folder(origin):
            os.makedirs(waiting[name], exist_ok=True)
        else:
            files.copy_entry(origin, waiting[name], top)
    return {name: layout.relative(path) for name, path in waiting.items()}


def finish_arrival(layout: Layout, ledger: Ledger) -> None:
    """It may be called again after a crash."""
    if not (arriving := ledger.history.arriving):
        return
    ledger.commit()
    for name in sorted(arriving, reverse=True):  # a folder's files come first
        origin, target = layout.on_disk(arriving[name]), layout.on_disk(name)
        if _is_folder(origin):
            os.makedirs(target, exist_ok=True)
            with contextlib.suppress(OSError):  # what else is in it stays
                os.rmdir(origin)
        elif os.path.lexists(origin) and not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.move(origin, target)
    ledger.record(Arriving({}))
    ledger.commit()
    files.remove_trees([layout.at(_WAITING)])


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


class Rehoming:
    """A merged flow turns out to work in this folder. Its records and files follow it there."""

    def __init__(self, layout: Layout, history: History, under: str, folder: str) -> None:
        self._layout, self._history, self._folder = layout, history, folder
        merged = self._merged = history.merges[under]
        self._move = mover(merged.folder, folder)
        self._entries: list[Entry] = []
        self.origins: dict[str, str] = {}  # where each file that is to be moved is now
        if folder != merged.folder:
            self._entries = [
                it
                for it in lineage.subtrees(history.entries, [under])
                if it.attempts and history.merge_of(it.attempts[-1].stamp) == merged.number
            ]
            here = {self._move(it): layout.on_disk(it) for it in merged.files or ()}
            here = {name: path for name, path in here.items() if os.path.lexists(path)}
            self.origins, _ = vacant(layout, here, set(map(self._move, written_by(self._entries))))

    def records(self) -> list[Record]:
        history, move = self._history, self._move
        passes = [it for it in history.passes.values() if it.merge == self._merged.number]
        moved = {it for it in self._merged.files or () if move(it) in self.origins}
        written = written_by(self._entries) | (moved & history.placed.keys())
        return [
            replace(self._merged, folder=self._folder, files=None),
            *(replace(began, home=move(began.home)) for began in passes),
            *(with_files_moved(entry, move) for entry in self._entries),
            *placements(history, (history.placed[it] for it in written), move),
        ]

    def prepare_files(self) -> Arriving:
        """What the merge copied is moved on, and what was there already is copied."""
        layout, was_copied = self._layout, self._merged.files or {}
        names = {name: layout.relative(path) for name, path in self.origins.items()}
        others = {name: self.origins[name] for name, old in names.items() if not was_copied[old]}
        return Arriving(names | copy_aside(layout, others, layout.on_disk(self._merged.folder)))


def relocated(result: bytes, old: str, new: str) -> bytes:
    """Paths into the run directory follow it when it is moved or forked."""

    def move(value: object) -> object:
        if isinstance(value, str | PurePath) and within(str(value), old):
            return type(value)(new + str(value).removeprefix(old))
        return value

    try:
        return pickle.dumps(substitute(pickle.loads(result), move))
    except Exception:  # whoever uses it will say why it cannot be loaded
        return result
