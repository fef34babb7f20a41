"""A place where tasks run as batch jobs, as `[sites.NAME]` in `sennit.toml` describes it."""

import msgspec

LOCAL = "local"
AT_SITE = "@"  # the worker of an attempt that is a batch job: this, and then the site's name


def site_of(worker: str) -> str:
    return worker.removeprefix(AT_SITE) if worker.startswith(AT_SITE) else LOCAL


class SiteSettings(msgspec.Struct):
    name: str
    scheduler: str
    queue: str = ""
    account: str = ""
    native: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    python: str = ""  # on the nodes, if it is not the engine's
    max_queued: int = 1000
    max_running: int = 10_000
    poll: float = 1.0  # the least seconds between queries; the site's other waits scale with it
    timeout: float = 60.0  # for each call of the scheduler
    file_wait: float = 30.0  # for a file that another host has written
    options: dict[str, str] = {}  # the plug-in's own
    places: dict[str, str] = {}  # "FILE:LINE" of each setting that was given
