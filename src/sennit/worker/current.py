"""What a task can know about itself."""

import os
from typing import NamedTuple

from sennit.model.errors import UsageError


class Current(NamedTuple):
    path: str
    attempt: int
    seed: int
    cpus: int
    gpus: tuple[str, ...] = ()  # the cards that Sennit assigned


def current() -> Current:
    """The running task. It also works in a Python program that a command starts."""
    if "SENNIT_TASK" not in os.environ:
        raise UsageError("sennit.current() only works in a task. A flow has `node.path`.")
    numbers = (int(os.environ[f"SENNIT_{name}"]) for name in ("ATTEMPT", "SEED", "CPUS"))
    attempt, seed, cpus = numbers
    return Current(os.environ["SENNIT_TASK"], attempt, seed, cpus)
