"""Which cards a task gets. No clock, disk or process."""

from collections.abc import Sequence
from typing import NamedTuple

from sennit.model.frames import ALL, Gpu
from sennit.model.units import format_size, plural
from sennit.system.cards import Card
from sennit.worker.claims import WHOLE


class Standing(NamedTuple):
    card: Card
    used: int = 0  # counting what claims have yet to allocate
    is_busy: bool = False  # a process computes on it
    claims: Sequence[int] = ()


def is_sharing(want: Gpu) -> bool:
    return want.policy == "memory" or (want.policy != "idle" and want.memory > 0)


def suitable(want: Gpu, cards: Sequence[Card]) -> list[Card]:
    """A process can use only one MIG slice."""
    large = [card for card in cards if not card.total or card.total >= want.memory]
    whole = [card for card in large if not card.is_slice]
    return large if want.count == 1 else whole or (large[:1] if want.count == ALL else [])


def why_never(want: Gpu, cards: Sequence[Card]) -> str:
    if len(fitting := suitable(want, cards)) >= max(1, want.count):
        return ""
    if not cards:
        return "there is no GPU to use"
    size = f" with {format_size(want.memory)}" if want.memory else ""
    return f"it needs {plural(max(1, want.count), 'GPU')}{size}, and there are {len(fitting)}"


def choose(want: Gpu, standings: Sequence[Standing]) -> list[Card]:
    """Of suitable cards. Nothing, if it must wait."""
    count = len(standings) if want.count == ALL else want.count
    usable = sorted(
        (it for it in standings if _has_room(want, it)),
        key=lambda it: (not _is_preferred(want, it.card), it.used, len(it.claims)),
    )
    return [it.card for it in usable[:count]] if len(usable) >= count else []


def _has_room(want: Gpu, standing: Standing) -> bool:
    card, used, is_busy, claims = standing
    if card.total and used + want.memory > card.total:
        return False
    may_share = is_sharing(want) and card.mode == "Default" and WHOLE not in claims
    return bool(may_share and card.total) or not (is_busy or claims)


def _is_preferred(want: Gpu, card: Card) -> bool:
    """By minor number, as GYAN's tools have it, or by the start of its UUID."""
    if want.prefer.isdigit():
        return want.prefer == (card.minor if card.minor.isdigit() else str(card.position))
    return bool(want.prefer) and card.id.startswith(want.prefer)
