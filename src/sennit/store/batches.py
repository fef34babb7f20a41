"""From records to the rows of a journal, and back."""

import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple
lazy from compression import zstd

from sennit.model.frames import encode_lines
from sennit.model.records import Record
from sennit.store import index

_LARGEST_BATCH = 1 << 17  # bytes of records, about, since damage costs a whole batch
_WORTH_COMPRESSING = 1 << 13
_PART = 256  # records


def pack(lines: bytes) -> bytes:
    """A checksum, then lines of JSON, compressed if they are many."""
    body = zstd.compress(lines, 1) if len(lines) > _WORTH_COMPRESSING else b"=" + lines
    return zlib.crc32(body).to_bytes(4) + body


def unpack(batch: bytes) -> bytes | None:
    body = batch[4:]
    if not body or zlib.crc32(body).to_bytes(4) != batch[:4]:
        return None
    if body.startswith(b"x"):  # zlib's mark, in format 2
        return zlib.decompress(body)
    return body[1:] if body.startswith(b"=") else zstd.decompress(body)


class Part(NamedTuple):
    """Records, as they will be stored."""

    keys: bytes
    lines: bytes


def encoded(records: Iterable[Record]) -> Iterator[Part]:
    remaining = iter(records)
    while some := list(itertools.islice(remaining, _PART)):
        yield Part(index.of_records(some), encode_lines(some))


def rows(parts: list[Part]) -> Iterator[tuple[bytes, bytes]]:
    start = size = 0
    for end, part in enumerate(parts, 1):
        size += len(part.lines)
        if size >= _LARGEST_BATCH or end == len(parts):
            keys, lines = map(b"".join, zip(*parts[start:end], strict=True))
            yield keys, pack(lines)
            start, size = end, 0
