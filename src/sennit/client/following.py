"""Reading a task's log, also while it grows."""

import time
from collections.abc import Iterator

from sennit.client import views
from sennit.client.observers import warn
from sennit.client.run import POLL, Run
from sennit.core.history import History
from sennit.engine import logs
from sennit.model.errors import SennitError, UsageError
from sennit.model.frames import Ref
from sennit.model.layout import Layout
from sennit.model.records import Attempt, Entry
from sennit.model.sites import AT_SITE
from sennit.store import lease
from sennit.system import blobs, processes


def read_log(
    run: Run, path: str, stderr: bool, attempt: int | None, follow: bool
) -> Iterator[bytes]:
    """Followed, it goes on through each further attempt."""
    offsets: dict[int, int] = {}  # by ticket
    earlier: set[int] | None = None  # the attempts that are not asked for
    next_look = 0.0
    while True:
        if time.monotonic() >= next_look:  # reading a large journal is dear, so do it seldom
            began = time.monotonic()
            has_engine = lease.living_owner(run.layout.state) is not None
            history = run.history(path)
            entry = views.one(history, path)
            next_look = time.monotonic() + max(4 * POLL, 5 * (time.monotonic() - began))
        attempts = _attempts(entry, attempt)
        is_coming = attempt is None and entry.state in ("waiting", "queued")
        if earlier is None:
            last = [] if follow and is_coming and has_engine else attempts[-1:]
            earlier = {it.ticket for it in attempts} - {it.ticket for it in last}
        chosen = {it.ticket: it for it in attempts if it.ticket not in earlier}
        try:
            for ticket, it in chosen.items():
                log = logs.locate(run.layout, it, "stderr" if stderr else "stdout")
                for piece in _pieces(run.layout, log, offsets.setdefault(ticket, 0)):
                    offsets[ticket] += len(piece)
                    yield piece
        except FileNotFoundError:  # it has just ended, and its log was packed
            if it.ended:
                raise SennitError(f"The log of {entry.path} has been deleted.") from None
            next_look = 0
            continue
        if follow and is_coming and not has_engine:
            warn(f"{entry.path} has yet to run, and the run has no engine. `sennit run` goes on.")
        is_running = any(
            not it.ended and (has_engine or _is_working(history, it.worker))
            for it in chosen.values()
        )
        if not (follow and (is_running or (is_coming and has_engine))):
            return
        time.sleep(POLL)


def _attempts(entry: Entry, number: int | None) -> list[Attempt]:
    if entry.spec.kind == "flow":
        path = entry.path or "."
        raise UsageError(
            f"{path} is a flow, and has no log. `sennit tasks {path}` lists its tasks."
        )
    attempts = views.attempts_of(entry)
    if number is not None and not 1 <= number <= len(attempts):
        raise UsageError(f"{entry.path} has no attempt {number}. It has had {len(attempts)}.")
    return attempts if number is None else [attempts[number - 1]]


def _pieces(layout: Layout, log: Ref, start: int) -> Iterator[bytes]:
    for offset in range(start, log.size, 1 << 20):
        yield blobs.read(
            layout.state,
            Ref(log.file, log.offset + offset, min(1 << 20, log.size - offset)),
        )


def _is_working(history: History, worker: str) -> bool:
    hired = history.workers.get(worker)
    return worker.startswith(AT_SITE) or bool(
        hired and (hired.process.host != processes.host() or processes.is_alive(hired.process))
    )
