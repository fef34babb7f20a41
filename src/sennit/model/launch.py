"""How a run is to be started."""

import msgspec

from sennit.model.hosts import Client
from sennit.model.layout import Layout
from sennit.model.records import Param
from sennit.model.sites import LOCAL, GpuSettings, SiteSettings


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
    on: str = ""  # the host that is to run the engine
    send: tuple[str, ...] = ()
    client: Client | None = None  # set on that host
