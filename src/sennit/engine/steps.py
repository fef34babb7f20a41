"""Performing a flow's file step, and reporting it as a worker would a task."""

import pickle
import time

from sennit.flow.node import Node
from sennit.model.frames import Ended, Files
from sennit.worker.outputs import Inspection


def perform_step(node: Node, ticket: int, again: bool = False) -> Ended:
    layout, step = node.tree.layout, node.work
    ended, began = Ended(ticket, time.time()), time.monotonic()
    outputs = node.files.outputs if node.files else ()
    inspection = Inspection(layout.root, Files({}, outputs))
    try:
        value = step.perform(layout.on_disk(node.scope.cwd), again)
        if step.action == "glob" and node.tree.arrivals:
            value = sorted({*value, *node.tree.arrivals.matches(step.source, node.scope.cwd)})
        ended.result = b"" if value is None else pickle.dumps(value)
    except OSError as error:
        ended.cause = "missing-input" if isinstance(error, FileNotFoundError) else "exception"
        file = layout.relative(error.filename) if isinstance(error.filename, str) else step.source
        ended.message = (
            f"it could not {step.action} {step.source}: {file}: {error.strerror or error}"
        )
        ended.message = ended.message.replace(f"{step.source}: {step.source}:", f"{step.source}:")
    except UnicodeDecodeError:
        ended.cause = "exception"
        ended.message = f"{step.source} is not UTF-8 text. Read it in a task"
    if outputs:
        inspection.look(ended)
        inspection.hash(ended)
    ended.seconds = time.monotonic() - began
    return ended
