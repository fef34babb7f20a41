"""Commands for the web pages."""

import contextlib
import os
import sys
from typing import Any, cast
lazy import threading

import click

from sennit.cli import common
from sennit.model.errors import UsageError
lazy from sennit import web
lazy from sennit.client import forms, starting
lazy from sennit.client.naming import root_of
lazy from sennit.client.run import Run
lazy from sennit.system import files
lazy from sennit.web import report as reporting
lazy from sennit.web import serving
lazy from sennit.web.dashboard import Dashboard

port = click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]"
)


@click.command()
@common.directory
@port
def ui(dir: str, port: int) -> None:
    """Serve pages to watch and steer a directory's runs, and print their address."""
    web.require()
    if not os.path.isdir(dir):
        raise UsageError(f"There is no folder {dir}. Make it, or correct --dir.")
    dashboard, listener = Dashboard(root_of(dir)), serving.listen("127.0.0.1", port)
    click.echo(f"http://127.0.0.1:{listener.getsockname()[1]}{dashboard.url()}")
    click.echo(
        "Whoever has that address can act as you. Ctrl-C ends the server, and no run.", err=True
    )
    threading.Thread(target=dashboard.warm_up, daemon=True).start()
    serving.serve(dashboard.build(), listener)


@click.command()
@common.with_run
@click.option(
    "-o",
    "--output",
    default="report.html",
    type=click.Path(dir_okay=False),
    metavar="FILE",
    show_default=True,
)
def report(run: Run, output: str) -> None:
    """Write a run's pages as one HTML file, which needs nothing else."""
    web.require()
    files.make_folder(os.path.dirname(os.path.abspath(output)))
    files.replace(os.path.abspath(output), reporting.report(run).encode(errors="replace"), 0o666)
    click.echo(f"Wrote {output}.")


@click.command()
@click.argument("file", type=click.Path())
@common.directory
@common.new_name
@common.settings
@common.params
@common.as_json
def params(file: str, settings: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """List a workflow's parameters, each with the value that a run would have."""
    options["params"] = common.parameters(options["params"], settings)
    with contextlib.redirect_stdout(sys.stderr):
        fields = forms.fields(file, starting.make_launch(file, cast("starting.Options", options)))
    if as_json:
        common.print_json(fields)
    else:
        rows = [[it.name, it.type, it.value or "", it.error or it.help] for it in fields]
        common.print_table([["NAME", "TYPE", "VALUE", ""], *rows])


COMMANDS = [ui, report, params]
