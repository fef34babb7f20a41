"""The job descriptions of SUMS, the STAR Unified Meta Scheduler."""

from collections.abc import Callable
from typing import Any

from sennit.flow.node import Node
from sennit.formats import text
lazy from sennit.formats.sums.flow import add_jobs


def is_sums(content: str) -> bool:
    return text.root_tag(content) == "job"


def read(file: str, content: str) -> Callable[..., Any]:
    async def main(node: Node, /, **entities: str) -> None:
        add_jobs(node, file, content, entities)

    return main
