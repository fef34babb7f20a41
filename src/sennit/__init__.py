"""Sennit: workflows in plain Python that survive any crash and rerun only what changed."""

TYPE_CHECKING = False  # importing `typing` would slow the start of every task that imports us
if TYPE_CHECKING:
    from sennit.client.finding import attach, runs
    from sennit.client.run import Run
    from sennit.client.starting import plan, run, start, submit
    from sennit.core.splitting import split
    from sennit.flow.cycles import cycles
    from sennit.flow.node import Node
    from sennit.model.errors import (
        CostlyRerun,
        Disconnected,
        RunBusy,
        SennitError,
        Stopped,
        TaskFailed,
        UsageError,
    )
    from sennit.system.places import shared, transfer
    from sennit.worker.current import current, deal

__version__ = "0.4.0"
__all__ = [
    "CostlyRerun",
    "Disconnected",
    "Node",
    "Run",
    "RunBusy",
    "SennitError",
    "Stopped",
    "TaskFailed",
    "UsageError",
    "attach",
    "current",
    "cycles",
    "deal",
    "plan",
    "run",
    "runs",
    "shared",
    "split",
    "start",
    "submit",
    "transfer",
]
_HOMES = {
    **dict.fromkeys(__all__, "model.errors"),
    **dict.fromkeys(["attach", "runs"], "client.finding"),
    **dict.fromkeys(["plan", "run", "start", "submit"], "client.starting"),
    "Node": "flow.node",
    "Run": "client.run",
    "cycles": "flow.cycles",
    "split": "core.splitting",
    **dict.fromkeys(["shared", "transfer"], "system.places"),
    **dict.fromkeys(["current", "deal"], "worker.current"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "galaxy":
            return __import__("sennit.galaxy", fromlist=["tool"])
        if name not in _HOMES:
            raise AttributeError(f"module 'sennit' has no attribute {name!r}")
        return getattr(__import__(f"sennit.{_HOMES[name]}", fromlist=[name]), name)

    def __dir__() -> list[str]:
        return __all__
