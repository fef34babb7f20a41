"""Users, their roles and their log-ins."""

import functools
import hmac
import json
import re
import secrets
import time
from typing import NamedTuple

import argon2

from sennit.model.errors import UsageError
from sennit.requests.database import Database
from sennit.system.content import digest_of

LOGIN_LASTS = 7 * 86400  # seconds
GUESSES_COUNT_FOR = 600
MOST_GUESSES = {"user": 5, "address": 30}
_HASHER = argon2.PasswordHasher()


class Forbidden(UsageError):
    http_status = 403


class TooManyGuesses(UsageError):
    http_status = 429


class User(NamedTuple):
    name: str
    role: str
    groups: tuple[str, ...]

    @property
    def coordinates(self) -> bool:
        return self.role == "coordinator"

    def convenes(self, group: str) -> bool:
        return self.role != "member" and group in self.groups


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, user: User, password: str | None) -> None:
        """With no password, an existing user keeps theirs and a new one needs a proxy."""
        for name in (user.name, *user.groups):
            if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
                raise UsageError(f"{name!r} cannot be a name. Use letters, digits and . @ + - _")
        if user.role == "convener" and not user.groups:
            raise UsageError("A convener needs a group. Add --group NAME.")
        if password is not None and not 10 <= len(password) <= 1000:
            raise UsageError("A password needs 10 to 1,000 characters.")
        hashed = password and _HASHER.hash(password)
        with self._database.writing() as database:
            database.execute(
                "INSERT INTO users VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
                "role = excluded.role, groups = excluded.groups, "
                "password = coalesce(excluded.password, password)",
                (user.name, user.role, json.dumps(user.groups), hashed),
            )
            if hashed:
                database.execute("DELETE FROM logins WHERE user = ?", (user.name,))

    def remove(self, name: str) -> None:
        self.named(name)
        with self._database.writing() as database:
            database.execute("DELETE FROM users WHERE name = ?", (name,))

    def all(self, where: str = "1", *values: object) -> list[User]:
        with self._database.reading() as database:
            rows = database.execute(f"SELECT * FROM users WHERE {where} ORDER BY name", values)
            return [User(it["name"], it["role"], tuple(json.loads(it["groups"]))) for it in rows]

    def named(self, name: str) -> User:
        for user in self.all("name = ?", name):
            return user
        raise Forbidden(
            f"There is no account {name!r:.100}. `sennit requests users add` makes one."
        )

    def log_in(self, name: str, password: str, address: str) -> str | None:
        """The key of a new log-in. A guess counts before it is checked, so haste gains none."""
        now, asking = time.time(), {"user": name[:100], "address": address}
        with self._database.writing() as database:
            database.execute("DELETE FROM guesses WHERE time < ?", (now - GUESSES_COUNT_FOR,))
            database.execute("DELETE FROM logins WHERE expires < ?", (now,))
            for column, most in MOST_GUESSES.items():
                counting = f"SELECT count(*) FROM guesses WHERE {column} = ?"
                if database.execute(counting, (asking[column],)).fetchone()[0] >= most:
                    raise TooManyGuesses(
                        "There have been too many wrong passwords. Try again in ten minutes."
                    )
            database.execute("INSERT INTO guesses VALUES (?, ?, ?)", (*asking.values(), now))
            row = database.execute("SELECT password FROM users WHERE name = ?", (name,)).fetchone()
        try:
            _HASHER.verify((row and row["password"]) or _nobodys_hash(), password[:1000])
        except argon2.exceptions.VerificationError:
            return None
        key = secrets.token_urlsafe(32)
        with self._database.writing() as database:
            database.execute("DELETE FROM guesses WHERE user = ?", (name,))
            database.execute(
                "INSERT INTO logins VALUES (?, ?, ?)", (digest_of(key), name, now + LOGIN_LASTS)
            )
        return key

    def logged_in(self, key: str) -> User | None:
        where = "name = (SELECT user FROM logins WHERE digest = ? AND expires > ?)"
        return next(iter(self.all(where, digest_of(key), time.time())), None)

    def log_out(self, key: str) -> None:
        with self._database.writing() as database:
            database.execute("DELETE FROM logins WHERE digest = ?", (digest_of(key),))

    def seal(self, text: str) -> str:
        """What only this portal can work out from a text."""
        with self._database.reading() as database:
            [secret] = database.execute("SELECT value FROM secrets WHERE name = 'forms'").fetchone()
        return hmac.new(secret, text.encode(errors="replace"), "sha256").hexdigest()


@functools.cache
def _nobodys_hash() -> str:
    """So that an unknown name takes as long as a known one."""
    return _HASHER.hash(secrets.token_hex(16))
