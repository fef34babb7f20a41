"""From a call of `node.read`, `node.wait_for` or the like to a node."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from sennit.flow.canonical import Roots, reference
from sennit.flow.node import Declared, Node
from sennit.flow.scope import Scope
from sennit.flow.steps import LOOKS, Step
from sennit.model.errors import UsageError
from sennit.model.options import parse_path
from sennit.model.records import Recipe
from sennit.model.states import Kind
from sennit.model.units import parse_duration
from sennit.system import content

if TYPE_CHECKING:
    from sennit.flow.tree import Tree


class Watch(NamedTuple):
    file: str
    producer: Node | None
    settle: float
    timeout: float | None


class Filing:
    def __init__(self, tree: Tree, roots: Roots) -> None:
        self._tree, self._builder, self._roots = tree, tree.builder, roots

    def add_step(self, parent: Node, action: str, *paths: Any, text: Any = b"") -> Node:
        self._tree.check_open(parent)
        if not isinstance(text, str | bytes):
            raise UsageError(f"`write` takes text or bytes, not {type(text).__name__}.")
        data = text.encode() if isinstance(text, str) else text
        source, target, *_ = *(_path(action, path) for path in paths), ""
        if target.endswith("/") and not source.endswith("/"):
            target += os.path.basename(source)
        step = Step(action, source, target, data)
        self._check_step(step, parent.scope)
        forms = tuple(self._roots.hide(it) for it in (source, target) if it)
        written = data and content.digest_of(
            self._roots.hide(data.decode(errors="surrogateescape"))
        )
        kind: Kind = "look" if action in LOOKS else "step"
        node = self._file_node(parent, kind, action, forms, step)
        node.recipe.arguments += (written,) if written else ()
        inputs, outputs = (self._builder.names(it, parent.scope) for it in step.uses())
        node.files = Declared(inputs, outputs)
        return self._tree.adopt(node, [])

    def _check_step(self, step: Step, scope: Scope) -> None:
        outputs = self._builder.names(step.uses()[1], scope)
        if any(
            self._tree.layout.holds(it, scope.cwd) or self._tree.layout.holds(it, "")
            for it in outputs
        ):
            raise UsageError(
                f"`{step.action}` would replace the flow's own folder. Name what is in it."
            )
        if step.target:
            source, target = (self._tree.layout.relative(it, scope.cwd) for it in step[1:3])
            is_inside = step.action != "link" and self._tree.layout.holds(source, target)
            if is_inside or self._tree.layout.holds(target, source):
                raise UsageError(
                    f"Cannot {step.action} {step.source} to {step.target}: one is the other, or "
                    "lies in it. Give the new name in full, and outside the source."
                )

    def add_watch(self, parent: Node, path: Any, producer: Any, settle: Any, timeout: Any) -> Node:
        self._tree.check_open(parent)
        if producer is not None and (type(producer) is not Node or producer.flow):
            raise UsageError("The producer of `wait_for` must be the node of a task.")
        try:
            times = parse_duration(settle), None if timeout is None else parse_duration(timeout)
        except ValueError as wanted:
            raise UsageError(f"`settle` and `timeout` must each be {wanted}.") from None
        file = _path("wait_for", path)
        watch = Watch(self._builder.names([file], parent.scope)[0], producer, *times)
        forms = (self._roots.hide(file), reference(producer.path, parent.path) if producer else "")
        return self._tree.adopt(self._file_node(parent, "watch", "wait_for", forms, watch), [])

    def _file_node(
        self, parent: Node, kind: Kind, action: str, forms: tuple[str, ...], work: Any
    ) -> Node:
        path, scope = self._builder.place(parent, None, action, "\n".join(forms), {})
        return Node(path, self._tree, parent, kind, scope, Recipe(action, scope.cwd, forms), work)


def _path(action: str, path: Any) -> str:
    try:
        return parse_path(path)
    except ValueError:
        raise UsageError(f"`{action}` takes paths, not {path!r:.80}.") from None
