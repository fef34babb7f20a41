"""Sennit: workflows in plain Python that survive any crash and rerun only what changed."""

lazy from sennit import galaxy
lazy from sennit.client.finding import attach, runs
lazy from sennit.client.run import Run
lazy from sennit.client.starting import plan, run, start, submit
lazy from sennit.core.splitting import split
lazy from sennit.flow.cycles import cycles
lazy from sennit.flow.node import Node
lazy from sennit.model.errors import (
    CostlyRerun,
    Disconnected,
    RunBusy,
    SennitError,
    Stopped,
    TaskFailed,
    UsageError,
)
lazy from sennit.system.places import shared, transfer
lazy from sennit.worker.current import current, deal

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
    "galaxy",
    "plan",
    "run",
    "runs",
    "shared",
    "split",
    "start",
    "submit",
    "transfer",
]
