"""From a call of `node.add` to a node: its checks, its name and its fingerprint."""

import numbers
import os
import re
import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from sennit.core.history import success
from sennit.flow.canonical import Canonical, Roots, reference
from sennit.flow.node import Declared, Flow, Node
from sennit.flow.pieces import Pickled
from sennit.flow.scope import Scope
from sennit.flow.shipping import Function, Shipper
from sennit.flow.transfers import declare_transfers
from sennit.model.errors import UsageError
from sennit.model.layout import STATE_FOLDER, within
from sennit.model.options import FILE_OPTIONS, GPU_OPTIONS, OPTIONS, parse_options
from sennit.model.records import Recipe
from sennit.system import content
from sennit.system.places import Places

if TYPE_CHECKING:
    from sennit.flow.tree import Tree

LONGEST_NAME = 1000
_NAMING_OPTIONS = ("cwd", "props", "inputs", "outputs", "stdin", "stdout")
_PROGRAM = re.compile(r"(?:\s*#.*\n)*[\s({]*(?:\w+=\S*\s+)*(?:\S*/)?([\w.+-]*)")
_PASTED = re.compile(r"<Node '([^']*)' [a-z]+>")
_VIEWS = {type({}.keys()), type({}.values()), type({}.items())}  # they cannot be pickled
_TASK_OPTIONS = FILE_OPTIONS | GPU_OPTIONS | {"mpi"}
_FLOW_OPTIONS = frozenset({"limit"})
_NO_OPTIONS: dict[str, Any] = {}


class Call(msgspec.Struct):
    function: Function
    arguments: Pickled
    nodes: Sequence[Node] = ()


class Builder:
    def __init__(self, tree: Tree, shipper: Shipper, roots: Roots) -> None:
        self._tree, self._shipper, self._roots = tree, shipper, roots
        self._canonical = Canonical(roots)

    def add(
        self,
        parent: Node,
        what: Any,
        arguments: tuple[Any, ...],
        name: str | None,
        after: Node | Iterable[Node],
        given: dict[str, Any],
    ) -> Node:
        self._tree.check_open(parent)
        options = _options(what, given) if given else _NO_OPTIONS
        dependencies = _nodes(after) if after != () else []
        if callable(what):
            node = self._call(parent, what, arguments, name, options, dependencies)
        elif arguments:
            raise UsageError(
                "Only functions take arguments. Put a command's in its list, as in "
                'node.add(["program", argument]), and name options, as in name="first".'
            )
        else:
            node = self._command(parent, what, name, options, dependencies)
        if options:
            self._apply_file_options(node, options)
            node.recipe.mpi = node.scope.mpi
            self._tree.has_times |= "time" in options
            if form := options.get("cpu_fallback"):
                self._add_cpu_form(node, what if form is True else form, arguments)
        if (places := Places.current) and places.transfers and not node.flow:
            props = [node.scope.props[name] for name in node.recipe.props or ()]
            declare_transfers(node, (arguments, props) if callable(what) else what, places)
        if node.scope.container and not node.flow:
            _contain(node)
        if node.scope.may_not_fit and not node.flow:
            problem = self._tree.never_fits(node.scope)
            if problem and not success(self._tree.history.entries.get(node.path)):
                raise UsageError(f"{node.path} can never start: {problem}.")
        return self._tree.adopt(node, dependencies)

    def _add_cpu_form(self, node: Node, form: Any, arguments: tuple[Any, ...]) -> None:
        """It is made as a node that is never added. As the task itself, it changes no result."""
        after: list[Node] = []
        if callable(form) != (node.kind == "python"):
            kind = "function, which gets the same arguments" if node.kind == "python" else "command"
            raise UsageError(f"The cpu_fallback of {node.path} must be True, or another {kind}.")
        holder = Node(
            node.parent.path, self._tree, node.parent, "flow", node.scope, node.recipe, None, Flow()
        )
        name = f"{node.name}/cpu_fallback"
        if callable(form):
            other = self._call(holder, form, arguments, name, _NO_OPTIONS, after)
        else:
            other = self._command(holder, form, name, _NO_OPTIONS, after)
        is_same = other.recipe.what == node.recipe.what and other.recipe.code == node.recipe.code
        given = list(node.work.nodes) if node.kind == "python" else []  # it gets their results
        if other.flow or (not is_same and after != given[: len(after)]):
            raise UsageError("A cpu_fallback cannot be a flow, or need nodes of its own.")
        node.scope.cpu_form = True if is_same else other.work
        if not is_same:
            node.recipe.cpu_form = repr((other.recipe.what, other.recipe.code, other.recipe.props))

    def _command(
        self, parent: Node, what: Any, name: str | None, options: dict[str, Any], after: list[Node]
    ) -> Node:
        late = False
        what = [what] if hasattr(what, "__fspath__") else what
        shown: str | tuple[str, ...]
        if isinstance(what, str) and what.strip():
            command: Any = what
            shown = text = self._roots.hide(what)
        elif isinstance(what, list | tuple) and what:
            command = shown = tuple([it if type(it) is str else _word(it) for it in what])
            if late := Node in map(type, command):
                after += [item for item in command if type(item) is Node]
                shown = tuple(
                    reference(it.path, parent.path) if type(it) is Node else it for it in command
                )
            text = "\n".join(shown)
            if self._roots.hide(text) is not text:
                shown = tuple(map(self._roots.hide, shown))
                text = "\n".join(shown)
        else:
            cure = " Pass the flow itself, without calling it." if hasattr(what, "cr_code") else ""
            raise UsageError(
                f"Cannot add {what!r:.80}: a node is a shell command, a list of a program and its "
                f"arguments, or a function.{cure}"
            )
        if "\0" in text or not content.is_recordable(text):
            raise UsageError(f"The command {text!r:.80} has a NUL, or bytes that are not UTF-8.")
        if "<Node " in text and (pasted := _PASTED.search(text)) and pasted[1] in self._tree.nodes:
            raise UsageError(
                f"The command holds the node {pasted[1]!r}, not its result. Await the node first, "
                'or make it an item of a list, as in node.add(["program", other]).'
            )
        stem = "" if name is not None else _PROGRAM.match(text)[1][:40].strip(".") or "command"  # type: ignore[index]
        path, scope = self.place(parent, name, stem, text, options)
        recipe = Recipe(shown, scope.cwd, env=scope.env_digests)
        node = Node(path, self._tree, parent, "command", scope, recipe, command)
        node.late = late
        return node

    def _call(
        self,
        parent: Node,
        what: Any,
        arguments: tuple[Any, ...],
        name: str | None,
        options: dict[str, Any],
        after: list[Node],
    ) -> Node:
        signature = self._shipper.signature(what)
        if not _VIEWS.isdisjoint(map(type, arguments)):
            arguments = tuple([list(it) if type(it) in _VIEWS else it for it in arguments])
        # A flow's arguments only name it, and may be anything, such as a semaphore.
        canonical = self._canonical = self._canonical.afresh(parent.path, not signature.is_flow)
        forms = tuple(map(canonical.form, arguments))
        bound = canonical.form(what) if signature.is_bound else ""
        forms += (bound,) if bound else ()
        if signature.is_flow and name is None and "cwd" in options:
            path, scope = self.place(
                parent, None, self._folder_name(parent, options), None, options
            )
        else:
            path, scope = self.place(parent, name, signature.name, "\n".join(forms), options)
        keywords = signature.keywords(len(arguments), scope.props)
        if signature.is_flow:
            for key in scope.overridden.intersection(keywords):  # only these can hold nodes
                canonical.form(keywords[key])
            after += canonical.nodes
            work = (what, arguments, keywords, list(canonical.nodes))
            recipe = Recipe(signature.name, scope.cwd)
            return Node(path, self._tree, parent, "flow", scope, recipe, work, Flow())
        props = (
            {key: canonical.form(value) for key, value in keywords.items()} if keywords else None
        )
        shipper = self._shipper
        if canonical.is_plain:
            call = Call(shipper.function(what, bound), shipper.plain((arguments, keywords)))
        else:
            nodes = list(canonical.nodes)
            function = shipper.function(what, bound, list(canonical.definitions.values()))
            role = f"An argument of {signature.name}"
            call = Call(function, shipper.in_pieces((arguments, keywords), role, nodes), nodes)
            after += nodes
        key = call.function.key
        recipe = Recipe(signature.name, scope.cwd, forms, key, props, scope.env_digests)
        node = Node(path, self._tree, parent, "python", scope, recipe, call)
        if call.nodes:
            node.late = any(it.kind in ("flow", "look") for it in call.nodes)
        return node

    def complete(self, node: Node) -> None:
        """Put in the results that a late node was waiting for.

        A task's result is vouched for by its stamp. That of a flow or a look can change with no
        task running, so it is part of the fingerprint.
        """
        node.late = node.noted = False
        if node.kind == "command":
            results = [self._tree.result(it) if type(it) is Node else it for it in node.work]
            words = [word for it in results for word in (it if isinstance(it, list) else [it])]
            node.work = tuple(map(_word, words))
            node.recipe.what = tuple(map(self._roots.hide, node.work))
        else:
            form = Canonical(self._roots).form
            late = [it for it in node.work.nodes if it.kind in ("flow", "look")]
            node.recipe.arguments += (form([self._tree.result(it) for it in late]),)

    def place(
        self, parent: Node, name: Any, stem: str, text: str | None, options: dict[str, Any]
    ) -> tuple[str, Scope]:
        """A node's path, and what it inherits there. `text` is what a made-up name hashes."""
        tree, prefix = self._tree, parent.path + "/" if parent.path else ""
        if name is not None:
            path = prefix + _checked(name)
            if path in tree.nodes:
                raise UsageError(f"There is already a node {path!r}. Give each a name of its own.")
        else:
            if text is not None:
                if options:
                    named = [(key, options[key]) for key in _NAMING_OPTIONS if key in options]
                    text += Canonical(self._roots, deep=False).form(named) if named else ""
                stem += (
                    "-" + zlib.crc32((text or stem).encode("utf-8", "replace")).to_bytes(4).hex()
                )
            path = tree.unused_path(parent, prefix + stem)
        scope = tree.pins.scope_for(parent.scope, path) if tree.pins.any else parent.scope
        return path, scope.derive(options, tree.layout, self._roots.hide) if options else scope

    def _folder_name(self, parent: Node, options: dict[str, Any]) -> str:
        cwd = self._tree.layout.relative(options["cwd"], parent.scope.cwd)
        inside = cwd.removeprefix(parent.scope.cwd + "/") if within(cwd, parent.scope.cwd) else ""
        name = inside if cwd != parent.scope.cwd and inside else os.path.basename(cwd) or "flow"
        return _checked("".join(it if it.isprintable() else "_" for it in name))

    def _apply_file_options(self, node: Node, options: dict[str, Any]) -> None:
        if misplaced := (_TASK_OPTIONS if node.flow else _FLOW_OPTIONS).intersection(options):
            cure = "the tasks in it" if node.flow else "the flow that holds its tasks"
            raise UsageError(
                f"A {'flow' if node.flow else 'task'} has no {min(misplaced)}. Set it on {cure}."
            )
        if FILE_OPTIONS.isdisjoint(options):
            return
        stdin, stdout, stderr = [
            self.names([options[name]], node.scope)[0] if name in options else None
            for name in ("stdin", "stdout", "stderr")
        ]
        if stdin and stdin in (stdout, stderr) and not stdin.startswith("/dev/"):
            raise UsageError(f"{stdin} would be emptied before it is read. Write to another file.")
        inputs = self.names(options.get("inputs", ()), node.scope, stdin)
        outputs = self.names(options.get("outputs", ()), node.scope, stdout)
        for name in outputs:
            if (not name or name[0] == "/") and self._tree.layout.holds(name, ""):
                raise UsageError(
                    "The run directory cannot be an output. Name the files or a folder in it."
                )
        node.files = Declared(inputs, outputs, (stdin, stdout, stderr))
        if stdin or stdout:
            node.recipe.streams = (
                stdin and self._roots.hide(stdin),
                stdout and self._roots.hide(stdout),
            )

    def names(
        self, paths: Iterable[str], scope: Scope, stream: str | None = None
    ) -> tuple[str, ...]:
        names: dict[str, None] = {}
        for path in paths:
            name = self._tree.layout.relative(path, scope.cwd)
            names[name] = None
            if within(name, STATE_FOLDER) or not content.is_recordable(name):
                raise UsageError(
                    f"{name!r} is Sennit's own, or its name is not UTF-8. Use another."
                )
        if stream and not stream.startswith("/dev/"):
            names[stream] = None
        return tuple(names)


def _contain(node: Node) -> None:
    """An image that is a file is an input like any other."""
    image = node.recipe.container = node.scope.container
    if "://" not in image:
        node.files = node.files or Declared((), ())
        node.files.inputs = tuple(dict.fromkeys([*node.files.inputs, image]))


def _options(what: Any, given: dict[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in OPTIONS and hasattr(what, "__code__") and name in what.__code__.co_varnames:
            raise UsageError(
                f"{name!r} is not an option of `add`. Pass {what.__name__} its arguments by "
                f"position, or for a keyword-only one write props={{{name!r}: ...}}."
            )
    return parse_options(given)


def _word(item: Any) -> Any:
    if isinstance(item, os.PathLike):
        return os.fspath(item)
    if isinstance(item, str | numbers.Number):
        return str(item)
    if type(item) is Node:
        return item
    raise UsageError(f"A command's items are texts, paths, numbers or nodes, not {item!r:.80}.")


def _nodes(after: Any) -> list[Node]:
    """Lists may be nested, and None stands for no node, as at the start of a chain."""
    if type(after) is Node:
        return [after]
    if isinstance(after, Iterable) and not isinstance(after, str):
        return [node for item in after for node in _nodes(item)]
    if after is not None:
        raise UsageError(f"`after` takes the nodes that `add` returns, not {after!r:.80}.")
    return []


def _checked(name: Any) -> str:
    if isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and name.isprintable():
        parts = name.split("/") if "/" in name or name[0] == "." else ()
        if not any(part in ("", ".", "..") for part in parts):
            return name
    raise UsageError(
        f"{name!r:.80} cannot be a name. A name is printable text of 1 to {LONGEST_NAME} "
        'characters, with no empty, "." or ".." part between slashes.'
    )
