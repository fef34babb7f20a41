"""The options and the output that commands share."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import click
lazy import msgspec

from sennit.model.errors import SennitError, UsageError
from sennit.model.units import printable
lazy from sennit.client.finding import attach
lazy from sennit.client.views import View
lazy from sennit.formats.text import read_table
lazy from sennit.model.records import Param
lazy from sennit.store.summary import Summary

Command = Callable[..., Any]

directory = click.option(
    "--dir",
    "-C",
    default=".",
    metavar="D",
    type=click.Path(),
    help="The run's directory.  [default: .]",
)
name = click.option("--name", help="The run's name.  [default: the latest run]")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
settings = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Set a parameter of the workflow."
)
jobs = click.option(
    "-j", "--jobs", type=int, metavar="N", help="Cores to use. It may exceed the real ones."
)
params = click.option(
    "--params",
    multiple=True,
    type=click.Path(),
    metavar="FILE",
    help="Parameters, in TOML or JSON. A later file wins.",
)
new_name = click.option("--name", help="The run's name.  [default: the file's stem]")


def with_run(command: Command) -> Command:
    """Adds --dir and --name, and passes the run that they choose."""

    @directory
    @name
    @functools.wraps(command)
    def attached(dir: str, name: str | None, **options: Any) -> Any:
        return command(attach(dir, name), **options)

    return attached


def complete_path(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
    try:
        nodes = attach(context.params.get("dir") or ".", context.params.get("name")).graph().nodes
    except SennitError:
        return []
    return [it.path for it in nodes if it.kind != "join" and it.path.startswith(begun)][:1000]


def path_argument(required: bool = True) -> Callable[[Command], Command]:
    return click.argument("path", required=required, shell_complete=complete_path)


def split_settings(settings: tuple[str, ...]) -> dict[str, str]:
    texts = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise UsageError(f"--set takes KEY=VALUE with no space around the =, not {setting!r}.")
        texts[key.strip()] = text
    return texts


def parse_settings(settings: tuple[str, ...]) -> dict[str, Param]:
    return {name: Param(text) for name, text in split_settings(settings).items()}


def parameters(files: tuple[str, ...], settings: tuple[str, ...]) -> dict[str, Any]:
    from_files = dict(pair for it in files for pair in read_table(it).items())
    return from_files | parse_settings(settings)


def say(text: str) -> None:
    """For words that may come from a task or another person, and so may not steer a terminal."""

    click.echo(printable(text))


def print_json(value: Any) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def print_table(rows: list[list[str]]) -> None:
    widths = [min(70, max(map(len, column))) for column in zip(*rows, strict=True)]
    click.echo(
        "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    )


def describe_counts(counts: Mapping[Any, int]) -> str:
    order = ("done", "running", "queued", "waiting", "failed", "blocked", "stopped")
    return ", ".join(f"{counts[it]:,} {it}" for it in order if counts.get(it)) or "no tasks"


def describe_state(status: View | Summary) -> str:
    caught = " (caught by a flow)" if status.state == "done" else ""
    counts = describe_counts(status.counts).replace(" failed", f" failed{caught}")
    return f"{status.state.capitalize()}: {counts}."
