"""Reading the text, TOML, JSON and XML files that users write."""

import gc
import os
import re
from collections import Counter
from typing import Any
lazy import json
lazy import tomllib

from sennit.model.errors import UsageError

LARGEST = 1 << 30
DEEPEST = 100  # lists and tables, or XML's elements, within each other
# tomllib takes quadratic time over a key such as a.b.c
_LONG_KEY = rf"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){{{DEEPEST}}}"""
_LOOKALIKES = {"\xa0": "a no-break space", "\ufeff": "a byte-order mark", "“”‘’": "a curly quote"}  # noqa: RUF001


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
    if not text or text.isspace():
        raise UsageError(f"{file} is empty. Is it the right file?")

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise UsageError(f"{file}: an object has the key {repeated!r} twice. Remove one.")
        return found

    try:
        return _shallow(file, json.loads(text, object_pairs_hook=without_repeats))
    except json.JSONDecodeError as error:
        cure = _lookalike(text[error.pos : error.pos + 1]) or (
            " JSON has straight double quotes, no comments and no comma after the last item."
        )
        raise UsageError(
            f"{file}:{error.lineno}:{error.colno}: this is not valid JSON ({error.msg}).{cure}"
        ) from None
    except RecursionError:
        raise too_deep(file) from None
    except ValueError:
        raise UsageError(f"{file} has a number too long to read. Put it in quotes.") from None


def parse_toml(file: str, text: str) -> dict[str, Any]:
    if re.search(_LONG_KEY, text):
        raise too_deep(file)
    try:
        return _shallow(file, tomllib.loads(text))
    except RecursionError:
        raise too_deep(file) from None
    except ValueError as error:
        at = re.search(r"at line (\d+), column (\d+)\)$", str(error))
        cure = _lookalike(text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]) if at else ""
        raise UsageError(f"{file} is not valid TOML: {error}.{cure}") from None


def _lookalike(character: str) -> str:
    """Word processors and web pages leave these, and an editor does not show the difference."""
    for characters, name in _LOOKALIKES.items():
        if character in set(characters):
            return f" There is {name} there. Type that part again."
    return ""


def _shallow[T](file: str, whole: T) -> T:
    level: list[Any] = [whole]
    for _ in range(DEEPEST + 1):
        level = gc.get_referents(*level)  # the items of all the lists and dicts, in one call
    if level:
        raise too_deep(file)
    return whole


def too_deep(place: str) -> UsageError:
    return UsageError(f"{place} is nested too deeply. The limit is {DEEPEST} levels.")


def root_tag(xml: str) -> str:
    """In lower case. A template is not yet well-formed, so no parser can tell."""
    tags = re.finditer(r"(?s)<!--.*?(?:-->|\Z)|<!ENTITY[^>]*|<([A-Za-z][\w.-]*)", xml)
    return next((it[1] for it in tags if it[1]), "").lower()


def read_table(file: str) -> dict[str, Any]:
    """Names and values, from TOML or JSON."""
    text = read(file)
    is_json = file.lower().endswith(".json") or text.lstrip().startswith("{")
    table = parse_json(file, text) if is_json else parse_toml(file, text)
    if not isinstance(table, dict):
        raise UsageError(f'{file} must hold names and values, as in {{"iterations": 10}}.')
    return table
