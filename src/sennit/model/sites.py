"""A place where tasks run as batch jobs, as `[sites.NAME]` in `sennit.toml` describes it."""

import msgspec

LOCAL = "local"
ALLOCATION = (
    "allocation"  # the site that stands for "local" when the engine is in a job of many nodes
)
AT_SITE = "@"  # the worker of an attempt that is a batch job: this, and then the site's name


def site_of(worker: str) -> str:
    return worker.removeprefix(AT_SITE) if worker.startswith(AT_SITE) else LOCAL


class GpuSettings(msgspec.Struct, frozen=True):
    policy: str = ""  # by default "idle", but "memory" for a task that states its gpu_memory
    timeout: float = 30.0


class PilotShape(msgspec.Struct):
    cpus: int  # on each node
    time: float
    nodes: int = 1
    max: int = 1  # pilots, queued or running
    memory: int = 0  # on each node; 0 leaves it to the site
    idle: float = 30.0  # seconds without a task, after which one is given back
    gpus: int = 0  # on each node


class SiteSettings(msgspec.Struct):
    name: str
    scheduler: str
    queue: str = ""
    gpu_queue: str | None = None  # None if the site is not known to have GPUs
    account: str = ""
    native: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    python: str = ""  # on the nodes, if it is not the engine's
    max_queued: int = 1000
    max_running: int = 1_000_000
    poll: float = 1.0  # the least seconds between queries; the site's other waits scale with it
    timeout: float = 60.0  # for each call of the scheduler
    file_wait: float = 30.0  # for a file that another host has written
    launcher: tuple[str, ...] = ()  # of MPI programs
    pilot: PilotShape | None = None
    options: dict[str, str] = {}  # the plug-in's own
    places: dict[str, str] = {}  # "FILE:LINE" of each setting that was given
