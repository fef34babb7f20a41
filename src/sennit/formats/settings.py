"""`sennit.toml`: in the user's config folder, beside the workflow, then in the run directory.

An agent's own directory comes last, since it knows its cluster better than the repository does.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

lazy import platformdirs

from sennit.formats import checks, text
from sennit.model.errors import UsageError, suggest
from sennit.model.frames import Rule
from sennit.model.hosts import Host
from sennit.model.launch import Notify
from sennit.model.rules import parse_rule
from sennit.model.sites import ALLOCATION, LOCAL, GpuSettings, SiteSettings
from sennit.model.units import parse_duration
from sennit.system import trust
lazy from sennit.sites import schedulers

_TABLES = ("gpus", "paths", "notify", "catalogs")
_TABLES_OF_TABLES = {"sites": "[sites.cluster]", "hosts": "[hosts.hpc]"}


class _Given(NamedTuple):
    value: Any
    file: str  # or any other place, if there are no keys
    source: str = ""
    keys: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        return _place(self.file, self.source, *self.keys) if self.keys else self.file

    @property
    def folder(self) -> str:
        return os.path.dirname(self.file)


def config_folder() -> str:
    return platformdirs.user_config_dir("sennit")


class Settings:
    """A later file wins, one setting at a time. Each part is checked when it is asked for."""

    def __init__(self, workflow_file: str, root: str, agent: str | None = None) -> None:
        self._tables: dict[tuple[str, ...], dict[str, _Given]] = defaultdict(dict)
        self._own_paths: dict[str, _Given] = {}
        self.scan: tuple[Rule, ...] = ()  # those of all the files
        for folder in filter(None, (config_folder(), os.path.dirname(workflow_file), root, agent)):
            file = os.path.join(folder, "sennit.toml")
            # Whoever wrote the workflow can run code as us in any case.
            is_there = folder == config_folder() or trust.check(file, author=workflow_file)
            if is_there and os.path.isfile(file):
                self._add(file, text.read(file))
            if folder == config_folder():
                self._own_paths = dict(self._tables["paths",])

    def _add(self, file: str, source: str) -> None:
        def note(keys: tuple[str, ...], table: dict[str, Any]) -> None:
            self._tables[keys].update(
                (key, _Given(it, file, source, (*keys, key))) for key, it in table.items()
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
            elif name == "scan":
                self._add_rules(file, source, value)
            elif name not in _TABLES and name != "ask_above":
                raise _unknown(name, given, ["ask_above", "scan", *_TABLES, *_TABLES_OF_TABLES])
            if is_table:
                note((name,), value)

    def _add_rules(self, file: str, source: str, value: Any) -> None:
        headers = re.finditer(r"(?m)^[ \t]*\[\[[ \t]*scan", source)
        places = [f"{file}:{source.count(chr(10), 0, it.start()) + 1}" for it in headers]
        for number, table in enumerate(value if isinstance(value, list) else [value]):
            place = places[number] if number < len(places) else self._tables[()]["scan"].place
            rule = _parsed("scan", _Given(table, place), parse_rule)
            self.scan += () if rule in self.scan else (rule,)

    @property
    def notify(self) -> Notify:
        return Notify(**_parsed_table(self._tables["notify",], checks.OF_NOTIFY))

    @property
    def catalogs(self) -> dict[str, str]:
        """Each is the path of a CSV file, or "plugin:NAME"."""
        return {
            name: given.value if str(given.value).startswith("plugin:") else _path(name, given)
            for name, given in self._tables["catalogs",].items()
        }

    @property
    def ask_above(self) -> float:
        given = self._tables[()].get("ask_above")
        return _parsed("ask_above", given, parse_duration) if given else 3600.0

    @property
    def gpus(self) -> GpuSettings:
        return GpuSettings(**_parsed_table(self._tables["gpus",], checks.OF_GPUS))

    @property
    def sites(self) -> dict[str, SiteSettings]:
        headers = self._tables["sites",]
        return {it: _site(it, self._tables["sites", it], headers[it].place) for it in headers}

    @property
    def hosts(self) -> dict[str, Host]:
        return {
            name: Host(
                name, **{"ssh": name} | _parsed_table(self._tables["hosts", name], checks.OF_A_HOST)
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
        _parsed("the host", _Given(host.ssh, "--on"), checks.destination)
        return host

    def paths(self, is_on_host: bool = False) -> dict[str, str]:
        """A host knows its own disks better than a project's file that came from elsewhere."""
        table = self._tables["paths",] | (self._own_paths if is_on_host else {})
        return {name: _path(name, given) for name, given in table.items()}


def _path(name: str, given: _Given) -> str:
    return os.path.normpath(
        os.path.join(given.folder, expanded(_parsed(name, given, checks.folder)))
    )


def expanded(folder: str) -> str:
    return os.path.expanduser(os.path.expandvars(folder))


def _parsed_table(table: dict[str, _Given], parsers: dict[str, Callable[[Any], Any]]) -> Any:
    for key in table.keys() - parsers.keys():
        raise _unknown(key, table[key], parsers)
    return {key: _parsed(key, given, parsers[key]) for key, given in table.items()}


def _site(name: str, table: dict[str, _Given], header: str) -> SiteSettings:
    if name in (LOCAL, ALLOCATION, ""):
        raise UsageError(f"{header}: a batch site cannot be called {name!r}. Choose another name.")
    chosen = table.get("scheduler", _Given(name, header))
    scheduler = _parsed("scheduler", chosen, checks.word)
    if scheduler not in schedulers.BUILT_IN and scheduler not in schedulers.names():
        known = schedulers.names()
        cure = suggest(scheduler.lower(), known) or f" There are {', '.join(known)}."
        if "scheduler" not in table:
            raise UsageError(f'{header}: the site needs a line such as scheduler = "slurm".{cure}')
        raise UsageError(f"{chosen.place}: unknown scheduler {scheduler!r}.{cure}")
    site = SiteSettings(name, scheduler, places={key: it.place for key, it in table.items()})
    for key, given in table.items():
        if key in checks.OF_A_SITE:
            setattr(site, key, _parsed(key, given, checks.OF_A_SITE[key]))
        elif key in (own := schedulers.load(scheduler).options):
            site.options[key] = _parsed(key, given, checks.word)
        else:
            raise _unknown(key, given, [*checks.OF_A_SITE, *own])
    return site


def _parsed(name: str, given: _Given, parse: Callable[[Any], Any]) -> Any:
    try:
        return parse(given.value)
    except ValueError as wanted:
        found = (
            "" if name in ("setup", "command", "webhook") else f", not {given.value!r:.80}"
        )  # it may hold a secret
        raise UsageError(f"{given.place}: {name} must be {wanted}{found}.") from None


def _unknown(name: str, given: _Given, known: Iterable[str]) -> UsageError:
    if name in checks.OF_A_SITE:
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
