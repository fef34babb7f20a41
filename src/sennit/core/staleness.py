"""Why a recorded attempt no longer stands, in words."""

import os
from collections.abc import Mapping
from itertools import zip_longest

from sennit.core.graph import Vertex
from sennit.core.history import History
from sennit.model.frames import ABSENT, UNKNOWN
from sennit.model.records import EPOCH, Attempt, Recipe
from sennit.model.units import some

# A reason reads the same before a task runs and after it has.
NOT_RUN = "there is no earlier result"


def recipe_change(old: Recipe, new: Recipe, code: Mapping[str, dict[str, str]]) -> str:
    if old.what != new.what:
        return "its function changed" if new.code else "its command changed"
    for name in _differing(old.props, new.props):
        was, now = (old.props or {}).get(name), (new.props or {}).get(name)
        return f"its property {name} {_change(was, now)}"
    for number, (was, now) in enumerate(zip_longest(old.arguments, new.arguments), 1):
        if was != now:
            return f"its argument {number} {_change(was, now)}"
    if old.code != new.code:
        return f"its code changed: {some(changed_parts(old, new, code))}"
    if old.cwd != new.cwd:
        return f"its cwd {_change(old.cwd or '.', new.cwd or '.')}"
    if old.mpi != new.mpi:
        return f"its mpi changed from {old.mpi or 'none'} to {new.mpi or 'none'}"
    if old.container != new.container:
        return f"its container {_change(old.container or 'none', new.container or 'none')}"
    if old.cpu_form != new.cpu_form:
        return "its CPU form changed"
    if names := _differing(old.env, new.env):
        return f"its env changed: {some(names)}"
    return "its stdin or stdout changed"


def changed_parts(old: Recipe, new: Recipe, code: Mapping[str, dict[str, str]]) -> list[str]:
    """Those that were edited come before those that are only used, or not, as a result."""
    was, now = code.get(old.code, {}), code.get(new.code, {})
    return sorted(_differing(was, now), key=lambda name: name not in was or name not in now)


def newer_dependencies(
    vertex: Vertex, attempt: Attempt, history: History, version: str
) -> list[Vertex]:
    """Tasks that it depends on, and that have finished since it began."""
    newer = [it for it in vertex.dependencies if it.stamp > attempt.since]
    base = vertex.base
    if base and base.stamp > attempt.since:
        # The two ran side by side under this very code, so only the interleaving has changed.
        epoch = attempt.since // EPOCH
        began = history.passes.get(epoch)
        is_same_code = began and (began.version == version or began.merge)
        if not (base.stamp // EPOCH == epoch and is_same_code):
            newer.append(base)
    return [it.newest or it for it in newer]


def file_change(role: str, old: Mapping[str, str] | None, new: Mapping[str, str]) -> str:
    """Files that have moved, with the same names and contents, have not changed."""
    old = old or {}
    if UNKNOWN not in old.values() and (old == new or _unplaced(old) == _unplaced(new)):
        return ""
    for name, digest in new.items():
        if name not in old:
            return f"its {role} {name} is new"
        if old[name] == UNKNOWN:
            return f"its {role} {name} changed while it ran"
        if old[name] != digest:
            return f"its {role} {name} {'is gone' if digest == ABSENT else 'changed'}"
    return ""


def _unplaced(digests: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(os.path.basename(name), digest) for name, digest in digests.items()]


def _differing(old: Mapping[str, str] | None, new: Mapping[str, str] | None) -> list[str]:
    old, new = old or {}, new or {}
    return [name for name in {**new, **old} if old.get(name) != new.get(name)]


def _change(was: str | None, now: str | None) -> str:
    if was is None or now is None:
        return "is new" if was is None else "is no longer given"
    return f"changed from {was} to {now}" if max(len(was), len(now)) <= 40 else "changed"
