"""A copy of the workflow in the journal, so that a planned run can go on without its file."""

import os
import zlib

import msgspec

from sennit.core.history import History
from sennit.flow.workflow import Workflow
from sennit.model.layout import Layout
from sennit.model.records import Kept

KEY = "workflow"


def records(layout: Layout, history: History, workflow: Workflow) -> list[Kept]:
    copy = layout.relative(workflow.file), workflow.sources.texts[workflow.file]
    is_secret = _is_more_private(workflow.file, layout.state)
    data = b"" if is_secret else zlib.compress(msgspec.msgpack.encode(copy), 1)
    return [] if history.kept.get(KEY, b"") == data else [Kept(KEY, data)]


def _is_more_private(file: str, state: str) -> bool:
    """Then the journal would show others what they may not read, such as a token in `env=`."""
    try:
        return bool(os.stat(state).st_mode & ~os.stat(file).st_mode & 0o044)
    except FileNotFoundError:  # only the copy is left, or this is a first dry run
        return False


def texts(layout: Layout, history: History) -> dict[str, bytes]:
    if not history.kept.get(KEY):
        return {}
    name, text = msgspec.msgpack.decode(zlib.decompress(history.kept[KEY]))
    return {layout.on_disk(name): text}
