"""Workflows written in Python."""

import contextlib
import importlib.util
import inspect
import linecache
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from sennit.flow.workflow import Workflow
from sennit.model.errors import UsageError, suggest
from sennit.system import tracebacks
from sennit.system.content import digest_of
from sennit.system.frozen import FrozenLoader, FrozenSources, is_own

_loading = threading.local()


@contextlib.contextmanager
def importing() -> Iterator[FrozenSources]:
    """What an earlier start imported is forgotten, so that this one sees any edit."""
    if getattr(_loading, "file", None):
        raise UsageError(
            "Loading the workflow would start a run. Put that call under "
            '`if __name__ == "__main__":`.'
        )
    for name, module in list(sys.modules.items()):
        loader = vars(module).get("__loader__") if type(module) is ModuleType else None
        if isinstance(loader, FrozenLoader) and loader.sources not in sys.meta_path:
            del sys.modules[name]
    sources, search_path = FrozenSources(), list(sys.path)
    sources.install()
    try:
        yield sources
    except ImportError as error:  # of a module that we import only when it is needed
        if problem := _hidden_module(error):
            raise UsageError(problem) from None
        raise
    finally:
        sys.meta_path.remove(sources)
        sys.path[:] = search_path


def _hidden_module(error: BaseException) -> str:
    if not isinstance(error, ImportError) or error.name not in sys.stdlib_module_names:
        return ""
    if not error.path or not is_own(error.path):
        return ""
    return f"{tracebacks.short(error.path)} hides Python's own module {error.name}. Rename it."


def file_of(function: Callable[..., Any]) -> str:
    file = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__", "")
    return os.path.abspath(file) if os.path.isfile(file) else ""


def from_function(main: Callable[..., Any], sources: FrozenSources) -> Workflow:
    if not inspect.iscoroutinefunction(main):
        raise UsageError(f"{getattr(main, '__name__', main)} must be a flow: write `async def`.")
    for module in list(sys.modules.values()):  # those that were imported before we came
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if file and file.endswith(".py") and is_own(file) and os.path.isfile(file):
            sources.read(file)
    file, home = file_of(main), sys.modules.get(main.__module__)
    name = getattr(main, "__name__", "")
    # Loading a script again could do anything, such as start the run.
    entry = (
        name if file and main.__module__ != "__main__" and getattr(home, name, None) is main else ""
    )
    scripts = {sys.modules["__main__"], *([home] if home and file and is_own(file) else [])}
    return Workflow(main, file, entry, _version(sources), sources, tuple(scripts))


def revive(pickled: bytes, texts: dict[str, bytes]) -> Callable[..., Any]:
    """A flow from another process, whose `__main__` becomes ours, source and all."""
    loaded: tuple[Callable[..., Any], dict[str, Any]] = pickle.loads(pickled)
    main, variables = loaded
    vars(sys.modules["__main__"]).update(variables)
    for file, text in texts.items():
        linecache.cache[file] = (
            len(text),
            None,
            text.decode(errors="replace").splitlines(True),
            file,
        )
    return main


def from_file(file: str, entry: str, sources: FrozenSources) -> Workflow:
    module, shown = _import(file, sources), tracebacks.short(file)
    main = getattr(module, entry, None)
    if main is None:
        flows = [name for name, it in vars(module).items() if inspect.iscoroutinefunction(it)]
        cure = suggest(entry, flows) or f" Write `async def {entry}(node):`"
        if flows and not cure.endswith("?"):
            cure += f", or choose a flow, as in {shown}:{flows[-1]}"
        raise UsageError(f"{shown} has no flow {entry!r}.{cure}")
    if not inspect.iscoroutinefunction(main):
        raise UsageError(f"{shown}: {entry} must be a flow. Write `async def {entry}(node):`")
    return Workflow(
        main, file, entry, _version(sources), sources, (module, sys.modules["__main__"])
    )


def _import(file: str, sources: FrozenSources) -> ModuleType:
    name = os.path.splitext(os.path.basename(file))[0].replace(".", "_")
    if name in sys.modules or name in sys.stdlib_module_names:
        name = f"sennit_workflow_{name}"
    loader: Any = FrozenLoader(name, file, sources)
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, os.path.dirname(file))
    _loading.file = file
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise UsageError(_hidden_module(error) or _describe(error, file)) from None
    finally:
        _loading.file = None
    return module


def _describe(error: BaseException, file: str) -> str:
    if isinstance(error, UsageError):
        return f"{tracebacks.place(error)}{error}"
    if isinstance(error, SyntaxError):
        where = f"{tracebacks.short(error.filename or file)}:{error.lineno or 1}"
        text = (error.text or "").rstrip()
        pointer = f"\n    {text}\n    {'^':>{error.offset or 1}}" if text else ""
        is_misread = "null bytes" in error.msg or "utf-8" in error.msg.lower()
        cure = ". Save the file as UTF-8 text." if is_misread else ""
        return f"{where}: {type(error).__name__}: {error.msg}{cure}{pointer}"
    problem = f"{tracebacks.place(error)}{tracebacks.headline(error)}"
    return f"{problem}\nThat was raised while {tracebacks.short(file)} was loading. Nothing ran."


def _version(sources: FrozenSources) -> str:
    return digest_of(b"\0".join(sorted(sources.texts.values())))[:12]
