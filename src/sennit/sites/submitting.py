"""From orders to a request for a scheduler."""

import itertools
import os
import shlex
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from sennit.model.frames import Start
from sennit.model.options import is_host_name
from sennit.model.sites import SiteSettings
from sennit.model.units import format_duration, format_size, plural
from sennit.sites.schedulers.base import Request
from sennit.sites.script import SCRIPT

FOR_A_HOST = 600  # times the site's `poll`


def new_token() -> str:
    return "s" + os.urandom(6).hex()


def cards_for(site: SiteSettings, order: Start) -> int:
    gpu = order.gpu
    if not gpu or gpu.why_none or (gpu.form and site.gpu_queue is None):
        return order.cards
    return gpu.count


def request_for(
    site: SiteSettings, orders: Iterable[Start], most: int, avoided: Collection[str] = ()
) -> tuple[Request, list[Start]]:
    """For the first of the orders, and those that can share an array with it."""

    def shape(order: Start) -> object:
        ranks = order.mpi and order.mpi.ranks
        amounts = order.cpus, order.spread, order.memory, order.seconds
        return amounts, order.native, ranks, cards_for(site, order), order.near, order.anywhere

    rest = iter(orders)
    first = next(rest)
    alike = (order for order in rest if shape(order) == shape(first))
    array = [first, *itertools.islice(alike, most - 1)]
    for order in array:
        order.mpi = order.mpi and replace(order.mpi, launcher=site.launcher)
        if order.gpu and order.gpu.count and not cards_for(site, order) and not order.gpu.why_none:
            order.gpu = replace(order.gpu, why_none=f"the site {site.name} has no gpu_queue")
    gpus = cards_for(site, first)
    mpi = None if gpus else first.mpi  # a task with cards has one node
    flags = first.native or {}
    native = flags.get(site.name, flags.get(site.scheduler, flags.get("", ())))
    request = Request(
        token=new_token(),
        script=SCRIPT,
        count=len(array),
        cpus=mpi.cpus if mpi else first.cpus // first.spread,
        gpus=gpus,
        nodes=first.nodes * first.spread,
        ranks=mpi.ranks if mpi else 0,
        memory=-(-first.memory // mpi.ranks) if mpi else first.memory,
        seconds=first.seconds,
        queue=(gpus and site.gpu_queue) or site.queue,
        account=site.account,
        native=(*site.native, *native),
        options=site.options,
        near=first.near if is_host_name(first.near) and first.near not in avoided else "",
        avoid=() if first.anywhere else sorted(filter(is_host_name, avoided)),
    )
    return request, array


def second_best(site: SiteSettings, request: Request, order: Start) -> tuple[Start, float] | None:
    """What to submit in its place if it has not started after so many seconds."""
    if request.near:
        return replace(order, near=""), FOR_A_HOST * site.poll
    if request.gpus and order.gpu and order.gpu.wait is not None:
        why = f"no GPU job began in {format_duration(order.gpu.wait)}"
        return replace(order, gpu=replace(order.gpu, why_none=why)), order.gpu.wait
    return None


def explain_rejection(site: SiteSettings, request: Request, words: Exception) -> str:
    """The scheduler does not say which setting it minds, so all that were sent are named."""
    asked = [
        request.nodes > 1 and plural(request.nodes, "node"),
        request.ranks and plural(request.ranks, "rank"),
        plural(request.cpus, "cpu") + (" each" if request.nodes > 1 or request.ranks else ""),
        request.gpus and plural(request.gpus, "GPU"),
        request.memory and f"memory {format_size(request.memory)}",
        request.seconds and f"time {format_duration(request.seconds)}",
        (own := request.native[len(site.native) :]) and f"native {shlex.join(own)}",
    ]
    sent = {"queue": site.queue, "account": site.account, "native": shlex.join(site.native)}
    sent |= {"gpu_queue": site.gpu_queue or ""} if request.gpus else {}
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
