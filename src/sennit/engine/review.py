"""What a pass discards: the guard before a costly rerun, and the retirement of nodes.

Once everything that stands has been replayed, each recorded task that has not been is doomed: it
is stale, retired, or behind a task that must run first. So the guard needs no plan of its own.
"""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from sennit.core import lineage
from sennit.core.history import success
from sennit.engine.ledger import Ledger
from sennit.flow.node import Node
from sennit.flow.tree import Tree
from sennit.model.launch import Launch
from sennit.model.records import Attempt, Discarded, Entry, Retired
from sennit.model.states import GROUPS, TASKS
from sennit.model.units import format_duration, plural

MOST_LISTED = 20


class Review:
    def __init__(
        self, tree: Tree, ledger: Ledger, launch: Launch, confirm: Callable[[str], None]
    ) -> None:
        """`confirm` returns if the user agrees, and raises if not."""
        self._tree, self._ledger, self._history = tree, ledger, ledger.history
        self._launch, self._confirm = launch, confirm
        self._children: dict[str, dict[str, int]] = {}  # as recorded, with their positions
        self.standing: dict[str, Attempt] = {}  # finished, and not yet replayed
        for path, entry in self._history.entries.items():
            if path:
                self._children.setdefault(entry.spec.parent, {})[path] = entry.spec.position
            if not (entry.discarded or entry.shelved) and (last := success(entry)):
                self.standing[path] = last
        self._by_position: dict[str, dict[int, str]] = {}
        self._changes: dict[Node, str] = {}
        self._retiring: list[str] = []
        self._is_edited = False  # some of the changes are tasks that are new or stale
        self._downstream: lineage.Downstream | None = None
        self.has_records = bool(self._children)
        self.retired: list[Entry] = []

    def will_run(self, node: Node, reason: str) -> None:
        is_edit = node.path in self.standing or node.path not in self._history.entries
        if is_edit or self.standing:
            self._changes[node] = reason
            self._is_edited |= is_edit

    @property
    def is_pending(self) -> bool:
        """Nothing may start, or be stored, until `conclude` has been through the changes."""
        return bool(self._changes or self.retiring())

    @property
    def needs_whole_replay(self) -> bool:
        return bool(self.standing)

    def conclude(self) -> list[Attempt]:
        """Returns the running attempts that must now be cancelled."""
        entries, keep = self._history.entries, self._launch.keep
        self.retiring()
        if self.standing:
            self._guard(set(self._retiring))
        gone = [entries[path] for path in self._retiring if path in entries]
        unwanted = [entry.live for entry in gone if entry.live]
        self.retired += gone
        shelved = [it for it in gone if keep and (success(it) or it.spec.kind in GROUPS)]
        self._ledger.record_all([replace(it, shelved=True) for it in shelved])
        if retired := list(set(self._retiring).difference(it.path for it in shelved)):
            self._ledger.record(Retired(retired))
        unwanted += self._displace()
        self._changes, self._retiring, self._is_edited = {}, [], False
        return unwanted

    def retiring(self) -> list[str]:
        self._find_retired()
        return self._retiring

    def doomed(self) -> list[str]:
        return [path for path in self.standing if path in self._history.entries]

    def _guard(self, retiring: set[str]) -> None:
        entries = self._history.entries
        self._downstream = self._downstream or lineage.Downstream(entries)
        certain = self._downstream.of(node.path for node in self._changes) | retiring
        if self._is_edited and not (self._launch.only or self._launch.until):
            certain |= self.standing.keys() - self._behind_sleepers()
        # The others are only out of reach for now, and are counted if their turn comes.
        doomed = [path for path in certain if path in self.standing and path in entries]
        if self._launch.keep:
            doomed = [path for path in doomed if path not in retiring]
        work = {
            path: last.ended.seconds
            for path in doomed
            if entries[path].spec.kind in TASKS and (last := success(entries[path])) and last.ended
        }
        if sum(work.values()) > self._launch.ask_above and not self._launch.redo:
            self._confirm(self._describe(work, retiring))
        for path in (*doomed, *retiring):
            self.standing.pop(path, None)
        if behind := [path for path in doomed if path not in retiring]:
            self._ledger.record(Discarded(behind))

    def _behind_sleepers(self) -> set[str]:
        """What a flow has yet to add because it waits for a timer, and all that follows that."""
        entries, running = self._history.entries, self._tree.running
        asleep = [it.path for it in running if it.flow and not it.flow.awaiting]
        if not asleep:
            return set()
        inside = (it.path for it in lineage.subtrees(entries, asleep))
        return lineage.Downstream(entries).of(it for it in inside if it not in self._tree.nodes)

    def _describe(self, work: dict[str, float], retiring: set[str]) -> str:
        reasons = {node.path: reason for node, reason in self._changes.items()}
        reasons |= dict.fromkeys(retiring, "the workflow no longer adds it")
        paths = sorted(work, key=lambda path: (path not in reasons, -work[path]))
        lines = [
            f"  {path} ({format_duration(work[path])}): "
            + (reasons.get(path) or "it follows a task that must run, or is no longer added")
            for path in paths[:MOST_LISTED]
        ]
        if len(paths) > MOST_LISTED:
            lines.append(f"  and {len(paths) - MOST_LISTED:,} more, which --dry-run lists")
        total = format_duration(sum(work.values()))
        return "\n".join(
            [
                f"This would discard {total} of finished work, in {plural(len(work), 'task')}:",
                *lines,
            ]
        )

    def _find_retired(self) -> None:
        """A flow that has returned adds no more. But with `--only` it used old results."""
        for flow in self._tree.complete if self.has_records and not self._launch.only else ():
            assert flow.flow
            once_flows = [
                it for it in flow.flow.children if it.path in self._children and not it.flow
            ]
            for parent in (flow, *once_flows):
                self._retiring += self._not_added(parent.path)
        self._tree.complete.clear()

    def _not_added(self, parent: str) -> Iterator[str]:
        for path in self._children.get(parent, ()):
            entry = self._history.entries.get(path)
            if path not in self._tree.nodes and entry and not entry.shelved:
                yield path
                yield from self._not_added(path)

    def _displace(self) -> Iterator[Attempt]:
        """An edit gives an unnamed task a new path. The old one must not run beside it, nor be
        trusted if the edit is undone before a flow gets far enough to retire it."""
        entries, nodes = self._history.entries, self._tree.nodes
        unreached = [it for it in self._history.live.values() if it.path not in nodes]
        writing = {
            file: it
            for it in unreached
            if it.path in entries
            for file in entries[it.path].spec.outputs
        }
        for node in self._changes:
            if node.files and writing:
                yield from (writing[file] for file in node.files.outputs if file in writing)
            if node.path in entries or node.parent.path not in self._children:
                continue
            old = entries.get(self._recorded_at(node.parent.path, node.position))
            if old and old.path not in nodes and lineage.are_namesakes(old.path, node.path):
                self._ledger.record(replace(old, displaced_by=node.path))
                yield from filter(None, [old.live])

    def _recorded_at(self, parent: str, position: int) -> str:
        if parent not in self._by_position:
            children = self._children[parent].items()
            self._by_position[parent] = {
                place: path for path, place in children if "//" not in path
            }
        return self._by_position[parent].get(position, "/")
