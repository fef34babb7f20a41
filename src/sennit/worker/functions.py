"""Loading and calling a task's function, and recording what came of it.

What the workflow file or a notebook defines arrives by value, so neither is run again here. It
is then published under its own name, so that results refer to their classes by name and pools of
processes can find their functions.
"""

import contextlib
import functools
import os
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple
lazy from multiprocessing import context

lazy import cloudpickle

from sennit.model.frames import Blob, Ended, Ref, Start
from sennit.system import blobs, files
from sennit.system.frozen import FrozenSources
lazy from sennit.system.tracebacks import headline, user_traceback

PYTHON = "{}.{}".format(*sys.version_info)
results: list[Any] = []  # of the nodes among the current task's arguments


def result_of(index: int) -> Any:
    """What a node among the arguments unpickles as."""
    return results[index]


def cached(function: Callable[..., Any], settings: dict[str, Any]) -> Any:
    """What a function under `functools.cache` unpickles as."""
    return functools.lru_cache(**settings)(function)


class Library(NamedTuple):
    """What all of a run's functions share."""

    python: str
    cwd: str
    search_path: list[str]
    sources: dict[str, bytes]
    scripts: dict[str, str | None]  # the modules that travel by value, and their files
    classes: dict[tuple[str, str], bytes]


class Functions:
    def __init__(self, state: str, is_contained: bool = False) -> None:
        self._state, self._is_contained = state, is_contained
        self._sources = FrozenSources()
        self._sources.install()
        self._libraries: set[Ref] = set()
        self._classes: dict[tuple[str, str], bytes] = {}
        self._scripts: dict[str, ModuleType] = {}
        self.load = functools.lru_cache(64)(self._load)

    def call(self, root: str, order: Start) -> Any:
        assert order.code
        function = self.load(order.code)
        os.chdir(order.cwd if order.cwd[:1] == "/" else f"{root}/{order.cwd}")
        if results or order.results:
            results[:] = map(self.value, order.results or ())
        pieces = order.pieces and b"".join(blobs.read(self._state, it) for it in order.pieces)
        arguments, keywords = self.value(pieces or order.arguments)
        del pieces
        try:
            return function(*arguments, **keywords)
        except SystemExit as exit:
            if exit.code:
                raise
            return None

    def source_files(self, code: Ref) -> list[str]:
        return list(self.value(self.value(code)[0]).sources)

    def value(self, blob: Blob) -> Any:
        data = blob if isinstance(blob, bytes) else blobs.read(self._state, blob)
        return pickle.loads(data) if data else None

    def _load(self, code: Ref) -> Callable[..., Any]:
        library, pickled = self.value(code)
        if library not in self._libraries:
            self._open(self.value(library))
            self._libraries.add(library)
        if not self._is_contained or os.path.isdir(self._cwd):
            os.chdir(self._cwd)  # modules are imported where the engine imported them
        loaded: tuple[Callable[..., Any], list[Any]] = pickle.loads(pickled)
        function, helpers = loaded
        for helper in helpers:
            setattr(self._scripts[helper.__module__], helper.__qualname__, helper)
        return function

    def _open(self, library: Library) -> None:
        if library.python != PYTHON:
            raise RuntimeError(
                f"The workflow was loaded by Python {library.python}, but tasks here run in "
                f"Python {PYTHON}. Use the same version at both ends."
            )
        _let_pools_fork()
        self._cwd = library.cwd
        if self._is_contained:  # the packages are the image's
            sys.path[:0] = [
                it
                for it in library.search_path
                if any(file.startswith(f"{it}/") for file in library.sources)
            ]
        else:
            sys.path[:] = library.search_path
        self._sources.texts.update(library.sources)
        self._classes.update(library.classes)
        for name, file in library.scripts.items():
            if name not in self._scripts:
                module = self._scripts[name] = sys.modules[name] = ModuleType(name)
                vars(module)["__getattr__"] = functools.partial(self._find, module, file)

    def _find(self, module: ModuleType, file: str | None, name: str) -> Any:
        if (module.__name__, name) in self._classes:
            setattr(module, name, pickle.loads(self._classes[module.__name__, name]))
            return vars(module)[name]
        if file and not name.startswith("_") and name.encode() in self._sources.read(file):
            whole = {"__name__": module.__name__, "__file__": file}
            exec(compile(self._sources.read(file), file, "exec"), whole)
            vars(module).update(whole | vars(module))
            if name in whole:
                return whole[name]
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")


def _let_pools_fork() -> None:
    """Python's own default would import the workflow anew, as it may since have been edited. A task
    can still choose, which `set_start_method` here would forbid."""
    if sys.platform == "linux":
        chooser: Any = context._default_context
        chooser._default_context = chooser.get_context("fork")


def record_failure(ended: Ended, error: BaseException, pack: blobs.Pack) -> None:
    files.write_all(2, user_traceback(error).encode(errors="backslashreplace"))
    ended.message = headline(error)
    if isinstance(error, SystemExit):
        ended.cause = "exit"
        ended.exit_code = error.code % 256 if isinstance(error.code, int) else 1
    else:
        ended.cause = "memory" if isinstance(error, MemoryError) else "exception"
        ended.exit_code = 1
        with contextlib.suppress(Exception):
            ended.result = pack.keep(pickle_result(error))


def pickle_result(value: Any) -> bytes:
    try:
        try:
            data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)  # which keeps classes by name
        except pickle.PicklingError, AttributeError:
            data = cloudpickle.dumps(value)
        if len(data) <= blobs.PACKED:  # a large one is an array, and a second copy may not fit
            pickle.loads(data)
    except Exception as error:
        raise pickle.PicklingError(
            f"its result, a {type(value).__name__}, cannot be recorded ({error}). "
            "Return plain data, or write it to a file"
        ) from None
    return data
