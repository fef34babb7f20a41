"""Reading the text, TOML and JSON files that users write."""

import os
from typing import Any

from sennit.model.errors import UsageError

LARGEST = 1 << 30


def read(file: str) -> str:
    try:
        if os.path.getsize(file) > LARGEST:
            raise UsageError(f"{file} is over the limit of 1 GB. Is it the right file?")
        with open(file, encoding="utf-8-sig") as opened:
            text = opened.read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(
            f"{file}:{line}: this is not UTF-8 text. Save the file as UTF-8."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    if "\0" in text:
        raise UsageError(f"{file} holds NUL bytes, as UTF-16 does. Save the file as UTF-8 text.")
    return text


def parse_json(file: str, text: str) -> Any:
    import json

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            keys = [key for key, _ in pairs]
            repeated = next(key for key in keys if keys.count(key) > 1)
            raise UsageError(f"{file}: an object has the key {repeated!r} twice. Remove one.")
        return found

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{file}:{error.lineno}:{error.colno}: this is not valid JSON ({error.msg}). "
            "JSON has straight double quotes, no comments and no comma after the last item."
        ) from None
    except (RecursionError, ValueError):
        raise UsageError(f"{file} is nested too deeply, or has a number too long.") from None


def parse_toml(file: str, text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid TOML: {error}.") from None


def read_table(file: str) -> dict[str, Any]:
    """Names and values, from TOML or JSON."""
    text = read(file)
    is_json = file.lower().endswith(".json") or text.lstrip().startswith("{")
    table = parse_json(file, text) if is_json else parse_toml(file, text)
    if not isinstance(table, dict):
        raise UsageError(f'{file} must hold names and values, as in {{"iterations": 10}}.')
    return table
