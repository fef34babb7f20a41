"""The files by which an agent and an atom's engine know of each other."""

from typing import Any, Literal

import msgspec

from sennit.agent.facts import Order, Progress
from sennit.agent.home import Home, folder_name
from sennit.model.records import Process

ORIGIN = ".sennit/.launch.json"  # in an atom's folder, its order


class Brief(msgspec.Struct):
    order: Order
    otherwise: Order
    agent: str
    site: str | None
    jobs: int | None
    process: Process | None = None


class Report(msgspec.Struct):
    state: Literal["running", "done", "failed", "stopped"]
    order: Order
    progress: Progress | None = None
    message: str = ""
    result: Any = None


def file_of(home: Home, atom: str, kind: Literal["brief", "report", "log"]) -> str:
    return home.at("engines", f"{folder_name(atom)}.{kind}")


def origin_of(folder: str) -> Order | None:
    try:
        with open(f"{folder}/{ORIGIN}", "rb") as file:
            return msgspec.json.decode(file.read(), type=Order)
    except FileNotFoundError, msgspec.DecodeError:
        return None
