"""The job descriptions of SUMS, the STAR Unified Meta Scheduler."""

import re
from collections.abc import Callable
from typing import Any

from sennit.flow.node import Node

_FIRST_TAG = re.compile(r"<!--.*?-->|<!ENTITY[^>]*>|<([A-Za-z][\w.-]*)", re.DOTALL)


def is_sums(text: str) -> bool:
    return next((it[1] for it in _FIRST_TAG.finditer(text) if it[1]), "").lower() == "job"


def read(file: str, text: str) -> Callable[..., Any]:
    async def main(node: Node, /, **entities: str) -> None:
        from sennit.formats.sums.flow import add_jobs

        add_jobs(node, file, text, entities)

    return main
