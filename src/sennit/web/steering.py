"""What can be done to a run from a page or the API, and what must be agreed to first."""

import os
import re
from collections.abc import Mapping
from typing import Any

from sennit.client import calling
from sennit.client.remote import wire
from sennit.client.run import Run
from sennit.client.views import View
from sennit.model.errors import UsageError
from sennit.system import files

# Each action's fields. "path" and "site" of some are arguments, and the rest are options.
ACTIONS = {
    "stop": (),
    "pause": (),
    "resume": (),
    "retry": ("path", "cause", "host", "signature"),
    "rewind": ("path", "set"),
    "fork": ("folder", "path", "set"),
    "limit": ("site", "max_queued", "max_running"),
    "retarget": ("site",),
}
START = ("file", "name", "on", "site", "jobs", "set")
MOST_LISTED = 200
_NEEDED = {
    "path": "Give the path of a task or a flow.",
    "folder": "Name a new folder.",
    "site": "Name a site.",
    "file": "Name a workflow's file.",
}


class Unconfirmed(Exception):
    def __init__(self, question: str, tasks: list[View]) -> None:
        self.view = View(question=question, count=len(tasks), tasks=tasks[:MOST_LISTED])


def _text(form: Mapping[str, Any], name: str, is_needed: bool = False) -> str:
    text = str(form.get(name) if form.get(name) is not None else "").strip()
    if is_needed and not text:
        raise UsageError(f"The field `{name}` is empty. {_NEEDED[name]}")
    return text


def _options(form: Mapping[str, Any], *names: str) -> list[str]:
    return [f"--{it.replace('_', '-')}={_text(form, it)}" for it in names if _text(form, it)]


def values_in(form: Mapping[str, Any]) -> dict[str, str]:
    """From `set`, as an object or as lines of KEY=VALUE, and from the fields `set.KEY`.

    What an empty one of those stands for is in `blank.KEY`.
    """
    given = form.get("set") or {}
    if isinstance(given, str):
        lines = [it for it in given.splitlines() if it.strip()]
        if not all("=" in it for it in lines):
            raise UsageError("Write each parameter on a line of its own, as KEY=VALUE.")
        given = {key.strip(): text.strip() for key, _, text in (it.partition("=") for it in lines)}
    if not isinstance(given, dict):
        raise UsageError("set must be an object of names and values.")
    typed = {name[4:]: it for name, it in form.items() if name.startswith("set.")}
    fields = {
        name: it or form[f"blank.{name}"]
        for name, it in typed.items()
        if it or f"blank.{name}" in form
    }
    return {
        name: it if isinstance(it, str) else calling.as_text(it)
        for name, it in (given | fields).items()
    }


def is_confirmed(form: Mapping[str, Any]) -> bool:
    return form.get("confirm") in (True, "true")


def act(run: Run, action: str, form: Mapping[str, Any]) -> str:
    """What the command said."""
    which = f"--name={run.full_name}"

    def call(*arguments: str) -> str:
        return calling.sennit(run.dir, action, which, *arguments).strip()

    path = _text(form, "path", action in ("rewind", "fork"))
    settings = calling.settings(values_in(form))
    if action == "stop" and not is_confirmed(form):
        running = [View(path=it.path, reason="it is running") for it in run.tasks(state="running")]
        raise Unconfirmed("Stop the run? Tasks that are running lose what they have done.", running)
    if action == "rewind" and not is_confirmed(form):
        found = calling.sennit_json(run.dir, action, which, "--dry-run", *settings, "--", path)
        forgotten = [View(path=it, reason="it is forgotten") for it in found.tasks]
        raise Unconfirmed(f"Rewind to {path}? These tasks will have to run again.", forgotten)
    if action == "fork":
        if not re.fullmatch(r"\w[\w .-]{0,100}", folder := _text(form, "folder", True)):
            raise UsageError("Name the new folder with letters, digits, dots, dashes and spaces.")
        return call(f"--at={path}", *settings, "--", folder)
    going_on = ["--detach", *["--redo"] * is_confirmed(form)]
    failed = [*_options(form, "cause", "host", "signature"), "--", *filter(None, [path])]
    arguments = {
        "resume": going_on,
        "retry": [*going_on, *failed],
        "rewind": [*settings, "--", path],
        "limit": _options(form, *ACTIONS["limit"]),
        "retarget": ["--", _text(form, "site", action == "retarget")],
    }.get(action, [])
    if action in ("resume", "retry") and not (is_confirmed(form) or run.status().owner):
        # A new engine reads the workflow again, which may have been edited.
        _confirm_loss(action, wire.decode(call("--discarded", *arguments).encode()))
    return call(*arguments)


def _confirm_loss(action: str, lost: list[View]) -> None:
    if lost:
        question = f"{action.capitalize()}? The results of these tasks will be discarded."
        raise Unconfirmed(question, lost)


def workflows(root: str) -> list[str]:
    """The files of a directory that look like one."""
    signs = {".py": b"async def main", ".json": b'"command"', ".xml": b"<command", ".txt": b""}
    found = []
    for name in sorted(files.listing(root))[:5000]:
        sign, path = signs.get(os.path.splitext(name)[1]), os.path.join(root, name)
        if sign is not None and os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                found += [name] if sign in file.read(1 << 20) else []
    return sorted(found, key=lambda it: it.endswith(".txt"))


def fields(root: str, form: Mapping[str, Any]) -> list[View]:
    given = [*_options(form, "name"), *calling.settings(values_in(form))]
    return calling.sennit_json(root, "params", *given, "--", _text(form, "file", True))  # type: ignore[no-any-return]


def start(root: str, form: Mapping[str, Any]) -> str:
    given = [*_options(form, "name", "on", "site", "jobs"), *calling.settings(values_in(form))]
    file = ["--", _text(form, "file", True)]
    asked = ["run", "--dry-run", "--discarded", *given, *file]
    if not is_confirmed(form):
        _confirm_loss("start", calling.sennit_json(root, *asked))
    return calling.sennit(
        root, "run", "--detach", *["--redo"] * is_confirmed(form), *given, *file
    ).strip()
