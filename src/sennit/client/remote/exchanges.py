"""Which version of each file last went to a host or came from it. That tells a local edit."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sennit.client.remote.place import Place
from sennit.store import journal

_TABLES = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS copies (name BLOB PRIMARY KEY, way, signature, digest, is_freed)
        WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS mirrored (name BLOB PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS arriving (name BLOB PRIMARY KEY, digest) WITHOUT ROWID;
"""
_MOST_NAMES = 500  # to look up one by one


class Copy(NamedTuple):
    way: Literal["sent", "pulled"]
    signature: str  # of the file here; empty while it is on its way
    digest: str = ""
    is_freed: bool = False  # `clean` has removed the host's


class Exchanges:
    def __init__(self, place: Place) -> None:
        self._file = f"{place.folder}/exchanges.sqlite"

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with (
            journal.reporting(self._file),
            contextlib.closing(sqlite3.connect(self._file, timeout=600)) as database,
            database,
        ):
            database.executescript(_TABLES)
            yield database

    def copies(self, names: list[str] | None = None) -> dict[str, Copy]:
        """Of these names at least."""
        few = list(map(os.fsencode, names)) if names and len(names) <= _MOST_NAMES else []
        where = f" WHERE name IN ({','.join('?' * len(few))})" if few else ""
        with self._open() as database:
            rows = database.execute(f"SELECT * FROM copies{where}", few)
            return {os.fsdecode(name): Copy(*rest) for name, *rest in rows}

    def note(self, copies: dict[str, Copy]) -> None:
        rows = [(os.fsencode(name), *copy) for name, copy in copies.items()]
        with self._open() as database:
            database.executemany("REPLACE INTO copies VALUES (?, ?, ?, ?, ?)", rows)
            database.executemany("DELETE FROM arriving WHERE name = ?", (it[:1] for it in rows))

    def expect(self, digests: dict[str, str]) -> None:
        """Versions that are about to get their names here. Each is arriving until it is noted."""
        rows = zip(map(os.fsencode, digests), digests.values(), strict=True)
        with self._open() as database:
            database.executemany("REPLACE INTO arriving VALUES (?, ?)", rows)

    def arriving(self) -> dict[str, str]:
        with self._open() as database:
            rows = database.execute("SELECT * FROM arriving")
            return {os.fsdecode(name): digest for name, digest in rows}

    def forget(self, names: Iterable[str]) -> None:
        rows = [(os.fsencode(name),) for name in names]
        with self._open() as database:
            database.executemany("DELETE FROM copies WHERE name = ?", rows)
            database.executemany("DELETE FROM mirrored WHERE name = ?", rows)

    def mirrored(self) -> list[str]:
        """Paths that every start brings up to date on the host, with all that is in them."""
        with self._open() as database:
            return [os.fsdecode(name) for (name,) in database.execute("SELECT * FROM mirrored")]

    def mirror(self, names: Iterable[str]) -> None:
        with self._open() as database:
            database.executemany("REPLACE INTO mirrored VALUES (?)", zip(map(os.fsencode, names)))
