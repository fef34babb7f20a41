"""All the sites of a run: this machine, and the batch sites that are in use."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from sennit.model.errors import SennitError
from sennit.model.frames import Capacity, Released
from sennit.model.records import Attempt, Record
from sennit.model.sites import ALLOCATION, AT_SITE, LOCAL, SiteSettings
from sennit.sites.base import Books, Site
from sennit.sites.local import LocalSite
from sennit.system import files
from sennit.system.slot import ASIDE, NEWS, wind_down
lazy from sennit.sites import batch, errands, pilots, schedulers, within
lazy from sennit.sites.batch import BatchSite
lazy from sennit.sites.pilots import PilotSite


class Sites:
    def __init__(self, books: Books, size: Capacity, settings: Mapping[str, SiteSettings]) -> None:
        self._books, self._settings = books, dict(settings)
        self.local = LocalSite(books, size)
        # By name, scheduler and whether it has pilots: settings may change under adopted jobs.
        self._batch: dict[tuple[str, str, bool], BatchSite | PilotSite] = {}
        self._avoided: dict[str, set[str]] = {}
        self._limits: dict[str, dict[str, int]] = {}  # by site, or under "" for all
        own = self._settings[ALLOCATION].pilot if ALLOCATION in self._settings else None
        self._leave_at = time.monotonic() + (
            own.time - wind_down(own.time) / 2 if own else math.inf
        )
        self.on_news: Callable[[], None] = lambda: None  # called from any thread

    def adopt(self) -> None:
        """Take over the jobs of earlier engines."""
        history = self._books.history
        self._sweep_jobs()
        files.remove(self._books.layout.at("jobs", ASIDE))
        submitted = {ticket for it in history.submissions.values() for ticket in it.tickets}
        held = {
            ticket
            for ticket, it in history.live.items()
            if it.worker.startswith(AT_SITE) and it.pilot not in history.submissions
        }
        if unsent := sorted(held - submitted):
            self._books.record(Released(unsent))
        for submission in list(history.submissions.values()):
            site = self.settings_of(submission.site)
            if site.scheduler != submission.scheduler:
                site = SiteSettings(submission.site, submission.scheduler)
            self._open(site, has_pilots=submission.tickets[0] < 0).adopt(submission)

    def get(self, name: str) -> Site:
        return self.local if name == LOCAL else self._remote(name)

    def describe(self, site: SiteSettings) -> None:
        """For a site that may have been added to the settings since the engine read them."""
        self._settings.setdefault(site.name, site)

    def settings_of(self, name: str) -> SiteSettings:
        return self._settings.get(name) or SiteSettings(name, name)

    def _open(self, site: SiteSettings, has_pilots: bool = False) -> BatchSite | PilotSite:
        key = site.name, site.scheduler, has_pilots
        if key not in self._batch:
            is_within = site.scheduler == ALLOCATION
            self._batch[key] = (pilots.PilotSite if has_pilots else batch.BatchSite)(
                self._books,
                self._limited(site),
                within.Within() if is_within else schedulers.load(site.scheduler),
                errands.Errands(lambda: self.on_news()),
            )
        return self._batch[key]

    def _remote(self, name: str) -> BatchSite | PilotSite:
        site = self.settings_of(name)
        return self._open(site, has_pilots=site.pilot is not None)

    def window(self, name: str) -> int:
        """How many tasks the site may hold now."""
        if name == LOCAL:
            return self._limits_of(LOCAL).get("max_running", sys.maxsize)
        return self._remote(name).window()

    def limit(self, name: str, limits: dict[str, int]) -> None:
        """What is already in a scheduler's queue keeps its place there."""
        for given in [self._limits.setdefault(name, {}), *([] if name else self._limits.values())]:
            given.update(limits)
        for site in self._batch.values():
            site.settings = self._limited(site.settings)
            site.release_unsent()
        if name in ("", LOCAL):
            self.local.recall()

    def _limited(self, site: SiteSettings) -> SiteSettings:
        return replace(site, **self._limits_of(site.name))

    def _limits_of(self, name: str) -> dict[str, int]:
        return self._limits.get("", {}) | self._limits.get(name, {})

    def avoid(self, name: str, hosts: set[str]) -> None:
        """Jobs that are queued already read the list, and give their tasks back."""
        self._avoided[name] = hosts
        everywhere = "\n".join(sorted(set().union(*self._avoided.values())))
        files.make_folder(self._books.layout.at("jobs"))
        files.replace(self._books.layout.at("jobs", ASIDE), everywhere.encode())
        for site in self._batch.values():
            if site.settings.name == name:
                site.avoid(hosts)

    def cancel(self, attempts: Sequence[Attempt]) -> None:
        self.local.cancel(attempts)
        for site in self._batch.values():
            site.cancel(attempts)

    def recall(self, sparing: str = "") -> None:
        if sparing != LOCAL:
            self.local.recall()
        for site in self._batch.values():
            if site.settings.name != sparing:
                site.recall()

    def collect(self) -> Sequence[Record]:
        records = self.local.collect()
        for site in self._batch.values():
            records = [*records, *site.collect()]
        return records

    @property
    def is_calling(self) -> bool:
        return any(site.is_calling for site in self._batch.values())

    @property
    def patience(self) -> float:
        """Seconds until some site is worth collecting from, if any is sooner than usual."""
        return min((site.patience for site in self._batch.values()), default=math.inf)

    @property
    def why_spent(self) -> str:
        """Once the engine's own allocation is of no more use."""
        if time.monotonic() > self._leave_at:
            return "The allocation has run out of time."
        return "".join(site.why_spent for site in self._batch.values())

    @property
    def trouble(self) -> str:
        """Safe from any thread."""
        return " ".join(filter(None, (site.trouble for site in list(self._batch.values()))))

    def check_cancels(self) -> None:
        """Raises once all that is left are jobs that could not be cancelled."""
        survivors = [site.survivors() for site in self._batch.values() if site.has_jobs]
        is_local = any(
            not it.worker.startswith(AT_SITE) for it in self._books.history.live.values()
        )
        if survivors and all(survivors) and not is_local:
            cure = "Run `sennit stop` again, or cancel them by hand."
            raise SennitError("\n".join([*survivors, cure]))

    def dismiss(self) -> None:
        self.local.dismiss()
        for site in self._batch.values():
            site.leave()
        while leaving := [site for site in self._batch.values() if site.is_leaving]:
            time.sleep(0.01)
            for record in (it for site in leaving for it in site.collect()):
                self._books.record(record)

    def sweep(self) -> None:
        """Remove the files of workers and jobs that are gone. The journal must be on disk first."""
        self.local.sweep()
        self._sweep_jobs()

    def _sweep_jobs(self) -> None:
        layout, open_ = self._books.layout, self._books.history.submissions
        kept = {*open_, NEWS} if open_ else set()
        if unused := [it for it in files.listing(layout.at("jobs")) if it not in kept]:
            files.remove_trees([layout.at("jobs", name) for name in unused])
