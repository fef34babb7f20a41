"""Python tasks made ready to travel. A function is fingerprinted and pickled once."""

import functools
import inspect
import io
import marshal
import os
import pickle
import sys
import types
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Callable, Mapping, Sequence
from typing import Any

lazy import cloudpickle

from sennit.core.graph import Vertex
from sennit.flow.canonical import Canonical, Roots
from sennit.flow.code import CodeWalk
from sennit.flow.constants import Watched, may_change
from sennit.flow.pieces import LARGE, Cutter, Pickled
from sennit.flow.sources import Sources
from sennit.model.errors import UsageError
from sennit.model.frames import Ref
from sennit.system.content import digest_of
from sennit.worker import functions

_MOST_KNOWN = 1000


class Signature:
    """How a function or flow is called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        inner = function.func if isinstance(function, functools.partial) else function
        self.name: str = getattr(inner, "__name__", type(inner).__name__).strip("<>")
        self.is_flow = any(map(inspect.iscoroutinefunction, (function, type(inner).__call__)))
        # A partial, a method or a callable object brings data of its own, like an argument.
        self.is_bound = not self.is_flow and not isinstance(function, types.FunctionType)
        self.properties: dict[str, bool] = {}  # whether each is required
        self._counts = range(sys.maxsize)
        try:
            parameters = list(
                inspect.signature(function, annotation_format=Format.STRING).parameters.values()
            )
        except ValueError:  # a builtin
            return
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self.properties = {
            it.name: it.default is it.empty
            for it in parameters
            if it.kind is it.KEYWORD_ONLY and it.name not in bound
        }
        self._positional = [it for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]
        least = sum(it.default is it.empty for it in self._positional) - self.is_flow
        any_number = any(it.kind is it.VAR_POSITIONAL for it in parameters)
        most = sys.maxsize if any_number else len(self._positional) + 1 - self.is_flow
        self._counts = range(least, most)

    def keywords(self, count: int, props: Mapping[str, Any]) -> dict[str, Any]:
        """Check a call with so many arguments, and return the properties that it receives."""
        if count not in self._counts:
            wanted = ", ".join(it.name for it in self._positional) or "no arguments"
            node = " (a flow gets its node first)" if self.is_flow else ""
            raise UsageError(
                f"{self.name} takes {wanted}{node}, but `add` gave it {count}. Only parameters "
                "after a * are filled from properties."
            )
        keywords = {}
        for name, required in self.properties.items():
            if name in props:
                keywords[name] = props[name]
            elif required:
                raise UsageError(
                    f"{self.name} needs the property {name!r}, which nothing sets. Make it a "
                    f"parameter of the workflow, or pass props={{{name!r}: ...}}."
                )
        return keywords


class Function:
    """A function as it was when a flow added it."""

    __slots__ = ("_constants", "_contents", "key", "parts", "pickled", "stored")

    def __init__(
        self, parts: dict[str, str], walk: CodeWalk, pickled: bytes, in_use: set[Watched]
    ) -> None:
        self.parts = parts
        self.key = digest_of(repr(parts))[:16]
        self.pickled = pickled
        self.stored: Ref | None = None
        self._constants = walk.constants
        self._contents = [
            Watched(name, it, in_use) for _, name, it in walk.constants if may_change(it)
        ]

    def is_current(self) -> bool:
        """A flow may have changed a variable that the function uses."""
        for holder, name, value in self._constants:
            if (holder.cell_contents if name is None else holder.get(name)) is not value:
                return False
        return not self._contents or all(it.is_unchanged() for it in self._contents)


class Shipper:
    def __init__(self, sources: Sources, roots: Roots, scripts: Sequence[types.ModuleType]) -> None:
        self._sources, self._roots = sources, roots
        self._scripts = {module.__name__: module for module in scripts}
        # Each holds on to its function, so that no other gets the same id.
        self._signatures: dict[Any, tuple[Signature, object]] = {}
        self._functions: dict[Any, tuple[Function, object]] = {}
        self._cutter = Cutter()
        self._in_use: set[Watched] = set()
        self._library: tuple[int, Ref] | None = None

    def signature(self, function: Callable[..., Any]) -> Signature:
        is_bare = type(function) is types.FunctionType and not function.__dict__
        key = function.__code__ if is_bare else _identity(function)
        if not (known := self._signatures.get(key)):
            known = self._signatures[key] = Signature(function), function
        return known[0]

    def function(
        self, function: Callable[..., Any], bound: str, used: Sequence[Any] = ()
    ) -> Function:
        """`bound` is the form of one that has data of its own. `used` is the functions and classes
        among the arguments, whose code counts too."""
        key = (_identity(function), bound, *used) if bound or used else function
        known = self._functions.get(key)
        if known is None or not known[0].is_current():
            canonical = Canonical(self._roots)
            form = canonical.form(function)
            walk = CodeWalk(self._sources, self._roots, self._scripts)
            parts = walk.walk([*canonical.definitions.values(), *used]) or {"function": form}
            helpers = [it for it in walk.definitions if self._is_global(it)]
            pickled = self.pickle(
                (function, helpers), f"The function {form}, or something it uses,"
            )
            known = self._functions[key] = Function(parts, walk, pickled, self._in_use), function
            if len(self._functions) + len(self._signatures) > _MOST_KNOWN:  # made in a loop
                self._functions, self._signatures = {}, {}
        return known[0]

    def settle(self) -> None:
        """Before the tasks that were added may start."""
        for watched in self._in_use:
            watched.settle()
        self._in_use.clear()

    def _is_global(self, definition: Any) -> bool:
        module = self._scripts.get(definition.__module__)
        return bool(module) and vars(module).get(definition.__qualname__) is definition

    def plain(self, value: Any) -> Pickled:
        data = pickle.dumps(value)
        return data if len(data) < LARGE else self.in_pieces(value, "An argument")

    def in_pieces(self, value: Any, what: str, nodes: Sequence[Vertex] = ()) -> Pickled:
        try:
            self._dump(self._cutter, value, what, nodes)
        finally:
            pickled = self._cutter.take()
        return pickled

    def pickle(self, value: Any, what: str) -> bytes:
        self._dump(buffer := io.BytesIO(), value, what, ())
        return buffer.getvalue()

    def _dump(self, file: object, value: Any, what: str, nodes: Sequence[Vertex]) -> None:
        scripts, indices = self._scripts, {node: index for index, node in enumerate(nodes)}

        def reduce(item: Any) -> Any:
            if isinstance(item, Vertex):
                return functions.result_of, (indices[item],)
            if type(item) is types.CodeType:  # cloudpickle would drop the name of its file
                return marshal.loads, (marshal.dumps(item),)
            if type(item) is ForwardRef:  # it holds the whole namespace that it came from
                return ForwardRef, (item.__forward_arg__,)
            if type(item) is types.FunctionType:
                _settle_annotations(item)
            if not hasattr(type(item), "cache_info"):
                return None
            own = item.__module__ in scripts
            return own and (functions.cached, (item.__wrapped__, item.cache_parameters()))

        pickler = _pickler_class()(file)
        pickler.reduce = reduce
        for module in scripts.values():
            if sys.modules.get(module.__name__) is module:
                cloudpickle.register_pickle_by_value(module)
        try:
            pickler.dump(value)
        except Exception as error:
            raise UsageError(
                f"{what} cannot be sent to another process ({error}). "
                "Make such an object inside the task, from plain data."
            ) from None
        finally:
            for name in cloudpickle.list_registry_pickle_by_value() & scripts.keys():
                cloudpickle.unregister_pickle_by_value(scripts[name])

    def store(self, function: Function, put: Callable[[bytes], Ref]) -> Ref:
        texts = self._sources.frozen.texts
        if not self._library or self._library[0] != len(texts):
            self._library = len(texts), put(pickle.dumps(self._make_library()))
        function.stored = put(pickle.dumps((self._library[1], function.pickled)))
        return function.stored

    def _make_library(self) -> functions.Library:
        classes = {}
        for module in self._scripts.values():
            for name, value in list(vars(module).items()):
                if isinstance(value, type) and self._is_global(value):
                    try:
                        classes[module.__name__, name] = self.pickle(value, name)
                    except UsageError:
                        continue  # it only matters if a task uses it, which is reported then
        scripts = {
            name: None if name == "__main__" else vars(module).get("__file__")
            for name, module in self._scripts.items()
        }
        search = [os.path.abspath(folder) for folder in sys.path]
        texts = self._sources.frozen.texts
        return functions.Library(functions.PYTHON, os.getcwd(), search, texts, scripts, classes)


def _settle_annotations(function: types.FunctionType) -> None:
    """cloudpickle evaluates them, though they may name what only a type checker imports."""
    try:
        get_annotations(function)
    except Exception:
        function.__annotations__ = get_annotations(function, format=Format.STRING)


def _identity(function: Any) -> object:
    """A method is a new object each time that it is named."""
    is_method = type(function) is types.MethodType
    return (id(function.__self__), id(function.__func__)) if is_method else id(function)


@functools.cache
def _pickler_class() -> Any:
    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            return self.reduce(item) or super().reducer_override(item)

    return Pickler
