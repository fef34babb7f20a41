"""`sennit.toml`: in the user's config folder, beside the workflow, then in the run directory."""

import contextlib
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sennit.formats import text
from sennit.model.errors import UsageError, suggest
from sennit.model.hosts import Host
from sennit.model.options import parse_flags, whole
from sennit.model.sites import ALLOCATION, LOCAL, GpuSettings, PilotShape, SiteSettings
from sennit.model.units import parse_duration, parse_size

_NOT_BUILT = ("scan",)
_TABLES = ("gpus", "paths")
_TABLES_OF_TABLES = {"sites": "[sites.cluster]", "hosts": "[hosts.hpc]"}


class _Given(NamedTuple):
    value: Any
    place: str

    @property
    def folder(self) -> str:
        return os.path.dirname(self.place)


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


def _program(value: Any) -> tuple[str, ...]:
    words = value if isinstance(value, list) else [value]
    if not words or not all(isinstance(it, str) and it and it.isprintable() for it in words):
        raise ValueError('the path of a program, or a list such as ["python3", "-m", "sennit"]')
    return tuple(words)


def _destination(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(?!-)[\w.@:%+=\[\]-]+|ssh://[!-~]+", value):
        raise ValueError('what ssh takes, such as "me@login.example.org". Flags go in ssh_options')
    return value


def _folder(value: Any) -> str:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise ValueError('a folder in quotes, such as "/data/atlas"')
    return value


def _folders(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('a table such as { atlas = "/data/atlas" }')
    return {name: _folder(it) for name, it in value.items()}


_OF_A_HOST: dict[str, Callable[[Any], Any]] = {
    "ssh": _destination,
    "ssh_options": parse_flags,
    "sennit": _program,
    "dir": _folder,
    "setup": _lines,
    "paths": _folders,
}


def config_folder() -> str:
    import platformdirs

    return platformdirs.user_config_dir("sennit")


class Settings:
    """A later file wins, one setting at a time. Each part is checked when it is asked for."""

    def __init__(self, workflow_file: str, root: str) -> None:
        self._tables: dict[tuple[str, ...], dict[str, _Given]] = defaultdict(dict)
        self._own_paths: dict[str, _Given] = {}
        for folder in filter(None, (config_folder(), os.path.dirname(workflow_file), root)):
            if os.path.isfile(file := os.path.join(folder, "sennit.toml")):
                self._add(file, text.read(file))
            if folder == config_folder():
                self._own_paths = dict(self._tables["paths",])

    def _add(self, file: str, source: str) -> None:
        def note(keys: tuple[str, ...], table: dict[str, Any]) -> None:
            self._tables[keys].update(
                (key, _Given(it, _place(file, source, *keys, key))) for key, it in table.items()
            )

        note((), whole_file := text.parse_toml(file, source))
        for name, value in whole_file.items():
            given, is_table = self._tables[()][name], isinstance(value, dict)
            if name in _TABLES and not is_table:
                raise UsageError(f"{given.place}: {name} is a table, which begins with [{name}].")
            if name in _TABLES_OF_TABLES:
                if not is_table or not all(type(it) is dict for it in value.values()):
                    example = _TABLES_OF_TABLES[name]
                    raise UsageError(
                        f"{given.place}: each {name[:-1]} is a table, as in {example}."
                    )
                for member, table in value.items():
                    note((name, member), table)
            elif name not in _TABLES and name != "ask_above":
                raise _unknown(name, given, ["ask_above", *_TABLES, *_TABLES_OF_TABLES])
            if is_table:
                note((name,), value)

    @property
    def ask_above(self) -> float:
        given = self._tables[()].get("ask_above")
        return _parsed("ask_above", given, parse_duration) if given else 3600.0

    @property
    def gpus(self) -> GpuSettings:
        return GpuSettings(**_parsed_table(self._tables["gpus",], _OF_GPUS))

    @property
    def sites(self) -> dict[str, SiteSettings]:
        headers = self._tables["sites",]
        return {it: _site(it, self._tables["sites", it], headers[it].place) for it in headers}

    @property
    def hosts(self) -> dict[str, Host]:
        return {
            name: Host(
                name, **{"ssh": name} | _parsed_table(self._tables["hosts", name], _OF_A_HOST)
            )
            for name in self._tables["hosts",]
        }

    def host(self, name: str) -> Host:
        """One with no table is whatever ssh makes of its name."""
        host = self.hosts.get(name) or Host(name, name)
        if "/" in name or name.startswith(".") or not name.isprintable():
            raise UsageError(
                f"{name!r} cannot name a host. Use a name with no slash or leading dot."
            )
        _parsed("the host", _Given(host.ssh, "--on"), _destination)
        return host

    def paths(self, is_on_host: bool = False) -> dict[str, str]:
        """A host knows its own disks better than a project's file that came from elsewhere."""
        table = self._tables["paths",] | (self._own_paths if is_on_host else {})
        return {
            name: os.path.normpath(
                os.path.join(given.folder, expanded(_parsed(name, given, _folder)))
            )
            for name, given in table.items()
        }


def expanded(folder: str) -> str:
    return os.path.expanduser(os.path.expandvars(folder))


def _parsed_table(table: dict[str, _Given], parsers: dict[str, Callable[[Any], Any]]) -> Any:
    for key in table.keys() - parsers.keys():
        raise _unknown(key, table[key], parsers)
    return {key: _parsed(key, given, parsers[key]) for key, given in table.items()}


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
