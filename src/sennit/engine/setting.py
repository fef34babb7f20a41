"""What all the passes of one engine share, and the records with which each begins."""

import os
import time
from typing import Any, NamedTuple

from msgspec.structs import replace

from sennit.engine import keeping, seeds
from sennit.engine.ledger import Ledger
from sennit.flow.params import Parameters, as_param
from sennit.flow.workflow import Workflow
from sennit.model.errors import UsageError
from sennit.model.launch import Launch
from sennit.model.records import Began, Kept, Remembered
lazy from sennit.engine.arrivals import Arrivals


class Reopening(NamedTuple):
    """Which recorded failures get another go."""

    until: int  # later ones have had theirs
    caught: bool = False
    cause: str | None = None
    paths: frozenset[str] | None = None

    @classmethod
    def asked(
        cls, until: int, caught: bool, cause: str | None, paths: tuple[str, ...] | None
    ) -> Reopening:
        return cls(until, caught, cause, None if paths is None else frozenset(paths))


class Setting(NamedTuple):
    launch: Launch
    workflow: Workflow
    ledger: Ledger
    cpus: int
    memory: int
    born: int  # the last stamp from before this engine
    reopening: Reopening
    arrivals: Arrivals | None = None

    def with_arrivals(self) -> Setting:
        if not self.launch.client:
            return self
        return self._replace(arrivals=Arrivals(self.launch.layout, self.ledger.history))

    def begin_pass(self, epoch: int, parameters: Parameters) -> dict[str, Any]:
        """Returns the values of the parameters."""
        launch, workflow, history = self.launch, self.workflow, self.ledger.history
        values = parameters.values(history.remembered, launch.params)
        params = {name: as_param(value) for name, value in values.items()}
        self._unpin(
            {name for name in launch.params if self._is_new_value(parameters, name, values[name])}
        )
        if launch.params:
            self.ledger.record(Remembered(history.remembered | launch.params))
        if launch.seeds:
            self.ledger.record(Kept(seeds.KEY, b"%d %d" % launch.seeds))
        file = workflow.file and launch.layout.relative(workflow.file)
        began = Began(
            epoch, time.time(), launch.layout.root, file, workflow.entry, workflow.version, params
        )
        began.folder, began.cwd = (
            os.path.dirname(workflow.file),
            launch.layout.relative(os.getcwd()),
        )
        began.cpus, began.site = self.cpus, launch.target or launch.site
        self.ledger.record(began)
        if (launch.paused or workflow.is_kept or keeping.KEY in history.kept) and workflow.entry:
            self.ledger.record_all(keeping.records(launch.layout, history, workflow))
        return values

    def _is_new_value(self, parameters: Parameters, name: str, value: Any) -> bool:
        try:
            before = parameters.value_of(name, self.ledger.history.remembered[name])
        except KeyError, UsageError:
            return True
        return as_param(before) != as_param(value)

    def _unpin(self, names: set[str]) -> None:
        """A value that is set without a rewind applies everywhere."""
        for entry in list(self.ledger.history.entries.values()) if names else ():
            if entry.pins and not names.isdisjoint(entry.pins):
                pins = {name: it for name, it in entry.pins.items() if name not in names}
                entry = replace(entry, pins=pins or None, frozen=entry.frozen and bool(pins))
                if entry.leeway == "pinned" and not pins:
                    entry.leeway = ""
                self.ledger.record(entry)
