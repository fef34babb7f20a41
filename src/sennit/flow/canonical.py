"""Values as text that is the same in every process, for as long as the value is the same."""

import copyreg
import enum
import functools
import os
import re
import sys
import types
from collections import OrderedDict
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any
lazy import copy

from sennit.core.graph import Vertex
from sennit.flow.sources import is_users
from sennit.system.content import digest_of

PLAIN = frozenset({int, float, bool, type(None)})
_SHORT = 100  # characters; a longer form is cut, and ends in a digest of the whole
_NAMED = (types.FunctionType, type, types.ModuleType)


class Roots:
    """Hides where the project lies, so that moving it changes no fingerprint."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._folders = sorted(set(folders) - {"", "/"}, key=len, reverse=True)
        self._pattern: re.Pattern[str] | None = None

    def hide(self, text: str) -> str:
        for folder in self._folders:
            if folder in text:
                break
        else:
            return text
        if not self._pattern:
            either = "|".join(map(re.escape, self._folders))
            self._pattern = re.compile(rf"(?<![\w./-])(?:{either})(?![\w.-])")
        return self._pattern.sub("$ROOT", text)


def shorten(text: str) -> str:
    return text if len(text) <= _SHORT else f"{text[:60]}...{digest_of(text)[:32]}"


def reference(path: str, flow: str) -> str:
    """A node as seen from a flow, so that it reads the same wherever that flow is put."""
    if not flow or path.startswith(flow + "/"):
        return f"<{path.removeprefix(flow + '/')}>"
    return f"<{os.path.relpath('/' + path, '/' + flow)}>"


class Canonical:
    """Functions, classes, modules and nodes appear by name, and are collected on the way."""

    __slots__ = ("_deep", "_flow", "_names", "_open", "_roots", "definitions", "is_plain", "nodes")

    def __init__(self, roots: Roots, flow: str = "", deep: bool = True) -> None:
        self._roots, self._flow = roots, flow
        self.is_plain = True  # it has seen only what any pickler can take
        self._deep = deep  # look inside objects other than plain data
        self._open: list[int] = []
        self._names: dict[str, dict[int, int]] = {}  # lambdas and closures share theirs
        self.definitions: dict[int, Any] = {}  # in an order that no process or insertion changes
        self.nodes: dict[Any, None] = {}

    def afresh(self, flow: str, deep: bool) -> Canonical:
        """One that has seen only plain data has collected nothing, and can serve again."""
        if not self.is_plain:
            return Canonical(self._roots, flow, deep)
        self._flow, self._deep = flow, deep
        return self

    def form(self, value: Any) -> str:
        kind = type(value)
        if kind in PLAIN:
            return hex(value) if kind is int and value.bit_length() > 4096 else repr(value)
        if kind is str:
            return shorten(repr(self._roots.hide(value)))
        if id(value) in self._open:
            return f"<cycle {self._open.index(id(value))}>"
        self._open.append(id(value))
        try:
            return shorten(self._compound(value, kind))
        finally:
            self._open.pop()

    def _compound(self, value: Any, kind: type) -> str:
        form = self.form
        if kind is list or kind is tuple:
            return ("[{}]" if kind is list else "({})").format(", ".join(map(form, value)))
        self.is_plain &= kind is dict
        if kind in (dict, frozendict, types.MappingProxyType):
            return (
                "{"
                + ", ".join(f"{key}: {form(value[it])}" for key, it in self._sorted(value))
                + "}"
            )
        if isinstance(value, set | frozenset):
            return "set(" + ", ".join(key for key, _ in self._sorted(value)) + ")"
        if kind is bytes or kind is bytearray:
            return repr(value) if len(value) < 20 else f"bytes {digest_of(value)}"
        if isinstance(value, PurePath):
            return f"Path({form(str(value))})"
        if isinstance(value, Vertex):
            self.nodes[value] = None
            return reference(value.path, self._flow)
        if isinstance(value, _NAMED):
            return self._named(value)
        if isinstance(value, enum.Enum):
            return f"{form(kind)}.{value.name or value.value}"
        numpy = sys.modules.get("numpy")
        if numpy and (kind is numpy.ndarray or kind is numpy.memmap):
            if value.dtype.hasobject:
                return f"array {value.shape} {form(value.tolist())}"
            flat = numpy.ascontiguousarray(value).reshape(-1).view("u1")
            return f"array {value.dtype} {value.shape} {digest_of(memoryview(flat))}"
        if numpy and isinstance(value, numpy.generic):
            return f"{value.dtype}({form(value.item()) if kind is numpy.void else value!s})"
        return self._reduced(value, kind)

    def _sorted(self, items: Iterable[Any]) -> list[tuple[str, Any]]:
        """Each with its form. The order in which they come must not show in `definitions`."""
        known = len(self.definitions)
        found = sorted([(self.form(it), it) for it in items], key=lambda pair: pair[0])
        if len(self.definitions) > known + 1:
            added = [self.definitions.popitem() for _ in range(len(self.definitions) - known)]
            self.definitions.update(sorted(added, key=lambda pair: _name(pair[1])))
        return found

    def _named(self, definition: Any) -> str:
        self.definitions[id(definition)] = definition
        name = _name(definition)
        namesakes = self._names.setdefault(name, {})
        number = namesakes.setdefault(id(definition), len(namesakes))
        return f"{name}#{number + 1}" if number else name

    def _reduced(self, value: Any, kind: type) -> str:
        """Any other object is what it would be rebuilt from."""
        wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
        if wrapped is not None and kind is not functools.partial and not is_users(kind):
            return f"{self.form(kind)}({self.form(wrapped)})"  # its state is a cache or compiled
        is_data = hasattr(kind, "__dataclass_fields__") or isinstance(value, tuple | list | dict)
        if value is os.environ or not (self._deep or is_data):
            return f"<{kind.__qualname__}>"
        try:
            reducer = copyreg.dispatch_table.get(kind)
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:  # a lock, a connection: it holds nothing that a result depends on
            return f"<{self.form(kind)}>"
        if isinstance(reduced, str):
            return _public(getattr(value, "__module__", None) or kind.__module__) + reduced
        make, arguments, state, items, pairs, *_ = reduced + (None,) * 3
        if getattr(make, "__name__", "") == "__newobj__":
            make, *arguments = arguments
        pairs = list(pairs or ()) if isinstance(value, OrderedDict) else dict(pairs or ())
        parts = [*arguments, *filter(None, [list(items or ()), pairs])]
        parts += [] if state is None else [state]
        return f"{self.form(make)}({', '.join(map(self.form, parts))})"


def _name(definition: Any) -> str:
    if isinstance(definition, types.ModuleType):
        return f"module {definition.__name__}"
    # The user's own go without their module, which is `__main__` or not by how they are started.
    package = "" if is_users(definition) else _public(f"{definition.__module__}")
    return f"{package}{definition.__qualname__}"


def _public(module: str) -> str:
    """A library moves things between its private modules, and they stay what they were."""
    return module.partition("._")[0] + "."


def substitute(value: Any, replace: Callable[[Any], Any]) -> Any:
    """The value with `replace` applied to each leaf. What has no changed leaf is not copied."""
    if isinstance(value, dict | frozendict):
        before = [*value.keys(), *value.values()]
    elif isinstance(value, list | tuple | set | frozenset):
        before = list(value)
    elif hasattr(type(value), "__dataclass_fields__"):
        before = [getattr(value, name, None) for name in value.__dataclass_fields__]
    else:
        return replace(value)
    after = [item if type(item) in PLAIN else substitute(item, replace) for item in before]
    if all(old is new for old, new in zip(before, after, strict=True)):
        return value
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(after)
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(after)
    if isinstance(value, frozendict):
        return type(value)(zip(after[: len(value)], after[len(value) :], strict=True))
    changed = copy.copy(value)
    if isinstance(changed, dict):
        changed.clear()
        changed.update(zip(after[: len(value)], after[len(value) :], strict=True))
    else:
        for name, item in zip(value.__dataclass_fields__, after, strict=True):
            object.__setattr__(changed, name, item)
    return changed
