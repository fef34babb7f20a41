"""What a node inherits from its flow."""

from collections.abc import Callable
from typing import Any

import msgspec

from sennit.core.feeder import Limit
from sennit.model.errors import UsageError
from sennit.model.frames import Gpu, Rule
from sennit.model.layout import Layout
from sennit.model.options import FILE_OPTIONS, GPU_OPTIONS
from sennit.system.content import digest_of

_REPLACED = (
    "wait",
    "cpus",
    "mpi",
    "memory",
    "time",
    "retries",
    "priority",
    "site",
    "native",
    "prefer_host",
)


class Scope(msgspec.Struct):
    """Shared by all the nodes that change none of it."""

    props: dict[str, Any]
    overridden: frozenset[str] = frozenset()  # properties that are no longer the run's parameters
    cwd: str = ""
    env: dict[str, str] | None = None
    env_digests: dict[str, str] | None = None
    wait: float | None = None
    cpus: int = 1
    memory: tuple[int, ...] = ()
    time: tuple[float, ...] = ()
    retries: int = 0
    priority: int = 0
    limits: tuple[Limit, ...] = ()
    site: str = ""  # empty for the run's own
    native: dict[str, tuple[str, ...]] | None = None
    mpi: int = 0  # ranks; only a task has any
    cores: int = 1  # of all its ranks
    spread: int = 1  # nodes, for a batch job that starts its own ranks
    gpu: Gpu | None = None  # only a task has these two
    cpu_form: Any = None  # as a node's `work`
    container: str = ""
    scratch: str | None = None
    scan: tuple[Rule, ...] | None = None  # beside those of the settings; empty for none at all
    prefer_host: str = ""
    may_not_fit: bool = False  # it asks for more than any site is sure to have
    is_plain: bool = True  # no option has been set on the way here

    def derive(self, options: dict[str, Any], layout: Layout, hide: Callable[[str], str]) -> Scope:
        if FILE_OPTIONS.issuperset(options):
            return self
        changes = {name: options[name] for name in _REPLACED if name in options}
        if "cpus" in options or "mpi" in options:
            changes["cores"] = options.get("cpus", self.cpus) * options.get("mpi", 1)
        if "cwd" in options:
            changes["cwd"] = layout.relative(options["cwd"], self.cwd)
        if "props" in options:
            changes["props"] = self.props | options["props"]
            changes["overridden"] = self.overridden.union(options["props"])
        if options.get("env"):
            digests = {name: digest_of(hide(text))[:16] for name, text in options["env"].items()}
            changes["env"] = (self.env or {}) | options["env"]
            changes["env_digests"] = (self.env_digests or {}) | digests
        if not GPU_OPTIONS.isdisjoint(options):
            changes["gpu"] = _gpu(options)
        if (image := options.get("container")) is not None:
            is_file = image and "://" not in image
            cwd = changes.get("cwd", self.cwd)
            changes["container"] = layout.relative(image, cwd) if is_file else image
        if (scratch := options.get("scratch")) is not None:
            changes["scratch"] = {True: "", False: None}.get(scratch, scratch)
        if "scan" in options:
            changes["scan"] = options["scan"] and (*(self.scan or ()), *options["scan"])
        if "limit" in options:
            changes["limits"] = (*self.limits, Limit(options["limit"]))
        scope = msgspec.structs.replace(self, is_plain=False, **changes)
        scope.may_not_fit = bool(
            scope.cores > 1 or scope.memory or scope.time or scope.site or scope.gpu
        )
        return scope

    def with_parameters(self, values: dict[str, Any]) -> Scope:
        """As if the run had been given these."""
        values = {name: value for name, value in values.items() if name not in self.overridden}
        return msgspec.structs.replace(self, props=self.props | values)


def _gpu(options: dict[str, Any]) -> Gpu:
    """Any of the options implies one card."""
    if "gpu_wait" in options and not options.get("cpu_fallback"):
        raise UsageError("gpu_wait is how long to wait before the CPU form runs. Add cpu_fallback.")
    memory, prefer = options.get("gpu_memory", 0), options.get("prefer_gpu", "")
    return Gpu(options.get("gpus", 1), memory, prefer, options.get("gpu_wait"))
