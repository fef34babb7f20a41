"""Dividing a data set among jobs."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from sennit.model.errors import UsageError


def split[T](
    files: Iterable[T],
    *,
    max_files: int | None = None,
    min_files: int | None = None,
    max_events: int | None = None,
    events: Callable[[T], int] | None = None,
    by: Callable[[T], Hashable] | None = None,
    order: Callable[[T], Any] | None = None,
) -> list[list[T]]:
    """The fewest shares within the limits, as even as they can be and in the order given.

    A share has one value of `by`. Where the limits cannot all be met, the maxima win.
    """
    limits = {"max_files": max_files, "min_files": min_files, "max_events": max_events}
    for name, limit in limits.items():
        if limit is not None and (type(limit) is not int or limit < 1):
            raise UsageError(f"{name} must be a whole number, 1 or more, not {limit!r}.")
    if max_files and min_files and min_files > max_files:
        raise UsageError(f"min_files is {min_files}, and max_files only {max_files}. Swap them.")
    if isinstance(files, str | set | frozenset):
        raise UsageError("sennit.split takes a list of files, in an order that stays the same.")
    if max_events and not events:
        raise UsageError("max_events needs `events`, a function that gives a file's count.")
    items = sorted(files, key=order) if order else list(files)
    groups: dict[Hashable, list[T]] = {} if by else {None: items}
    for item in items if by else ():
        groups.setdefault(by(item), []).append(item)  # type: ignore[misc]
    if max_events and events:
        return [
            it for group in groups.values() for it in _filled(group, events, max_events, max_files)
        ]
    return [
        it
        for group in groups.values()
        for it in evenly(group, _count(len(group), max_files, min_files))
    ]


def _count(size: int, most: int | None, least: int | None) -> int:
    return -(-size // most) if most else max(1, size // (least or size or 1))


def evenly[T](items: list[T], count: int) -> list[list[T]]:
    bounds = [-(-len(items) * number // count) for number in range(count + 1)] if items else []
    return [items[start:end] for start, end in itertools.pairwise(bounds) if end > start]


def _filled[T](
    items: list[T], events: Callable[[T], int], most: int, max_files: int | None
) -> Iterator[list[T]]:
    share, total = list[T](), 0
    for item in items:
        if share and (total + events(item) > most or len(share) == max_files):
            yield share
            share, total = [], 0
        share.append(item)
        total += events(item)
    yield from [share] if share else []
