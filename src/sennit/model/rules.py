"""The log scanner's rules, as `[[scan]]` and the option `scan` give them."""

import re
import warnings
from collections.abc import Mapping
from typing import Any, get_args

from sennit.model.errors import suggest
from sennit.model.frames import Rule, Verdict

_KEYS = ("pattern", "verdict", "name", "files", "retries")
_EXAMPLE = '{"pattern": "segmentation violation", "verdict": "retry"}'
SCHEMA = {
    "type": ["string", "object"],
    "required": ["pattern"],
    "additionalProperties": False,
    "properties": {
        **{key: {"type": "string"} for key in ("pattern", "name", "files")},
        "verdict": {"enum": list(get_args(Verdict))},
        "retries": {"type": "integer", "minimum": 0},
    },
}


def parse_rules(value: Any) -> tuple[Rule, ...]:
    """False stands for no rules at all."""
    if value is False:
        return ()
    return tuple(map(parse_rule, value if isinstance(value, list | tuple) else [value]))


def combined(common: tuple[Rule, ...], own: tuple[Rule, ...] | None) -> tuple[Rule, ...]:
    """Those of the settings, with a task's own."""
    return common if own is None else own and (*common, *own)


def parse_rule(value: Any) -> Rule:
    given = {"pattern": value} if isinstance(value, str) else value
    if not isinstance(given, Mapping):
        raise ValueError(f"a pattern, a rule such as {_EXAMPLE}, or a list of those")
    for key in given.keys() - _KEYS:
        raise ValueError(f"a rule with {', '.join(_KEYS)}, and no {key!r}{_near(key, _KEYS)}")
    if not given.get("pattern"):
        raise ValueError("a rule with a pattern")
    if not all(isinstance(given.get(key, ""), str) for key in _KEYS[:-1]):
        raise ValueError("a rule whose pattern, verdict, name and files are texts")
    if isinstance(count := given.get("retries"), float) and count.is_integer():  # as JSON has it
        given = {**given, "retries": int(count)}
    rule = Rule(**given)
    if rule.verdict not in (verdicts := get_args(Verdict)):
        raise ValueError(f"a rule whose verdict is one of {', '.join(verdicts)}")
    if type(rule.retries) is not int or not 0 <= rule.retries <= 1000:
        raise ValueError("a rule whose retries is a whole number from 0 to 1000")
    try:
        with warnings.catch_warnings(action="ignore"):
            matches_nothing = re.compile(rule.pattern).search("")
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"a rule whose pattern is a regular expression ({error})") from None
    if matches_nothing:
        raise ValueError("a rule whose pattern needs some text to match")
    return rule


def _near(word: Any, choices: tuple[str, ...]) -> str:
    return f" ({near.strip()})" if (near := suggest(str(word), choices)) else ""
