"""Does a task's recorded attempt still stand?"""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from sennit.core.staleness import changed_parts, file_change, newer_dependencies, recipe_change
from sennit.engine.filestate import FileState
from sennit.engine.ledger import Ledger
from sennit.flow.code import CONSTANT, VARIABLE
from sennit.flow.node import Node
from sennit.flow.scripts import Scripts
from sennit.flow.tree import Tree
from sennit.model.frames import ABSENT, Content, Ref
from sennit.model.records import EPOCH, Attempt, Entry, Placed, Recipe
from sennit.model.states import TASKS
from sennit.system import blobs, content

# "fact": the result is no use whatever the user says. "edit": the user may accept it. "value": an
# edit that a new parameter could have made. "merge": a dependency from another merged run.
# "addition": never a reason.
Kind = Literal["fact", "edit", "value", "merge", "addition"]
Change = tuple[Kind, str]
SURVEYED = "(input files)"  # stands among its scripts for their sizes and dates
_OVERLOOKED = {
    "": {"addition"},
    "merged": {"addition", "merge"},
    "pinned": {"addition", "merge", "value"},
    "marked": {"addition", "merge", "value", "edit"},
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
        overlooked = _OVERLOOKED["marked" if self.keep else entry.leeway]
        changed = accepted = False
        for kind, reason in self._changes(node, entry, attempt):
            if kind not in overlooked or (attempt is entry.live and kind != "addition"):
                return reason
            changed, accepted = True, accepted or kind in ("edit", "value")
        if attempt is not entry.live and (changed or entry.leeway):
            standing = self._rebased(node, attempt, accepted) if changed else attempt
            attempts = (*entry.attempts[:-1], standing)
            frozen = entry.frozen or (accepted and entry.leeway == "pinned" and not self.keep)
            self._ledger.record(replace(entry, attempts=attempts, leeway="", frozen=frozen))
            self.kept += accepted and self.keep and node.kind in TASKS
        return ""

    def scripts_of(self, node: Node) -> dict[str, Content]:
        if node.kind != "command":
            return {}
        if node.files and node.files.surveyed is not None:
            paths = map(self._tree.layout.on_disk, node.files.surveyed)
            marks = content.digest_of(
                repr([content.mark_in(content.signature(it)) for it in paths])
            )
            return {SURVEYED: Content(marks, ABSENT)} if node.files.surveyed else {}
        found = self.scripts.of(node.work, node.scope.cwd, node.scope.env)
        if (form := node.scope.cpu_form) and form is not True:
            found = found | self.scripts.of(form, node.scope.cwd, node.scope.env)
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
        assert attempt.recipe
        if entry.forgotten and attempt is not entry.live:
            yield "fact", entry.forgotten
        if attempt.recipe != node.recipe:
            kind = self._kind_of_edit(attempt, attempt.recipe, node.recipe)
            yield kind, recipe_change(attempt.recipe, node.recipe, self._history.code)
        if node.dependencies or node.base:
            for newer in newer_dependencies(node, attempt, self._history, self._version):
                kind = self._kind_of_order(entry, attempt, newer.stamp)
                yield kind, f"it depends on a newer result of {newer.path}"
        if entry.displaced_by and entry.displaced_by not in self._tree.nodes:
            yield "edit", f"{entry.displaced_by} has run in its place since"
        scripts = self.scripts_of(node)
        if scripts and (reason := file_change("script", attempt.scripts, digests(scripts))):
            yield "edit", "one of its input files changed" if SURVEYED in scripts else reason
        if (attempt.inputs or (node.files and node.files.inputs)) and node.kind not in (
            "look",
            "watch",
        ):
            yield from self._input_changes(node, attempt)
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

    def _kind_of_edit(self, attempt: Attempt, old: Recipe, new: Recipe) -> Kind:
        began = self._history.passes.get(attempt.since // EPOCH)
        if began and began.merge and repr(new).replace(f"$ROOT/{began.home}", "$ROOT") == repr(old):
            return "addition"  # its absolute paths have followed it to its new folder
        # Under the same source, only a flow can have given a global another value.
        values = (VARIABLE, CONSTANT) if began and began.version == self._version else VARIABLE
        parts = changed_parts(old, new, self._history.code)
        return "value" if all(part.startswith(values) for part in parts) else "edit"

    def _kind_of_order(self, entry: Entry, attempt: Attempt, stamp: int) -> Kind:
        if stamp > self._born:  # but a task that was marked done never used what precedes it
            return "edit" if entry.leeway == "marked" and not attempt.began else "fact"
        merge_of = self._history.merge_of
        return "merge" if merge_of(stamp) not in (0, merge_of(attempt.stamp)) else "edit"

    def _input_changes(self, node: Node, attempt: Attempt) -> Iterator[Change]:
        old = attempt.inputs or {}
        new = self._files.inputs(node, attempt) if node.files and node.files.inputs else {}
        if reason := file_change("input", old, new):
            is_altered = any(new.get(name, digest) != digest for name, digest in old.items())
            yield "edit" if is_altered else "value", reason
        elif len(old) > len(new):  # as when the inputs come from a glob
            for name in old.keys() - new.keys():
                if self._files.is_gone(name):
                    yield "edit", f"its input {name} is gone"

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
        inputs = self._files.inputs(node, attempt) if node.files and node.kind != "look" else None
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
            original=attempt.original or (replace(attempt, ended=None) if accepted else None),
        )


def digests(scripts: dict[str, Content]) -> dict[str, str]:
    return {name: content.digest for name, content in scripts.items()}
