"""The journal: batches of records in an SQLite file that only the run's owner opens."""

import contextlib
import itertools
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote

from sennit.model.errors import StorageError, UsageError
from sennit.model.frames import LineDecoder, encode_lines
from sennit.model.records import Record
from sennit.system import content, files

FORMAT = 2
_LARGEST_BATCH = 1 << 17  # bytes of records, about, since damage costs a whole batch
_WORTH_COMPRESSING = 1 << 13
_INSERT = "INSERT INTO batches VALUES (?)"
_SNAPSHOT_BATCH = 256  # records; a damaged page costs at most its batch
_LONGEST_GAP = 10_000  # batches that are missing in a row, after which no more are looked for


def _pack(lines: bytes) -> bytes:
    """A checksum, then lines of JSON, compressed if they are many."""
    body = zlib.compress(lines, 1) if len(lines) > _WORTH_COMPRESSING else b"=" + lines
    return zlib.crc32(body).to_bytes(4) + body


def _unpack(batch: bytes) -> bytes | None:
    body = batch[4:]
    if not body or zlib.crc32(body).to_bytes(4) != batch[:4]:
        return None
    return body[1:] if body.startswith(b"=") else zlib.decompress(body)


def _in_batches(lines: bytes) -> Iterator[tuple[bytes]]:
    start = 0
    while start < len(lines):
        end = lines.find(b"\n", start + _LARGEST_BATCH) + 1 or len(lines)
        yield (_pack(lines[start:end]),)
        start = end


# MIGRATIONS[n] turns a batch of format n into one of format n + 1.
MIGRATIONS: dict[int, Callable[[bytes], bytes]] = {1: _pack}


class Contents:
    """What reading a journal found. It is filled in as `records` is consumed."""

    def __init__(self, file: str | None) -> None:
        self.file = file
        self.format = FORMAT
        self.count = self.batches = 0
        self.damage: list[str] = []

    def records(self, connection: sqlite3.Connection) -> Iterator[Record]:
        decoder: LineDecoder[Record] = LineDecoder(Record)
        unsound = 0
        for batch in self._batches(connection):
            for version in range(self.format, FORMAT):
                batch = MIGRATIONS[version](batch)
            lines = _unpack(batch)
            unsound += lines is None
            records = decoder.feed((lines or b"") + b"\n")
            self.batches += 1
            self.count += len(records)
            yield from records
        if unsound:
            self.damage.append(f"{unsound} of its batches fail their checksums")
        if decoder.damaged:
            self.damage.append(f"{decoder.damaged} records could not be read")

    def _batches(self, connection: sqlite3.Connection) -> Iterator[bytes]:
        try:
            connection.execute("PRAGMA writable_schema = ON")  # lets a file that was cut be read
            (self.format,) = connection.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            self.damage.append(str(error))
            return
        if not self.format:  # no journal has 0, but a zeroed header does
            first = self._fetch(connection, "SELECT * FROM batches WHERE rowid = 1")
            self.format = 1 if isinstance(first, bytes) and first.startswith(b'["') else FORMAT
        # A bad page can make a batch look absent, and the journal as if it ended there.
        if self._fetch(connection, "PRAGMA quick_check(1)") != "ok" and not self.damage:
            self.damage.append("some of its pages are malformed")
        # A batch is fetched by its number, so that a bad page hides none beyond it.
        self._fetch(connection, "BEGIN")  # or else each would look at the file anew
        missed = 0
        for number in itertools.count(1):
            batch = self._fetch(connection, "SELECT * FROM batches WHERE rowid = ?", number)
            if isinstance(batch, bytes):
                missed = 0
                yield batch
            elif not self.damage or (missed := missed + 1) > _LONGEST_GAP:
                break
        self._fetch(connection, "END")

    def _fetch(self, connection: sqlite3.Connection, query: str, *values: int) -> object:
        try:
            row = connection.execute(query, values).fetchone()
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


def read(state: str, consume: Callable[[Iterable[Record]], None]) -> Contents:
    """Read the journal without locking it or writing beside it, even while it is in use."""
    if not current_file(state):
        return Contents(None)
    import tempfile

    with tempfile.TemporaryDirectory(prefix="sennit-") as folder:
        copy = os.path.join(folder, "journal")
        while (file := current_file(state)) and not _copied_whole(file, copy):
            pass
        contents = Contents(file)
        if file:
            if not check_header(copy, file):
                contents.damage.append("its header is gone")
                # SQLite would discard the log of an empty file.
                os.truncate(copy, max(os.path.getsize(copy), 4096))
            with contextlib.closing(_connect(copy)) as connection:
                consume(contents.records(connection))
        return contents


def _copied_whole(file: str, copy: str) -> bool:
    """The file and its log agree unless the log started over meanwhile, which its header shows."""
    import shutil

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
        contents = Contents(self.file)
        consume(contents.records(self._connection))
        return contents

    @classmethod
    def create(cls, state: str, records: Iterable[Record]) -> "Journal":
        """Write a whole new journal. It becomes the current one at a stroke."""
        file, draft = _file(state, _latest_number(state) + 1), f"{state}/.journal-draft"
        with reporting(state):
            for stale in (draft, file + "-wal"):
                files.remove(stale)
            with contextlib.closing(_connect(draft)) as connection:
                connection.executescript(
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                    f"PRAGMA user_version = {FORMAT}; CREATE TABLE batches (records BLOB NOT NULL)"
                )
                remaining = iter(records)
                while batch := list(itertools.islice(remaining, _SNAPSHOT_BATCH)):
                    connection.execute(_INSERT, (_pack(encode_lines(batch)),))
                connection.execute("PRAGMA journal_mode = WAL")
            os.chmod(draft, os.stat(draft).st_mode & 0o644)
            files.sync(draft)
            os.rename(draft, file)
            files.sync(state)
            return cls(file)

    def commit(self, lines: bytes) -> None:
        try:
            with self._connection as connection:
                connection.execute("BEGIN")
                for batch in _in_batches(lines):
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
