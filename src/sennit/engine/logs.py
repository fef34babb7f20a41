"""Finding what an attempt printed."""

import os
from collections.abc import Iterable

from sennit.model.frames import Ref
from sennit.model.layout import STREAMS, Layout, log_file
from sennit.model.records import Attempt
from sennit.model.units import printable
from sennit.system import blobs, files
from sennit.system.tracebacks import is_our_frame

TAIL_LINES = 15


def locate(layout: Layout, attempt: Attempt, stream: str) -> Ref:
    """A running or lost attempt has only the file that its worker was writing."""
    stored: Ref | None = getattr(attempt.ended, stream, None)
    if stored:
        return stored
    name = log_file(attempt.ticket, stream)
    try:
        return Ref(name, 0, os.path.getsize(layout.at(name)))
    except OSError:
        return Ref(name, 0, 0)


def _logs_of(layout: Layout, attempt: Attempt, redirected: Iterable[str | None]) -> dict[str, Ref]:
    """By title: its streams, the files that they went to, and what its scratch folder had."""
    logs = {f"its {stream}": locate(layout, attempt, stream) for stream in STREAMS}
    kept = attempt.ended.kept if attempt.ended and attempt.ended.cause != "transfer" else ""
    saved = [layout.relative(f"{kept}/{it}") for it in sorted(files.listing(kept))] if kept else []
    for name in filter(None, (*redirected, *saved)):
        logs[printable(name)] = blobs.whole(layout.on_disk(name))
    return logs


def _last_lines(layout: Layout, log: Ref) -> list[str]:
    lines = blobs.end_of(layout.state, log, 4000).rstrip().splitlines()
    return [line for line in lines if not is_our_frame(line)][-TAIL_LINES:]


def tail_of(layout: Layout, attempt: Attempt, redirected: Iterable[str | None] = ()) -> str:
    parts = []
    for title, log in _logs_of(layout, attempt, redirected).items():
        if lines := _last_lines(layout, log):
            parts += [f"The end of {title}:", *(f"  {printable(line)}" for line in lines)]
    return "\n".join(parts)


def last_line(layout: Layout, attempt: Attempt, redirected: Iterable[str | None]) -> str:
    """Of the log that is likeliest to say why it failed."""
    stdout, stderr, *named = _logs_of(layout, attempt, redirected).values()
    found = filter(None, (_last_lines(layout, it) for it in (stderr, *named[::-1], stdout)))
    return next(found, [""])[-1].strip()[:200]
