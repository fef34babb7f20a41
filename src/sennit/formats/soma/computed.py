"""The job classes that run no command, and the functions of parameter links."""

import re
from collections.abc import Callable
from typing import Any

Values = dict[str, Any]


def _passed_on(given: Values, *used: str) -> Values:
    return {
        name: it for name, it in given.items() if name not in ("input_names", "output_names", *used)
    }


def _numbered(pattern: str, number: int) -> str:
    if re.search(r"%[^a-z%]*\d{4}", pattern):
        raise ValueError(f"the name {pattern:.40} is padded past the limit of 999")
    return pattern % number


def _map(given: Values) -> Values:
    lists, patterns = given.get("input_names", ["inputs"]), given.get("output_names", ["output_%d"])
    items = {
        _numbered(pattern, number): item
        for name, pattern in zip(lists, patterns, strict=True)
        for number, item in enumerate(given[name])
    }
    return _passed_on(given, *lists) | items | {"lengths": [len(given[it]) for it in lists]}


def _reduce(given: Values) -> Values:
    patterns, lists = given.get("input_names", ["input_%d"]), given.get("output_names", ["outputs"])
    series = zip(lists, patterns, given["lengths"], strict=True)
    gathered = {
        name: [given[_numbered(pattern, it)] for it in range(n)] for name, pattern, n in series
    }
    return _passed_on(given, "lengths") | gathered


def _without(items: list[Any], index: int) -> list[Any]:
    return items[:index] + items[index + 1 :]


def _fold(items: list[Any], fold: int, folds: int) -> Values:
    """Soma-workflow gives the whole remainder to the first folds that it fits in."""
    size, rest = divmod(len(items), folds)
    start, end = (size * it + min(size * it, rest) for it in (fold, fold + 1))
    return {"train": items[:start] + items[end:], "test": items[start:end]}


def _join_texts(given: Values) -> Values:
    text = "".join("".join(given[name]) for name in given.get("input_names", ["inputs"]))
    return {given.get("output_name", "output"): text}


CLASSES: dict[str, Callable[[Values], Values]] = {
    "BarrierJob": dict,
    "MapJob": _map,
    "ReduceJob": _reduce,
    "LeaveOneOutJob": lambda it: {
        "train": _without(it["inputs"], it["index"]),
        "test": it["inputs"][it["index"]],
    },
    "CrossValidationFoldJob": lambda it: _fold(it["inputs"], it["fold"], it["nfolds"]),
    "ListCatJob": lambda it: {"outputs": [item for part in it["inputs"] for item in part]},
    "StrCatJob": _join_texts,
}
LONGEST_LIST = 10_000_000


def _put(before: list[Any] | None, value: Any, index: int) -> list[Any]:
    if index >= LONGEST_LIST:
        raise IndexError(f"{index} is past the limit of {LONGEST_LIST:,}")
    items = [*(before or []), *[None] * (index + 1 - len(before or []))]
    items[index] = value
    return items


# Each takes the parameter so far, the source's output, and the link's own arguments.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sequence_to_list": _put,
    "list_to_sequence": lambda _, value, index: value[index],
    "append_to_list": lambda before, value: [*(before or []), value],
    "list_all_but_one": lambda _, value, index: _without(value, index),
    "list_cat": lambda before, value, *_: [*(before or []), *value],
    "list_cv_train_fold": lambda _, value, *fold: _fold(value, *fold)["train"],
    "list_cv_test_fold": lambda _, value, *fold: _fold(value, *fold)["test"],
    "sequence_min": lambda before, value, shift: min(
        it for it in (before, value + shift) if it is not None
    ),
    "sequence_max": lambda before, value, shift: max(
        shift if before is None else before, value + shift
    ),
    "sequence_sum": lambda before, value, shift: (shift if before is None else before) + value,
}
