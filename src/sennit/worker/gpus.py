"""Where a worker's tasks wait for their cards. They leave as ordinary orders, with variables."""

import os
import time
from collections.abc import Iterable

from msgspec.structs import replace

from sennit.model.frames import Gpu, Start
from sennit.model.units import format_duration
from sennit.system import allocation, cards, spawning
from sennit.system.cards import Card
from sennit.worker import choice
from sennit.worker.choice import Standing
from sennit.worker.claims import WHOLE, Claims
from sennit.worker.survey import Survey, exists

REFRESH, TOO_OLD = 1.0, 5.0  # seconds since `nvidia-smi` answered
PASSING = 30.0  # seconds for which smaller tasks may take the cards that a larger one waits for
# Left to themselves, JAX and TensorFlow take most of a card as they start.
MODEST = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
ENGINES = "engine"  # in the ledger, in place of a card; the size is then a process id


class Desk:
    def __init__(self) -> None:
        self.waiting: dict[int, tuple[Start, float]] = {}
        self.survey = Survey()
        self._claims: Claims | None = None
        self._engine = os.getppid()
        self._foreign: dict[str, int] = {}  # each card's use when it last had no claim
        # What a scheduler granted is ours alone, under numbers that other jobs may have too.
        is_granted = spawning.is_in_a_job() and not {cards.NVIDIA, cards.AMD}.isdisjoint(os.environ)
        self._job = f"{allocation.current().job or os.getppid()}-" if is_granted else ""

    def push(self, order: Start) -> None:
        self.waiting[order.ticket] = order, time.monotonic()

    def withdraw(self, tickets: set[int] | None) -> list[int]:
        chosen = [it for it in self.waiting if tickets is None or it in tickets]
        for ticket in chosen:
            del self.waiting[ticket]
        return chosen

    def release(self, tickets: Iterable[int]) -> None:
        for ticket in tickets if self._claims else ():
            self._claims.release(ticket)  # type: ignore[union-attr]

    def next_ready(self, now: float) -> Start | None:
        """The first task that has its cards, or has done with waiting for them."""
        survey, has_right_of_way = self.survey, False
        survey.watch(now)
        refused: set[Gpu] = set()
        for order, since in sorted(self.waiting.values(), key=_turn):
            want = order.gpu
            assert want
            if not want.count or want.why_none:
                return self._without_cards(order, want.why_none)
            if not survey.pid and now - survey.taken > REFRESH:
                survey.begin(now, want.timeout)
            if now - survey.taken > TOO_OLD:
                continue
            if never := choice.why_never(want, survey.cards):
                because = f" ({survey.trouble})" if survey.trouble and not survey.cards else ""
                return self._without_cards(order, never + because)
            shape = replace(want, form=None)
            if not has_right_of_way and shape not in refused:
                try:
                    if chosen := self._claim(order.ticket, want):
                        return self._leave(order, chosen)
                except BlockingIOError:
                    return None
                except OSError as error:
                    return self._without_cards(order, f"no card could be claimed ({error})")
                refused.add(shape)
                has_right_of_way = now - since > PASSING and self._waits_for_ours(want)
            if want.wait is not None and now - since >= want.wait:
                return self._without_cards(
                    order, f"no card was free in {format_duration(want.wait)}"
                )
        return None

    def _claim(self, ticket: int, want: Gpu) -> list[Card]:
        claims = self._claims = self._claims or Claims()
        with claims.locked():
            if not claims.holds(ENGINES):
                claims.take(0, ENGINES, self._engine)
            chosen = choice.choose(want, self._standings(want, claims.read()))
            for card in chosen:
                size = want.memory if choice.is_sharing(want) else WHOLE
                claims.take(ticket, self._job + card.id, size)
        return chosen

    def _waits_for_ours(self, want: Gpu) -> bool:
        """Nothing is held back for a task that waits for somebody else's card."""
        assert self._claims
        standings = [
            Standing(it.card) if self._claims.holds(self._job + it.card.id) else it
            for it in self._standings(want, self._claims.read())
        ]
        return bool(choice.choose(want, standings))

    def _standings(self, want: Gpu, claims: dict[str, list[int]]) -> list[Standing]:
        """A process that has ended since the survey counts no more. An engine is on a card once it
        has loaded a tensor, but does not keep it busy: it would be waiting for itself."""
        standings, engines = [], claims.get(ENGINES, ())
        for card in choice.suitable(want, self.survey.cards):
            held = claims.get(self._job + card.id, [])
            gone = {it for it, _ in card.processes if it in self.survey.local and not exists(it)}
            used = max(0, card.used - sum(size for pid, size in card.processes if pid in gone))
            is_busy = any(pid not in gone and pid not in engines for pid, _ in card.processes)
            if self._job:
                used, is_busy = 0, False
            if not held:
                self._foreign[card.id] = used
            promised = self._foreign.get(card.id, 0) + sum(max(0, size) for size in held)
            standings.append(Standing(card, max(used, promised), is_busy, held))
        return standings

    def _without_cards(self, order: Start, why: str) -> Start:
        assert order.gpu
        order.gpu = replace(order.gpu, why_none=why)
        if form := order.gpu.form:
            order.command, order.code = form.command, form.code
            order.arguments, order.pieces = form.arguments, form.pieces
        return self._leave(order, [])

    def _leave(self, order: Start, chosen: list[Card]) -> Start:
        assert order.gpu
        del self.waiting[order.ticket]
        order.gpu = replace(order.gpu, cards=tuple(card.id for card in chosen))
        is_sharing = chosen and choice.is_sharing(order.gpu)
        modest = {name: os.environ.get(name, it) for name, it in MODEST.items() if is_sharing}
        order.env = modest | (order.env or {}) | cards.visibility(chosen)
        return order


def _turn(waiting: tuple[Start, float]) -> tuple[int, int]:
    return -waiting[0].priority, waiting[0].ticket
