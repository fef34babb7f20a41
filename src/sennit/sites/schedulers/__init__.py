"""One plug-in for each scheduler. Others are found through the `sennit.schedulers` entry point."""

import importlib
lazy from importlib.metadata import entry_points

from sennit.sites.schedulers.base import Scheduler

BUILT_IN = {
    "slurm": "Slurm",
    "sge": "GridEngine",
    "htcondor": "HTCondor",
    "pbs": "Pbs",
    "torque": "Torque",
    "lsf": "Lsf",
    "drmaa": "Drmaa",
}
ENTRY_POINTS = "sennit.schedulers"


def names() -> list[str]:
    return [*BUILT_IN, *entry_points(group=ENTRY_POINTS).names]


def load(name: str) -> Scheduler:
    if name in BUILT_IN:
        make = getattr(importlib.import_module(f"{__name__}.{name}"), BUILT_IN[name])
    else:
        make = entry_points(group=ENTRY_POINTS)[name].load()
    scheduler: Scheduler = make()
    return scheduler
