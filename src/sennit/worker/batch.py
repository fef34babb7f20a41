"""What a batch job's script starts, with the arguments ROOT NAME TOKEN INDEX JOB HOST FILE_WAIT.

It claims its task, and leads the worker that runs it.
"""

import contextlib
import itertools
import os
import sys
import time

import msgspec

from sennit.model.frames import Capacity, Closed, Ended, Released, Start, encode_lines
from sennit.model.layout import STREAMS, Layout, log_file
from sennit.system import content
from sennit.system.slot import AVOIDS, Slot, read_aside, starts_in
from sennit.system.spool import Spool
from sennit.worker import outputs
from sennit.worker.leading import lead
from sennit.worker.single import SingleWorker


def main(root: str, name: str, token: str, index: str, job: str, host: str, wait: str) -> int:
    slot = Slot(Layout(root, name), token, int(index))
    start = starts_in(slot.reports())
    if (start and slot.claimant(0) != job) or not slot.claim(start, job):
        return 0  # it is a copy, or the engine has taken the task back
    with open(slot.layout.at("jobs", token, "orders"), "rb") as orders:
        order = msgspec.json.decode(next(itertools.islice(orders, slot.number, None)), type=Start)
    if _is_set_aside(slot, order, host, float(wait)) or not _is_untouched(slot, order, start):
        Spool(slot.file("spool")).append([Released([order.ticket])])
    else:
        order.attempt += start
        _lead(slot, order, job, host, float(wait))
    slot.announce()
    last = [it for it in slot.reports() if type(it) is not Closed][-1:]
    return int(not last or (type(last[0]) is Ended and not last[0].succeeded))


def _is_set_aside(slot: Slot, order: Start, host: str, patience: float) -> bool:
    """Where the scheduler could not be told to avoid this host, the job fills it for a while."""
    if order.anywhere or host not in read_aside(slot.layout):
        return False
    if os.path.exists(slot.layout.at("jobs", slot.token, AVOIDS)):
        time.sleep(patience)
    return True


def _is_untouched(slot: Slot, order: Start, start: int) -> bool:
    """A requeued task may start again here unless it wrote to its outputs, which only the engine
    can put back."""
    for stream in STREAMS if start else ():
        with contextlib.suppress(FileNotFoundError):
            log = slot.layout.at(log_file(order.ticket, stream))
            os.rename(log, f"{log}.{start}")
    if not order.files or not order.files.outputs:
        return True
    found = outputs.signatures(slot.layout.root, order.files.outputs)
    digest = content.mark_of_folder(found.items())
    with contextlib.suppress(FileExistsError):
        os.symlink(digest, slot.file("outputs"))
    return os.readlink(slot.file("outputs")) == digest


def _lead(slot: Slot, order: Start, job: str, host: str, file_wait: float) -> None:
    theirs, ours = os.pipe()
    os.write(ours, encode_lines([Capacity(order.cpus, order.memory)]))

    def work() -> None:
        os.dup2(theirs, 0)
        for fd in (theirs, ours):
            os.close(fd)
        SingleWorker(slot, order, job, host or os.uname().nodename, file_wait).run()

    lead(work, slot.worker)


os._exit(main(*sys.argv[1:]))
