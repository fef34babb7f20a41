"""A text file of shell commands, one to a line. They are independent of each other."""

from collections.abc import Callable, Iterator
from typing import Any

from sennit.flow.node import Node
from sennit.model.errors import UsageError


def read(file: str, text: str) -> Callable[..., Any]:
    commands = list(_commands(file, text))
    if not commands:
        raise UsageError(f"{file} has no commands. Write one shell command on each line.")

    async def main(node: Node) -> None:
        for command in commands:
            node.add(command)

    return main


def _commands(file: str, text: str) -> Iterator[str]:
    begun = ""
    for number, line in enumerate(text.split("\n"), 1):
        line = line.rstrip() if begun else line.strip()
        if not begun and (not line or line.startswith("#")):
            continue
        if not begun and "\xa0" in line.partition(" ")[0]:
            raise UsageError(f"{file}:{number}: there is a no-break space here. Use a plain space.")
        if (len(line) - len(line.rstrip("\\"))) % 2:  # it goes on, as in the shell
            begun += line[:-1]
        else:
            yield begun + line
            begun = ""
    if begun:
        yield begun
