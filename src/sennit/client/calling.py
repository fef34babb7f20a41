"""Calling the command line, for a server: a workflow's code must not be loaded into that."""

import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from sennit.client.remote import wire
from sennit.model.errors import SennitError, UsageError
from sennit.system import spawning

PATIENCE = 900  # seconds


def sennit(cwd: str, *arguments: str) -> str:
    """What it printed."""
    command = [sys.executable, "-P", "-m", "sennit", *arguments]
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=spawning.environment_outside_tasks(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise SennitError(
            f"`sennit {arguments[0]}` had not ended after {PATIENCE} seconds."
        ) from None
    except ValueError:
        raise UsageError("A value holds a NUL character. Remove it.") from None
    if done.returncode:
        said = done.stderr.strip()[-4000:]
        raise (UsageError if done.returncode == 2 else SennitError)(
            said.partition("Error: ")[2] or said
        )
    return done.stdout


def sennit_json(cwd: str, command: str, *arguments: str) -> Any:
    return wire.decode(sennit(cwd, command, "--json", *arguments).encode())


def as_text(value: Any) -> str:
    return wire.encode(value).decode().strip()


def settings(values: Mapping[str, str]) -> list[str]:
    return [f"--set={name}={text}" for name, text in values.items()]
