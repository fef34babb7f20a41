"""`shared` and `transfer`: paths that differ from one machine to another."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from sennit.model.errors import UsageError
from sennit.model.hosts import Client, name_on_host
from sennit.model.layout import within
from sennit.model.options import parse_path

VARIABLE = "SENNIT_PLACES"
_PATH_BEGINS = re.compile(r"(?<![\w./-])/")
_NAME_GOES_ON = re.compile(r"[\w.-]")


class Places:
    """Those of the workflow that is loaded. A task gets them from its environment."""

    current: Places | None = None

    def __init__(self, root: str, shared: dict[str, str], client: Client | None) -> None:
        self.root, self.shared, self.client = root, shared, client
        self.transfers: set[str] = set()
        self._lengths: set[int] = set()

    def note_transfer(self, path: str) -> None:
        self.transfers.add(path)
        self._lengths.add(len(path))

    def transfers_in(self, text: str) -> list[str]:
        """Those that a command or an argument mentions, itself or by a file in it."""
        return [
            text[start : start + length]
            for start in (it.start() for it in _PATH_BEGINS.finditer(text))
            for length in sorted(self._lengths)
            if text[start : start + length] in self.transfers
            and not _NAME_GOES_ON.match(text, start + length)
        ]


@contextlib.contextmanager
def using(places: Places) -> Iterator[None]:
    before, inherited = Places.current, os.environ.pop(VARIABLE, None)
    Places.current = places
    if places.shared or places.client:
        os.environ[VARIABLE] = json.dumps([places.shared, places.client])
    try:
        yield
    finally:
        Places.current = before
        os.environ.pop(VARIABLE, None)
        os.environ.update({VARIABLE: inherited} if inherited else {})


def _current(function: str) -> Places:
    if Places.current:
        return Places.current
    if "SENNIT_DIR" not in os.environ:
        raise UsageError(
            f"sennit.{function}() needs a run. Call it in a flow or a task, or give the "
            "workflow's file to `sennit run`."
        )
    shared, client = json.loads(os.environ.get(VARIABLE, "[{}, null]"))
    return Places(os.environ["SENNIT_DIR"], shared, client and Client(*client))


def _text(function: str, path: object) -> str:
    try:
        parse_path(path)
    except ValueError:
        raise UsageError(f"sennit.{function}() takes a path, not {path!r:.80}.") from None
    return os.fspath(path)  # type: ignore[call-overload, no-any-return]


def shared(name: str, path: str | os.PathLike[str] = ".") -> Path:
    """A path under the folder that `[paths]` gives that name, where the engine runs."""
    places, below = _current("shared"), _text("shared", path)
    if name not in places.shared:
        known = (
            f"There are {', '.join(sorted(places.shared))}." if places.shared else "It is empty."
        )
        where = "the host's sennit.toml" if places.client else "sennit.toml"
        raise UsageError(
            f"There is no {name!r} under [paths] in {where}. {known} "
            f'Add a line such as {json.dumps(str(name))} = "/data/folder".'
        )
    if os.path.isabs(below):
        raise UsageError(f"{below} must be relative to the folder {name!r}. Remove its first /.")
    return Path(places.shared[name], below)


def located(path: str | os.PathLike[str]) -> str:
    places, text = _current("transfer"), _text("transfer", path)
    root, client = places.root, places.client
    if not client:
        return os.path.normpath(os.path.join(root, os.path.expanduser(text)))
    if text[:2] in ("~", "~/"):
        text = client.home + text[1:]
    elif within(text, os.path.dirname(root)):  # it was worked out from the host's `__file__`
        text = os.path.relpath(text, root)
    there = os.path.normpath(os.path.join(client.root, text))
    return os.path.normpath(os.path.join(root, name_on_host(there, client.root)))


def transfer(path: str | os.PathLike[str]) -> Path:
    """Where tasks find a path of the machine that started the run. On a host, that is a copy."""
    whole, places = located(path), _current("transfer")
    if whole != places.root:
        places.note_transfer(whole)
    return Path(whole)
