"""Does a task's recorded attempt still stand?"""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from sennit.core.staleness import file_change, newer_dependency, recipe_change
from sennit.engine.filestate import FileState
from sennit.engine.ledger import Ledger
from sennit.flow.node import Node
from sennit.flow.scripts import Scripts
from sennit.flow.tree import Tree
from sennit.model.frames import ABSENT, Content, Ref
from sennit.model.records import Attempt, Entry, Placed
from sennit.model.states import TASKS
from sennit.system import blobs

# "edit": the user may accept it. "order": a dependency finished before this start, which the user
# may accept too. "fact": the result is no use whatever the user says. "addition": never a reason.
Change = tuple[Literal["edit", "order", "fact", "addition"], str]
_OVERLOOKED = {
    "": {"addition"},
    "merged": {"addition", "order"},
    "pinned": {"addition", "order", "edit"},
}


class Judge:
    def __init__(
        self, tree: Tree, ledger: Ledger, files: FileState, version: str, born: int
    ) -> None:
        self._tree, self._ledger, self._history, self._files = tree, ledger, ledger.history, files
        self._version = version
        self._born = born  # the stamp at which this engine started
        self.scripts = Scripts(tree.layout.root)
        self.keep = False
        self.kept = 0

    def reason_to_rerun(self, node: Node, entry: Entry, attempt: Attempt) -> str:
        """Empty if the attempt stands. Changes that were accepted are recorded as accepted."""
        overlooked = _OVERLOOKED["pinned" if self.keep else entry.leeway]
        changed = accepted = False
        for kind, reason in self._changes(node, entry, attempt):
            if kind not in overlooked or (attempt is entry.live and kind != "addition"):
                return reason
            changed, accepted = True, accepted or kind == "edit" or (kind == "order" and self.keep)
        if attempt is not entry.live and (changed or entry.leeway):
            standing = self._rebased(node, attempt, accepted) if changed else attempt
            self._ledger.record(
                replace(entry, attempts=(*entry.attempts[:-1], standing), leeway="")
            )
            self.kept += accepted and node.kind in TASKS
        return ""

    def scripts_of(self, node: Node) -> dict[str, Content]:
        if node.kind != "command":
            return {}
        found = self.scripts.of(node.work, node.scope.cwd, node.scope.env)
        if not found:
            return found
        named = {self._tree.layout.relative(path): content for path, content in found.items()}
        # What the run has written since is not the script that this task ran. A declared one is
        # an input, and has versions.
        declared = (*node.files.inputs, *node.files.outputs) if node.files else ()
        return {
            name: content
            for name, content in named.items()
            if name not in declared and not self._is_rewritten_later(name)
        }

    def _is_rewritten_later(self, name: str) -> bool:
        writer = self._history.last_writer(name)
        node = self._tree.nodes.get(writer.path) if writer else None
        return bool(writer) and not (node and node.state == "done")

    def _changes(self, node: Node, entry: Entry, attempt: Attempt) -> Iterator[Change]:
        newer = None
        if node.dependencies or node.base:
            newer = newer_dependency(node, attempt, self._history, self._version)
        if attempt.recipe != node.recipe:
            assert attempt.recipe
            yield "edit", recipe_change(attempt.recipe, node.recipe, self._history.code)
        if newer:
            fresh = newer.stamp > self._born
            yield "fact" if fresh else "order", f"it depends on {newer.path}, which has run since"
        if entry.displaced_by and entry.displaced_by not in self._tree.nodes:
            yield "edit", f"{entry.displaced_by} has run in its place since"
        scripts = self.scripts_of(node)
        if scripts and (reason := file_change("script", attempt.scripts, digests(scripts))):
            yield "edit", reason
        inputs = node.files and node.files.inputs and node.kind != "look"
        if inputs and (reason := file_change("input", attempt.inputs, self._files.inputs(node))):
            yield "edit", reason
        if attempt.ended and attempt.ended.succeeded:
            result = attempt.ended.result
            if type(result) is Ref and not blobs.intact(self._tree.layout.state, result):
                yield "fact", "its recorded result is gone"
            if node.files and node.kind in TASKS:
                for file, found in self._output_changes(node, attempt).items():
                    if found == ABSENT:
                        yield "fact", f"its output {file} is gone"
                    elif file in (attempt.outputs or ()) or file in self._history.placed:
                        yield "edit", f"its output {file} was altered"
                    else:
                        yield "addition", ""

    def _output_changes(self, node: Node, attempt: Attempt) -> dict[str, str]:
        if not node.files or node.kind not in TASKS:
            return {}
        recorded = attempt.outputs or {}
        broken = self._files.broken_outputs(attempt)
        new = tuple([name for name in node.files.outputs if name not in recorded])
        if len(recorded) > len(node.files.outputs) or new:  # one may no longer be declared
            broken = {file: found for file, found in broken.items() if node.files.writes(file)}
        return broken | self._files.on_disk(new) if new else broken

    def _rebased(self, node: Node, attempt: Attempt, accepted: bool) -> Attempt:
        """The attempt as if it had been made just now, with things as they are."""
        succeeded = attempt.ended and attempt.ended.succeeded
        outputs = self._output_changes(node, attempt) if succeeded else {}
        inputs = self._files.inputs(node) if node.files and node.kind != "look" else None
        for file, digest in outputs.items():
            placed = self._history.placed.get(file)
            self._ledger.record(Placed(file, digest, placed.source if placed else ABSENT))
        return replace(
            attempt,
            recipe=node.recipe,
            since=self._history.clock,
            inputs=inputs,
            scripts=digests(self.scripts_of(node)) or None,
            outputs=(attempt.outputs or {}) | outputs or None,
            kept=attempt.kept or accepted,
        )


def digests(scripts: dict[str, Content]) -> dict[str, str]:
    return {name: content.digest for name, content in scripts.items()}
