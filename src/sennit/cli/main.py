"""The `sennit` command."""

import gc
import os
import sys

import click
lazy from click.shell_completion import get_completion_class

import sennit
from sennit.cli import (
    agents,
    changing,
    pages,
    portal,
    production,
    reading,
    running,
    sites,
    steering,
)
from sennit.model.errors import SennitError
lazy from sennit.cli.common import print_json
lazy from sennit.formats import graph


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(sennit.__version__, prog_name="sennit")
def cli() -> None:
    """Run workflows that survive any crash and rerun only what changed.

    Exit status: 0 done; 1 something failed; 2 bad input, nothing started; 130 interrupted.
    """


@cli.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands, options and task paths.

    For bash, put this in ~/.bashrc: eval "$(sennit completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(cli, {}, "sennit", "_SENNIT_COMPLETE").source())


@cli.command()
def schema() -> None:
    """Print the JSON Schema of Sennit JSON."""
    print_json(graph.schema())


for module in (running, steering, reading, changing, production, sites, pages, portal, agents):
    for command in module.COMMANDS:
        cli.add_command(command)
for command in cli.commands.values():  # or else click cuts them short
    command.short_help = (command.help or "").partition("\n")[0]


def main() -> None:
    gc.set_threshold(1_000_000)  # neither the imports to come nor a run make much garbage
    try:
        status = cli.main(prog_name="sennit", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except SennitError as error:
        click.echo(f"Error: {error}", err=True)
        status = error.exit_status
    except OSError as error:
        place = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        )
        click.echo(f"Error: {place}{error.strerror or error}", err=True)
        status = 1
    except click.Abort:
        status = 130
    gc.freeze()  # or else exiting would search a million nodes for garbage
    sys.exit(status or 0)
