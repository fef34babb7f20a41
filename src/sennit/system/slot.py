"""The files through which a batch job and its engine meet: `jobs/TOKEN/INDEX.*`.

A scheduler may start a job twice, or start one that we gave up on. So each start is claimed, by
making a link, which is atomic on any shared file system. An engine revokes a start by claiming
it first, and then knows that the task will not run there, whatever the scheduler does.
"""

import contextlib
import os
from typing import NamedTuple

from sennit.model.frames import Released, Report, Started
from sennit.model.layout import Layout
from sennit.system.spool import Tail

ENGINE = "engine"
SILENCE = 60.0  # seconds without an order, after which an idle node leaves its pilot
PARENT_VARIABLE = "SENNIT_PILOT"  # its process id, for the workers that it starts
NEWS = "news"  # a folder of markers, so that an engine need not look at every job
ASIDE = ".aside"  # the hosts that are to start nothing
AVOIDS = "avoids"  # marks a submission that was made since


class Slot(NamedTuple):
    layout: Layout
    token: str
    number: int  # in its array

    @property
    def worker(self) -> str:
        return f"{self.token}/{self.number}"

    def file(self, kind: str) -> str:
        return self.layout.worker_file(self.worker, kind)

    def tail(self) -> Tail[Report]:
        return Tail(self.file("spool"), Report)

    def reports(self) -> list[Report]:
        return self.tail().read()

    def started(self) -> Started:
        """For the job itself."""
        return next(it for it in reversed(self.reports()) if type(it) is Started)

    def claim(self, start: int, claimant: str) -> bool:
        try:
            os.symlink(claimant, self.file(f"{start}.claim"))
        except FileExistsError:
            return self.claimant(start) == claimant
        except FileNotFoundError:  # the folder is gone, and with it the task
            return claimant == ENGINE
        return True

    def claimant(self, start: int) -> str:
        with contextlib.suppress(FileNotFoundError):
            return os.readlink(self.file(f"{start}.claim"))
        return ""

    def is_given_up(self, start: int) -> bool:
        """For a job that runs: the engine has taken it for dead, and may run its task elsewhere."""
        return not self.claimant(start) or self.claimant(start + 1) == ENGINE

    @property
    def marker(self) -> str:
        return self.layout.at("jobs", NEWS, f"{self.token}.{self.number}")

    def announce(self) -> None:
        """Failing only delays the news until the scheduler is next asked."""
        with contextlib.suppress(OSError):
            os.close(os.open(self.marker, os.O_WRONLY | os.O_CREAT, 0o644))


def starts_in(reports: list[Report]) -> int:
    """Each start of a job reports once that it has started its task, or given it back."""
    return sum(isinstance(report, Started | Released) for report in reports)


def read_aside(layout: Layout) -> list[str]:
    try:
        with open(layout.at("jobs", ASIDE)) as file:
            return file.read().split()
    except FileNotFoundError:
        return []


def wind_down(length: float) -> float:
    """Seconds before an allocation's end at which its tasks are ended, so that logs are kept."""
    return min(15.0, length / 10)


def pulse(beats: int) -> float:
    """Seconds to a job's next heartbeat. Many long jobs must not burden the file system."""
    return min(5.0 + beats, 60.0)


def look_again(path: str) -> None:
    """NFS remembers that a file was absent until its folder is listed, and what size it had until
    it is opened."""
    with contextlib.suppress(OSError):
        os.listdir(os.path.dirname(path))
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
