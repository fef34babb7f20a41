"""Finding what an attempt printed."""

import contextlib
import os
from collections.abc import Iterable

from sennit.model.frames import Ref
from sennit.model.layout import STREAMS, Layout, log_file
from sennit.model.records import Attempt
from sennit.system import blobs, content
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


def tail_of(layout: Layout, attempt: Attempt, redirected: Iterable[str | None] = ()) -> str:
    """The last lines of each stream, and of the files that it was told to write them to."""
    logs = {f"its {stream}": locate(layout, attempt, stream) for stream in STREAMS}
    for name in filter(None, redirected):
        file = layout.on_disk(name)
        logs[printable(name)] = Ref(file, 0, content.size_in(content.signature(file)))
    parts = []
    for title, log in logs.items():
        if last := min(log.size, 4000):
            with contextlib.suppress(OSError):
                data = blobs.read(layout.state, Ref(log.file, log.offset + log.size - last, last))
                lines = data.decode(errors="replace").rstrip().splitlines()
                lines = [line for line in lines if not is_our_frame(line)][-TAIL_LINES:]
                parts += [f"The end of {title}:", *(f"  {printable(line)}" for line in lines)]
    return "\n".join(parts)


def printable(text: str) -> str:
    return "".join(it if it.isprintable() or it in "\t\n" else repr(it)[1:-1] for it in text)
