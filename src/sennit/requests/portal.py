"""Requests, and who may do what to them. Each change is one transaction, with its event."""

import contextlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping

from sennit.client.views import View
from sennit.model.errors import UsageError
from sennit.requests import offering
from sennit.requests.accounts import Accounts, Forbidden, User
from sennit.requests.database import Database

STATES = ("draft", "approved", "running", "done", "rejected")
LONGEST = {"title": 200, "comment": 10_000, "file": 1 << 20}
_NEEDS = {
    "amend": "A draft is amended by its group's conveners, and an approved request only by a "
    "coordinator",
    "approve": "Only a convener of its group approves a request, and only a draft",
    "merge": "A draft is merged by its group's conveners, and an approved request only by a "
    "coordinator",
    "reject": "A draft is rejected by its group's conveners, and an approved or failed request "
    "only by a coordinator",
    "comment": "Members only view requests",
    "prepare": "Only a coordinator prepares a request, and only once it is approved",
    "launch": "Only a coordinator launches a request, and only once it is approved",
}


class Unknown(UsageError):
    http_status = 404


class Outdated(UsageError):
    http_status = 409


class Invalid(UsageError):
    def __init__(self, fields: list[View]) -> None:
        super().__init__("\n".join(it.error for it in fields if it.error))
        self.fields = fields


def allowed(user: User, request: View) -> set[str]:
    is_theirs, state = user.convenes(request.group), request.state
    may_change = (state == "draft" and is_theirs) or (state in STATES[:2] and user.coordinates)
    is_stuck = state == "running" and request.run_state in ("failed", "stopped")
    actions = {
        "amend": may_change,
        "merge": may_change,
        "reject": may_change or (is_stuck and user.coordinates),
        "approve": state == "draft" and is_theirs,
        "comment": user.role != "member",
        "prepare": state == "approved" and user.coordinates,
        "launch": user.coordinates
        and (state == "approved" or (state == "running" and request.run_state != "running")),
    }
    return {name for name, may in actions.items() if may}


def values_of(fields: list[View]) -> dict[str, str]:
    texts = {it.name: it.blank if it.value is None else it.value for it in fields}
    return {name: it for name, it in texts.items() if it is not None}


def checked(what: str, text: str) -> str:
    text = text.replace("\r\n", "\n").encode(errors="replace").decode()
    if not text.strip() or len(text) > LONGEST[what]:
        raise UsageError(f"A {what} needs 1 to {LONGEST[what]:,} characters.")
    return text if what == "file" else text.strip()


class Change:
    def __init__(self, database: sqlite3.Connection, user: str, request: View) -> None:
        self.database, self._user, self.request = database, user, request

    def note(self, kind: str, text: str = "", **columns: object) -> None:
        event = self.request.id, self._user, time.time(), kind, text
        self.database.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", event)
        if columns:
            settings = "".join(f"{name} = ?, " for name in columns)
            update = f"UPDATE requests SET {settings}version = version + 1 WHERE id = ?"
            self.database.execute(update, (*columns.values(), self.request.id))


class Portal:
    def __init__(self, folder: str) -> None:
        self.folder = os.path.realpath(folder)
        offering.read(self.folder)
        self.database = Database(f"{self.folder}/portal.sqlite")
        self.accounts = Accounts(self.database)

    @property
    def offering(self) -> offering.Offering:
        return offering.read(self.folder)

    # Reading

    def requests(self, where: str = "1", *values: object) -> list[View]:
        with self.database.reading() as database:
            return _requests(database, where, *values)

    def request(self, id: int) -> View:
        with self.database.reading() as database:
            return _request(database, id)

    def events(self, id: int) -> list[View]:
        with self.database.reading() as database:
            rows = database.execute("SELECT * FROM events WHERE request = ? ORDER BY id", (id,))
            return list(map(View, rows))

    def news(self, user: User) -> list[View]:
        """The latest endings of their groups' productions. A coordinator has all."""
        with self.database.reading() as database:
            rows = database.execute(
                'SELECT events.*, title, "group" FROM events JOIN requests ON request IN '
                "(requests.id, merged_into) "
                "WHERE kind IN ('done', 'failed', 'reopened') AND time > ? ORDER BY events.id DESC",
                (time.time() - 14 * 86400,),
            )
            theirs = [View(it) for it in rows if user.coordinates or it["group"] in user.groups]
        return list({it.request: it for it in reversed(theirs)}.values())[::-1][:5]

    def similar(self, request: View) -> list[View]:
        """Of its workflow, and alike in about three parameters of four, the amount aside."""
        offer = self.offering.workflows.get(request.workflow)
        names = [it for it in request.params if not offer or it != offer.amount]
        found = []
        for other in self.requests(
            "workflow = ? AND id != ? AND state != 'rejected'", request.workflow, request.id
        ):
            differing = [it for it in names if other.params.get(it) != request.params[it]]
            if len(differing) <= (len(names) + 2) // 4:
                found.append(View(other, differing=differing))
        return sorted(found, key=lambda it: len(it.differing))[:20]

    # Changing

    @contextlib.contextmanager
    def changing(
        self, user: User, id: int, action: str, version: int | None = None
    ) -> Iterator[Change]:
        """`version` is the one that the user had in front of them."""
        with self.database.writing() as database:
            yield Change(
                database, user.name, _permitted(user, _request(database, id), action, version)
            )

    def permitted(self, user: User, id: int, action: str, version: int | None = None) -> View:
        """The request, for slow work that must come before `changing` it."""
        return _permitted(user, self.request(id), action, version)

    def _values(self, workflow: str, given: Mapping[str, str]) -> dict[str, str]:
        fields = self.offering.offer(workflow).fields(given)
        if any(it.error for it in fields):
            raise Invalid(fields)
        return values_of(fields)

    def create(
        self, user: User, workflow: str, group: str, title: str, given: Mapping[str, str]
    ) -> int:
        if not user.convenes(group):
            raise Forbidden(f"Only a convener of the group {group!r:.100} requests for it.")
        values = self._values(workflow, given)
        with self.database.writing() as database:
            id = database.execute(
                'INSERT INTO requests (title, workflow, "group", author, state, params) '
                "VALUES (?, ?, ?, ?, 'draft', ?)",
                (checked("title", title), workflow, group, user.name, json.dumps(values)),
            ).lastrowid
            assert id
            Change(database, user.name, View(id=id)).note("requested", _differences({}, values))
        return id

    def amend(
        self,
        user: User,
        id: int,
        title: str | None,
        given: Mapping[str, str],
        version: int | None = None,
    ) -> None:
        """`given` has all its parameters."""
        before = self.permitted(user, id, "amend", version)
        values = self._values(before.workflow, given)
        title = checked("title", before.title if title is None else title)
        with self.changing(user, id, "amend", before.version) as change:
            record_amendment(change, title, values)

    def comment(self, user: User, id: int, text: str) -> None:
        with self.changing(user, id, "comment") as change:
            change.note("comment", checked("comment", text))

    def approve(self, user: User, id: int, version: int | None = None) -> None:
        with self.changing(user, id, "approve", version) as change:
            change.note("approved", state="approved")

    def reject(self, user: User, id: int, why: str) -> None:
        with self.changing(user, id, "reject") as change:
            change.note(
                "rejected", checked("comment", why) if why.strip() else "", state="rejected"
            )
            for served in _requests(change.database, "merged_into = ?", id):
                Change(change.database, user.name, served).note(
                    "reopened", f"since request {id} was rejected", state="draft", merged_into=None
                )

    def merge(self, user: User, id: int, into: int) -> str:
        """The other then serves both groups, with the larger amount. Returns what was noted."""
        with self.changing(user, id, "merge") as change:
            own, other = change.request, _request(change.database, into)
            if into == id or other.workflow != own.workflow or other.state == "rejected":
                raise UsageError(
                    "A request is merged into another of the same workflow that is not rejected."
                )
            target = Change(change.database, user.name, other)
            amount = self.offering.offer(own.workflow).amount
            with contextlib.suppress(KeyError, ValueError):
                if float(own.params[amount]) > float(other.params[amount]):
                    if "amend" not in allowed(user, other):
                        raise Forbidden(
                            f"Request {into} has only {amount} = {other.params[amount]}, and you "
                            f"cannot amend it. Ask for no more than that, or keep request {id}."
                        )
                    record_amendment(
                        target, other.title, other.params | {amount: own.params[amount]}
                    )
            now = _request(change.database, into).params
            said = f"into request {into}\n{_differences(own.params, now)}".strip()
            change.note("merged", said, state="rejected", merged_into=into)
            change.database.execute(
                "UPDATE requests SET merged_into = ? WHERE merged_into = ?", (into, id)
            )
            target.note("joined", f"request {id} of {own.group}")
        return said


def record_amendment(change: Change, title: str, values: dict[str, str]) -> None:
    before = change.request
    renamed = f"title: {before.title} → {title}\n" if title != before.title else ""
    changed = _differences(before.params, values)
    dropped = "\nThe prepared file was dropped." if changed and before.prepared else ""
    if renamed or changed:
        prepared = None if changed else before.prepared
        change.note(
            "amended",
            (renamed + changed + dropped).strip(),
            title=title,
            params=json.dumps(values),
            prepared=prepared,
        )


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    return "\n".join(
        f"{name}: {f'{old[name]} → ' if name in old else ''}{new.get(name, 'its default')}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    )


def _permitted(user: User, request: View, action: str, version: int | None) -> View:
    if action not in allowed(user, request):
        raise Forbidden(
            f"{_NEEDS[action]}. Request {request.id} of {request.group} is {request.state}."
        )
    if version not in (None, request.version):
        raise Outdated(f"Request {request.id} has changed since you opened it. Look at it again.")
    return request


def _requests(database: sqlite3.Connection, where: str, *values: object) -> list[View]:
    rows = database.execute(f"SELECT * FROM requests WHERE {where} ORDER BY id DESC", values)
    return [View(it, params=json.loads(it["params"])) for it in map(dict, rows)]


def _request(database: sqlite3.Connection, id: int) -> View:
    for request in _requests(database, "id = ?", id if 0 < id < 1 << 63 else 0):
        return request
    raise Unknown(f"There is no request {id}.")
