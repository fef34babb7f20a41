"""Questions about the recorded graph: what a pattern names, and what followed from it."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping

from sennit.model.errors import UsageError, suggest
from sennit.model.layout import folders_above
from sennit.model.records import Entry, Spec

Matcher = Callable[[str], bool]


def predecessors(spec: Spec) -> tuple[str, ...]:
    return (*spec.after, *spec.producers, *(() if spec.follows is None else (spec.follows,)))


def matcher(pattern: str) -> Matcher:
    """A path as it is, or a shell pattern in which `*` also crosses slashes."""
    text = "" if pattern == "." else pattern.removeprefix("./").rstrip("/")
    matches = re.compile(fnmatch.translate(text)).match
    return lambda path: path == text or bool(matches(path))


def no_such_path(pattern: str, paths: Iterable[str]) -> UsageError:
    paths = [path for path in paths if path]
    name = pattern.rpartition("/")[2]
    alike = [path for path in paths if path.rpartition("/")[2].startswith(name)][:3]
    cure = suggest(pattern, alike, 3, cutoff=0) or suggest(pattern, paths[:50_000], 3, cutoff=0.4)
    return UsageError(f"No node has the path {pattern!r}.{cure or ' `sennit tasks` lists them.'}")


def select(entries: Mapping[str, Entry], pattern: str) -> list[Entry]:
    """The nodes that a path or pattern names. An unnamed node may be given without its hash."""
    if pattern in entries and not entries[pattern].shelved:
        return [entries[pattern]]
    nodes = [it for it in entries.values() if it.spec.kind != "join" and not it.shelved]
    matches = matcher(pattern)
    found = [it for it in nodes if matches(it.path)]
    found = found or [it for it in nodes if matches(without_hash(it.path))]
    if not found:
        raise no_such_path(pattern, (it.path for it in nodes))
    return found


def without_hash(path: str) -> str:
    return re.sub(r"-[0-9a-f]{8}(~\d+)?$", "", path)


def are_namesakes(first: str, second: str) -> bool:
    """Unnamed nodes of one flow, made from the same function or program."""
    return first != without_hash(first) == without_hash(second) != second


def subtrees(entries: Mapping[str, Entry], tops: Iterable[str]) -> list[Entry]:
    named = set(tops)
    return [
        entry
        for path, entry in entries.items()
        if path in named or not named.isdisjoint(folders_above(path))
        if _descends(entries, entry, named)
    ]


def _descends(entries: Mapping[str, Entry], entry: Entry | None, tops: set[str]) -> bool:
    """A name may hold a slash, so a path alone does not show who the parents are."""
    while entry and entry.path not in tops:
        entry = entries.get(entry.spec.parent) if entry.path else None
    return entry is not None


def followers(entries: Mapping[str, Entry]) -> dict[str, list[str]]:
    """What depends on each path, and the flow that holds it."""
    found: dict[str, list[str]] = {}
    for path, entry in entries.items():
        for predecessor in predecessors(entry.spec):
            found.setdefault(predecessor, []).append(path)
        if entry.spec.kind != "join" and entry.spec.parent in entries:
            found.setdefault(path, []).append(entry.spec.parent)
    return found


class Downstream:
    """Paths, all that depends on them, and the flows that hold any of it. None is given twice."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self._followers = followers(entries)
        self._found: set[str] = set()

    def of(self, paths: Iterable[str]) -> set[str]:
        pending, found = list(paths), set()
        while pending:
            if (path := pending.pop()) not in self._found:
                self._found.add(path)
                found.add(path)
                pending += self._followers.get(path, ())
        return found
