"""Requests to a live engine. They are files, so they work from any host that shares the disk,
and only for those who may write in the run's state."""

import os
import time
from collections.abc import Iterator
from typing import Literal

import msgspec

from sennit.model.layout import Layout
from sennit.model.sites import SiteSettings
from sennit.system import files

Action = Literal["stop", "pause", "resume", "retry", "limit", "retarget", "arrived"]


class Request(msgspec.Struct):
    action: Action
    generation: int = 0  # a request that its engine did not live to read is not for the next one
    cause: str | None = None
    paths: tuple[str, ...] | None = None  # to retry
    site: str = ""
    settings: SiteSettings | None = None
    limits: dict[str, int] = {}
    names: list[bytes] = []  # of the files that a client has sent
    problem: str = ""  # why it could not


def post(layout: Layout, request: Request) -> str:
    """Returns the request's file, which the engine removes once it has acted."""
    files.make_folder(layout.at("requests"))
    file = layout.at("requests", f"{time.time_ns()}-{os.urandom(4).hex()}")
    files.replace(file, msgspec.json.encode(request), 0o600)  # settings may hold a secret
    return file


def collect(layout: Layout, generation: int) -> Iterator[Request]:
    for name in sorted(files.listing(layout.at("requests"))):
        file = layout.at("requests", name)
        try:
            with open(file, "rb") as opened:
                request = msgspec.json.decode(opened.read(), type=Request)
        except FileNotFoundError, msgspec.DecodeError:
            pass
        else:
            if request.generation > generation:  # we have been deposed
                continue
            if request.generation == generation:
                yield request
        files.remove(file)
