"""File catalogues: a CSV file, or a plug-in, and the queries that are put to them."""

import csv
import io
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata
from typing import NamedTuple, Protocol

from sennit.formats import text
from sennit.model.errors import UsageError, suggest

GROUP = "sennit.catalogs"
Row = Mapping[str, str]
_CONDITION = re.compile(r"\s*([\w.]+)\s*(!=|!~|<=|>=|\[\]|==?|~|<|>)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge}
_RANGE = re.compile(r"(-?[^-]+)-(.+)", re.DOTALL)


class Condition(NamedTuple):
    field: str  # in lower case
    operator: str  # = != ~ !~ [] < > <= >=
    values: tuple[str, ...]  # of which any may fit


class Catalogue(Protocol):
    """A plug-in's entry point. A row has a `path`, and may have `node`, `events` and `lfn`."""

    def __call__(self, site: str, conditions: list[Condition]) -> Iterable[Row]: ...


def parse_query(query: str, problem: Callable[[str], None]) -> list[Condition]:
    conditions = []
    for part in filter(str.strip, query.split(",")):
        found = _CONDITION.fullmatch(part)
        values = tuple(it.strip() for it in found[3].split("||")) if found else ()
        if not found or (found[2] == "[]" and not all(map(_RANGE.fullmatch, values))):
            problem(
                f"{part.strip()!r} is not a condition such as production=P04id or daynumber[]86-91."
            )
        else:
            conditions.append(Condition(found[1].lower(), found[2].replace("==", "="), values))
    return conditions


def ranked(value: str) -> tuple[int, float, str]:
    """Numbers by their size, and before texts, whose case does not count."""
    try:
        return (0, float(value), "") if value[-1:].isdigit() else (1, 0, value.lower())
    except ValueError:
        return 1, 0, value.lower()


def _is_number(value: str) -> bool:
    return ranked(value)[0] == 0


def _ends(value: str, sign: str) -> list[str]:
    found = _RANGE.fullmatch(value) if sign == "[]" else None
    return [end.strip() for end in found.groups()] if found else [value]


def _test_for(condition: Condition) -> Callable[[str], bool]:
    _, sign, values = condition
    is_wanted = not sign.startswith("!")
    if sign.endswith("~"):
        return lambda it: any(part.lower() in it.lower() for part in values) is is_wanted
    if sign == "[]":
        bounds = [list(map(ranked, _ends(it, sign))) for it in values]
        return lambda it: any(low <= ranked(it) <= high for low, high in bounds)
    keys = set(map(ranked, values))
    if sign in _ORDERS:
        return lambda it: bool(it) and any(_ORDERS[sign](ranked(it), key) for key in keys)
    return lambda it: (ranked(it) in keys) is is_wanted


class Table:
    """A catalogue in a CSV file."""

    def __init__(self, file: str) -> None:
        self._file, content = file, text.read(file)
        header = content.lstrip().partition("\n")[0]
        reader = csv.reader(
            io.StringIO(content),
            delimiter=max(",;\t", key=header.count),
            skipinitialspace=True,
            strict=True,
        )
        filled = (cells for cells in reader if any(map(str.strip, cells)))
        try:
            self._fields = [it.strip().lower() for it in next(filled, [])]
            named = list(filter(None, self._fields))
            if "path" not in named or len(set(named)) < len(named):
                raise csv.Error(
                    "its first line must name the columns, each once, and one of them path"
                )
            self._rows = list(map(self._row, filled))
        except csv.Error as error:
            raise UsageError(f"{file}:{max(1, reader.line_num)}: {error}.") from None

    def _row(self, cells: list[str]) -> dict[str, str]:
        if len(cells) < len(self._fields) or any(cells[len(self._fields) :]):
            raise csv.Error(
                f"this row has {len(cells)} cells, and the first line {len(self._fields)}"
            )
        row = dict(zip(self._fields, map(str.strip, cells), strict=False))
        if not row["path"]:
            raise csv.Error("this row has no path")
        name = row.setdefault("filename", row["path"].rpartition("/")[2])
        if name and name != row["path"].rpartition("/")[2]:  # as in STAR's own, it is the folder
            row["path"] = f"{row['path'].rstrip('/')}/{name}"
        return row

    def __call__(self, site: str, conditions: list[Condition]) -> Iterable[Row]:
        rows, fields = self._rows, [*self._fields, "filename"]
        for condition in conditions:
            if (field := condition.field) not in fields:
                cure = suggest(field, fields) or f" It has {', '.join(self._fields)}."
                raise UsageError(f"The catalogue {self._file} has no column {field!r}.{cure}")
            cells = {row[field] for row in rows}
            self._check_numbers(condition, cells)
            fitting = set(filter(_test_for(condition), cells))
            rows = [row for row in rows if row[field] in fitting]
        return rows

    def _check_numbers(self, condition: Condition, cells: set[str]) -> None:
        """A cell such as `1,200` or `n/a` would count as larger than any number."""
        bounds = [end for it in condition.values for end in _ends(it, condition.operator)]
        if condition.operator in (*_ORDERS, "[]") and all(map(_is_number, bounds)):
            for cell in sorted(it for it in cells if it and not _is_number(it)):
                raise UsageError(
                    f"{self._file} has {cell!r:.80} in the column {condition.field}, which the "
                    "query compares with a number. Write a plain number, or leave the cell empty."
                )


def open_catalogue(setting: str) -> Catalogue:
    if not setting.startswith("plugin:"):
        return Table(setting)
    name = setting.removeprefix("plugin:")
    for entry in metadata.entry_points(group=GROUP, name=name):
        return entry.load()  # type: ignore[no-any-return]
    raise UsageError(
        f"No installed package has a catalogue plug-in {name!r}, in the group {GROUP}."
    )
