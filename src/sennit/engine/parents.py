"""A fork never writes in the directory of the run that it came from."""

import os

from sennit.flow.node import Node
from sennit.model.errors import UsageError
from sennit.model.layout import within


def refuse_writes_into(parents: list[str], node: Node) -> None:
    """An absolute path or a link can lead there, although all else has moved with the fork."""
    layout = node.tree.layout
    outputs = node.files.outputs if node.files else ()
    if node.kind == "step":  # it replaces a link, and does not follow it
        outputs = tuple(map(os.path.dirname, outputs))
    for name in (node.scope.cwd, *outputs):
        place = os.path.realpath(layout.on_disk(name))
        if not within(place, layout.root) and any(within(place, it) for it in parents):
            raise UsageError(
                f"{node.path} would write in {place}, which belongs to the run that this one was "
                "forked from. Use a relative path, or one that starts at `node.cwd`."
            )
