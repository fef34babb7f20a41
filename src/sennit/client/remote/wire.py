"""What the two ends say to each other: JSON, one value to a line, and never a pickle."""

import json
from typing import Any

import msgspec

from sennit.client.views import View
from sennit.model import errors


def encode(value: Any) -> bytes:
    """The standard library's JSON can carry a file name that is not UTF-8."""
    return json.dumps(value, default=msgspec.to_builtins).encode() + b"\n"


def decode(line: bytes) -> Any:
    return json.loads(line, object_hook=View)


def describe(error: errors.SennitError) -> list[Any]:
    return [type(error).__name__, error.args, getattr(error, "__notes__", [])]


def revive(kind: str, arguments: list[Any], notes: list[str]) -> errors.SennitError:
    known = vars(errors).get(kind)
    is_ours = isinstance(known, type) and issubclass(known, errors.SennitError)
    error: errors.SennitError = known(*arguments) if is_ours else errors.SennitError(*arguments)  # type: ignore[misc]
    for note in notes:
        error.add_note(note)
    return error
