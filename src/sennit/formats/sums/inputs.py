"""From `<input>` elements to files."""

import functools
import glob
import os
from collections.abc import Callable, Iterable, Mapping

import msgspec

from sennit.formats import text
from sennit.formats.sums import catalogue
from sennit.formats.sums.catalogue import Condition, Row
from sennit.formats.sums.description import Input, without_scheme
from sennit.model.errors import UsageError

_LOGICAL = ("lfn:", "logical:")


class File(msgspec.Struct, gc=False, array_like=True, omit_defaults=True):
    path: str  # absolute, relative to the run directory, or a URL
    host: str = ""
    events: int | None = None


class Finder:
    def __init__(
        self,
        root: str,
        catalogs: Mapping[str, str],
        warn: Callable[[str], None],
        problem: Callable[[str], None],
    ) -> None:
        """A `problem` stops a real run, and not a dry one."""
        self._root, self._catalogs, self._warn, self._problem = root, catalogs, warn, problem
        self._open = functools.cache(catalogue.open_catalogue)
        self.fields: dict[str, Row] = {}  # by path

    def find(self, inputs: list[Input]) -> list[File]:
        found: dict[object, File] = {}
        for given in inputs:
            try:
                files = self._files_of(given)[: given.most]
            except UsageError as error:
                raise UsageError(f"{given.place}: {error}") from None
            if not files and len(inputs) > 1:
                self._warn(f"{given.place}: no file matches {given.url}.")
            found |= {identity(it): it for it in files}
        if inputs and not found:
            raise UsageError(
                f"{inputs[0].place}: no file matches {inputs[0].url}, so there is no job."
            )
        return list(found.values())

    def _files_of(self, given: Input) -> list[File]:
        scheme, _, rest = given.url.partition(":")
        if scheme == "catalog":
            site, _, query = rest.partition("?")
            conditions = catalogue.parse_query(
                query, lambda it: self._problem(f"{given.place}: {it}")
            )
            return self._from_rows(self._ask(site, conditions), given)
        if scheme == "filelist":
            return self._listed(os.path.join(self._root, without_scheme(rest)), given)
        if given.url.startswith(_LOGICAL):
            return self._resolved([File(given.url)], given)
        file = _named(given.url)
        if not file.path:
            raise UsageError(f"{given.url} names no file.")
        if not glob.has_magic(file.path):
            return [file]
        matches = sorted(glob.glob(file.path, root_dir=self._root))
        if odd := [it for it in matches if not it.isprintable()]:
            raise UsageError(f"{odd[0]!r} cannot be a line of a file list. Rename it.")
        return [File(it, file.host) for it in matches]

    def _listed(self, path: str, given: Input) -> list[File]:
        files = []
        for number, line in enumerate(map(str.strip, text.read(path).split("\n")), 1):
            if not line or line[0] == "#":
                continue
            words = line.rsplit(maxsplit=1) if line[-1].isdecimal() else []
            name, count = words if len(words) == 2 and words[1].isdecimal() else (line, "")
            name = name[1:-1] if name[0] == name[-1] == '"' else name
            file = File(name) if name[:1] == "/" else _named(name)
            if not file.path:
                raise UsageError(f"{path}:{number}: this line names no file.")
            file.events = int(count[:18]) if count else None
            files.append(file)
        return self._resolved(files, given)

    def _resolved(self, files: list[File], given: Input) -> list[File]:
        names = tuple(it.path.partition(":")[2] for it in files if it.path.startswith(_LOGICAL))
        if not names:
            return files
        rows = self._ask("", [Condition("lfn", "=", names)])
        copies = self._from_rows(rows, given._replace(is_single_copy=True))
        known = {
            f"{prefix}{self.fields[it.path]['lfn']}": it for it in copies for prefix in _LOGICAL
        }
        for file in files:
            if file.path.startswith(_LOGICAL) and file.path not in known:
                raise UsageError(f"the catalogue has no file with the logical name {file.path}.")
        return [known.get(it.path, it) for it in files]

    def _ask(self, site: str, conditions: list[Condition]) -> Iterable[Row]:
        settings = self._catalogs
        only = next(iter(settings.values())) if len(settings) == 1 and not site else None
        if not (setting := settings.get(site) or settings.get("default") or only):
            raise UsageError(
                f"it needs a file catalogue. Add to sennit.toml:\n"
                f'[catalogs]\n"{site or "default"}" = "files.csv"'
            )
        return self._open(setting)(site, conditions)

    def _from_rows(self, rows: Iterable[Row], given: Input) -> list[File]:
        """Copies of one file share their `lfn`, or else their name."""
        chosen: dict[object, Row] = {}
        for number, row in enumerate(rows):
            key = (
                row.get("lfn") or row["path"].rpartition("/")[2] if given.is_single_copy else number
            )
            is_preferred = row.get("storage", "").lower() == given.preferred_storage.lower()
            before = chosen.setdefault(key, row)
            if is_preferred and before.get("storage") != row.get("storage"):
                chosen[key] = row
            elif before is not row and not _may_be_copies(before, row):
                raise UsageError(
                    f"{before['path']} and {row['path']} have one name, and may not be copies. "
                    'Give the catalogue a column lfn, or write singleCopy="false".'
                )
        self.fields |= {row["path"]: row for row in chosen.values()}
        return [File(row["path"], _node(row), _events(row)) for row in chosen.values()]


def _may_be_copies(first: Row, second: Row) -> bool:
    places = [(it.get("node"), it.get("storage")) for it in (first, second)]
    return bool(first.get("lfn")) or places[0] != places[1] or first["path"] == second["path"]


def _node(row: Row) -> str:
    node = row.get("node") or row.get("host", "")
    return "" if node == "localhost" else node


def _events(row: Row) -> int | None:
    count = row.get("events", "")
    if count and not count.removesuffix(".0").isdecimal():
        raise UsageError(f"the catalogue gives {row['path']} {count!r} events. Write digits only.")
    return int(count.removesuffix(".0")[:18]) if count else None


def _named(url: str) -> File:
    host = url[7:].partition("/")[0] if url.startswith("file://") else ""
    return File(without_scheme(url), "" if host == "localhost" else host)


def identity(file: File) -> object:
    return (file.path, file.host) if file.host else file.path
