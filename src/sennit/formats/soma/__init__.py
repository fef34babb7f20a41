"""Soma-workflow's JSON. Nothing that a file names is imported, unpickled or evaluated."""

from collections.abc import Callable
from typing import Any

lazy from sennit.formats.soma.document import Document
lazy from sennit.formats.soma.flow import as_flow


def is_soma(whole: Any) -> bool:
    return isinstance(whole, dict) and "tasks" not in whole and "serialized_jobs" in whole


def read(file: str, whole: Any) -> Callable[..., Any]:
    return as_flow(Document(file, whole))
