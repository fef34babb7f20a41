"""`sennit.toml`: in the user's config folder, beside the workflow, then in the run directory."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sennit.formats import text
from sennit.model.errors import UsageError, suggest
from sennit.model.options import parse_flags, whole
from sennit.model.sites import ALLOCATION, LOCAL, GpuSettings, PilotShape, SiteSettings
from sennit.model.units import parse_duration, parse_size

_NOT_BUILT = ("hosts", "paths", "scan")


class Settings(NamedTuple):
    ask_above: float
    sites: dict[str, SiteSettings]
    gpus: GpuSettings


class _Given(NamedTuple):
    value: Any
    place: str


def _word(value: Any) -> str:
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


_OF_A_SITE: dict[str, Callable[[Any], Any]] = {
    "scheduler": _word,
    "queue": _word,
    "gpu_queue": _word,
    "account": _word,
    "native": parse_flags,
    "setup": _lines,
    "python": _word,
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


_OF_GPUS: dict[str, Callable[[Any], Any]] = {"policy": _policy, "timeout": _period}


def config_folder() -> str:
    import platformdirs

    return platformdirs.user_config_dir("sennit")


def read(workflow_file: str, root: str) -> Settings:
    """A later file wins, one setting at a time."""
    ask_above, tables, headers = 3600.0, dict[str, dict[str, _Given]](), dict[str, str]()
    gpus = {}
    for folder in filter(None, (config_folder(), os.path.dirname(workflow_file), root)):
        file = os.path.join(folder, "sennit.toml")
        source = text.read(file) if os.path.isfile(file) else ""
        for name, value in text.parse_toml(file, source).items() if source else ():
            given = _Given(value, _place(file, source, name))
            if name == "ask_above":
                ask_above = _parsed(name, given, parse_duration)
            elif name == "gpus":
                if not isinstance(value, dict):
                    raise UsageError(f"{given.place}: gpus is a table, which begins with [gpus].")
                for key, it in value.items():
                    given = _Given(it, _place(file, source, name, key))
                    if key not in _OF_GPUS:
                        raise _unknown(key, given, _OF_GPUS)
                    gpus[key] = _parsed(key, given, _OF_GPUS[key])
            elif name != "sites":
                raise _unknown(name, given, ["ask_above", "gpus", "sites"])
            elif not isinstance(value, dict) or not all(type(it) is dict for it in value.values()):
                raise UsageError(f"{given.place}: each site is a table, as in [sites.cluster].")
            for site, table in value.items() if name == "sites" else ():
                headers[site] = _place(file, source, name, site)
                tables.setdefault(site, {}).update(
                    (key, _Given(it, _place(file, source, name, site, key)))
                    for key, it in table.items()
                )
    sites = {it: _site(it, tables[it], headers[it]) for it in tables}
    return Settings(ask_above, sites, GpuSettings(**gpus))


def _site(name: str, table: dict[str, _Given], header: str) -> SiteSettings:
    from sennit.sites import schedulers

    if name in (LOCAL, ALLOCATION, ""):
        raise UsageError(f"{header}: a batch site cannot be called {name!r}. Choose another name.")
    chosen = table.get("scheduler", _Given(name, header))
    scheduler = _parsed("scheduler", chosen, _word)
    if scheduler not in schedulers.BUILT_IN and scheduler not in schedulers.names():
        known = schedulers.names()
        cure = suggest(scheduler.lower(), known) or f" There are {', '.join(known)}."
        if "scheduler" not in table:
            raise UsageError(f'{header}: the site needs a line such as scheduler = "slurm".{cure}')
        raise UsageError(f"{chosen.place}: unknown scheduler {scheduler!r}.{cure}")
    site = SiteSettings(name, scheduler, places={key: it.place for key, it in table.items()})
    for key, given in table.items():
        if key in _OF_A_SITE:
            setattr(site, key, _parsed(key, given, _OF_A_SITE[key]))
        elif key in (own := schedulers.load(scheduler).options):
            site.options[key] = _parsed(key, given, _word)
        else:
            raise _unknown(key, given, [*_OF_A_SITE, *own])
    return site


def _parsed(name: str, given: _Given, parse: Callable[[Any], Any]) -> Any:
    try:
        return parse(given.value)
    except ValueError as wanted:
        found = "" if name == "setup" else f", not {given.value!r:.80}"  # it may hold a secret
        raise UsageError(f"{given.place}: {name} must be {wanted}{found}.") from None


def _unknown(name: str, given: _Given, known: Iterable[str]) -> UsageError:
    if name in _NOT_BUILT:
        return UsageError(f"{given.place}: {name} is not available in this version. Remove it.")
    if name in _OF_A_SITE:
        cure = " It belongs under a line such as [sites.cluster]."
    elif name == "ask_above":
        cure = " It belongs at the top of the file, above every table."
    elif name in ("time", "walltime", "memory", "mem", "cpus"):
        cure = " cpus, memory and time are options of a task or flow, as in node.add(..., cpus=4)."
    elif name == "partition":
        cure = " Did you mean 'queue'?"
    else:
        cure = suggest(name, known) or f" There are {', '.join(known)}."
    return UsageError(f"{given.place}: unknown setting {name!r}.{cure}")


def _place(file: str, source: str, *keys: str) -> str:
    """The TOML reader keeps no positions, so each key is sought after the one that holds it."""
    at, code = 0, re.sub(r"(?m)^[ \t]*#.*", "", source)
    for key in keys:
        pattern = re.compile(rf"""(?<![\w-]){re.escape(key)}(?=["']?[ \t]*[=.\]])""")
        at = found.end() if (found := pattern.search(code, at)) else at
    line = code.count("\n", 0, at) + 1
    return f"{file}:{line}"
