"""On a host: what has happened in a run since its client last asked."""

import json
import time
from typing import Any

from sennit.client.remote import holdings
from sennit.client.run import LIVE, Run
from sennit.client.views import View
from sennit.engine.arrivals import WANTED
from sennit.model.hosts import Wanted
from sennit.model.layout import ENGINE_FILES
from sennit.store import journal, lease
from sennit.system import content

LOOK = 0.02  # seconds
MOST_TEXT = 1 << 20


class Bulletin:
    def __init__(self, run: Run) -> None:
        self._run, self._pulse = run, lease.Pulse(run.layout.state)
        self._seen: list[object] = []
        self._offered: dict[str, Any] = {}
        self._offered_at: object = None
        self._next_offer = 0.0

    def next(self, offsets: list[int] | None, wants_outputs: bool, may_wait: bool) -> View:
        if may_wait:  # between allocations, each status is a question to the scheduler
            self._await_change(1 if self._pulse.is_beating() else 10)
        status = self._run.status()
        self._pulse.is_beating()
        is_over = status.state not in LIVE or self._pulse.has_expired
        news = View(status=status, is_over=is_over, wanted=self._wanted(), offers={}, gone=[])
        if offsets:
            texts = list(map(self._text_from, ENGINE_FILES, offsets, strict=True))
            news["output"], news["log"] = (it.decode(errors="replace") for it in texts)
            news["offsets"] = [offset + len(it) for offset, it in zip(offsets, texts, strict=True)]
            news["is_over"] = is_over and not any(len(it) > MOST_TEXT // 2 for it in texts)
        if wants_outputs and not is_over:
            self._add_outputs(news)
        return news

    def _await_change(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (now := self._signatures()) == self._seen and time.monotonic() < deadline:
            time.sleep(LOOK)
        self._seen = now

    def _signatures(self) -> list[object]:
        watched = map(self._run.layout.at, ("summary.json", WANTED, *ENGINE_FILES))
        return [*map(content.signature, watched), self._pulse.is_beating()]

    def _wanted(self) -> Wanted:
        try:
            with open(self._run.layout.at(WANTED)) as file:
                return Wanted(*json.load(file))
        except FileNotFoundError:
            return Wanted([], [], [])

    def _text_from(self, name: str, offset: int) -> bytes:
        try:
            with open(self._run.layout.at(name), "rb") as file:
                file.seek(offset)
                text = file.read(MOST_TEXT)
        except FileNotFoundError:
            return b""
        return (
            text[: text.rfind(b"\n") + 1]
            if len(text) == MOST_TEXT and b"\n" in text[MOST_TEXT // 2 :]
            else text
        )

    def _add_outputs(self, news: View) -> None:
        """Reading a large journal is dear, so it gets a tenth of the time at most."""
        began, signed = time.monotonic(), journal.signature(self._run.layout.state)
        if began < self._next_offer or signed == self._offered_at:
            return
        offers, gone = holdings.standing(self._run.layout, self._run.history())
        now = offers | dict.fromkeys(gone)
        news["offers"] = {name: it for name, it in offers.items() if self._offered.get(name) != it}
        news["gone"] = [name for name in gone if self._offered.get(name, "") is not None]
        self._offered, self._offered_at = now, signed
        self._next_offer = time.monotonic() + max(0.2, 9 * (time.monotonic() - began))
