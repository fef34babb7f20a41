"""What a scheduler says of our jobs in one poll."""

from collections.abc import Collection, Iterable, Iterator

from sennit.sites.schedulers.base import Job
from sennit.system.slot import Slot


class Listing:
    """Ids wrap, and a wrapper may misreport them, so a job must bear our token too."""

    def __init__(self, jobs: Iterable[Job], tokens: Collection[str]) -> None:
        self._tokens = tokens
        self._by_id: dict[str, Job] = {}
        self._by_name: dict[tuple[str, int], Job] = {}
        self.add(jobs)

    def add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if not job.token or job.token in self._tokens:
                self._by_id[job.id] = job
                if job.state != "ended" or (job.token, job.index) not in self._by_name:
                    self._by_name[job.token, job.index] = job

    def find(self, id: str, slot: Slot) -> Job | None:
        job = self._by_id.get(id)
        if job and job.token in ("", slot.token):
            return job
        return self._by_name.get((slot.token, slot.number))

    def alive(self) -> Iterator[Job]:
        return (it for it in self._by_id.values() if it.token and it.state != "ended")
