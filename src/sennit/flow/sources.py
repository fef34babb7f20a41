"""Python source without its comments, docstrings and layout, and the modules that it imports."""

import ast
import dis
import functools
import linecache
import os
import sys
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from sennit.system.content import digest_of
from sennit.system.frozen import FrozenSources, is_own

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def is_users(definition: Any) -> bool:
    """Is this function, class or module the user's own?"""
    if isinstance(definition, types.FunctionType):
        file = definition.__code__.co_filename
        if not file.startswith("<"):
            return is_own(file)
    is_module = isinstance(definition, types.ModuleType)
    module = definition if is_module else sys.modules.get(definition.__module__)
    if module is None:  # made by `exec`
        return True
    home = vars(module).get("__file__")
    if home is None and "__path__" in vars(module):  # a folder without __init__.py
        home = next(iter(module.__path__), "") + "/"
    return module.__name__ == "__main__" or bool(home and is_own(home))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _plain(node: Any) -> Any:
    """Empty fields are left out, because each version of Python adds some."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _is_remark(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _plain(value) for name, value in ast.iter_fields(node) if value}
    return type(node).__name__, sorted(fields.items())


def _is_remark(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class Source:
    def __init__(self, file: str, text: bytes | str) -> None:
        self.file, self._text = file, text
        self._compiled: set[types.CodeType] | None = None
        self._definitions: dict[tuple[int, str], list[ast.AST]] = {}
        self._digests: dict[tuple[ast.AST, ...], str] = {}
        try:
            with warnings.catch_warnings(action="ignore"):
                self._tree: ast.Module | None = ast.parse(text, file)
        except SyntaxError, ValueError, RecursionError, MemoryError:  # the last two: too deep
            self._tree = None

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(ascii(_plain(self._tree)) if self._tree else self._text)

    def digest_of_function(self, code: types.CodeType) -> str | None:
        """None unless this source really is what the function was compiled from."""
        if self._compiled is None:
            self._index()
        found = self._definitions.get((code.co_firstlineno, code.co_name))
        if not found or code not in (self._compiled or ()):
            return None
        # Lambdas that share a line are told apart by where their instructions come from.
        positions = [(line, column) for line, _, column, end in code.co_positions() if end]
        if len(found) > 1 and positions:
            found = [it for it in found if _holds(it, positions)] or found
        if (key := tuple(found)) not in self._digests:  # a loop may make many closures of one
            self._digests[key] = digest_of(ascii(_plain(found)))
        return self._digests[key]

    def outline_of_class(self, name: str) -> tuple[str, list[list[str]]]:
        """A digest of all but its methods, and the dotted names in that."""
        outline = [
            part
            for node in self._nodes
            if isinstance(node, ast.ClassDef) and node.name == name
            for part in (*node.decorator_list, *node.keywords, *node.body)
            if not isinstance(part, _FUNCTIONS)
        ]
        return digest_of(ascii(_plain(outline))), [it for part in outline for it in _dotted(part)]

    @functools.cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self._tree)) if self._tree else []

    def _index(self) -> None:
        self._compiled = set()
        if not self._tree:
            return
        with warnings.catch_warnings(action="ignore"):
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            self._compiled.update(nested_code(compile(self._tree, self.file, "exec", flags, True)))
        for node in self._nodes:
            if isinstance(node, _FUNCTIONS):
                first = [*getattr(node, "decorator_list", ()), node][0]
                key = first.lineno, getattr(node, "name", "<lambda>")
                self._definitions.setdefault(key, []).append(node)

    def added_folders(self, cwd: str) -> list[str]:
        """Where it may extend `sys.path` to. It is not run, so any likely start is tried."""
        starts = [cwd, *(relative_search(self.file, level)[0] for level in (1, 2, 3))]
        return [
            os.path.join(start, *_texts(node.args[-1]))
            for node in self._nodes
            if isinstance(node, ast.Call) and node.args
            if next(_dotted(node.func), [])[:2] == ["sys", "path"]
            for start in starts
        ]

    def imported_files(self, search: list[str]) -> Iterator[str]:
        for node in self._nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from module_files(alias.name, (), search)
            elif isinstance(node, ast.ImportFrom):
                names = [alias.name for alias in node.names]
                folders = relative_search(self.file, node.level) or search
                yield from module_files(node.module or "", names, folders)


def _dotted(node: ast.AST) -> Iterator[list[str]]:
    """Each name that is read, with the attributes taken from it in turn."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes, node = [node.attr, *attributes], node.value
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield [node.id, *attributes]
    for child in ast.iter_child_nodes(node):
        yield from _dotted(child)


def _texts(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in ast.iter_child_nodes(node):
        yield from _texts(child)


def _holds(node: Any, positions: list[tuple[Any, Any]]) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return all(start <= position <= end for position in positions)


def relative_search(file: str, level: int) -> list[str]:
    """Where `from ..x import y` looks."""
    return [os.path.normpath(os.path.join(file, *[".."] * level))] if level else []


def module_files(name: str, members: Iterable[str], search: list[str]) -> Iterator[str]:
    """The user's files that an import would run, found without running any."""
    folders = [os.path.abspath(folder) for folder in search]
    folders = [folder for folder in folders if is_own(folder + "/")]
    for part in filter(None, name.split(".")):
        stems = [os.path.join(folder, part) for folder in folders]
        files = [file for stem in stems for file in (f"{stem}/__init__.py", f"{stem}.py")]
        yield from filter(is_own, [file for file in files if os.path.isfile(file)][:1])
        folders = [stem for stem in stems if os.path.isdir(stem)]
    for member in members:
        yield from module_files(member, (), folders)


def digest_of_bytecode(code: types.CodeType) -> str:
    """For a function whose source is not to be had, such as one typed at a prompt."""
    steps = [
        (step.opname, sorted(map(ascii, value)) if isinstance(value, frozenset) else value)
        for part in nested_code(code)
        for step in dis.get_instructions(part)
        if not isinstance(value := step.argval, types.CodeType)
    ]
    return digest_of(ascii([steps, code.co_varnames]))


class Sources:
    """The user's files as they were when this start first read them."""

    def __init__(self, frozen: FrozenSources) -> None:
        self.frozen = frozen
        self._parsed: dict[str, Source] = {}

    def of(self, file: str) -> Source:
        if file not in self._parsed:
            try:
                text: bytes | str = self.frozen.read(file)
            except OSError:  # a notebook's cell
                text = self.frozen.texts[file] = "".join(linecache.getlines(file)).encode()
            self._parsed[file] = Source(file, text)
        return self._parsed[file]
