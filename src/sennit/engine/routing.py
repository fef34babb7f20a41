"""Which site a task goes to, and whether it could ever start there."""

import functools

from sennit.flow.scope import Scope
from sennit.model.launch import Launch
from sennit.model.sites import LOCAL
from sennit.model.units import format_size


class Routing:
    def __init__(self, launch: Launch, cpus: int, memory: int) -> None:
        self._launch, self._cpus, self._memory = launch, cpus, memory
        self._unusable = functools.cache(self._check)

    def site_of(self, scope: Scope) -> str:
        """`retarget` leaves a task that asks for this machine, or is too large to move to it."""
        target = self._launch.target
        if target and scope.site != LOCAL and not (target == LOCAL and self._too_large(scope)):
            return target
        return scope.site or self._launch.site

    def never_fits(self, scope: Scope) -> str:
        """What a batch site has room for is its scheduler's to say."""
        site = self.site_of(scope)
        return self._too_large(scope) if site == LOCAL else self._unusable(site)

    def _check(self, name: str) -> str:
        from sennit.sites.choosing import why_unknown

        return why_unknown(name, self._launch.sites)

    def _too_large(self, scope: Scope) -> str:
        wanted = max(scope.memory, default=0)
        if scope.cpus > self._cpus:
            return (
                f"it needs {scope.cpus} cpus, and this run has {self._cpus}. "
                f"Lower `cpus`, or pass -j {scope.cpus}"
            )
        if wanted > self._memory:
            return (
                f"it needs {format_size(wanted)} of memory, and this machine has "
                f"{format_size(self._memory)}. Lower `memory`"
            )
        return ""
