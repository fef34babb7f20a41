"""A run whose engine is in a batch job, or waits for one: `.sennit/NAME/submitted/TOKEN/`.

All the jobs of one `submit` bear its token. A job whose folder is gone, or marked, does nothing.
"""

import contextlib
import os
import time
from pathlib import Path

import msgspec

from sennit.model.errors import RunBusy, SennitError
from sennit.model.frames import Start
from sennit.model.layout import SUBMITTED, Layout
from sennit.model.sites import SiteSettings
from sennit.model.states import RunState
from sennit.sites import schedulers
from sennit.sites.schedulers.base import Busy, Job, NoAnswer, Rejected
from sennit.sites.schedulers.calling import Caller
from sennit.sites.submitting import explain_rejection, request_for
from sennit.store import lease
from sennit.system import files, trust

PATIENCE = 5.0  # seconds between tries, in multiples of the site's `poll`


class Submitted(msgspec.Struct):
    token: str
    site: SiteSettings  # whose `pilot` is the shape of each job
    generation: int  # of the run's lease, when this was written
    jobs: list[str] = []
    has_failed: bool = False  # the last allocation
    ending: tuple[RunState, str] | None = None  # with a message, if the journal does not say why


class Chain:
    def __init__(self, layout: Layout, token: str) -> None:
        self.layout, self.token, self.folder = layout, token, layout.at(SUBMITTED, token)

    @classmethod
    def of(cls, layout: Layout) -> Chain | None:
        chains = (cls(layout, token) for token in files.listing(layout.at(SUBMITTED)))
        return next((it for it in chains if it.is_ours), None)

    @property
    def is_ours(self) -> bool:
        return trust.is_usable(*self.layout, SUBMITTED, self.token, "record")

    def read(self) -> Submitted:
        return msgspec.json.decode(Path(self.folder, "record").read_bytes(), type=Submitted)

    def write(self, record: Submitted) -> None:
        record.generation = lease.latest(self.layout.state)[0]
        files.replace(f"{self.folder}/record", msgspec.json.encode(record), 0o600)

    @property
    def is_stopped(self) -> bool:
        return os.path.exists(f"{self.folder}/stopped") or not os.path.isdir(self.folder)

    def send(self, record: Submitted, deadline: float) -> None:
        """Submit the next job, trying until then."""
        site, shape = record.site, record.site.pilot
        assert shape
        order = Start(0, "", 0, 0, None, cpus=shape.cpus, memory=shape.memory, seconds=shape.time)
        order.nodes, order.cards = shape.nodes, shape.gpus
        request = request_for(site, [order], 1)[0]._replace(token=self.token)
        scheduler, ids = schedulers.load(site.scheduler), list[str]()
        while not ids:
            try:
                ids = scheduler.submit(request, Caller(site.timeout, self.folder))
            except (Rejected, Busy, NoAnswer) as error:
                with contextlib.suppress(NoAnswer):  # it may have been accepted all the same
                    ids = [it.id for it in self._listed(record) if it.id not in record.jobs]
                pause = PATIENCE * site.poll
                if not ids and (isinstance(error, Rejected) or time.time() + pause > deadline):
                    raise SennitError(explain_rejection(site, request, error)) from None
                time.sleep(0 if ids else pause)
        record.jobs += ids
        self.write(record)

    def _listed(self, record: Submitted) -> list[Job]:
        known = record.jobs[-2:]
        jobs = schedulers.load(record.site.scheduler).poll(known, Caller(record.site.timeout))
        ours = (it for it in jobs if it.token == self.token or (not it.token and it.id in known))
        return [it for it in ours if it.state not in ("ended", "broken")]

    def between_engines(self) -> tuple[RunState, str] | None:
        """How the run stands while it has no engine, unless its journal says so."""
        record = self.read()
        if not record.ending and not self.is_stopped:
            try:
                listed = self._listed(record)
            except NoAnswer as error:
                return "running", f"It was submitted to {record.site.name}, which says: {error}"
            for job in listed[-1:]:
                why = f": {job.reason}" if job.reason else ""
                return "running", f"Its engine waits for job {job.id} on {record.site.name}{why}."
            if self.read() != record:
                return self.between_engines()
        if record.generation != lease.latest(self.layout.state)[0]:
            return None
        if self.is_stopped:
            return "stopped", "It was stopped."
        if record.ending:
            return record.ending if record.ending[1] else None
        log = Path(self.folder, "0.log")
        said = log.read_text(errors="replace")[-2000:].strip() if log.exists() else ""
        words = f" It said:\n{said}" if said else ""
        return "failed", f"Its job on {record.site.name} ended without starting the engine.{words}"

    @property
    def is_waiting(self) -> bool:
        return (self.between_engines() or ("",))[0] == "running"

    def forbid(self) -> None:
        if not self.read().ending:
            Path(self.folder, "stopped").touch()

    def cancel(self) -> None:
        """Once forbidden, a job that cannot be cancelled is harmless."""
        record = self.read()
        with contextlib.suppress(NoAnswer):
            if not record.ending and (ids := [it.id for it in self._listed(record)]):
                schedulers.load(record.site.scheduler).cancel(ids, Caller(record.site.timeout))

    def make_way(self) -> None:
        """For another engine, or another `submit`."""
        if lease.living_owner(self.layout.state):  # which will refuse them itself
            return
        if self.is_waiting:
            raise RunBusy(
                f"This run has been submitted to {self.read().site.name}. Follow it with "
                "`sennit status --watch`, or end it with `sennit stop`."
            )
        files.remove_trees([self.layout.at(SUBMITTED)])
