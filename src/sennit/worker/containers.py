"""The command that runs a task's command in its container."""

import contextlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from importlib import import_module

from sennit.model.frames import Start
from sennit.model.layout import Layout, folders_above
from sennit.system import cards
from sennit.system.content import digest_of
from sennit.worker.functions import Functions
from sennit.worker.launch import Environment, granted_names
from sennit.worker.ranks import LENT

_SHELL = 'command -v bash >/dev/null && exec bash -e -o pipefail -c -- "$0"; exec sh -e -c -- "$0"'
_DAEMONS = ("docker", "podman")
_RUNTIMES = {
    "docker": ("docker", "podman", "apptainer", "singularity"),
    "podman": ("podman",),
}


def command(
    layout: Layout, order: Start, work: str | tuple[str, ...], variables: Environment
) -> tuple[str, ...]:
    root = layout.root
    scheme, is_uri, image = order.container.partition("://")
    choices = _RUNTIMES.get(scheme if is_uri else "", ("apptainer", "singularity"))
    if order.mpi:  # a launcher cannot reach a rank through a daemon
        if scheme == "podman":
            raise ValueError("MPI ranks can run only in Apptainer or Singularity")
        choices = ("apptainer", "singularity")
    path = os.fsdecode(variables.get(b"PATH", b""))
    runtime = next((it for it in choices if shutil.which(it, path=path)), None)
    if not runtime:
        raise ValueError(f"its container needs {' or '.join(choices)} on PATH")
    inner = ("sh", "-c", _SHELL, work) if isinstance(work, str) else work
    names = list(dict.fromkeys([*granted_names(variables), *(order.env or ())]))
    folder, mounts = os.fsdecode(variables[b"PWD"]), _mounts(layout, order)
    if runtime in _DAEMONS:
        name = _name(root, order)
        user = ["--user", f"{os.getuid()}:{os.getgid()}", *_groups()]
        flags = [*(user if runtime == "docker" else ["--userns=keep-id"]), "--workdir", folder]
        flags += [*mounts, *_devices(runtime, order), *_variables(names, order)]
        argv = [runtime, "run", "--rm", "-i", "--init", "--name", name, *flags, "--", image, *inner]
        # One of that name is this very task's, left by a worker that was killed.
        return (
            "sh",
            "-c",
            f'{shlex.join(_removal(runtime, name))} >/dev/null 2>&1; exec "$@"',
            "sh",
            *argv,
        )
    given = order.gpu.cards if order.gpu else ()
    for name in names:
        variables[f"{runtime.upper()}ENV_{name}".encode()] = variables[name.encode()]
    apart = [] if order.mpi else ["--cleanenv", "--pid"]  # ranks must find each other
    flags = [*apart, "--no-eval", "--no-home", "--pwd", folder, *mounts]
    flags += ["--rocm" if _is_amd(order) else "--nv"] if given else []
    image = order.container if is_uri else os.path.join(root, order.container)
    return (runtime, "exec", *flags, image, *inner)


def end(root: str, order: Start, argv: tuple[str, ...], variables: Environment) -> None:
    """A daemon's container outlives a client that was killed."""
    if argv[0] == "sh":
        removal = _removal(argv[4], _name(root, order))
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(removal, env=variables, input=b"", capture_output=True, timeout=60)


def _removal(runtime: str, name: str) -> list[str]:
    return [runtime, "rm", "--force", name]


def _name(root: str, order: Start) -> str:
    return f"sennit-{digest_of(repr((os.getuid(), root, order.path)))[:24]}"


def _groups() -> list[str]:
    return [word for it in os.getgroups() if it != os.getgid() for word in ("--group-add", str(it))]


def _variables(names: Iterable[str], order: Start) -> list[str]:
    """By name, since values may be secret. NVIDIA's cards are numbered anew inside."""
    hidden = cards.NAMING if order.gpu and order.gpu.cards and not _is_amd(order) else ()
    flags = [word for name in names if name not in hidden for word in ("--env", name)]
    # An image may ask for all cards by this variable, which some hosts' runtime obeys.
    return flags if hidden else [*flags, "--env", "NVIDIA_VISIBLE_DEVICES=void"]


def _is_amd(order: Start) -> bool:
    return bool((order.env or {}).get(cards.AMD))


def _devices(runtime: str, order: Start) -> list[str]:
    if not order.gpu or not order.gpu.cards:
        return []
    if _is_amd(order):
        return ["--device", "/dev/kfd", "--device", "/dev/dri"]
    if runtime == "docker":
        return ["--gpus", f'"device={",".join(order.gpu.cards)}"']
    devices = [f"--device=nvidia.com/gpu={it}" for it in order.gpu.cards]
    return [*devices, "--security-opt=label=disable"]


def _mounts(layout: Layout, order: Start) -> list[str]:
    """Each under its own path. What is only read is mounted so."""
    read, written = (list(order.files.watched), order.files.outputs) if order.files else ([], ())
    root, flags = layout.root, []
    if order.code:
        read = [*read, *Functions(layout.state).source_files(order.code)]
        for name in ("sennit", "msgspec", "cloudpickle"):
            flags += _mount(import_module(name).__path__[0], f"{LENT}/{name}", writes=False)
    folders = [root, os.path.join(root, order.cwd)]
    folders += [os.path.dirname(os.path.join(root, name)) for name in written]
    is_written = dict.fromkeys(_with_targets(folders), True)
    inputs = _with_targets(os.path.join(root, name) for name in read if name != order.container)
    is_written = dict.fromkeys(filter(os.path.exists, inputs), False) | is_written
    for path, writes in sorted(is_written.items()):
        above = [is_written[it] for it in folders_above(path) if it in is_written]
        if not above or (writes and not any(above)):
            flags += _mount(path, path, writes)
    return flags


def _mount(source: str, target: str, writes: bool) -> list[str]:
    fields = ("type=bind", f"src={source}", f"dst={target}", *([] if writes else ["readonly"]))
    return ["--mount", ",".join(map(_as_field, fields))]


def _with_targets(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        yield from (os.path.normpath(path), os.path.realpath(path))


def _as_field(text: str) -> str:
    """Of a line of CSV."""
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',"\n') else text
