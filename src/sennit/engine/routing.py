"""Which site a task goes to, and whether it could ever start there."""

import functools

from sennit.flow.scope import Scope
from sennit.model.frames import ALL
from sennit.model.launch import Launch
from sennit.model.sites import ALLOCATION, LOCAL, PilotShape, SiteSettings
from sennit.model.units import format_duration, format_size, plural
lazy from sennit.sites.choosing import why_unknown


class Routing:
    def __init__(self, launch: Launch, cpus: int, memory: int) -> None:
        self._launch, self._cpus, self._memory = launch, cpus, memory
        self._here = ALLOCATION if ALLOCATION in launch.sites else LOCAL
        self._unusable = functools.cache(self._check)

    def site_of(self, scope: Scope) -> str:
        """`retarget` leaves a task that asks for this machine, or could not start at the target."""
        launch = self._launch
        site = scope.site or launch.site
        if launch.target and scope.site != LOCAL:
            target = self._here if launch.target == LOCAL else launch.target
            site = site if self._problem(target, scope) else target
        return self._here if site == LOCAL else site

    def never_fits(self, scope: Scope) -> str:
        return self._problem(self.site_of(scope), scope)

    def _problem(self, name: str, scope: Scope) -> str:
        """What a batch job can have is its scheduler's to say."""
        if name == LOCAL:
            return self._too_large_here(scope)
        site = self._launch.sites.get(name)
        if site and site.pilot:
            return _too_large_for_pilots(site, site.pilot, scope)
        has_cards = not scope.cpu_form or (site and site.gpu_queue is not None)
        if scope.gpu and scope.gpu.count == ALL and has_cards:
            return 'a batch job cannot ask for gpus="all". Give a number'
        return self._unusable(name)

    def _check(self, name: str) -> str:
        return why_unknown(name, self._launch.sites)

    def _too_large_here(self, scope: Scope) -> str:
        wanted, option = max(scope.memory, default=0), "`mpi`" if scope.mpi else "`cpus`"
        if scope.cores > self._cpus:
            return (
                f"it needs {scope.cores} cpus, and this run has {self._cpus}. "
                f"Lower {option}, or pass -j {scope.cores}"
            )
        if wanted > self._memory:
            return (
                f"it needs {format_size(wanted)} of memory, and this machine has "
                f"{format_size(self._memory)}. Lower `memory`"
            )
        return ""


def _too_large_for_pilots(site: SiteSettings, pilot: PilotShape, scope: Scope) -> str:
    is_own, ranks = site.name == ALLOCATION, scope.mpi or 1
    holder = "this allocation" if is_own else f"a pilot of {site.name}"
    cure = "Ask for less" + ("" if is_own else f", or change the pilot at {site.places['pilot']}")
    if scope.gpu and scope.gpu.count:
        if abs(scope.gpu.count) > pilot.gpus and not (scope.cpu_form or is_own):
            has = plural(pilot.gpus, "GPU")
            return f"it needs {plural(abs(scope.gpu.count), 'GPU')}, and {holder} has {has}. {cure}"
        if scope.cores > pilot.cpus:
            return f"with GPUs it must fit on one node, of {plural(pilot.cpus, 'cpu')}. {cure}"
    memory = max(scope.memory, default=0) / ranks
    fit = min(
        pilot.cpus // scope.cpus, pilot.memory // memory if pilot.memory and memory else ranks
    )
    if fit * pilot.nodes < ranks:
        each = f" and {format_size(memory)}" if pilot.memory and memory else ""
        has = f" and {format_size(pilot.memory)}" if each else ""
        wanted = f"{f'{ranks} ranks of ' if scope.mpi else ''}{plural(scope.cpus, 'cpu')}{each}"
        nodes = f"{plural(pilot.nodes, 'node')} of {plural(pilot.cpus, 'cpu')}{has}"
        return f"it needs {wanted}, and {holder} has {nodes}. {cure}"
    if (seconds := max(scope.time, default=0)) > pilot.time and not is_own:
        return (
            f"its time is {format_duration(seconds)}, and {holder} lasts "
            f"{format_duration(pilot.time)}. {cure}"
        )
    return ""
