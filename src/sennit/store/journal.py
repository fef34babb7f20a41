"""The journal: batches of records in an SQLite file that only the run's owner opens."""

import contextlib
import functools
import itertools
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote
lazy import shutil
lazy import tempfile

from sennit.model.errors import StorageError, UsageError
from sennit.model.frames import LineDecoder
from sennit.model.records import Record
from sennit.store import index
from sennit.store.batches import Part, encoded, pack, rows, unpack
from sennit.system import content, files

FORMAT = 3
_INSERT = "INSERT INTO batches VALUES (?, ?)"
_SELECT = "SELECT records FROM batches WHERE rowid = ?"
_LONGEST_GAP = 10_000  # batches that are missing in a row, after which no more are looked for


# MIGRATIONS[n] turns a batch of format n into one of format n + 1. `unpack` reads both 2 and 3.
MIGRATIONS: dict[int, Callable[[bytes], bytes]] = {1: pack, 2: bytes}


class Contents:
    """A journal that is being read. The counts and the damage grow as `records` is consumed."""

    def __init__(self, file: str | None, connection: sqlite3.Connection | None = None) -> None:
        self.file, self._connection = file, connection
        self.format = FORMAT
        self.count = self.batches = 0
        self.damage: list[str] = []
        if connection:
            self._examine(connection)

    def _examine(self, connection: sqlite3.Connection) -> None:
        try:
            connection.execute("PRAGMA writable_schema = ON")  # lets a file that was cut be read
            (self.format,) = connection.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            self.damage.append(str(error))
            self._connection = None
            return
        if not self.format:  # no journal has 0, but a zeroed header does
            first = self._fetch(_SELECT, 1)
            self.format = 1 if isinstance(first, bytes) and first.startswith(b'["') else FORMAT
        # A bad page can make a batch look absent, and the journal as if it ended there.
        if self._fetch("PRAGMA quick_check(1)") != "ok" and not self.damage:
            self.damage.append("some of its pages are malformed")

    @property
    def has_keys(self) -> bool:
        return bool(self._connection) and self.format >= 3 and not self.damage

    def records(self, keys: Iterable[int] | None = None) -> Iterator[Record]:
        """All of them, or those of the batches that have any of these keys."""
        decoder: LineDecoder[Record] = LineDecoder(Record)
        unsound = 0
        for batch in self._batches(itertools.count(1) if keys is None else self._having(keys)):
            for version in range(self.format, FORMAT):
                batch = MIGRATIONS[version](batch)
            lines = unpack(batch)
            unsound += lines is None
            records = decoder.feed((lines or b"") + b"\n")
            self.batches += 1
            self.count += len(records)
            yield from records
        if unsound:
            self.damage.append(f"{unsound} of its batches fail their checksums")
        if decoder.damaged:
            self.damage.append(f"{decoder.damaged} records could not be read")

    def _having(self, keys: Iterable[int]) -> list[int]:
        wanted = list(map(index.packed, keys))
        return [number for number, its in self._keys if any(map(its.__contains__, wanted))]

    @functools.cached_property
    def _keys(self) -> list[tuple[int, bytes]]:
        assert self._connection
        return self._connection.execute("SELECT rowid, CAST(keys AS BLOB) FROM batches").fetchall()

    def _batches(self, numbers: Iterable[int]) -> Iterator[bytes]:
        """Each is fetched by its number, so that a bad page hides none beyond it."""
        self._fetch("BEGIN")  # or else each would look at the file anew
        missed = 0
        for number in numbers if self._connection else ():
            batch = self._fetch(_SELECT, number)
            if isinstance(batch, bytes):
                missed = 0
                yield batch
            elif not self.damage or (missed := missed + 1) > _LONGEST_GAP:
                break
        self._fetch("END")

    def _fetch(self, query: str, *values: int) -> object:
        try:
            row = self._connection and self._connection.execute(query, values).fetchone()
        except sqlite3.DatabaseError as error:
            if not self.damage:
                self.damage.append(str(error))
            return None
        return row and row[0]


def signature(state: str) -> list[str]:
    """It changes with each commit."""
    return [content.signature(f"{current_file(state)}{suffix}") for suffix in ("", "-wal")]


def current_file(state: str) -> str | None:
    """A journal is rewritten under a higher number, out of reach of an owner that was deposed."""
    number = _latest_number(state)
    return _file(state, number) if number else None


def check_header(file: str, known_as: str = "") -> bool:
    """Says whether it is intact, and refuses a newer format. Opening it in SQLite would write."""
    with open(file, "rb") as opened:
        header = opened.read(100)
    if not header.startswith(b"SQLite format 3\0") or len(header) < 100:
        return False
    if (version := int.from_bytes(header[60:64])) > FORMAT:
        raise UsageError(
            f"{known_as or file} has format {version}, and this Sennit reads up to {FORMAT}. "
            "Upgrade Sennit. The run was left as it is."
        )
    return version > 0


def _latest_number(state: str) -> int:
    names = [name.split(".") for name in files.listing(state)]
    return max(
        (int(it[1]) for it in names if len(it) == 3 and it[::2] == ["journal", "sqlite"]), default=0
    )


def _file(state: str, number: int) -> str:
    return os.path.join(state, f"journal.{number}.sqlite")


def _connect(file: str) -> sqlite3.Connection:
    """The lease keeps others out. File locks would fail, or mislead, on shared file systems."""
    uri = f"file:{quote(os.fsencode(file))}?vfs=unix-none"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # so that WAL needs no shared memory
    return connection


@contextlib.contextmanager
def reading(state: str) -> Iterator[Contents]:
    """Without locking the journal or writing beside it, even while it is in use."""
    if not current_file(state):
        yield Contents(None)
        return
    with tempfile.TemporaryDirectory(prefix="sennit-") as folder:
        copy = os.path.join(folder, "journal")
        while (file := current_file(state)) and not _copied_whole(file, copy):
            pass
        if not file:
            yield Contents(None)
            return
        if not (has_header := check_header(copy, file)):
            # SQLite would discard the log of an empty file.
            os.truncate(copy, max(os.path.getsize(copy), 4096))
        with contextlib.closing(_connect(copy)) as connection:
            contents = Contents(file, connection)
            contents.damage[:0] = [] if has_header else ["its header is gone"]
            yield contents


def read(state: str, consume: Callable[[Iterable[Record]], None]) -> Contents:
    with reading(state) as contents:
        consume(contents.records())
    return contents


def _copied_whole(file: str, copy: str) -> bool:
    """The file and its log agree unless the log started over meanwhile, which its header shows."""

    def log(size: int = -1) -> bytes:
        with contextlib.suppress(FileNotFoundError), open(file + "-wal", "rb") as opened:
            return opened.read(size)
        return b""

    before = log(32), os.path.exists(file) and os.path.getsize(file)
    try:
        shutil.copyfile(file, copy)
    except FileNotFoundError:
        return False
    with open(copy + "-wal", "wb") as opened:
        opened.write(log())
    return before[0] == log(32) and bool(before[0] or before[1] == os.path.getsize(copy))


class Journal:
    """A commit survives the death of the process. `sync` makes it survive that of the host."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._connection = _connect(file)
        self._unsynced = False
        self.batches = 0  # the number of the last one that we committed
        with contextlib.suppress(sqlite3.DatabaseError):  # `read` reports damage
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute("PRAGMA wal_autocheckpoint = 10000")

    def read(self, consume: Callable[[Iterable[Record]], None]) -> Contents:
        contents = Contents(self.file, self._connection)
        consume(contents.records())
        return contents

    @classmethod
    def create(cls, state: str, records: Iterable[Record]) -> Journal:
        """Write a whole new journal. It becomes the current one at a stroke."""
        file, draft = _file(state, _latest_number(state) + 1), f"{state}/.journal-draft"
        with reporting(state):
            for stale in (draft, file + "-wal"):
                files.remove(stale)
            with contextlib.closing(_connect(draft)) as connection:
                connection.executescript(
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                    f"PRAGMA user_version = {FORMAT};"
                    "CREATE TABLE batches (keys BLOB NOT NULL, records BLOB NOT NULL)"
                )
                for part in encoded(records):
                    connection.execute(_INSERT, (part.keys, pack(part.lines)))
                connection.execute("PRAGMA journal_mode = WAL")
            os.chmod(draft, os.stat(draft).st_mode & 0o644)
            files.sync(draft)
            os.rename(draft, file)
            files.sync(state)
            return cls(file)

    def commit(self, parts: list[Part]) -> None:
        try:
            with self._connection as connection:
                if len(batches := list(rows(parts))) > 1:  # one statement is whole as it is
                    connection.execute("BEGIN")
                for batch in batches:
                    number = connection.execute(_INSERT, batch).lastrowid
        except sqlite3.Error as error:
            raise storage_error(self.file, error) from None
        self.batches = number or 0
        self._unsynced = True

    def sync(self) -> None:
        """Safe from another thread, because it only touches the log, and not through SQLite."""
        if self._unsynced:
            self._unsynced = False
            sync(self.file)

    def remove_predecessors(self) -> None:
        state, ours = os.path.split(self.file)
        for name in files.listing(state):
            if (
                name.startswith("journal.")
                and name.endswith((".sqlite", ".sqlite-wal"))
                and not name.startswith(ours)
            ):
                files.remove(os.path.join(state, name))

    def close(self) -> None:
        self._connection.close()


def sync(file: str | None) -> None:
    with contextlib.suppress(FileNotFoundError):
        files.sync(f"{file}-wal")


@contextlib.contextmanager
def reporting(path: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise storage_error(path, error) from None


def storage_error(path: str, error: Exception) -> StorageError:
    return StorageError(
        f"Cannot write the run's state in {path}: {getattr(error, 'strerror', None) or error}. "
        "Nothing that was recorded is lost. Make room or mend the disk, then run again."
    )
