"""Reading a task's log, also while it grows."""

import time
from collections.abc import Iterator

from sennit.client import views
from sennit.client.run import POLL, Run
from sennit.core.history import History
from sennit.engine import logs
from sennit.model.errors import SennitError, UsageError
from sennit.model.frames import Ref
from sennit.model.layout import Layout
from sennit.model.sites import AT_SITE
from sennit.store import lease
from sennit.system import blobs, processes


def read_log(
    run: Run, path: str, stderr: bool, attempt: int | None, follow: bool
) -> Iterator[bytes]:
    stream, ticket, offset, next_look = "stderr" if stderr else "stdout", 0, 0, 0.0
    while True:
        if time.monotonic() >= next_look:  # reading a large journal is dear, so do it seldom
            began = time.monotonic()
            has_engine = lease.living_owner(run.layout.state) is not None
            history = run.history(path)
            entry = views.one(history, path)
            next_look = time.monotonic() + max(4 * POLL, 5 * (time.monotonic() - began))
        if entry.spec.kind == "flow":
            raise UsageError(
                f"{path} is a flow, and has no log. `sennit tasks {path}` lists its tasks."
            )
        attempts = views.attempts_of(entry)
        if attempt is not None and not 1 <= attempt <= len(attempts):
            raise UsageError(f"{entry.path} has no attempt {attempt}. It has had {len(attempts)}.")
        is_coming = attempt is None and has_engine and entry.state in ("waiting", "queued")
        chosen = attempts[(attempt or 0) - 1] if attempts and not (follow and is_coming) else None
        if chosen:
            ticket, offset = chosen.ticket, offset if chosen.ticket == ticket else 0
            try:
                for piece in _pieces(run.layout, logs.locate(run.layout, chosen, stream), offset):
                    offset += len(piece)
                    yield piece
            except FileNotFoundError:  # it has just ended, and its log was packed
                if chosen.ended:
                    raise SennitError(f"The log of {entry.path} has been deleted.") from None
                next_look = 0
                continue
        if not follow or not (
            is_coming
            or (chosen and not chosen.ended and (has_engine or _is_working(history, chosen.worker)))
        ):
            return
        time.sleep(POLL)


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
