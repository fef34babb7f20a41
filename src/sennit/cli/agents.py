"""Commands for redundant agents."""

import os
import stat
from typing import Any
lazy import asyncio
lazy import shlex
lazy import shutil
lazy import time

import click

from sennit.cli import common
from sennit.model.errors import UsageError
from sennit.model.units import format_duration, parse_duration
lazy from sennit import formats
lazy from sennit.agent import daemon, wire
lazy from sennit.agent.facts import Link
lazy from sennit.agent.home import Cancel, Drain, Home, Request
lazy from sennit.agent.launching import Launcher
lazy from sennit.agent.overview import Overview
lazy from sennit.cli import atoms
lazy from sennit.client import starting
lazy from sennit.system import processes, trust

MOST_LISTED = 30
directory = click.option(
    "--dir", "-C", default=".", metavar="D", help="The agent's directory.  [default: .]"
)


def _seconds(option: str, text: str, least: float) -> float:
    try:
        seconds = parse_duration(float(text) if text.replace(".", "", 1).isdecimal() else text)
    except ValueError as wanted:
        raise UsageError(f"{option} must be {wanted}, not {text!r:.80}.") from None
    if seconds < least:
        raise UsageError(f"{option} must be at least {format_duration(least)}.")
    return seconds


@click.command()
@click.option("--repo", required=True, metavar="URL", help="The Git repository with main.py.")
@directory
@click.option("--listen", required=True, metavar="HOST:PORT", help="For gossip, over UDP.")
@click.option("--peer", multiple=True, metavar="HOST:PORT", help="Another agent. One is enough.")
@click.argument("more_peers", nargs=-1, metavar="")
@click.option("--key", required=True, metavar="FILE", help="The shared secret: 32 bytes or more.")
@click.option("--every", default="10s", metavar="T", show_default=True, help="From tick to tick.")
@click.option("--name", help="As the others show it.  [default: this host and the port]")
@click.option(
    "--priority",
    type=click.IntRange(-(10**6), 10**6),
    default=0,
    metavar="N",
    help="The highest gets the atoms.  [default: 0]",
)
@click.option("--keep", metavar="T", help="Delete an atom's folder this long after its last use.")
@click.option("--site", metavar="S", help="Where the atoms' tasks run.")
@common.jobs
def agent(
    repo: str,
    dir: str,
    listen: str,
    peer: tuple[str, ...],
    more_peers: tuple[str, ...],
    key: str,
    every: str,
    name: str | None,
    keep: str | None,
    **options: Any,
) -> None:
    """Rerun a Git repository's main.py, and share its atoms with other agents."""
    if not shutil.which("git"):
        raise UsageError("An agent needs git. Install it.")
    if more_peers and not peer:
        raise UsageError(f"{more_peers[0]!r} follows no option. Did you mean --peer?")
    if name is not None and not (0 < len(name.strip()) <= 100 and name.isprintable()):
        raise UsageError("--name takes a text of 1 to 100 characters, on one line.")
    root = starting.make_launch("main", {"dir": dir, "jobs": options["jobs"]}).layout.root
    trust.check(key)
    address, secret = wire.parse_address(listen, "--listen"), wire.read_key(key)
    if os.stat(key).st_mode & stat.S_IROTH:
        raise UsageError(
            f"Anyone may read the key {key}, and could use it to run code as you. If nobody has, "
            f"run: chmod 600 {shlex.quote(key)}. Otherwise make a new one."
        )
    peers = (it for given in (*peer, *more_peers) for it in given.split(","))
    daemon.serve(
        Home(root),
        daemon.Options(
            repo=repo,
            listen=address,
            peers=tuple(wire.parse_address(it, "--peer") for it in peers),
            secret=secret,
            every=_seconds("--every", every, 0.1),
            name=name or f"{processes.host()}:{address[1]}",
            keep=None if keep is None else _seconds("--keep", keep, 5),
            **options,
        ),
    )


@click.command()
@click.argument("atom", required=False)
@directory
@click.option("--all", "everything", is_flag=True, help="Also the older finished atoms.")
@common.as_json
def agents(atom: str | None, dir: str, everything: bool, as_json: bool) -> None:
    """List the members and atoms that an agent knows, or show one ATOM and its graph."""
    overview = Overview(Home.find(dir))
    view = overview.whole() if atom is None else overview.atom(atom)
    if as_json:
        common.print_json(view)
    elif atom is None:
        atoms.print_members(view)
        atoms.print_atoms(view, None if everything else MOST_LISTED)
    else:
        atoms.print_atom(view)


@click.command()
@click.argument("file")
@directory
@click.option("--atom", help="It runs unless this has run.  [default: a new name]")
@click.option("--ref", help="A branch, tag or commit.  [default: the default branch]")
@common.settings
@common.params
@click.option("--retries", type=int, metavar="N", help="Before it is given up.  [default: 3]")
@click.option("--wait", is_flag=True, help="Until it has succeeded, or is given up.")
@common.as_json
def launch(
    file: str,
    dir: str,
    atom: str | None,
    ref: str | None,
    settings: tuple[str, ...],
    params: tuple[str, ...],
    retries: int | None,
    wait: bool,
    as_json: bool,
) -> None:
    """Have the agents run a FILE of their repository."""
    launcher = Launcher.by_hand(Home.find(dir))
    if atom is None:
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        atom = f"{formats.default_name(file)}-{now}-{os.urandom(2).hex()}"
    typed = common.split_settings(settings)
    draft = launcher.draft(file, atom, ref, common.parameters(params, ()), retries, typed)
    handle, result = asyncio.run(launcher.launch(*draft)), None
    if not as_json:
        where = f" on {handle.agent}" if handle.agent else ""
        if not handle.agent and handle.state == "waiting":
            click.echo(f"{atom} waits for an agent that is not drained.")
        elif handle.started:
            click.echo(f"Started {atom}{where}.")
        else:
            click.echo(f"{atom} is {handle.state}{where}, as it was first launched.")
    if wait:
        result = asyncio.run(handle.wait())
    if as_json:
        names = ("atom", "started", "agent", "state", "commit")
        common.print_json({it: getattr(handle, it) for it in names} | {"result": result})
    elif wait:
        click.echo(f"Done on {handle.agent}." + f" Its result: {result!r}" * (result is not None))


def _demand(dir: str, request: Request) -> None:
    asyncio.run(Launcher(Home.find(dir), "", (Link("", ""),)).demand(request))


@click.command()
@click.argument("atom")
@directory
def cancel(atom: str, dir: str) -> None:
    """Stop an ATOM wherever it runs, and never run it again. What it has launched goes on."""
    Overview(Home.find(dir)).atom(atom)
    _demand(dir, Cancel(atom))
    click.echo(f"{atom} is {Overview(Home.find(dir)).atom(atom).state}.")


@click.command()
@directory
@click.option("--now", is_flag=True, help="Also stop its atoms, for others to take over.")
@click.option("--undo", is_flag=True, help="Let it take atoms again.")
def drain(dir: str, now: bool, undo: bool) -> None:
    """Have an agent finish its atoms and take no more. That survives restarts."""
    if now and undo:
        raise UsageError("--now and --undo are opposites. Give one of them.")
    _demand(dir, Drain(not undo, now))
    rest = "hands over those that it has" if now else "finishes those that it has"
    click.echo("It takes atoms again." if undo else f"It takes no more atoms, and {rest}.")


COMMANDS = [agent, agents, launch, cancel, drain]
