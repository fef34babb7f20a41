"""A copy of the workflow in the journal, so that a planned run can go on without its file."""

import zlib

import msgspec

from sennit.core.history import History
from sennit.flow.workflow import Workflow
from sennit.model.layout import Layout
from sennit.model.records import Kept

KEY = "workflow"


def records(layout: Layout, history: History, workflow: Workflow) -> list[Kept]:
    copy = layout.relative(workflow.file), workflow.sources.texts[workflow.file]
    data = zlib.compress(msgspec.msgpack.encode(copy), 1)
    return [] if history.kept.get(KEY) == data else [Kept(KEY, data)]


def texts(layout: Layout, history: History) -> dict[str, bytes]:
    if KEY not in history.kept:
        return {}
    name, text = msgspec.msgpack.decode(zlib.decompress(history.kept[KEY]))
    return {layout.on_disk(name): text}
