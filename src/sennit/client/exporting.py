"""A catalogue as CSV, in which no cell is a formula."""

import csv
import io
import re
import time
from typing import Any

from sennit.client.views import View

_COLUMNS = "path size sha256 task attempt site host job_id seed finished".split()


def as_csv(rows: list[View]) -> str:
    """The scanner's fields become further columns."""
    fields = list(dict.fromkeys(name for row in rows for name in row.fields))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        [*_COLUMNS, *(_inert(f"field_{it}" if it in _COLUMNS else it) for it in fields)]
    )
    for row in rows:
        when = row.finished and time.strftime("%FT%TZ", time.gmtime(row.finished))
        cells = row | {"path": _inert(row.path, "./"), "finished": when}
        writer.writerow(map(_inert, [*map(cells.get, _COLUMNS), *map(row.fields.get, fields)]))
    return text.getvalue()


def _inert(cell: Any, guard: str = "'") -> Any:
    """A spreadsheet would take it for a formula."""
    if not isinstance(cell, str) or not cell.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r")
    ):
        return cell
    is_number = guard == "'" and re.fullmatch(r"[+-][\d.]+([eE][+-]?\d+)?", cell)
    return cell if is_number else guard + cell
