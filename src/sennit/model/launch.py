"""How a run is to be started."""

from typing import Any

import msgspec

from sennit.model.frames import Rule
from sennit.model.hosts import Client
from sennit.model.layout import Layout
from sennit.model.records import Param
from sennit.model.sites import LOCAL, GpuSettings, SiteSettings

LARGEST_SEED = 2**31 - 1


class Notify(msgspec.Struct, frozen=True):
    command: str | tuple[str, ...] = ""
    webhook: str = ""
    on: tuple[str, ...] = (
        "done",
        "failed",
        "stopped",
        "paused",
        "late",
        "missed",
        "skipped",
        "fault",
    )


class Launch(msgspec.Struct):
    layout: Layout
    params: dict[str, Param] = {}
    jobs: int | None = None
    retries: int = 0
    paused: bool = False
    only: tuple[str, ...] = ()
    until: tuple[str, ...] = ()
    redo: bool = False
    keep: bool = False
    retry: bool = False  # also reopen failures that a flow caught
    cause: str | None = None  # with `retry`: only failures of this cause
    ask_above: float = 3600  # seconds of finished work that may be discarded without asking
    site: str = LOCAL  # for the tasks that name none
    sites: dict[str, SiteSettings] = {}
    gpus: GpuSettings = GpuSettings()
    submitted: dict[str, bytes] = {}  # in a job of `submit`: the user's code, by file
    target: str = ""  # set by `retarget`
    paths: dict[str, str] = {}
    catalogs: dict[str, str] = {}
    scan: tuple[Rule, ...] = ()
    notify: Notify = Notify()
    retried: tuple[str, ...] | None = None  # with `retry`: only these tasks
    seeds: tuple[int, int] | None = None  # the first and the last
    dispatch: bool = False  # also if the workflow asks only to be planned
    is_detached: bool = False  # so it stays if it pauses itself
    on: str = ""  # the host that is to run the engine
    send: tuple[str, ...] = ()
    client: Client | None = None  # set on that host
    agent: Any = None  # in an agent's run: its `Launcher`
    is_tick: bool = False  # so it seldom has tasks, and its end is no news
