"""The settings of `sennit.toml`, table by table, and how each value is checked."""

import contextlib
import re
import shlex
from collections.abc import Callable
from typing import Any

from sennit.model.launch import Notify
from sennit.model.options import parse_flags, whole
from sennit.model.sites import PilotShape
from sennit.model.units import parse_duration, parse_size


def word(value: Any) -> str:
    if isinstance(value, int) and not isinstance(value, bool):  # an account may be a number
        return str(value)
    if not isinstance(value, str) or not value.isprintable():
        raise ValueError("a text in quotes, on one line")
    return value


def _lines(value: Any) -> tuple[str, ...]:
    lines = tuple(value) if isinstance(value, list) else (value,)
    if not all(isinstance(line, str) and "\0" not in line for line in lines):
        raise ValueError('a list of shell commands, such as ["module load gcc"]')
    return lines


def _period(value: Any) -> float:
    if (seconds := parse_duration(value)) < 0.01:
        raise ValueError("at least 10ms")
    return seconds


def _launcher(value: Any) -> tuple[str, ...]:
    with contextlib.suppress(ValueError):
        if words := parse_flags(shlex.split(value) if isinstance(value, str) else value):
            return words
    raise ValueError('a program and its flags, such as "srun --mpi=pmi2"')


def parse_pilot(value: Any) -> PilotShape:
    parsers: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("nodes", "cpus", "gpus", "max"), whole(1)),
        "time": _period,
        "memory": parse_size,
        "idle": parse_duration,
    }
    example = 'a table such as { nodes = 2, cpus = 64, time = "2h", max = 8 }'
    if not isinstance(value, dict) or not {"cpus", "time"} <= value.keys() <= parsers.keys():
        raise ValueError(
            f"{example}, which needs cpus and time, and may have gpus, memory and idle"
        )
    shape = {}
    for name, given in value.items():
        try:
            shape[name] = parsers[name](given)
        except ValueError as wanted:
            raise ValueError(f"a table whose {name} is {wanted}") from None
    return PilotShape(**shape)


OF_A_SITE: dict[str, Callable[[Any], Any]] = {
    "scheduler": word,
    "queue": word,
    "gpu_queue": word,
    "account": word,
    "native": parse_flags,
    "setup": _lines,
    "python": word,
    "max_queued": whole(1),
    "max_running": whole(1),
    "poll": _period,
    "timeout": _period,
    "file_wait": parse_duration,
    "launcher": _launcher,
    "pilot": parse_pilot,
}


def _policy(value: Any) -> str:
    if value not in ("idle", "memory"):
        raise ValueError('"idle" or "memory"')
    return str(value)


OF_GPUS: dict[str, Callable[[Any], Any]] = {"policy": _policy, "timeout": _period}


def _program(value: Any) -> tuple[str, ...]:
    words = value if isinstance(value, list) else [value]
    if not words or not all(isinstance(it, str) and it and it.isprintable() for it in words):
        raise ValueError('the path of a program, or a list such as ["python3", "-m", "sennit"]')
    return tuple(words)


def destination(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(?!-)[\w.@:%+=\[\]-]+|ssh://[!-~]+", value):
        raise ValueError('what ssh takes, such as "me@login.example.org". Flags go in ssh_options')
    return value


def folder(value: Any) -> str:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise ValueError('a folder in quotes, such as "/data/atlas"')
    return value


def _folders(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('a table such as { atlas = "/data/atlas" }')
    return {name: folder(it) for name, it in value.items()}


OF_A_HOST: dict[str, Callable[[Any], Any]] = {
    "ssh": destination,
    "ssh_options": parse_flags,
    "sennit": _program,
    "dir": folder,
    "setup": _lines,
    "paths": _folders,
}


def _webhook(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"https?://[!-~]+", value):
        raise ValueError("an address that begins with https:// or http://")
    return value


def _events(value: Any) -> tuple[str, ...]:
    events = tuple(value) if isinstance(value, list) else (value,)
    if not all(it in Notify().on for it in events):
        raise ValueError(f"a list of some of {', '.join(Notify().on)}")
    return events


OF_NOTIFY: dict[str, Callable[[Any], Any]] = {
    "command": lambda it: _lines(it)[0] if isinstance(it, str) else _program(it),
    "webhook": _webhook,
    "on": _events,
}
