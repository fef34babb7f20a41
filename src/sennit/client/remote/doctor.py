"""`doctor --on HOST`: trying a host, and installing this same Sennit there."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable

import sennit
from sennit.client.naming import Folder, layout_of
from sennit.client.remote import rsync
from sennit.client.remote.link import Link, mismatch, version_on
from sennit.client.remote.ssh import HOME, Ssh, shell_path
from sennit.formats.settings import Settings
from sennit.model.errors import SennitError
from sennit.system import content

Say = Callable[[str], None]
_PYTHONS = "python3 python3.15"
_FACTS = (
    "import sys, platform, sysconfig; print(sysconfig.get_path('purelib'), platform.system(), "
    "platform.machine(), platform.libc_ver()[1] or platform.mac_ver()[0], "
    "'%d.%d' % sys.version_info[:2], sep='\\n')"
)
_MAKE_ENVIRONMENT = (
    """for p; do "$p" -c 'lazy import sys' 2>/dev/null && break; p=; done; [ "$p" ] && """
    """make() { "$p" -m venv --clear --system-site-packages "$h" "$@" >/dev/null; } && """
    f"""{{ make || make --without-pip; }} && "$h/bin/python" -c {shlex.quote(_FACTS)}"""
)
_MAKE_COMMAND = (  # in a folder of its own, so that tasks' PATH gains no `python` with it
    """mkdir -p "$h/command" && c=$h/command/sennit && echo '#!/bin/sh' >"$c" && """
    """echo 'exec "${0%/*}/../bin/python" -P -m sennit "$@"' >>"$c" && chmod +x "$c" && """
    """{ "$h/bin/python" -m compileall -q "$h/lib" >/dev/null; "$c" --version; }"""
)


def examine(
    dir: Folder,
    name: str,
    site: str,
    patience: float,
    say: Say,
    may_install: Callable[[str], bool],
    python: str | None = None,
) -> None:
    """`say` gets each finding as a whole line. It raises at the first thing that does not work."""
    root = layout_of(dir, "any").root
    host = Settings(os.path.join(os.getcwd(), "workflow"), root).host(name)
    rsync.require()
    link = Link(host, say)
    status, said = link.ssh.run("rsync --version")
    if status == 255:
        raise SennitError(f"Cannot reach {name}: {said}\nCheck that `ssh {host.ssh}` works.")
    if status:
        raise SennitError(
            f"rsync does not start on {name}: {said:.500}\n"
            "Have it installed, or put it on PATH with the host's `setup` in sennit.toml."
        )
    say(f"ok  {name} answers, and has rsync.")
    if (version := version_on(link.ssh)) != sennit.__version__:
        problem = (
            mismatch(host, version).partition(" Both")[0]
            if version
            else f"No Sennit starts on {name}."
        )
        if not may_install(f"{problem} Install this one into ~/{HOME} there?"):
            raise SennitError(f"{problem} `sennit doctor --on {name} --install` installs this one.")
        _install(link.ssh, python)
        say(f"ok  Installed Sennit into ~/{HOME}.")
        if host.sennit:
            raise SennitError(f"To use it, remove the line `sennit = ...` from [hosts.{name}].")
    there = link.call("hello")
    say(f"ok  It has Sennit {sennit.__version__}, in Python {there.version} ({there.python}).")
    folder = link.call("settle", host.dir, f"sennit-doctor-{os.urandom(4).hex()}")
    _send_and_fetch(link.ssh, folder, root)
    say(f"ok  A file went to {os.path.dirname(folder)} and came back.")
    link.call("examine", folder, site, patience)


def _send_and_fetch(ssh: Ssh, there: str, root: str) -> None:
    """The project's settings go along, for the sake of its sites."""
    copier = rsync.Rsync(ssh)
    with tempfile.TemporaryDirectory() as here:
        for settings in filter(os.path.isfile, ("sennit.toml", f"{root}/sennit.toml")):
            shutil.copy(settings, here)
        with open(f"{here}/probe", "wb") as file:
            file.write(os.urandom(100_000))
        copier.send(os.listdir(here), here, there)
        copier.fetch(["probe"], there, f"{here}/back")
        if len({content.read_content(f"{here}/{it}probe").digest for it in ("", "back/")}) > 1:
            raise SennitError("A file came back altered. Check the disks at both ends.")


def _install(ssh: Ssh, python: str | None) -> None:
    """The libraries are fetched here, so the host needs neither pip nor the internet."""
    name, pythons = ssh.host.name, shell_path(python) if python else _PYTHONS
    status, said = ssh.run(f'h="$HOME/{HOME}"; set -- {pythons}; {_MAKE_ENVIRONMENT}')
    if status:
        raise SennitError(
            f"{name} has no Python 3.15 or later that can make an environment. {said:.500}\n"
            "Name one with --python PATH, or load one with the host's `setup` in sennit.toml."
        )
    packages, *platform = said.splitlines()[-5:]
    with tempfile.TemporaryDirectory() as staged:
        _stage(staged, *platform)
        rsync.Rsync(ssh).send(content.walk(staged, "", follow_links=True), staged, packages)
    status, said = ssh.run(f'h="$HOME/{HOME}"; {_MAKE_COMMAND}')
    if status:
        raise SennitError(f"Sennit was copied to {name}, but does not start:\n{said[-2000:]}")


def _stage(folder: str, system: str, machine: str, release: str, python: str) -> None:
    if system == "Darwin":
        platforms = [f"macosx_{release.partition('.')[0]}_0_{machine}"]
    elif release:
        minors = range(17, int(release.split(".")[1]) + 1)
        platforms = [f"manylinux2014_{machine}", *(f"manylinux_2_{it}_{machine}" for it in minors)]
    else:
        platforms = [f"musllinux_1_2_{machine}"]
    needed = [it for it in importlib.metadata.requires("sennit") or () if "extra ==" not in it]
    pip = [sys.executable, "-Pm", "pip", "install", "--quiet", "--no-compile", "--target", folder]
    pip += [
        "--only-binary=:all:",
        f"--python-version={python}",
        *(f"--platform={it}" for it in platforms),
    ]
    done = subprocess.run([*pip, *needed], capture_output=True, text=True)
    if done.returncode:
        raise SennitError(
            f"pip could not fetch Sennit's libraries for {system} on {machine}:\n"
            f"{done.stderr.strip()[-1500:]}\n"
            "Install Sennit on the host by hand, and set its `sennit` in sennit.toml."
        )
    shutil.copytree(os.path.dirname(sennit.__file__), f"{folder}/sennit")
    shutil.rmtree(f"{folder}/bin", ignore_errors=True)  # its scripts name this machine's Python
