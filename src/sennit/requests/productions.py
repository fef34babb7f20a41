"""From an approved request to its run: preparing, launching and following it."""

import json
import os
import tempfile

from sennit.client import calling
from sennit.client.finding import runs
from sennit.client.observers import warn
from sennit.client.remote import belongings
from sennit.client.run import Run
from sennit.client.views import View
from sennit.engine import notifying
from sennit.formats import text
from sennit.formats.sums import markup
from sennit.formats.sums.description import Description
from sennit.model.errors import SennitError, UsageError
from sennit.model.launch import LARGEST_SEED, Notify
from sennit.requests.accounts import User
from sennit.requests.offering import Offer
from sennit.requests.portal import (
    Change,
    Invalid,
    Portal,
    allowed,
    checked,
    record_amendment,
    values_of,
)
from sennit.store import summary
from sennit.system import files

PORTAL = "the portal"  # in place of a user
_CALL = "launch.json"


def folder_of(portal: Portal, id: int) -> str:
    return f"{portal.folder}/productions/{id}"


def run_of(portal: Portal, request: View) -> Run | None:
    return next(iter(runs(f"{folder_of(portal, request.id)}/run")), None)


def draft(portal: Portal, request: View) -> str:
    """The job description or parameter file: as it was prepared, or else filled in afresh."""
    offer = portal.offering.offer(request.workflow)
    if request.prepared:
        return str(request.prepared)
    if offer.is_template:
        return markup.filled_in(text.read(offer.file), request.params)
    values = {it.name: it.plain for it in offer.fields(request.params) if it.name in request.params}
    return json.dumps(values, indent=2, ensure_ascii=False) + "\n"


def prepare(portal: Portal, user: User, id: int, content: str, version: int | None = None) -> None:
    request = portal.permitted(user, id, "prepare", version)
    content = checked("file", content)
    values = _values_in(portal.offering.offer(request.workflow), content) or request.params
    with portal.changing(user, id, "prepare", request.version) as change:
        if content != request.prepared:
            change.request["prepared"] = None  # it is replaced, not dropped
            record_amendment(change, request.title, values)
            change.note("prepared", content, prepared=content)


def _values_in(offer: Offer, content: str) -> dict[str, str]:
    """Checks a prepared file. A job description no longer names its values."""
    if offer.is_template:
        Description("The description", markup.parse("The description", content, {}, warn), warn)
        return {}
    with tempfile.TemporaryDirectory() as folder:
        files.replace(f"{folder}/parameters", content.encode())
        fields = calling.sennit_json(folder, "params", "--params=parameters", "--", offer.file)
    if any(it.error for it in fields):
        raise Invalid(fields)
    return values_of(fields)


def launch(portal: Portal, user: User, id: int, version: int | None = None) -> None:
    """A production that has failed or stopped goes on, with what was frozen for it."""
    _look_at(portal, portal.request(id))
    request = portal.permitted(user, id, "launch", version)
    is_new = request.state == "approved"
    content = draft(portal, request) if is_new else ""
    with portal.changing(user, id, "launch", request.version) as change:
        if is_new:
            offer = portal.offering.offer(request.workflow)
            first, last = _seeds(change, offer.seeds)
            _freeze(portal, request, offer, content, f"--seeds={first}-{last}")
            change.note(
                "launched",
                f"with the seeds {first:,} to {last:,}",
                state="running",
                prepared=content,
                first_seed=first,
                last_seed=last,
                run_state=None,
            )
        else:
            change.note("resumed", run_state=None)
    folder = folder_of(portal, id)
    try:
        calling.sennit(
            f"{folder}/run", "run", "--detach", *json.loads(text.read(f"{folder}/{_CALL}"))
        )
    except SennitError as error:
        with portal.database.writing() as database:
            state = "running" if run_of(portal, request) else "approved"
            Change(database, PORTAL, request).note("refused", str(error), state=state)
        raise
    with portal.database.writing() as database:
        database.execute(
            "UPDATE requests SET run_state = 'running' WHERE id = ? AND run_state IS NULL", (id,)
        )


def _seeds(change: Change, count: int) -> tuple[int, int]:
    first = change.database.execute(
        "SELECT coalesce(max(last_seed), 0) + 1 FROM requests"
    ).fetchone()[0]
    if first + count - 1 > LARGEST_SEED:
        raise UsageError(
            f"Only {LARGEST_SEED - first + 1:,} seeds are left. Lower `seeds` in portal.toml."
        )
    return first, first + count - 1


def _freeze(portal: Portal, request: View, offer: Offer, content: str, seeds: str) -> None:
    """The workflow, the code that it uses and its listed files go into the run directory."""
    folder, home = folder_of(portal, request.id), os.path.dirname(offer.file)
    files.remove_trees([folder])  # of a launch that started nothing
    name, code = os.path.basename(offer.file), belongings.code_of(offer.file, home)[0]
    code = [*code, *offer.data_files()]
    if outside := [it for it in code if not it.startswith(f"{home}/")]:
        raise UsageError(
            f"{outside[0]} is outside the workflow's folder, so it cannot be frozen. Move it in, "
            f"or install it."
        )
    for file in code:
        files.make_folder(os.path.dirname(copy := f"{folder}/run/{os.path.relpath(file, home)}"))
        files.copy(file, copy)
    prepared = f"run/{name}" if offer.is_template else "parameters"
    files.replace(f"{folder}/{prepared}", content.encode())
    arguments = [
        seeds,
        *[f"--site={offer.site}"] * bool(offer.site),
        *["--params=../parameters"] * (not offer.is_template),
    ]
    files.replace(f"{folder}/{_CALL}", json.dumps([*arguments, "--", name]).encode())


def follow(portal: Portal) -> None:
    """Note the runs that have ended, paused or been rewound since they were last looked at."""
    for request in portal.requests("state IN ('running', 'done')"):
        if not _is_still_done(portal, request):
            _look_at(portal, request)


def _is_still_done(portal: Portal, request: View) -> bool:
    """By its summary alone: there may be thousands, and one that is being cleaned has an owner."""
    if request.state != "done":
        return False
    try:
        brief = (run := run_of(portal, request)) and summary.read(run.layout)
    except OSError:  # it has been archived, which must not hold up the others
        return True
    return not brief or brief.state == "done"


def _look_at(portal: Portal, request: View) -> View | None:
    """The status of its run, if it has one. A change is noted, and its groups are told."""
    status = run.status() if (run := run_of(portal, request)) else None
    if not status or status.state == request.run_state or request.state not in ("running", "done"):
        return status
    if request.run_state is None and status.state not in ("running", "done"):  # it is starting
        return status
    with portal.database.writing() as database:
        unchanged = (
            "UPDATE requests SET run_state = ? WHERE id = ? AND run_state IS ? AND version = ?"
        )
        seen = status.state, request.id, request.run_state, request.version
        if not database.execute(unchanged, seen).rowcount:
            return status
        state = "done" if status.state == "done" else "running"
        if status.state != "running" or request.state == "done":
            Change(database, PORTAL, request).note(status.state, status.message, state=state)
    if status.state != "running":
        _notify(portal, request, status)
    return status


def _notify(portal: Portal, request: View, status: View) -> None:
    groups = {request.group, *(it.group for it in portal.requests("merged_into = ?", request.id))}
    for group in sorted(groups & portal.offering.groups.keys()):
        channel = portal.offering.groups[group]
        said = f"Request {request.id}, {request.title}: {status.state}. {status.message}".strip()
        facts = {
            "event": status.state,
            "request": str(request.id),
            "group": group,
            "dir": status.dir,
            "text": said,
        }
        notifying.tell(
            Notify(channel.command, channel.webhook), facts, {"counts": status.counts}, warn
        )


def described(portal: Portal, user: User | None, id: int) -> View:
    """A request with all that goes with it."""
    status = _look_at(portal, portal.request(id))
    request = portal.request(id)
    return View(
        request,
        events=portal.events(id),
        similar=portal.similar(request) if request.state in ("draft", "approved") else [],
        status=status,
        allowed=sorted(allowed(user, request)) if user else [],
    )


def catalog(portal: Portal, id: int) -> list[View]:
    run = run_of(portal, portal.request(id))
    return run.catalog() if run else []
