"""From orders to a request for a scheduler."""

import itertools
import os
import shlex
from collections.abc import Iterable

from msgspec.structs import replace

from sennit.model.frames import Start
from sennit.model.sites import SiteSettings
from sennit.model.units import format_duration, format_size, plural
from sennit.sites.schedulers.base import Request
from sennit.sites.script import SCRIPT


def new_token() -> str:
    return "s" + os.urandom(6).hex()


def request_for(
    site: SiteSettings, orders: Iterable[Start], most: int
) -> tuple[Request, list[Start]]:
    """For the first of the orders, and those that can share an array with it."""

    def shape(order: Start) -> object:
        return order.cpus, order.memory, order.seconds, order.native, order.mpi and order.mpi.ranks

    rest = iter(orders)
    first = next(rest)
    alike = (order for order in rest if shape(order) == shape(first))
    array = [first, *itertools.islice(alike, most - 1)]
    for order in array:
        order.mpi = order.mpi and replace(order.mpi, launcher=site.launcher)
    flags = first.native or {}
    native = flags.get(site.name, flags.get(site.scheduler, flags.get("", ())))
    request = Request(
        token=new_token(),
        script=SCRIPT,
        count=len(array),
        cpus=first.mpi.cpus if first.mpi else first.cpus,
        nodes=first.nodes,
        ranks=first.mpi.ranks if first.mpi else 0,
        memory=-(-first.memory // first.mpi.ranks) if first.mpi else first.memory,
        seconds=first.seconds,
        queue=site.queue,
        account=site.account,
        native=(*site.native, *native),
        options=site.options,
    )
    return request, array


def explain_rejection(site: SiteSettings, request: Request, words: Exception) -> str:
    """The scheduler does not say which setting it minds, so all that were sent are named."""
    asked = [
        request.nodes > 1 and plural(request.nodes, "node"),
        request.ranks and plural(request.ranks, "rank"),
        plural(request.cpus, "cpu") + (" each" if request.nodes > 1 or request.ranks else ""),
        request.memory and f"memory {format_size(request.memory)}",
        request.seconds and f"time {format_duration(request.seconds)}",
        (own := request.native[len(site.native) :]) and f"native {shlex.join(own)}",
    ]
    sent = {"queue": site.queue, "account": site.account, "native": shlex.join(site.native)}
    lines = [
        f"{site.scheduler} refused its job: {str(words).strip()}",
        f"It asked for {', '.join(map(str, filter(None, asked)))}.",
        *(
            f"{site.places[name]}: {name} = {value!r}"
            for name, value in (sent | site.options).items()
            if name in site.places
        ),
        *([f"{site.places['pilot']}: pilot"] if "pilot" in site.places else []),
        "Correct what the scheduler objects to, then run again.",
    ]
    return "\n".join(lines)
