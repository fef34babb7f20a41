"""Inside a job, a worker and its leader each end the tasks if the other is killed outright.

Some schedulers kill only a job's first process group, and some lose sight of a process whose
parent has died. A task that went on would write over the files of its next attempt.
"""

import os
import signal
from collections.abc import Callable

from sennit.worker.single import ENDING
lazy from sennit.system import processes


def lead(work: Callable[[], None], marker: str) -> bool:
    """Fork the worker into a group of its own, and return whether it came to a proper end.

    The marker must have been in this process's environment from its start. Only then does it
    show in the forks that run Python tasks.
    """
    if not (worker := os.fork()):
        os.setpgid(0, 0)
        work()
        os._exit(0)
    for number in ENDING:
        signal.signal(number, lambda *_: os.kill(worker, signal.SIGTERM))
    _, status = os.waitpid(worker, 0)
    for number in ENDING:
        signal.signal(number, signal.SIG_IGN)
    if status:
        processes.end_marked(marker)
    return not status
