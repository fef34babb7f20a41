"""Soma-workflow's JSON. Nothing that a file names is imported, unpickled or evaluated."""

from collections.abc import Callable
from typing import Any


def is_soma(whole: Any) -> bool:
    return isinstance(whole, dict) and "tasks" not in whole and "serialized_jobs" in whole


def read(file: str, whole: Any) -> Callable[..., Any]:
    from sennit.formats.soma.document import Document
    from sennit.formats.soma.flow import as_flow

    return as_flow(Document(file, whole))
