"""Sizes, durations and lists, as people write and read them."""

import re
from datetime import timedelta
from numbers import Real
from typing import Any

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_SIZE = rf"{_NUMBER}\s*(?:([kmgt])(?:i?b)?|b)"
_CLOCK = r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)"
_SPAN = rf"{_NUMBER}\s*([a-z]+)\s*"
_SECONDS = {
    word: seconds
    for seconds, words in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for word in words.split()
}


def parse_size(value: object) -> int:
    """Bytes. A small bare number is refused: schedulers disagree on what it means."""
    size: Any = 0
    if isinstance(value, Real) and not value < 2**20:
        size = value
    elif isinstance(value, str) and (found := re.fullmatch(_SIZE, value.strip().lower())):
        size = float(found[1]) * 1024 ** " kmgt".index(found[2] or " ")
    if not 1 <= size < 2**63:
        raise ValueError('a size with its unit, such as "500M" or "4G"')
    return int(size)


def parse_duration(value: object) -> float:
    """Seconds. "10:00" is refused: it means minutes to Slurm and hours to LSF."""
    seconds: Any = value
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str):
        seconds = _seconds_in(value.strip().lower())
    is_number = isinstance(seconds, Real) and not isinstance(seconds, bool)
    if is_number and 0 <= seconds < 1e10:
        return float(seconds)
    raise ValueError('a duration such as "30s", "90m", "2h" or "01:30:00", or a number of seconds')


def _seconds_in(text: str) -> float | None:
    if found := re.fullmatch(_CLOCK, text):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    spans = re.findall(_SPAN, text) if re.fullmatch(f"(?:{_SPAN})+", text) else []
    if spans and all(unit in _SECONDS for _, unit in spans):
        return sum(float(number) * _SECONDS[unit] for number, unit in spans)
    return None


def format_size(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} TB"


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: list[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: str) -> str:
    return "".join(it if it.isprintable() or it in "\t\n" else repr(it)[1:-1] for it in text)
