"""Finding what an attempt printed."""

import os

from sennit.model.frames import Ref
from sennit.model.layout import Layout, log_file
from sennit.model.records import Attempt
from sennit.system import blobs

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


def tail_of(layout: Layout, attempt: Attempt) -> str:
    """The last lines of each stream, safe to show on a terminal."""
    parts = []
    for stream in ("stdout", "stderr"):
        file, offset, size = (it := locate(layout, attempt, stream)).file, it.offset, it.size
        if size and os.path.exists(layout.at(file)):
            last = min(size, 4000)
            text = blobs.read(layout.state, Ref(file, offset + size - last, last)).decode(
                errors="replace"
            )
            lines = [printable(line) for line in text.rstrip().splitlines()[-TAIL_LINES:]]
            parts += [f"The end of its {stream}:", *(f"  {line}" for line in lines)]
    return "\n".join(parts)


def printable(text: str) -> str:
    return "".join(it if it.isprintable() or it in "\t\n" else repr(it)[1:-1] for it in text)
