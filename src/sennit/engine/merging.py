"""`merge`: adopting another run's finished work, overwriting nothing.

The other run's passes are renumbered to follow this run's, so what stood there stands here, and
what was stale there is stale here.
"""

import os

from msgspec.structs import replace

from sennit.core import lineage
from sennit.core.history import History, success
from sennit.engine import copying, homing
from sennit.engine.homing import mover
from sennit.model import records as r
from sennit.model.frames import Ref
from sennit.model.layout import STREAMS, UNNAMED, Layout, folders_above
from sennit.model.records import EPOCH, Attempt, Entry
from sennit.model.states import GROUPS, TASKS
from sennit.system import blobs, files
lazy from sennit.engine.ownership import own

_UNCLAIMED = "unnamed"  # in the state folder of a run that no workflow has claimed


def leave_unclaimed(layout: Layout, history: History) -> None:
    if layout.name == UNNAMED and not history.latest_pass:
        files.replace(layout.at(_UNCLAIMED), b"")


def claimable(layout: Layout) -> Layout:
    """The run that a workflow of this name would go on from."""
    unnamed = Layout(layout.root, UNNAMED)
    is_free = os.path.exists(unnamed.at(_UNCLAIMED)) and not os.path.exists(layout.state)
    return unnamed if is_free else layout


def claim_unnamed(layout: Layout) -> None:
    if (unnamed := claimable(layout)) != layout:
        with own(unnamed, print) as owner:  # files that are on their way are known by its name
            homing.finish_arrival(unnamed, owner.ledger)
        os.rename(unnamed.state, layout.state)
        files.remove(layout.at(_UNCLAIMED))


class Merge:
    """Files are copied out of sight first. The records then go in as one commit."""

    def __init__(
        self, layout: Layout, history: History, source: Layout, other: History, under: str
    ) -> None:
        self._layout, self._history, self._source, self._other = layout, history, source, other
        self._under, self._number = under, history.clock // EPOCH + 1
        self._shift = self._number * EPOCH
        self.folder = self._likely_folder()
        self._move = mover("", self.folder)
        self._path = mover("", under)
        theirs = {path: self._adapted(it) for path, it in other.entries.items() if not it.shelved}
        done_here = {path for path, it in theirs.items() if success(history.entries.get(it.path))}
        differing = [
            path for path in done_here if not self._agrees(other.entries[path], theirs[path])
        ]
        tainted = lineage.Downstream(other.entries).of(differing)
        # What follows from a task that has another result here would be stale.
        self.left = [
            it.path
            for path, it in theirs.items()
            if _is_finished(it) and path in tainted and it.spec.kind in TASKS
        ]
        self._adopted = {
            path: it
            for path, it in theirs.items()
            if (it.spec.kind in GROUPS and it.path not in history.entries)
            or (_is_finished(it) and path not in done_here and path not in tainted)
        }
        self.entries = list(self._adopted.values())
        self._written = homing.written_by(other.entries[path] for path in self._adopted)
        self.copied: dict[str, str] = {}
        self.differing: list[str] = []  # files that stay as they are here
        self._files: dict[str, bool] = {}

    def _likely_folder(self) -> str:
        known, inside = (
            self._history.entries.get(self._under),
            self._layout.relative(self._source.root),
        )
        if not self._under or (known and known.spec.recipe.what):
            return known.spec.recipe.cwd if known else ""
        return self._under if inside.startswith("/") else inside

    def _agrees(self, theirs: Entry, adapted: Entry) -> bool:
        """Did the two runs do the same, and get the same?"""
        here, there = success(self._history.entries[adapted.path]), success(theirs)
        if not (here and here.ended and there and there.ended):
            return False
        moved = adapted.attempts[-1]
        results = (
            blobs.read(self._layout.state, here.ended.result),
            blobs.read(self._source.state, there.ended.result),
        )
        made = [(it.recipe, it.inputs, it.scripts, it.outputs) for it in (here, moved)]
        return theirs.spec.kind == "watch" or (made[0] == made[1] and results[0] == results[1])

    def copy_files(self) -> None:
        """What a task that is not adopted has made is left out."""
        source, layout, placed = self._source, self._layout, self._other.placed
        origins = {
            self._move(name): source.on_disk(name)
            for name, kind in copying.contents(source.root, self._other, layout.root)
            if kind != "environment" and name != "sennit.toml" and ".git" not in name.split("/")
            if name not in placed or placed[name].source or name in self._written
        }
        if self.folder:
            origins[self.folder] = source.root
        in_place = source.root == os.path.normpath(layout.on_disk(self.folder))
        if not in_place:
            free, self.differing = homing.vacant(layout, origins, homing.written_by(self.entries))
            self.copied = homing.copy_aside(layout, free, source.root)
        self._files = {name: name in self.copied for name in origins.keys() - set(self.differing)}
        copying.copy_state(source, layout, self._stored(""))

    def records(self) -> list[r.Record]:
        history, other, under = self._history, self._other, self._under
        began = other.latest_pass
        written = self._written | {it for it in other.placed if self._move(it) in self.copied}
        earlier = history.merges.get(under)
        params = (began.params if began else {}) | (earlier.params if earlier else {})
        return [
            *(
                replace(
                    it, epoch=it.epoch + self._number, merge=self._number, home=self._move(it.home)
                )
                for it in other.passes.values()
            ),
            r.Clock(other.clock + self._shift),
            *(
                Entry(path, r.Spec("flow", path.rpartition("/")[0], 0, r.Recipe("")), "waiting")
                for path in folders_above(under)
                if path not in history.entries
            ),
            *self._with_unique_seeds(),
            *homing.placements(history, (other.placed[it] for it in written), self._move),
            *(r.Code(*item) for item in other.code.items()),
            *(r.Aliased(*map(self._path, item)) for item in other.aliases.items()),
            *(
                replace(it, gone=True)
                for it in other.workers.values()
                if it.worker not in history.workers
            ),
            # With no workflow of its own yet, it goes on as the other run would have.
            *(
                []
                if under or history.latest_pass
                else [r.Remembered(other.remembered | history.remembered)]
            ),
            r.Merged(under, self._number, self.folder, params, self._files if under else None),
            r.Arriving(self.copied),
        ]

    def _with_unique_seeds(self) -> list[Entry]:
        seeds = {entry.seed for entry in self._history.entries.values()}
        return [replace(it, seed=0) if it.seed in seeds else it for it in self.entries]

    def _stored(self, name: str) -> str:
        return f"merged/{self._number}/{name}"

    def _adapted(self, entry: Entry) -> Entry:
        def path(old: str) -> str:  # a join at the top begins with a slash
            return self._under + old if old.startswith("//") else self._path(old)

        spec = entry.spec
        spec = replace(
            spec,
            parent=path(spec.parent) if entry.path else self._under.rpartition("/")[0],
            after=tuple(map(path, spec.after)),
            producers=tuple(map(path, spec.producers)),
            follows=None if spec.follows is None else path(spec.follows),
        )
        renamed = replace(
            entry,
            path=path(entry.path),
            spec=spec,
            attempts=tuple(self._shifted(it, path(entry.path), spec) for it in entry.attempts),
            leeway=entry.leeway or "merged",
            displaced_by=entry.displaced_by and path(entry.displaced_by),
        )
        return homing.with_files_moved(renamed, self._move)

    def _shifted(self, attempt: Attempt, path: str, spec: r.Spec) -> Attempt:
        ended, shift, inputs = attempt.ended, self._shift, attempt.inputs
        assert ended
        refs = {
            name: replace(ref, file=self._stored(ref.file))
            for name in ("result", *STREAMS)
            if isinstance(ref := getattr(ended, name), Ref)
        }
        if spec.kind == "watch" and inputs and inputs["producer"].isdigit():
            inputs = {"producer": str(int(inputs["producer"]) + shift)}
        return replace(
            attempt,
            path=path,
            ticket=attempt.ticket + shift,
            since=attempt.since + shift,
            stamp=attempt.stamp + shift,
            inputs=inputs,
            ended=replace(ended, **refs),
        )


def _is_finished(entry: Entry) -> bool:
    return entry.caught or (entry.state == "done" and bool(success(entry)))
