"""On a host: the inputs that are still on the client, and the nodes that wait for them.

The client lists its run directory when it starts the run, so that a missing input, a folder and a
glob need no client to be understood. It reads what is wanted from a file, and answers by request.
"""

import fnmatch
import glob
import itertools
import json
import os
from collections.abc import Callable, Iterator

from sennit.core.history import History
from sennit.flow.node import Node
from sennit.model.hosts import MIRROR, Listing, Wanted
from sennit.model.layout import Layout, folders_above
from sennit.system import files

LISTING, WANTED = "client.json", "wanted.json"


class Arrivals:
    def __init__(self, layout: Layout, history: History) -> None:
        with open(layout.at(LISTING)) as file:
            listing = Listing(*json.load(file))
        self._layout, self._history = layout, history
        self._unlisted = {MIRROR, *listing.unlisted}
        self._edited = set(listing.edited)
        self._settled = set(listing.mirrored)  # each with all that is in it
        self._sent: set[str] = set()
        self._children: dict[str, list[str]] = {}
        for name in (*listing.names, *listing.unlisted):
            self._children.setdefault(name.rpartition("/")[0], []).append(name)
        self._listed = set(listing.names)
        self.held: dict[Node, set[str]] = {}
        self.wanted: dict[str, list[Node]] = {}
        self._published = Wanted([], [], [])
        self._is_outdated = True

    def begin_pass(self) -> None:
        self.held, self.wanted = {}, {}

    def due(self, name: str, is_made_here: Callable[[str], bool]) -> list[str]:
        """What must come from the client before this input is whole."""
        above = folders_above(name)
        if name.startswith("/") or not self._settled.isdisjoint((name, *above)):
            return []
        if not self._unlisted.isdisjoint(above):
            return [] if is_made_here(name) else [name]
        return [it for it in self._at_or_under(name) if self._is_due(it) and not is_made_here(it)]

    def _at_or_under(self, name: str) -> Iterator[str]:
        if name in self._listed or name in self._unlisted:
            yield name
        for child in self._children.get(name, ()):
            yield from self._at_or_under(child)

    def _is_due(self, name: str) -> bool:
        if name in self._unlisted:
            return name not in self._settled
        if name in self._sent or name in self._children:
            return False
        placed = self._history.placed.get(name)  # with a source, the run keeps its versions
        is_absent = not (placed and placed.source) and not os.path.lexists(
            self._layout.on_disk(name)
        )
        return is_absent or name in self._edited

    def hold(self, node: Node, names: list[str]) -> None:
        self.held[node], self._is_outdated = set(names), True
        for name in self.held[node]:
            self.wanted.setdefault(name, []).append(node)

    def settle(self, names: list[str], has_failed: bool) -> list[Node]:
        """The client has sent these, or has none. Returns the nodes that wait no longer."""
        freed, self._is_outdated = [], True
        for name in names:
            if not has_failed:
                (self._sent if name in self._listed else self._settled).add(name)
            for node in self.wanted.pop(name, ()):
                lacking = self.held.get(node, set())
                lacking.discard(name)
                if (has_failed or not lacking) and self.held.pop(node, None) is not None:
                    freed.append(node)
        return freed

    def withdraw(self, node: Node) -> None:
        self._is_outdated |= self.held.pop(node, None) is not None

    def publish(self, hoped: list[str]) -> None:
        if not self._is_outdated and hoped == self._published.hoped:
            return
        names = [it for it, nodes in self.wanted.items() if any(map(self.held.__contains__, nodes))]
        listed = [it for it in names if it in self._listed]
        self._published = Wanted(listed, [it for it in names if it not in self._listed], hoped)
        files.replace(self._layout.at(WANTED), json.dumps(self._published).encode())
        self._is_outdated = False

    @property
    def names(self) -> list[str]:
        """All that is wanted. This is for any thread."""
        listed, unlisted, _ = self._published
        return listed + unlisted

    def matches(self, pattern: str, cwd: str) -> list[str]:
        """As `glob` would give them on the client, less what this run has written or removed."""
        fixed, parts = split_pattern(pattern)
        top = self._layout.relative(fixed or ".", cwd)
        found = (it for it in self._matching(top, parts) if it not in self._history.placed)
        if pattern.endswith("/"):
            found = (f"{it}/" for it in found if it in self._children)
        below = (it.removeprefix(top).lstrip("/") for it in found)
        return list(filter(None, (os.path.join(fixed, it) if parts else fixed for it in below)))

    def _matching(self, name: str, parts: list[str]) -> Iterator[str]:
        if not parts:
            yield from [name] if name in self._listed else []
            return
        part, *rest = parts
        if part == "**":
            yield from self._matching(name, rest)
        for child in self._children.get(name, ()):
            last = os.path.basename(child)
            if fnmatch.fnmatchcase(last, part) and (last[0] != "." or part[0] == "."):
                yield from self._matching(child, parts if part == "**" else rest)

    def unlisted_for(self, pattern: str, cwd: str) -> list[str]:
        """A glob can be answered only once the folders that it looks into have come."""
        fixed, parts = split_pattern(pattern)
        top = self._layout.relative(fixed or ".", cwd)
        if not self._unlisted.isdisjoint(folders_above(top)):
            return self.due(top, lambda _: False)
        depth = top.count("/") + len(parts) - (not top)
        return [
            it
            for it in self._at_or_under(top)
            if it in self._unlisted and it not in self._settled
            if "**" in parts or it.count("/") < depth
            if "/." not in f"/{it}".removeprefix(f"/{top}" if top else "")
        ]


def split_pattern(pattern: str) -> tuple[str, list[str]]:
    """The part before the first wildcard, and the names after it."""
    parts = pattern.rstrip("/").split("/")
    fixed = list(itertools.takewhile(lambda part: not glob.has_magic(part), parts))
    return "/".join(fixed) or "/" * pattern.startswith("/"), list(filter(None, parts[len(fixed) :]))
