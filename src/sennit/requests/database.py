"""The portal's database. A stored format: add a step to `MIGRATIONS`, and never edit one."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator

from sennit.model.errors import UsageError

MIGRATIONS = [
    [
        "CREATE TABLE secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
        "INSERT INTO secrets VALUES ('forms', randomblob(32))",
        "CREATE TABLE users (name TEXT PRIMARY KEY, role TEXT NOT NULL, groups TEXT NOT NULL, "
        "password TEXT)",
        "CREATE TABLE logins (digest TEXT PRIMARY KEY, user TEXT NOT NULL REFERENCES users ON "
        "DELETE CASCADE, expires REAL NOT NULL)",
        "CREATE TABLE guesses (user TEXT NOT NULL, address TEXT NOT NULL, time REAL NOT NULL)",
        """CREATE TABLE requests (
            id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT NOT NULL, workflow TEXT NOT NULL,
            "group" TEXT NOT NULL, author TEXT NOT NULL, state TEXT NOT NULL, params TEXT NOT NULL,
            version INTEGER NOT NULL DEFAULT 1, prepared TEXT, merged_into INTEGER
            REFERENCES requests, first_seed INTEGER, last_seed INTEGER, run_state TEXT
        )""",
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY, request INTEGER NOT NULL REFERENCES requests,
            user TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL
        )""",
        "CREATE INDEX events_by_request ON events (request)",
    ],
]


class Database:
    def __init__(self, file: str) -> None:
        self._file = file
        os.close(os.open(file, os.O_CREAT | os.O_RDONLY, 0o600))
        try:
            with self.writing() as database:
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version > len(MIGRATIONS):
                    raise UsageError(f"{file} was written by a newer Sennit. Upgrade this one.")
                for number, step in enumerate(MIGRATIONS[version:], version + 1):
                    for statement in (*step, f"PRAGMA user_version = {number}"):
                        database.execute(statement)
        except sqlite3.DatabaseError as error:
            raise UsageError(f"Cannot open {file}: {error}.") from None

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(
            sqlite3.connect(self._file, timeout=60, isolation_level=None)
        ) as database:
            database.row_factory = sqlite3.Row
            database.execute("PRAGMA foreign_keys = ON")
            yield database

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and one writer at a time."""
        with self.reading() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database
