"""Whoever started a run, or waits for it."""

import sys
from typing import Any

from sennit.model.errors import CostlyRerun, TaskFailed

CURE_OF_GUARD = (
    "\nNothing was discarded. Go ahead with --redo (redo=True in Python), or accept the old "
    "results with --keep (keep=True). What follows a new task cannot be kept."
)


def warn(text: str) -> None:
    print(text, file=sys.stderr)


class Quiet:
    """An observer with nobody to ask. Failures are raised at the end, so it leaves them be."""

    def notice(self, text: str) -> None:
        warn(text)

    def failed(self, failure: TaskFailed) -> None:
        pass

    def progress(self, summary: Any) -> None:
        """It has `state`, `counts` and `ran`."""

    def transferring(self, text: str) -> None:
        """Empty once no file is on its way to or from a host."""

    def confirm(self, question: str) -> str:
        raise CostlyRerun(question + CURE_OF_GUARD)
