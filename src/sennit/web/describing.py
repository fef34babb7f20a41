"""For other software: the API's OpenAPI description, and metrics for Prometheus."""

from typing import Any

import sennit
from sennit.client.views import View
from sennit.model.states import STATES
from sennit.web.steering import ACTIONS, START

_VIEWS = {
    "tree": (
        "A folder's tasks and folders, or the tasks in it that fit",
        "path search state offset",
    ),
    "task": ("A task, as `sennit show` has it, with the ends of its logs", "path attempt"),
    "timeline": ("Cores in use over time, and the longest attempts", ""),
    "graph": ("The dependencies within a folder, folded", "path"),
    "failures": ("Failed tasks by cause, host and signature", ""),
    "places": ("Attempts by host, site, pilot and GPU", ""),
    "resources": ("What each kind of task asked for and used", ""),
    "success": ("Success by stage, pass and site, in all and over time", ""),
}
_TYPES = dict.fromkeys(("offset", "attempt", "jobs", "max_queued", "max_running"), "integer")
_TYPES |= {"set": "object", "confirm": "boolean"}
_OBJECT = {"type": "object"}
_STATUS = {
    "type": "object",
    "required": ["id", "state", "counts"],
    "properties": {
        "id": {"type": "string"},
        "state": {"enum": ["running", "paused", "done", "failed", "stopped"]},
        "counts": {"type": "object", "properties": {it: {"type": "integer"} for it in STATES}},
    },
}


def _reply(description: str, schema: dict[str, Any] = _OBJECT) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _typed(name: str) -> dict[str, str]:
    return {"type": _TYPES.get(name, "string")}


def _get(summary: str, names: str = "", schema: dict[str, Any] = _OBJECT) -> dict[str, Any]:
    asked = [{"name": it, "in": "query", "schema": _typed(it)} for it in names.split()]
    replies = {"200": _reply(summary, schema), "default": _reply("`error` says what is wrong")}
    return {"get": {"summary": summary, "parameters": asked, "responses": replies}}


def _post(summary: str, names: tuple[str, ...]) -> dict[str, Any]:
    body = {"type": "object", "properties": {it: _typed(it) for it in (*names, "confirm")}}
    replies = {
        "200": _reply("It is done, and `message` says how"),
        "409": _reply("It would discard work, which `tasks` lists. Ask again with `confirm`"),
        "default": _reply("`error` says what is wrong"),
    }
    return {"post": {"summary": summary, "requestBody": _reply("", body), "responses": replies}}


def openapi(has_agent: bool) -> dict[str, Any]:
    of_a_run = {
        "parameters": [{"name": "id", "in": "path", "required": True, "schema": _typed("id")}]
    }
    paths = {
        "/api/runs": _get("Every run's status", "", {"type": "array", "items": _STATUS})
        | _post("As `sennit run --detach`", START),
        "/api/parameters": _get("A workflow's parameters", "file name", {"type": "array"}),
        **({"/api/agents": _get("As `sennit agents`", "atom")} if has_agent else {}),
        "/api/runs/{id}": of_a_run | _get("A run's status", "", _STATUS),
        **{f"/api/runs/{{id}}/{name}": of_a_run | _get(*it) for name, it in _VIEWS.items()},
        **{
            f"/api/runs/{{id}}/{name}": of_a_run | _post(f"As `sennit {name}`", it)
            for name, it in ACTIONS.items()
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sennit", "version": sennit.__version__},
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
        "paths": paths,
    }


def metrics(statuses: list[View]) -> str:
    def label(status: View) -> str:
        escaped = status.id.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        return f'run="{escaped}"'

    run_states = _STATUS["properties"]["state"]["enum"]  # type: ignore[index]
    families = {
        "sennit_tasks Tasks by state": [
            (f'{label(it)},state="{state}"', it.counts[state])
            for it in statuses
            for state in STATES
        ],
        "sennit_run_state 1 for the state that a run is in": [
            (f'{label(it)},state="{state}"', int(it.state == state))
            for it in statuses
            for state in run_states
        ],
        "sennit_run_connected 0 if a run's host is out of reach": [
            (label(it), int(it.connected)) for it in statuses
        ],
        "sennit_run_start_time_seconds When a run was last started": [
            (label(it), it.began or 0) for it in statuses
        ],
    }
    lines = []
    for about, samples in families.items():
        name = about.split()[0]
        lines += [
            f"# HELP {about}",
            f"# TYPE {name} gauge",
            *(f"{name}{{{a}}} {b}" for a, b in samples),
        ]
    return "\n".join([*lines, ""])
