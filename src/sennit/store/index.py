"""What a batch of records is about, so that a reader of one task can pass over the rest.

A key is four bytes, and stands for a path, a run of tickets, or the run as a whole. Keys that
collide only cost a reader a batch.
"""

import itertools
import struct
import zlib
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from sennit.model import records as r
from sennit.model.frames import Ended, Released, Started

WHOLE_RUN = 0
_TICKETS_IN_A_KEY = 256
_path, _ticket = attrgetter("path"), attrgetter("ticket")


def of_paths(paths: Iterable[str]) -> Iterable[int]:
    return map(zlib.crc32, map(str.encode, paths))


def of_tickets(tickets: Iterable[int]) -> Iterable[int]:
    return {it // _TICKETS_IN_A_KEY % 2**32 for it in tickets}


_KEYS: dict[type, Callable[[Iterable[Any]], Iterable[int]]] = {
    kind: keys
    for kinds, keys in {
        (r.Added, r.Attempt, r.Entry, r.Excused): lambda some: of_paths(map(_path, some)),
        (r.Moved, r.Retired, r.Discarded): lambda some: of_paths(
            p for it in some for p in it.paths
        ),
        (Started, Ended): lambda some: of_tickets(map(_ticket, some)),
        (Released, r.Handed): lambda some: of_tickets(t for it in some for t in it.tickets),
        (r.Requeued,): lambda some: of_tickets(it.ended.ticket for it in some),
        (r.Hashed, r.Placed, r.Kept): lambda _: (),
    }.items()
    for kind in kinds
}


def of_records(records: Iterable[r.Record]) -> bytes:
    keys: list[int] = []
    for kind, some in itertools.groupby(records, type):
        keys += _KEYS[kind](some) if kind in _KEYS else [WHOLE_RUN]
    return packed(*keys)


def packed(*keys: int) -> bytes:
    return struct.pack(f"<{len(keys)}I", *keys)
