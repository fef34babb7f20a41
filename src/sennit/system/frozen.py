"""The user's own modules, read once per start.

Flows, fingerprints and tasks all use that one reading, so an edit during a run changes none.
"""

import functools
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from sennit.system import trust

_SENNIT = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + "/"
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


@functools.cache
def is_own(file: str) -> bool:
    """Is this the user's code, as opposed to Python's, Sennit's or an installed package's?"""
    installed = "/site-packages/" in file or "/dist-packages/" in file
    return not (installed or file.startswith((_SENNIT, _STANDARD_LIBRARY, "<frozen")))


class FrozenSources:
    """An import hook. It also passes by `.pyc` files, which miss an edit within the second."""

    def __init__(self) -> None:
        self.texts: dict[str, bytes] = {}

    def read(self, file: str) -> bytes:
        if file not in self.texts:
            with open(file, "rb") as source:
                self.texts[file] = source.read()
        return self.texts[file]

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and is_own(spec.origin):  # a workflow in /tmp puts that on the path
            trust.check_found(next(iter(spec.submodule_search_locations or ()), spec.origin))
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and is_own(spec.origin):
            spec.loader = FrozenLoader(name, spec.origin, self)
        return spec


class FrozenLoader(SourceFileLoader):
    def __init__(self, name: str, file: str, sources: FrozenSources) -> None:
        super().__init__(name, file)
        self.sources = sources

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.sources.read(self.path), self.path, "exec", dont_inherit=True)
