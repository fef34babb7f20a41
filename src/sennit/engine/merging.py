"""`merge`: adopting another run's finished work, overwriting nothing."""

import os
from collections.abc import Callable

from msgspec.structs import replace

from sennit.core import lineage
from sennit.core.history import History, success
from sennit.model.errors import UsageError
from sennit.model.frames import Ref
from sennit.model.layout import UNNAMED, Layout, folders_above, within
from sennit.model.records import (
    EPOCH,
    Attempt,
    Clock,
    Code,
    Entry,
    Hired,
    Merged,
    Placed,
    Recipe,
    Record,
    Spec,
)
from sennit.model.states import GROUPS
from sennit.model.units import some
from sennit.system import content, files

Rename = Callable[[str], str]


def claim_unnamed(layout: Layout) -> None:
    unnamed = Layout(layout.root, UNNAMED)
    if os.path.exists(unnamed.at("unnamed")) and not os.path.exists(layout.state):
        os.rename(unnamed.state, layout.state)
        files.remove(layout.at("unnamed"))


def mover(old: str, new: str) -> Rename:
    """Renames what is within one folder, or flow, to the same place in another."""

    def rename(name: str) -> str:
        if not within(name, old):
            return name
        return "/".join(filter(None, (new, name[len(old) + 1 :] if old else name)))

    return rename


def _with_files_moved(entry: Entry, move: Rename) -> Entry:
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
            inputs=keys(it.inputs),
            scripts=keys(it.scripts),
            outputs=keys(it.outputs),
        )
        if spec.kind != "watch"
        else replace(it, recipe=recipe(it.recipe))
        for it in entry.attempts
    )
    return replace(
        entry,
        spec=replace(spec, recipe=recipe(spec.recipe), inputs=inputs, outputs=outputs),
        attempts=attempts,
    )


def rehomed(history: History, under: str, folder: str) -> list[Record]:
    """The merged flow turns out to work in this folder. Its records follow it there."""
    merged = history.merges[under]
    records: list[Record] = [replace(merged, folder=folder, copied=None)]
    if folder != merged.folder:
        move = mover(merged.folder, folder)
        entries = [it for it in lineage.subtrees(history.entries, [under]) if it.leeway == "merged"]
        records += [_with_files_moved(entry, move) for entry in entries]
        written = {
            file for it in entries for attempt in it.attempts for file in attempt.outputs or ()
        }
        records += [replace(history.placed[file], file=move(file)) for file in written]
    return records


def move_files(layout: Layout, merged: Merged, folder: str) -> None:
    """What was copied for the flow follows it too. It may be called again after a crash."""
    if folder == merged.folder:
        return
    move = mover(merged.folder, folder)
    moves = {layout.on_disk(it): layout.on_disk(move(it)) for it in merged.copied or ()}
    for source, target in _without_overwriting(
        {it: to for it, to in moves.items() if os.path.lexists(it)}
    ).items():
        os.renames(source, target)


def _without_overwriting(copies: dict[str, str]) -> dict[str, str]:
    """Those still to be made. A file that is there already must be the same."""
    taken = {source: target for source, target in copies.items() if os.path.lexists(target)}
    if clashes := [
        to
        for it, to in taken.items()
        if content.read_content(it).digest != content.read_content(to).digest
    ]:
        raise UsageError(
            f"Merging would overwrite {some(sorted(map(os.path.relpath, clashes)))} with other "
            "content. Merge --under a flow that has a folder of its own, or move the file away."
        )
    return {source: target for source, target in copies.items() if source not in taken}


class Merge:
    """Files are copied first, and do no harm alone. The records then go in as one commit."""

    def __init__(
        self, layout: Layout, history: History, source: Layout, other: History, under: str
    ) -> None:
        self._layout, self._history, self._source, self._other = layout, history, source, other
        self._under, self._epoch = under, history.clock // EPOCH + 1
        inside = layout.relative(source.root)
        known = history.entries.get(under)
        self._in_place = not inside.startswith("/")
        self.folder = inside if self._in_place else known.spec.recipe.cwd if known else under
        self._move = mover("", self.folder)
        self.entries = [
            entry
            for entry in other.entries.values()
            if not entry.shelved
            and (
                entry.spec.kind in GROUPS
                or entry.caught
                or (entry.state == "done" and success(entry))
            )
            and not success(history.entries.get(self._path(entry.path)))
            and not (entry.spec.kind in GROUPS and self._path(entry.path) in history.entries)
        ]
        self.copied: list[str] = []

    def _path(self, path: str) -> str:
        return self._under + path if path.startswith("//") else mover("", self._under)(path)

    def copy_files(self) -> None:
        source, layout = self._source, self._layout
        workflows = {it.workflow for it in self._other.passes.values()} | {"sennit.toml"}
        names = [] if self._in_place else list(content.walk(source.root, "", follow_links=False))
        names = [it for it in names if not within(source.on_disk(it), layout.root)]
        names = [
            it
            for it in names
            if os.path.islink(source.on_disk(it)) or not os.path.isdir(source.on_disk(it))
        ]
        names = [
            it
            for it in names
            if not (it in workflows and os.path.lexists(layout.on_disk(self._move(it))))
        ]
        copies = {source.on_disk(it): layout.on_disk(self._move(it)) for it in names}
        for original, target in _without_overwriting(copies).items():
            files.copy_entry(original, target, source.root)
        self.copied = list(map(self._move, names))
        for part in ("blobs", "logs", "merged", "versions"):
            for name in content.walk(source.state, part, follow_links=False):
                target = layout.at(name if part == "versions" else self._stored(name))
                if os.path.isfile(source.at(name)):
                    files.make_folder(os.path.dirname(target))
                    files.copy(source.at(name), target)

    def _stored(self, name: str) -> str:
        return f"merged/{self._epoch}/{name}"

    def records(self) -> list[Record]:
        other, start = self._other, self._epoch * EPOCH
        stamps = sorted({it.stamp for entry in self.entries for it in entry.attempts})
        renumbered = {stamp: start + number for number, stamp in enumerate(stamps, 1)}
        seeds = {entry.seed for entry in self._history.entries.values()}
        records: list[Record] = [Clock(start + len(stamps))]
        for path in folders_above(self._under):
            if path not in self._history.entries:
                records.append(
                    Entry(path, Spec("flow", path.rpartition("/")[0], 0, Recipe("")), "waiting")
                )
        for entry in self.entries:
            adopted = _with_files_moved(self._renamed(entry), self._move)
            adopted.attempts = tuple(
                self._restamped(it, adopted, renumbered) for it in adopted.attempts[-1:]
            )
            adopted.seed = 0 if entry.seed in seeds else entry.seed
            records.append(adopted)
            for file in (adopted.attempts[0].outputs or ()) if adopted.attempts else ():
                placed = other.placed[mover(self.folder, "")(file)]
                records.append(Placed(file, placed.digest, placed.source))
        records += [Code(*item) for item in other.code.items()]
        records += [
            Hired(it.worker, it.process, gone=True)
            for it in other.workers.values()
            if it.worker not in self._history.workers
        ]
        began = other.latest_pass
        copied = self.copied if self._under and not self._in_place else None
        records.append(
            Merged(
                self._under, self._source.root, self.folder, began.params if began else {}, copied
            )
        )
        return records

    def _renamed(self, entry: Entry) -> Entry:
        spec, path = entry.spec, self._path
        renamed = replace(
            spec,
            parent=path(spec.parent) if entry.path else self._under.rpartition("/")[0],
            after=tuple(map(path, spec.after)),
            producers=tuple(map(path, spec.producers)),
            follows=None if spec.follows is None else path(spec.follows),
        )
        return replace(
            entry,
            path=path(entry.path),
            spec=renamed,
            leeway=entry.leeway or "merged",
            displaced_by="",
        )

    def _restamped(self, attempt: Attempt, entry: Entry, stamps: dict[int, int]) -> Attempt:
        ended, stamp = attempt.ended, stamps[attempt.stamp]
        assert ended
        refs = {
            name: replace(ref, file=self._stored(ref.file))
            for name in ("result", "stdout", "stderr")
            if isinstance(ref := getattr(ended, name), Ref)
        }
        if entry.spec.kind == "watch" and entry.spec.producers:
            made = [
                it
                for it in self._other.entries.values()
                if self._path(it.path) == entry.spec.producers[0]
            ]
            attempt.inputs = (
                {"producer": str(stamps.get(made[0].attempts[-1].stamp))}
                if made and made[0].attempts
                else None
            )
        return replace(
            attempt,
            path=entry.path,
            ticket=stamp,
            since=stamp - 1,
            stamp=stamp,
            ended=replace(ended, **refs),
        )
