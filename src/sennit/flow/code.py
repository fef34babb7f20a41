"""The fingerprint of a function: its own code, and all of the user's code and data that it uses."""

import dis
import functools
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
lazy from dataclasses import MISSING

from sennit.flow import sources
from sennit.flow.canonical import Canonical, Roots
from sennit.model.errors import UsageError
from sennit.system.content import digest_of

CONSTANT, VARIABLE = (
    "constant ",
    "variable ",
)  # how the names of globals and closed-over parts begin
_MACHINERY = re.compile(r"__\w+__|_[a-z]\w*_|_abc_impl")  # it differs between versions
_GENERATED = ("<string>", "<attrs")
_FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)


class Usage(NamedTuple):
    """What a function's instructions refer to."""

    names: list[list[str]]  # each global, with the attributes taken from it in turn
    imports: list[tuple[int, tuple[str, ...], str]]  # level, members, module


@functools.lru_cache(4096)
def usage(code: types.CodeType) -> Usage:
    found = Usage([], [])
    for part in sources.nested_code(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        chain: list[str] | None = None
        for number, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                found.names.append(chain := [step.argval])
            elif chain and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chain.append(step.argval)
            else:
                chain = None
            if step.opname == "IMPORT_NAME":
                level, members = steps[number - 2].argval, steps[number - 1].argval
                found.imports.append((level, members or (), step.argval))
    return found


class CodeWalk:
    """Collects a digest for each part, so that a change can be named."""

    def __init__(self, files: sources.Sources, roots: Roots, by_value: Iterable[str]) -> None:
        self._sources, self._by_value = files, set(by_value)
        self._canonical = Canonical(roots)
        self._digests: dict[str, list[str]] = {}
        self._values: set[tuple[int, str | None]] = set()
        self._modules: set[str] = set()
        self.definitions: list[Any] = []  # the user's own functions and classes
        # Each is (globals, name, value) or (cell, None, value).
        self.constants: list[tuple[Any, Any, Any]] = []

    def walk(self, definitions: Iterable[Any]) -> dict[str, str]:
        """Parts that share a name are taken in the order of discovery, so that a swap shows."""
        for definition in definitions:
            self._canonical.form(definition)
        found, visited = self._canonical.definitions, 0
        while waiting := list(found.values())[visited:]:
            visited += len(waiting)
            for definition in waiting:
                self._visit(definition)
        for node in self._canonical.nodes:
            raise UsageError(
                f"A task's function uses the node {node.path!r} through a variable. "
                "Pass the node as an argument, and the task will get its result."
            )
        return {
            name: digest_of(" ".join(digests))[:16]
            for name, digests in sorted(self._digests.items())
        }

    def _visit(self, definition: Any) -> None:
        if not sources.is_users(definition):
            if isinstance(definition, types.FunctionType):  # a library's wrapper of the user's
                held = [value for _, _, value in _cells(definition) if callable(value)]
                self._canonical.form([getattr(definition, "__wrapped__", None), *held])
                if registry := getattr(definition, "registry", None):  # of `singledispatch`
                    self._add(f"function {definition.__qualname__}", self._canonical.form(registry))
        elif isinstance(definition, types.ModuleType):
            self._add_modules(filter(None, [vars(definition).get("__file__")]))
        elif isinstance(definition, type):
            self._add_class(definition)
        else:
            self._add_function(definition)

    def _add(self, name: str, digest: str) -> None:
        self._digests.setdefault(name, []).append(digest)

    def _add_function(self, function: types.FunctionType) -> None:
        code, name = function.__code__, f"function {function.__qualname__}"
        self.definitions.append(function)
        source = self._sources.of(code.co_filename)
        digest = source.digest_of_function(code)
        if digest is None:
            digest = sources.digest_of_bytecode(code)
            if function.__module__ not in self._by_value and os.path.isfile(source.file):
                self._add_modules([source.file])  # edited since it was imported; tasks get the edit
        self._add(name, digest)
        given = [function.__defaults__, function.__kwdefaults__, vars(function)]
        self._add(name, self._canonical.form(given))
        for cell, variable, value in _cells(function):
            self._add_value(VARIABLE + variable, cell, None, value)
        for chain in usage(code).names:
            self._add_global(function.__globals__, chain)
        for level, members, module in usage(code).imports:
            search = sources.relative_search(code.co_filename, level) or sys.path
            self._add_modules(sources.module_files(module, members, search))

    def _add_global(self, namespace: dict[str, Any], chain: list[str]) -> None:
        """Of `physics.force`, only `force` counts. A module that is used whole counts whole."""
        name, *attributes = chain
        if name not in namespace or name in ("__name__", "__doc__"):
            return
        value = _imported(namespace, name)
        is_module = isinstance(value, types.ModuleType)
        if is_module and sources.is_users(value) and attributes and attributes[0] in vars(value):
            self._add_global(vars(value), attributes)
        else:
            self._add_value(("import " if is_module else CONSTANT) + name, namespace, name, value)

    def _add_value(self, part: str, holder: Any, name: str | None, value: Any) -> None:
        if (id(holder), name) not in self._values:
            self._values.add((id(holder), name))
            self.constants.append((holder, name, value))
            self._add(part, self._canonical.form(value))

    def _add_class(self, cls: type) -> None:
        self.definitions.append(cls)
        members: dict[str, Any] = {}
        for name, member in vars(cls).items():
            if isinstance(member, property):
                members[name] = (member.fget, member.fset, member.fdel)
            elif isinstance(member, functools.cached_property | functools.partialmethod):
                members[name] = [vars(member).get(it) for it in ("func", "args", "keywords")]
            elif isinstance(member, functools.singledispatchmethod):
                members[name] = member.dispatcher
            elif isinstance(member, staticmethod | classmethod):
                members[name] = member.__func__
            else:
                members[name] = member
        members = {name: it for name, it in members.items() if _is_written(name, it)}
        fields = [
            (name, *(it for it in (field.default, field.default_factory) if it is not MISSING))
            for name, field in getattr(cls, "__dataclass_fields__", {}).items()
        ]
        values = [(it.name, it.value) for it in getattr(cls, "__members__", {}).values()]
        whole = [cls.__bases__, members, fields, values, getattr(cls, "_fields", None)]
        self._add(f"class {cls.__qualname__}", self._canonical.form([type(cls), *whole]))
        # A library that builds a class from its body may keep the defaults out of sight.
        namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        if file := namespace.get("__file__"):
            digest, names = self._sources.of(file).outline_of_class(cls.__name__)
            self._add(f"class {cls.__qualname__}", digest)
            for chain in names:
                self._add_global(namespace, chain)

    def _add_modules(self, files: Iterable[str]) -> None:
        pending = list(files)
        while pending:
            if (file := pending.pop()) not in self._modules:
                self._modules.add(file)
                source = self._sources.of(file)
                self._add(f"module {os.path.basename(file)}", source.digest)
                pending += source.imported_files(sys.path)


def _imported(namespace: dict[str, Any], name: str) -> Any:
    """What a `lazy import` stands for has code that counts, so it is imported now."""
    value = namespace[name]
    if type(value) is types.LazyImportType:
        try:
            value = namespace[name] = value.resolve()
        except Exception as error:
            raise UsageError(
                f"A task uses {name}, which cannot be imported here ({error}). If only the "
                "machine that runs the task has it, import it inside the function."
            ) from None
    return value


def _cells(function: types.FunctionType) -> Iterator[tuple[types.CellType, str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield cell, name, cell.cell_contents
        except ValueError:  # not yet assigned
            continue


def _is_written(name: str, member: Any) -> bool:
    """By the user, as opposed to by Python, `dataclass`, `namedtuple` or `Enum`."""
    if name.startswith("__annotat"):
        return False
    inner = getattr(member, "__wrapped__", member)
    if not isinstance(inner, types.FunctionType):
        return not _MACHINERY.fullmatch(name) and not isinstance(inner, _FIELDS)
    is_generated = name.startswith("__") and inner.__code__.co_filename.startswith(_GENERATED)
    return not name.startswith("_") or (sources.is_users(inner) and not is_generated)
