"""Where a run keeps its state: `DIR/.sennit/NAME/`."""

import os
from typing import NamedTuple

STATE_FOLDER = ".sennit"
TEMPORARY = f"{STATE_FOLDER}-temporary"  # outputs that only other tasks need
HOSTS = f"{STATE_FOLDER}/.hosts"
ENGINE_FILES = ("engine.out", "engine.log")  # the first only for a client on another machine
SUBMITTED = "submitted"
UNNAMED = "merged"  # the name of a run that was made by merging, until a workflow claims it
STREAMS = ("stdout", "stderr")


class Layout(NamedTuple):
    root: str  # the run directory, absolute
    name: str

    @property
    def state(self) -> str:
        return f"{self.root}/{STATE_FOLDER}/{self.name}"

    def at(self, *parts: str) -> str:
        return os.path.join(self.state, *parts)

    def worker_file(self, worker: str, kind: str) -> str:
        """A batch job's worker is called TOKEN/INDEX."""
        return self.at("jobs" if "/" in worker else "workers", f"{worker}.{kind}")

    def on_disk(self, file: str) -> str:
        return os.path.join(self.root, file)

    def holds(self, folder: str, name: str) -> bool:
        """Also where one is inside the run directory and the other is not."""
        return (self.on_disk(name) + "/").startswith(self.on_disk(folder).rstrip("/") + "/")

    def relative(self, path: str, cwd: str = "") -> str:
        """The name by which the run knows a file: relative inside its directory, else absolute."""
        root = self.root
        if path[:1] != "/":  # `os.path.join` is slow, for something done for each file of each task
            path = f"//{cwd if cwd[:1] == '/' else f'{root}/{cwd}'}/{path}"  # three count as one
        whole = os.path.normpath(path)
        return "" if whole == root else whole.removeprefix(root if root == "/" else root + "/")


def log_file(ticket: int, stream: str) -> str:
    """The file of a log that is long or still growing. Short ones are packed together."""
    return f"logs/{ticket // 1024:x}/{ticket:x}.{stream}"


def within(path: str, folder: str) -> bool:
    """Is this the folder (or flow) itself, or something in it? "" is the top."""
    if not folder:
        return not path.startswith("/")
    return path == folder or path.startswith(folder + "/")


def folders_above(path: str) -> list[str]:
    """From the nearest up to the top."""
    above = []
    while path:
        path = path.rpartition("/")[0]
        above.append(path)
    return above
