"""The options of `node.add` and of Sennit JSON: how each is checked, and its JSON Schema."""

import contextlib
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
lazy import shlex

from sennit.model import rules
from sennit.model.errors import UsageError, suggest
from sennit.model.frames import ALL, encode
from sennit.model.units import parse_duration, parse_size

_SINGLE, _UNORDERED = (str, Mapping), (set, frozenset)


def whole(least: int | None = None) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if isinstance(value, float) and value.is_integer():  # as JSON Schema counts them
            value = int(value)
        if hasattr(value, "__index__") and not isinstance(value, bool):
            number = operator.index(value)
            if (-(2**31) if least is None else least) <= number < 2**31:
                return number
        raise ValueError("a whole number" + ("" if least is None else f", {least} or more"))

    return parse


def parse_path(value: Any) -> str:
    text = os.fspath(value) if type(value) is not str and hasattr(value, "__fspath__") else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise ValueError("a path")
    return os.path.expanduser(text) if text[:2] in ("~", "~/") else text


def _paths(value: Any) -> tuple[str, ...]:
    many = type(value) is list or (isinstance(value, Iterable) and not isinstance(value, _SINGLE))
    try:
        paths = tuple(map(parse_path, value if many else [value]))
    except ValueError:
        raise ValueError("a path or a list of paths") from None
    return tuple(sorted(paths)) if isinstance(value, _UNORDERED) else paths


def _per_attempt(parse: Callable[[Any], float]) -> Callable[[Any], tuple[float, ...]]:
    def parse_all(value: Any) -> tuple[float, ...]:
        amounts = tuple(map(parse, value if isinstance(value, list | tuple) else [value]))
        if not amounts or not all(amounts):
            raise ValueError("more than zero")
        return amounts

    return parse_all


def _props(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ValueError("a dict whose keys are names")
    return dict(value)


def _env(value: Any) -> dict[str, str]:
    variables = {}
    for name, given in _props(value).items():
        plain = isinstance(given, str | int | float | os.PathLike)
        variables[name] = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
        if not plain or not name or "=" in name or "\0" in name + variables[name]:
            raise ValueError(f"a dict of names and texts, which {name!r} does not fit")
    return variables


def _site(value: Any) -> str:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise ValueError('the name of a site, such as "slurm" or "local"')
    return value


def parse_flags(value: Any) -> tuple[str, ...]:
    """Flags in one text are split as a shell would. HTCondor's are lines, which stay whole."""
    with contextlib.suppress(ValueError):
        words = value
        if isinstance(value, str):
            words = shlex.split(value) if value.lstrip().startswith("-") else value.splitlines()
        is_list = isinstance(words, list | tuple)
        if is_list and all(isinstance(word, str) and word.isprintable() for word in words):
            return tuple(words)
    raise ValueError('a scheduler\'s flags, such as "--qos=long" or ["--qos", "long"]')


def _native(value: Any) -> dict[str, tuple[str, ...]]:
    by_site = _props(value) if isinstance(value, Mapping) else {"": value}
    return {site: parse_flags(flags) for site, flags in by_site.items()}


def _gpus(value: Any) -> int:
    with contextlib.suppress(ValueError):
        return ALL if value == "all" else whole(0)(value)
    raise ValueError('a number of cards, or "all"')


def _card(value: Any) -> str:
    text = str(value)
    if not (text.isdecimal() or text.startswith(("GPU-", "MIG-"))):
        raise ValueError("a card's minor number, or its UUID")
    return text


def _cpu_form(value: Any) -> Any:
    if not (isinstance(value, bool | str | list | tuple) or callable(value)):
        raise ValueError("True, a command or a function")
    return value


def _container(value: Any) -> str:
    image = "" if value is False or value == "" else parse_path(value)
    scheme, is_uri, name = image.partition("://")
    if is_uri and (not name[:1].isalnum() or scheme not in ("docker", "podman", "oras", "library")):
        raise ValueError('"docker://image", "podman://image" or the path of an Apptainer image')
    return image


def _scratch(value: Any) -> str | bool:
    with contextlib.suppress(ValueError):
        return value if isinstance(value, bool) else parse_path(value)
    raise ValueError("True, False, or the folder in which to make the task's own")


def _host(value: Any) -> str:
    if not is_host_name(value):
        raise ValueError("the name of a node, as its scheduler has it")
    return str(value)


def is_host_name(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\w[\w.-]*", value, re.ASCII))


class Option(NamedTuple):
    parse: Callable[[Any], Any]
    schema: dict[str, Any]


def _one_or_more(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item}]}


_TEXT = {"type": "string", "minLength": 1}
_AMOUNT = {"type": ["string", "number"]}
_FLAGS = _one_or_more({"type": "string"})
_VARIABLES = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}

OPTIONS = {
    "cwd": Option(parse_path, _TEXT),
    "env": Option(_env, _VARIABLES),
    "props": Option(_props, {"type": "object"}),
    "inputs": Option(_paths, _one_or_more(_TEXT)),
    "outputs": Option(_paths, _one_or_more(_TEXT)),
    "wait": Option(parse_duration, _AMOUNT),
    "stdin": Option(parse_path, _TEXT),
    "stdout": Option(parse_path, _TEXT),
    "stderr": Option(parse_path, _TEXT),
    "cpus": Option(whole(1), {"type": "integer", "minimum": 1}),
    "mpi": Option(whole(1), {"type": "integer", "minimum": 1}),
    "memory": Option(_per_attempt(parse_size), _one_or_more(_AMOUNT)),
    "time": Option(_per_attempt(parse_duration), _one_or_more(_AMOUNT)),
    "retries": Option(whole(0), {"type": "integer", "minimum": 0}),
    "priority": Option(whole(), {"type": "integer"}),
    "site": Option(_site, _TEXT),
    "native": Option(
        _native, {"anyOf": [_FLAGS, {"type": "object", "additionalProperties": _FLAGS}]}
    ),
    "gpus": Option(_gpus, {"anyOf": [{"type": "integer", "minimum": 0}, {"const": "all"}]}),
    "gpu_memory": Option(parse_size, _AMOUNT),
    "prefer_gpu": Option(_card, {"type": ["string", "integer"]}),
    "gpu_wait": Option(parse_duration, _AMOUNT),
    "cpu_fallback": Option(_cpu_form, {"type": ["boolean", "string", "array"]}),
    "container": Option(_container, {"type": "string"}),
    "scratch": Option(_scratch, {"type": ["boolean", "string"]}),
    "scan": Option(rules.parse_rules, {"anyOf": [{"const": False}, _one_or_more(rules.SCHEMA)]}),
    "prefer_host": Option(_host, _TEXT),
    "limit": Option(whole(1), {"type": "integer", "minimum": 1}),
}
FILE_OPTIONS = frozenset({"inputs", "outputs", "stdin", "stdout", "stderr"})
GPU_OPTIONS = frozenset({"gpus", "gpu_memory", "prefer_gpu", "gpu_wait", "cpu_fallback"})
_SENT_AS_TEXT = frozenset({"cwd", "env", "scratch", "container", "scan", "prefer_gpu"})


def parse_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options in their checked form. One that is None counts as not given."""
    options = {}
    for name, value in given.items():
        if name not in OPTIONS:
            raise _unknown(name)
        try:
            if value is not None:
                options[name] = OPTIONS[name].parse(value)
                if name in _SENT_AS_TEXT:
                    encode(options[name])
        except UnicodeEncodeError:
            raise UsageError(f"The option {name} holds bytes that are not UTF-8.") from None
        except ValueError as wanted:
            found = "" if name == "env" else f", not {value!r:.80}"  # it may hold a secret
            raise UsageError(f"The option {name} must be {wanted}{found}.") from None
    return options


def _unknown(name: str) -> UsageError:
    known = ["name", "after", *OPTIONS]
    cure = suggest(name, known) or (
        f" The options are {', '.join(known)}. "
        f"To fill a function's keyword-only parameter, write props={{{name!r}: ...}}."
    )
    return UsageError(f"Unknown option {name!r}.{cure}")
