"""A run over time."""

import heapq
import itertools
import time
from collections import defaultdict

from sennit.client.views import View, state_of
from sennit.core.history import History
from sennit.model.records import Entry
from sennit.model.sites import site_of

STEPS = 120
MOST_BARS = 1500
MOST_LINES = 8


def timeline(history: History, tried: list[Entry]) -> View:
    """`cores` has the mean number in use in each step. `bars` are the longest attempts."""
    now = time.time()
    spans = [
        (it.began, it.ended.seconds if it.ended else max(0, now - it.began), entry, it)
        for entry in tried
        for it in entry.all_attempts
        if it.began
    ]
    start = min((it[0] for it in spans), default=now)
    length = max(max((it[0] + it[1] for it in spans), default=now) - start, 1e-3)
    partly, wholly, scale = [0.0] * (STEPS + 2), [0] * (STEPS + 2), STEPS / length
    for began, seconds, entry, _ in spans:
        cores, first = entry.spec.cores, (began - start) * scale
        last = first + seconds * scale
        a, b = int(first), int(last)
        if a == b:
            partly[a] += cores * (last - first)
        else:
            partly[a] += cores * (a + 1 - first)
            partly[b] += cores * (last - b)
            wholly[a + 1] += cores
            wholly[b] -= cores
    bars, lanes = [], list[float]()
    for began, seconds, entry, attempt in sorted(
        heapq.nlargest(MOST_BARS, spans, key=lambda it: it[1]), key=lambda it: it[0]
    ):
        lane = next((n for n, end in enumerate(lanes) if end <= began), len(lanes))
        lanes[lane : lane + 1] = [began + seconds]
        state = state_of(attempt)
        bars.append(
            View(path=entry.path, start=began - start, seconds=seconds, lane=lane, state=state)
        )
    used = [round(a + b, 3) for a, b in zip(partly, itertools.accumulate(wholly), strict=True)]
    return View(
        began=start,
        seconds=length,
        cores=used[:STEPS],
        bars=bars,
        lanes=len(lanes),
        attempts=len(spans),
    )


def success(tried: list[Entry], figures: View) -> View:
    """By stage, pass and site: the share of the attempts so far that reached it, or succeeded."""
    endings = [
        (it.began + it.ended.seconds, number, it.worker, it.ended)
        for entry in tried
        for number, it in enumerate(entry.attempts, 1)
        if it.began and it.ended and not it.ended.stopped
    ]
    start = min((it[0] for it in endings), default=0)
    length = max(max((it[0] for it in endings), default=0) - start, 1e-3)
    tallies: dict[tuple[int, int, str, bool, tuple[str, ...]], int] = defaultdict(int)
    for when, number, worker, ended in endings:
        stages = tuple(ended.findings.stages) if ended.findings else ()
        step = min(STEPS - 1, int((when - start) / length * STEPS))
        tallies[step, number, worker, ended.succeeded, stages] += 1
    all_stages = [it.stage for it in figures.stages]
    hits: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * STEPS)
    totals: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * STEPS)
    for (step, number, worker, succeeded, stages), count in tallies.items():
        lines = {("passes", f"pass {number}"): succeeded, ("sites", site_of(worker)): succeeded}
        for line, is_hit in (lines | {("stages", it): it in stages for it in all_stages}).items():
            hits[line][step] += count * is_hit
            totals[line][step] += count

    def shares(line: tuple[str, str]) -> list[float | None]:
        so_far = zip(
            itertools.accumulate(hits[line]), itertools.accumulate(totals[line]), strict=True
        )
        return [round(hit / total, 4) if total else None for hit, total in so_far]

    return View(
        {
            part: [View(name=it[1], shares=shares(it)) for it in totals if it[0] == part][
                :MOST_LINES
            ]
            for part in ("stages", "passes", "sites")
        },
        began=start,
        seconds=length,
    )
