"""On a host: starting an engine for a client, and telling how it ended."""

import base64
import json
import os
import sys
import time
from typing import Any

import msgspec

from sennit.client import detached, starting, submitting
from sennit.client.remote import wire
from sennit.client.run import LIVE, POLL, Run
from sennit.client.views import View
from sennit.engine.arrivals import LISTING, WANTED
from sennit.engine.preview import Plan
from sennit.model.launch import Launch
from sennit.model.layout import ENGINE_FILES, STATE_FOLDER
from sennit.store import lease
from sennit.system import content, files, processes, trust

ELSEWHERE = 5.0  # seconds for an engine on another login node to say how it ended


def engine(run: Run) -> View:
    """One on another login node counts as live only if its heart is seen to beat."""
    pulse, owner = lease.Pulse(run.layout.state), lease.living_owner(run.layout.state)
    if owner and not owner.is_here:
        while pulse.is_beating() and not pulse.has_beaten:
            time.sleep(POLL)
    is_live = not pulse.has_expired and run.status().state in LIVE
    sizes = [content.size_in(content.signature(run.layout.at(it))) for it in ENGINE_FILES]
    return View(is_live=is_live, offsets=sizes)


def _prepare(
    run: Run, source: str, launch: Any, search: list[str], listing: Any
) -> tuple[str, Launch]:
    trust.make_below(run.dir, STATE_FOLDER, run.name)
    files.replace(run.layout.at(LISTING), json.dumps(listing).encode(), 0o600)
    os.chdir(run.dir)
    sys.path += [it for it in map(run.layout.on_disk, search) if it not in sys.path]
    given = msgspec.convert(launch | {"layout": run.layout}, Launch)
    return run.layout.on_disk(source), given


def start(run: Run, *departure: Any) -> None:
    for name in (WANTED, detached.OUTCOME, detached.RESULT):
        files.remove(run.layout.at(name))
    detached.start(*_prepare(run, *departure))


def submit(run: Run, *departure: Any) -> None:
    submitting.submit(*_prepare(run, *departure[:-1]), departure[-1])


def preview(run: Run, *departure: Any) -> Plan:
    return starting.preview(*_prepare(run, *departure))


def outcome(run: Run) -> View:
    """The engine writes it just after it has given up the run."""
    owner, began = lease.latest(run.layout.state)[1], time.monotonic()
    while owner and not os.path.exists(run.layout.at(detached.OUTCOME)):
        may_come = (
            processes.is_alive(owner.process)
            if owner.is_here
            else time.monotonic() - began < ELSEWHERE
        )
        if not may_come:
            break
        time.sleep(POLL / 5)
    try:
        with open(run.layout.at(detached.OUTCOME), "rb") as file:
            return wire.decode(file.read())  # type: ignore[no-any-return]
    except FileNotFoundError:
        status = run.status()
        error = None if status.state == "done" else ["SennitError", [status.message], []]
        return View(error=error, is_interrupted=False)


def result(run: Run) -> str | None:
    if not os.path.exists(run.layout.at(detached.RESULT)):
        return None
    with open(run.layout.at(detached.RESULT), "rb") as file:
        return base64.b64encode(file.read()).decode()
