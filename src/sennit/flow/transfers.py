"""A task that is handed a path from `sennit.transfer` has it as an input."""

from pathlib import PurePath
from typing import Any

from sennit.flow.canonical import substitute
from sennit.flow.node import Declared, Node
from sennit.model.layout import folders_above
from sennit.system.places import Places


def declare_transfers(node: Node, given: Any, places: Places) -> None:
    """Unless its own `inputs` or `outputs` say how it uses that path."""
    mentioned: list[str] = []

    def note(value: Any) -> Any:
        if isinstance(value, str | PurePath):
            mentioned.extend(places.transfers_in(str(value)))
        return value

    substitute((given, node.scope.env), note)
    layout, files = node.tree.layout, node.files or Declared((), ())
    declared = {*files.inputs, *files.outputs, *filter(None, files.streams)}
    holding = {folder for name in declared for folder in folders_above(name)}
    undeclared = [
        name
        for name in dict.fromkeys(map(layout.relative, mentioned))
        if name not in holding and declared.isdisjoint((name, *folders_above(name)))
    ]
    if undeclared:
        files.inputs, node.files = (*files.inputs, *undeclared), files
