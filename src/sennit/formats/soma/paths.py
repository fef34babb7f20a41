"""Soma-workflow's path objects, as the paths that tasks see."""

import os
import re
from typing import Any

from sennit.formats.soma.document import Document, Option, Shared, Temporary, Transfer
from sennit.model.errors import UsageError
from sennit.model.layout import TEMPORARY, Layout
from sennit.system import places

_PARAMETER = re.compile(r"%\(([^()]+)\)[dsf]")


def id_of(value: Any) -> Any:
    is_reference = isinstance(value, tuple) and len(value) == 2 and value[0] == "<id>"
    return value[1] if is_reference else None


class Paths:
    def __init__(self, document: Document, layout: Layout) -> None:
        self._objects, self._root = document.paths, layout.root
        self.temporary = layout.on_disk(f"{TEMPORARY}/{layout.name}")
        self.folders: set[Any] = {  # more become known as jobs name files in them
            id for id, it in self._objects.items() if isinstance(it, Temporary) and it.is_directory
        }

    def _object(self, id: Any) -> Transfer | Shared | Temporary | Option:
        if not isinstance(id, int) or id not in self._objects:
            raise UsageError(f"it names the path {id!r:.40}, which the file does not have.")
        return self._objects[id]

    def place(self, id: Any) -> str:
        it = self._object(id)
        if isinstance(it, Transfer):
            return places.located(it.client_path)
        if isinstance(it, Shared):
            return str(
                places.shared(f"{it.namespace}/{it.uuid}", it.relative_path.lstrip("/") or ".")
            )
        if isinstance(it, Temporary):
            return f"{self.temporary}/{id}{(it.suffix or '').replace('/', '_')}"
        parent = id_of(it.parent_path)
        return f"{it.parent_path if parent is None else self.place(parent)}{it.uri or ''}"

    def files(self, id: Any) -> list[str]:
        """What there is on disk of it. Sennit keeps no watch on a shared path."""
        it = self._object(id)
        if isinstance(it, Option):
            return [] if (parent := id_of(it.parent_path)) is None else self.files(parent)
        if isinstance(it, Transfer) and it.client_paths:
            return list(map(places.located, it.client_paths))
        return [] if isinstance(it, Shared) else [self.place(id)]

    def is_temporary(self, id: Any) -> bool:
        return isinstance(self._object(id), Temporary)

    def resolved(self, value: Any) -> Any:
        """With each path object replaced by its path, and each "<join>" joined."""
        if (id := id_of(value)) is not None:
            return self._object(id).pattern.replace("%s", self.place(id))
        if isinstance(value, dict):
            return {name: self.resolved(item) for name, item in value.items()}
        if not isinstance(value, list | tuple):
            return value
        if (
            isinstance(value, tuple)
            and len(value) == 2
            and id_of(value[0]) is not None
            and isinstance(value[1], str)
        ):
            it, folder = self._object(id := id_of(value[0])), self.place(id)
            if isinstance(it, Transfer) and it.client_paths:
                folder = os.path.dirname(folder)
            else:
                self.folders.add(id)
            return os.path.join(it.pattern.replace("%s", folder), value[1])
        items = [self.resolved(item) for item in value]
        return "".join(map(str, items[1:])) if items[:1] == ["<join>"] else type(value)(items)

    def absolute(self, value: Any) -> str | None:
        """Of a stream or a working directory, which are relative to the run directory."""
        return os.path.join(self._root, str(self.resolved(value))) if value else None


def words(command: list[Any], parameters: dict[str, Any]) -> list[str]:
    def filled(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return type(item)(map(filled, item))
        if not isinstance(item, str) or "%(" not in item:
            return item
        return _PARAMETER.sub(
            lambda it: str(it[0] if parameters.get(it[1]) is None else parameters[it[1]]), item
        )

    return [str(filled(item)) for item in command]
