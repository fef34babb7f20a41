"""`sennit requests`: a collaboration's portal, and its steps on the command line."""

import functools
import getpass
import sys
import time
from collections.abc import Callable
from typing import Any
lazy import sqlite3
lazy import threading

import click

from sennit.cli import common, pages
from sennit.model.errors import SennitError, UsageError
from sennit.model.units import printable
lazy from sennit import web
lazy from sennit.client.exporting import as_csv
lazy from sennit.formats.text import read
lazy from sennit.requests import productions
lazy from sennit.requests.accounts import User
lazy from sennit.requests.portal import Portal
lazy from sennit.web import serving
lazy from sennit.web.portal import SECRET_HEADER, Pages, Proxy

FOLLOW_EVERY = 2.0  # seconds
number = click.argument("id", type=int)


def with_portal(command: common.Command) -> common.Command:
    @click.option(
        "--portal",
        "folder",
        default=".",
        envvar="SENNIT_PORTAL",
        type=click.Path(),
        help="The folder of portal.toml.  [default: .]",
    )
    @functools.wraps(command)
    def opened(folder: str, **options: Any) -> Any:
        web.require()
        productions.follow(portal := Portal(folder))
        return command(portal, **options)

    return opened


def as_user(command: common.Command) -> common.Command:
    """Whoever can write to the database can be anybody, so no password is asked for."""

    @with_portal
    @click.option(
        "--as", "name", metavar="USER", help="Whose step it is.  [default: your login name]"
    )
    @functools.wraps(command)
    def acting(portal: Portal, name: str | None, **options: Any) -> Any:
        return command(portal, portal.accounts.named(name or getpass.getuser()), **options)

    return acting


def _state(request: Any) -> str:
    return str((request.state == "running" and request.run_state) or request.state)


@click.group()
def requests() -> None:
    """Request, approve, launch and track a collaboration's productions."""


@requests.command()
@with_portal
@pages.port
@click.option("--listen", default="127.0.0.1", metavar="ADDRESS", show_default=True)
@click.option("--proxy-header", metavar="NAME", help="Take the user from this header of a proxy.")
@click.option(
    "--proxy-secret", type=click.File(), help="A file with the secret that the proxy sends."
)
def serve(
    portal: Portal, port: int, listen: str, proxy_header: str | None, proxy_secret: Any
) -> None:
    """Serve the portal's pages."""
    secret = proxy_secret.read().strip() if proxy_secret else ""
    if (proxy_header or secret) and not (proxy_header and len(secret) >= 16):
        raise UsageError(
            "A proxy needs --proxy-header, and --proxy-secret with a file of 16 characters or "
            f"more, which it sends as {SECRET_HEADER}. Or else anybody could name a user."
        )

    def follow() -> None:
        while True:
            time.sleep(FOLLOW_EVERY)
            try:
                productions.follow(portal)
            except (SennitError, OSError, sqlite3.Error) as error:
                click.echo(f"Productions could not be looked at: {error}", err=True)

    listener = serving.listen(listen, port)
    click.echo(f"http://{f'[{listen}]' if ':' in listen else listen}:{listener.getsockname()[1]}/")
    threading.Thread(target=follow, daemon=True).start()
    serving.serve(
        Pages(portal, Proxy(proxy_header, secret) if proxy_header else None).build(), listener
    )


@requests.group()
def users() -> None:
    """Manage accounts."""


@users.command("add")
@with_portal
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["member", "convener", "coordinator"]),
    help="[default: the one they have, or member]",
)
@click.option(
    "--group", "groups", multiple=True, metavar="GROUP", help="Each of theirs, if these change."
)
@click.option("--no-password", is_flag=True, help="Keep the one they have, or rely on a proxy.")
def add_user(
    portal: Portal, name: str, role: str | None, groups: tuple[str, ...], no_password: bool
) -> None:
    """Add an account, or change what is given of it. The password is asked for, or piped in."""
    password = None
    if not no_password and sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True)
    elif not no_password:
        password = sys.stdin.readline().rstrip("\r\n")
    [old] = portal.accounts.all("name = ?", name) or [User(name, "member", ())]
    portal.accounts.put(user := User(name, role or old.role, groups or old.groups), password)
    click.echo(f"{name} is a {user.role}, of {', '.join(user.groups) or 'no group'}.")


@users.command("remove")
@with_portal
@click.argument("name")
def remove_user(portal: Portal, name: str) -> None:
    """Remove an account. What it has written stays."""
    portal.accounts.remove(name)


@users.command("list")
@with_portal
def list_users(portal: Portal) -> None:
    """List the accounts."""
    rows = [[it.name, it.role, ", ".join(it.groups)] for it in portal.accounts.all()]
    common.print_table([["NAME", "ROLE", "GROUPS"], *rows])


@requests.command("list")
@with_portal
@common.as_json
def list_requests(portal: Portal, as_json: bool) -> None:
    """List the requests, the latest first."""

    found = portal.requests()
    if as_json:
        common.print_json(found)
    else:
        rows = [
            [str(it.id), _state(it), it.group, it.workflow, printable(it.title)] for it in found
        ]
        common.print_table([["ID", "STATE", "GROUP", "WORKFLOW", "TITLE"], *rows])


@requests.command()
@with_portal
@number
@common.as_json
def show(portal: Portal, id: int, as_json: bool) -> None:
    """Show a request, with its progress, its history and those like it."""
    it = productions.described(portal, None, id)
    if as_json:
        common.print_json(it)
        return
    common.say(f"{it.title}: {_state(it)}\nFor {it.workflow}, by {it.author} of {it.group}")
    common.say("\n".join(f"  {name} = {value}" for name, value in it.params.items()))
    if it.status:
        common.say(f"{common.describe_state(it.status)} In {it.status.dir}")
    for event in it.events:
        when, text = time.strftime("%F %R", time.localtime(event.time)), f"\n{event.text}".rstrip()
        common.say(f"{when} {event.user}: {event.kind}" + text.replace("\n", "\n    "))
    _tell_similar(portal, id)


def _tell_similar(portal: Portal, id: int) -> None:
    for it in portal.similar(portal.request(id)):
        but = f", but for {', '.join(it.differing)}" if it.differing else ""
        common.say(f"Request {it.id} of {it.group} ({it.state}) asks for the same{but}: {it.title}")


@requests.command()
@as_user
@click.argument("workflow")
@click.option("--title", required=True)
@click.option("--group", help="[default: your first]")
@common.settings
def new(
    portal: Portal,
    user: User,
    workflow: str,
    title: str,
    group: str | None,
    settings: tuple[str, ...],
) -> None:
    """Make a draft."""
    id = portal.create(
        user, workflow, group or "".join(user.groups[:1]), title, common.split_settings(settings)
    )
    click.echo(f"Request {id} is a draft.")
    _tell_similar(portal, id)


@requests.command()
@as_user
@number
@click.option("--title")
@common.settings
def amend(
    portal: Portal, user: User, id: int, title: str | None, settings: tuple[str, ...]
) -> None:
    """Change a request's title or parameters."""
    before = portal.request(id)
    portal.amend(user, id, title, before.params | common.split_settings(settings), before.version)


@requests.command()
@as_user
@number
@click.argument("file", required=False, type=click.Path(dir_okay=False))
def prepare(portal: Portal, user: User, id: int, file: str | None) -> None:
    """Print the filled-in job description or parameter file, or store FILE in its place."""
    if file:
        productions.prepare(portal, user, id, read(file))
    else:
        click.echo(productions.draft(portal, portal.request(id)), nl=False)


@requests.command()
@as_user
@number
def launch(portal: Portal, user: User, id: int) -> None:
    """Freeze an approved request and start it, or resume one that has failed."""
    productions.launch(portal, user, id)
    click.echo(f"Request {id} is running in {productions.folder_of(portal, id)}/run.")


@requests.command()
@with_portal
@number
@common.as_json
def catalog(portal: Portal, id: int, as_json: bool) -> None:
    """List a production's files, as CSV or JSON."""
    rows = productions.catalog(portal, id)
    if as_json:
        common.print_json(rows)
    else:
        click.echo(as_csv(rows), nl=False)


def _step(name: str, about: str, *arguments: Callable[[common.Command], common.Command]) -> None:
    def command(portal: Portal, user: User, id: int, **given: Any) -> None:
        if said := getattr(portal, name)(user, id, **given):
            common.say(f"Request {id} went {said}")

    for argument in (*arguments, number):
        command = argument(command)
    requests.command(name, help=about)(as_user(command))


_step("approve", "Approve a draft of your group.")
_step("comment", "Add a comment.", click.argument("text"))
_step("reject", "Reject a request, and say why.", click.argument("why"))
_step("merge", "Let the request INTO serve for this one too.", click.argument("into", type=int))

COMMANDS = [requests]
