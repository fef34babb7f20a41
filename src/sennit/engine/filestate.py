"""Which version of each file a task should see, and whether its outputs still stand.

One rule covers inputs, outputs and files that are rewritten in place. Before a task starts, each
of its files is as its latest writer among the task's dependencies left it, or else as it was
before the run first wrote it. What somebody else has put in a file is never taken for ours.
"""

import os
from typing import NamedTuple

from sennit.core.history import History, success
from sennit.core.locks import WRITE, FileLocks
from sennit.engine.disk import Disk
from sennit.engine.producers import Producers
from sennit.flow.node import Node
from sennit.flow.pins import why_frozen
from sennit.model.errors import suggest
from sennit.model.frames import ABSENT, FOLDER, UNKNOWN
from sennit.model.layout import folders_above, within
from sennit.model.records import Attempt, Entry, Placed
from sennit.model.states import TASKS
from sennit.store.versions import Change, Versions, is_version
from sennit.system import content, files


class Wanted(NamedTuple):
    digest: str
    writer: Node | None = None


class Plan(NamedTuple):
    """What has to happen before a task can start."""

    inputs: dict[str, str]
    changes: list[Change]
    claims: list[Placed]
    uses: dict[str, str]  # for the file locks
    rebuild: list[tuple[Node, str]]  # producers of files that are gone
    missing: list[str]


class FileState:
    def __init__(
        self, history: History, disk: Disk, producers: Producers, versions: Versions
    ) -> None:
        self._history, self._disk, self._producers, self._versions = (
            history,
            disk,
            producers,
            versions,
        )
        self.locks: FileLocks[Node] = FileLocks()
        self._made: dict[str, list[Node]] = {}  # the writers that have finished in this pass
        self._outputs: dict[Node, dict[str, str]] = {}
        self._below: dict[str, set[str]] = {}
        self._indexed = 0
        self._given_back: set[str] = set()  # retired tasks had rewritten them in place
        self._unfinished = {  # the outputs of attempts that have not succeeded
            name: entry.path
            for entry in history.entries.values()
            if entry.live or (entry.attempts and not success(entry))
            for name in entry.spec.outputs
        }
        self._last_read: dict[str, list[Attempt]] | None = None

    def made(self, node: Node, outputs: dict[str, str]) -> None:
        before = self._outputs.get(node)
        for file in outputs.keys() - before.keys() if before else outputs:
            self._made.setdefault(file, []).append(node)
        self._outputs[node] = before | outputs if before else outputs

    def inputs(self, node: Node, attempt: Attempt) -> dict[str, str]:
        """The digest that each input has for this node, whatever is on disk now."""
        assert node.files
        direct, found = set(node.dependencies), {}
        for name in node.files.inputs:
            versions, seen = self._read_set(node, name, direct), (attempt.inputs or {}).get(name)
            found[name] = _combined(name, versions)
            if seen and found[name] != seen and len(versions) > 1:
                views = self._other_views(node, attempt, versions)
                if any(_combined(name, versions | view) == seen for view in views):
                    found[name] = seen
        self._disk.check()
        return found

    def _other_views(
        self, node: Node, attempt: Attempt, versions: dict[str, Wanted]
    ) -> tuple[dict[str, Wanted], ...]:
        """Taking a task out of the workflow changes no folder that it wrote in. A reader that came
        after it has seen its files, and one that came before it has not."""
        seen, unseen = {}, {}
        for file, wanted in versions.items():
            placed, last = self._history.placed.get(file), self._history.last_writer(file)
            if not placed or placed.source or wanted.writer:
                continue
            if last and last.path not in node.tree.nodes and last.stamp <= attempt.since:
                seen[file] = Wanted(self._disk.digest(file))
            elif not last and wanted.digest == placed.digest:
                unseen[file] = Wanted(ABSENT)
        return seen, unseen, seen | unseen

    def is_gone(self, name: str) -> bool:
        return self._disk.signature(name) == ABSENT

    def retire(self, entry: Entry) -> bool:
        """Without it, an earlier version of a file may be the last. Says if that one is lost."""
        written = [file for attempt in entry.attempts for file in attempt.outputs or ()]
        written += [file for file in entry.spec.outputs if file in self._history.placed]
        read = set(entry.spec.inputs)
        self._given_back.update(it for it in written if read.intersection((it, *folders_above(it))))
        return any(
            self._history.placed[file].digest != last.outputs[file]
            and not self._versions.has(last.outputs[file])
            for file in written
            if (last := self._history.last_writer(file)) and last.outputs
        )

    def broken_outputs(self, attempt: Attempt) -> dict[str, str]:
        """What is in place of each output that is altered or gone. Only last versions count."""
        broken = {}
        for file, digest in (attempt.outputs or {}).items():
            if (
                self._disk.is_known_as(file, digest)
                or self._history.last_writer(file) is not attempt
            ):
                continue
            found = self._disk.digest(file)
            if found == digest:
                continue
            ours = self._is_ours(file, found)
            if not ours and found != ABSENT:
                broken[file] = found
            elif not (ours and self._versions.has(digest)) and not self._was_read(file, attempt):
                broken[file] = ABSENT
        self._disk.check()
        return broken

    def on_disk(self, names: tuple[str, ...]) -> dict[str, str]:
        """The digests of these files, and of those in these folders."""
        every = [file for name in names for file in (name, *self._disk.listing(name, False))]
        found = {file: self._disk.digest(file) for file in every if content.is_recordable(file)}
        self._disk.check()
        return found

    def plan(self, node: Node) -> Plan:
        assert node.files
        plan, direct = Plan({}, [], [], {}, [], []), set(node.dependencies)
        read: dict[str, Wanted] = {}
        for name in node.files.inputs:
            inside = self._read_set(node, name, direct)
            plan.uses[name] = plan.inputs[name] = _combined(name, inside)
            read |= inside
            if plan.inputs[name] == ABSENT and node.kind in TASKS:
                plan.missing.append(name)
        written: dict[str, Wanted] = {}
        for name in node.files.outputs:
            plan.uses[name] = WRITE
            written |= self._write_set(node, name, direct, read)
        for file, wanted in (read | written).items():
            self._plan_file(node, plan, file, wanted, file in read, file in written)
            if file in self._history.placed and wanted.digest != FOLDER:  # also within a folder
                plan.uses.setdefault(file, WRITE if file in written else wanted.digest)
        self._disk.check()
        return plan

    def _plan_file(
        self, node: Node, plan: Plan, file: str, wanted: Wanted, reads: bool, writes: bool
    ) -> None:
        found, digest = self._disk.digest(file), wanted.digest
        if digest != found and not self._versions.has(digest):
            if reads and wanted.writer and not self._history.entries[wanted.writer.path].frozen:
                plan.rebuild.append((wanted.writer, file))
            elif reads and (node.kind in TASKS or wanted.writer):
                plan.missing.append(file)
            digest = found if reads else ABSENT
        # A step replaces its target whole, and a `remove` that kept a copy would free nothing.
        is_step = node.kind == "step"
        if is_step and not reads:
            digest = found
        is_removed = (
            is_step
            and node.work.action in ("move", "remove")
            and bool(node.files and within(file, node.files.outputs[0]))
        )
        to_save = writes and not is_removed and is_version(found) and not self._versions.has(found)
        if digest != found or to_save:
            plan.changes.append(Change(file, digest))
        if (writes or digest != found) and content.is_recordable(file):
            placed = self._history.placed.get(file)
            source = placed.source if placed and wanted.writer else wanted.digest
            plan.claims.append(Placed(file, digest, source))

    def _read_set(self, node: Node, name: str, direct: set[Node]) -> dict[str, Wanted]:
        found = {name: self._wanted(node, name, direct, reads=True)}
        if found[name].digest in (FOLDER, ABSENT):
            for file in {*self._disk.listing(name), *self._written_below(name)}:
                found[file] = self._wanted(node, file, direct, reads=True, alone=False)
        return found

    def _write_set(
        self, node: Node, name: str, direct: set[Node], read: dict[str, Wanted]
    ) -> dict[str, Wanted]:
        found = {name: read.get(name) or self._wanted(node, name, direct, reads=False)}
        placed = self._history.placed.get(name)
        # After an attempt that never reported, all in a folder that the run made is in doubt.
        in_doubt = placed and placed.digest == UNKNOWN and placed.source == ABSENT
        for file in {*self._disk.listing(name, follow_links=False), *self._written_below(name)}:
            if file in read or node.kind == "step":
                found[file] = read.get(file) or self._wanted(node, file, direct, reads=False)
            elif any(
                it is not node and it.files and file in it.files.outputs
                for it in self._producers.writers(file)
            ):
                continue
            elif file in self._history.placed:
                wanted = self._wanted(node, file, direct, reads=False)
                if wanted.writer or not self._belongs_to_another(node, file):
                    found[file] = wanted
            elif in_doubt:
                found[file] = Wanted(ABSENT)
        return found

    def _belongs_to_another(self, node: Node, file: str) -> bool:
        return any(writer is not node for writer in self._made.get(file, ()))

    def _wanted(
        self, node: Node, file: str, direct: set[Node], reads: bool, alone: bool = True
    ) -> Wanted:
        found = self._disk.digest(file)
        placed = self._history.placed.get(file)
        if placed is None:
            return Wanted(found)
        ours = self._is_ours(file, found)
        last = self._history.last_writer(file)
        for writer in reversed(self._made.get(file, ())):
            if writer is not node and (
                writer in direct or self._producers.ancestry.precedes(writer, node)
            ):
                is_edited = not ours and found != ABSENT and last and last.path == writer.path
                return Wanted(found if is_edited else self._outputs[writer][file], writer)
        if not reads:
            return Wanted(placed.source if ours or (found and not placed.source) else found)
        if placed.source:
            return Wanted(placed.source if ours or found == ABSENT else found)
        # The run made this file, but not before this node. In a folder, it is not there yet.
        is_own = ours and node.files and node.files.writes(file)
        is_to_come = not alone and (last or (ours and self._is_fragment(file)))
        return Wanted(ABSENT if is_own or is_to_come else found)

    def _is_fragment(self, file: str) -> bool:
        """Of a task that has yet to succeed."""
        names, entries = (file, *folders_above(file)), self._history.entries
        return bool(self._producers.writers(file)) or any(
            self._unfinished.get(it) in entries for it in names
        )

    def explain_missing(self, node: Node, missing: list[str]) -> str:
        file = missing[0]
        last = self._history.last_writer(file)
        if last and (writer := self._history.entries[last.path]).frozen:
            return f"its input {file} is gone. {why_frozen(writer)}"
        if file in self._history.placed and self._disk.signature(file) != ABSENT:
            return (
                f"the version of {file} that it needs is no longer kept. Put that version back, "
                "or rewind to the task that first wrote the file"
            )
        more = f" (and so are {len(missing) - 1} more)" if len(missing) > 1 else ""
        folder = os.path.dirname(file)
        beside = files.listing(node.tree.layout.on_disk(folder))[:2000]
        known = [*self._producers.declared(), *(os.path.join(folder, it) for it in beside)]
        near = suggest(file, [it for it in known if it != file], cutoff=0.8)
        cure = near or " Supply it, then run again."
        return f"its input {file} is missing{more}, and no task has made it.{cure}"

    def _is_ours(self, file: str, found: str) -> bool:
        placed = self._history.placed
        if file in placed and placed[file].digest == found:
            return True
        return any(
            (name in placed and placed[name].digest == UNKNOWN) or self.locks.is_being_written(name)
            for name in (file, *folders_above(file))
        )

    def _was_read(self, file: str, writer: Attempt) -> bool:
        """An intermediate: a finished task has used it, so it is rebuilt only for another."""
        if self._last_read is None:
            self._last_read = {}
            for reader in filter(None, map(success, self._history.entries.values())):
                for name in reader.inputs or ():
                    self._last_read.setdefault(name, []).append(reader)
        return any(
            reader.since >= writer.stamp and reader.path in self._history.entries
            for name in (file, *folders_above(file))
            for reader in self._last_read.get(name, ())
        )

    def displaced(self) -> dict[str, str]:
        """Last versions that were set aside so that an earlier one could be used."""
        wanted = {}
        for file, writers in self._made.items():
            placed = self._history.placed.get(file)
            if not placed or (
                len(writers) == 1 and placed.digest == self._outputs[writers[0]][file]
            ):
                continue
            last = self._history.last_writer(file)
            if last and last.outputs and placed.digest != last.outputs[file]:
                is_ours = placed.digest == UNKNOWN or self._disk.read_now(file) == placed.digest
                if is_ours and any(it.path == last.path for it in writers):
                    wanted[file] = last.outputs[file]
        for file in self._given_back:
            placed = self._history.placed[file]
            is_unwritten = not self._history.last_writer(file) and not self._producers.writers(file)
            if (
                is_unwritten
                and is_version(placed.source)
                and self._disk.read_now(file) == placed.digest
            ):
                wanted[file] = placed.source
        return {file: digest for file, digest in wanted.items() if self._versions.has(digest)}

    def _written_below(self, folder: str) -> set[str]:
        """Files are only ever added to `placed`, so the index catches up from where it was."""
        placed = self._history.placed
        for file, _ in zip(reversed(placed), range(len(placed) - self._indexed), strict=False):
            for above in folders_above(file):
                self._below.setdefault(above, set()).add(file)
        self._indexed = len(placed)
        return self._below.get(folder, set())


def _combined(name: str, versions: dict[str, Wanted]) -> str:
    """A file's digest, or one for all the files in a folder."""
    if len(versions) == 1:
        return versions[name].digest
    inside = sorted(
        (file.removeprefix(name), wanted.digest)
        for file, wanted in versions.items()
        if wanted.digest not in (ABSENT, FOLDER)
    )
    if any(digest == UNKNOWN for _, digest in inside):
        return UNKNOWN
    return content.digest_of(ascii(inside)) if inside else versions[name].digest
