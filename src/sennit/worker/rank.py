"""A Python task in a process of its own, or one of its ranks. It gets ROOT STATE TICKET."""

import faulthandler
import os
import pickle
import sys
from typing import Any

from sennit.model.errors import UsageError
from sennit.model.frames import Ended
from sennit.system import blobs, extras
from sennit.worker import functions
from sennit.worker.ranks import Ranks


def main(root: str, state: str, ticket: str) -> None:
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    ranks, ended, world = Ranks(state, int(ticket)), Ended(int(ticket), exit_code=0), None
    pack = blobs.Pack(state, f"blobs/ranks-{int(ticket) // 1024:x}/{os.urandom(8).hex()}")
    try:
        world = _join() if "SENNIT_RANKS" in os.environ else None
        order = world.bcast(None if world.rank else ranks.order()) if world else ranks.order()
        value = functions.Functions(state, bool(order.container)).call(root, order)
        result = functions.pickle_result(value)
        if world and (results := world.gather(result)):
            result = functions.pickle_result(list(map(pickle.loads, results)))
        if not world or not world.rank:
            ended.result = pack.keep(result)
            ranks.report(ended)
    except BaseException as error:
        functions.record_failure(ended, error, pack)
        ended.message += f" (in rank {os.environ['SENNIT_RANK']})" if world else ""
        ranks.report(ended)
        if world:  # the others may be waiting for this one
            world.Abort(1)
        os._exit(1)


def _join() -> Any:
    """A communicator that is apart from the user's, and takes results of any size."""
    try:
        from mpi4py import MPI
        from mpi4py.util import pkl5
    except ModuleNotFoundError:
        raise UsageError(f"A Python task with `mpi` needs mpi4py. {extras.cure('mpi')}") from None
    wanted, world = int(os.environ["SENNIT_RANKS"]), MPI.COMM_WORLD
    if world.size != wanted:
        raise UsageError(
            f"The launcher started {wanted} ranks in worlds of size {world.size}, so it does not "
            f"match mpi4py's {MPI.get_vendor()[0]}. Put that MPI's own mpiexec first on PATH, or "
            'set the site\'s `launcher`, as in "srun --mpi=pmi2" (see `srun --mpi=list`).'
        )
    os.environ["SENNIT_RANK"] = str(world.rank)
    return pkl5.Intracomm(world.Dup())


main(*sys.argv[1:])
