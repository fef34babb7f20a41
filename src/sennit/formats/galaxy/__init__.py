"""A Galaxy tool as a flow of one command."""

import importlib.util
import os
from collections.abc import Callable, Mapping
from typing import Any

from sennit.flow.node import Node
from sennit.model.errors import UsageError
from sennit.system import extras
lazy from sennit.formats.galaxy.wrapper import Wrapper


def tool(path: str | os.PathLike[str]) -> Callable[..., Any]:
    """For `node.add(tool, {"input": "a.txt", "output": "b.txt"})`. It returns the outputs."""
    if not importlib.util.find_spec("galaxy"):
        raise UsageError(f"A Galaxy tool needs Galaxy's library. {extras.cure('galaxy')}")
    wrapper = Wrapper(os.path.abspath(path))

    async def flow(node: Node, values: Mapping[str, Any] = {}) -> dict[str, str]:
        if not isinstance(values, Mapping):
            raise UsageError(f"A Galaxy tool takes a dict of its inputs, not {values!r:.80}.")
        command, options, outputs = wrapper.task(values, node.scope.container)
        node.add(command, name=wrapper.name, **options)
        return {name: str(node.cwd / file) for name, file in outputs.items()}

    flow.__name__ = wrapper.name
    return flow


def read(file: str) -> Callable[..., Any]:
    flow = tool(file)

    async def main(node: Node, /, **values: str | list[Any] | dict[str, Any]) -> Any:
        return await flow(node, values)

    return main
