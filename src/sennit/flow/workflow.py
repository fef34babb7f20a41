"""A workflow, loaded and ready to be replayed."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from sennit.system.frozen import FrozenSources


class Workflow(NamedTuple):
    main: Callable[..., Any]
    file: str  # absolute; empty for a function from a notebook or a prompt
    entry: str  # the flow's name in that file, if a later command can load it by that
    version: str
    sources: FrozenSources
    scripts: tuple[ModuleType, ...] = ()  # modules that tasks must not import, such as `__main__`
    is_kept: bool = False  # the journal gets a copy of its file
