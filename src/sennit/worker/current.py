"""What a task can know about itself."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

lazy from mpi4py import MPI

from sennit.model.errors import UsageError

# The nearest launcher's first: MPICH's may run inside a Slurm step.
RANK_VARIABLES = "OMPI_COMM_WORLD_RANK PMI_RANK PMIX_RANK PALS_RANKID SLURM_PROCID".split()


class Current(NamedTuple):
    path: str
    attempt: int
    seed: int
    cpus: int  # of each rank
    gpus: tuple[str, ...] = ()  # the cards that Sennit assigned
    rank: int = 0
    ranks: int = 1

    @property
    def comm(self) -> Any:
        """The mpi4py communicator of its ranks."""
        return MPI.COMM_WORLD


def current() -> Current:
    """The running task. It also works in a Python program that a command starts."""
    if "SENNIT_TASK" not in os.environ:
        raise UsageError("sennit.current() only works in a task. A flow has `node.path`.")
    numbers = (int(os.environ[f"SENNIT_{name}"]) for name in ("ATTEMPT", "SEED", "CPUS"))
    attempt, seed, cpus = numbers
    gpus = tuple(filter(None, os.environ.get("SENNIT_GPUS", "").split(",")))
    task = Current(os.environ["SENNIT_TASK"], attempt, seed, cpus, gpus)
    if "SENNIT_RANKS" not in os.environ:
        return task
    rank = next(filter(None, map(os.environ.get, ["SENNIT_RANK", *RANK_VARIABLES])), None)
    return task._replace(rank=int(rank or task.comm.rank), ranks=int(os.environ["SENNIT_RANKS"]))


def deal[T](items: Iterable[T]) -> list[T]:
    """This rank's share. Shares differ in length by one at most, and joined in order of rank
    they are the items again. A task without `mpi` gets them all."""
    if isinstance(items, set | frozenset):
        raise UsageError("Each rank sees a set in another order. Pass sorted(...) to sennit.deal.")
    task, items = current(), list(items)
    start, end = (-(-len(items) * rank // task.ranks) for rank in (task.rank, task.rank + 1))
    return items[start:end]
