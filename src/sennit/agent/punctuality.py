"""Which cycles are late, missed or skipped, by this agent's own clock."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from sennit.agent.facts import FINAL, Alert, Stance
from sennit.agent.knowledge import Knowledge
from sennit.flow.cycles import MOST, Schedule


class Watch(msgspec.Struct):
    schedule: Schedule
    began: float  # when this agent first saw the schedule
    judged: float  # nothing is left to say of the cycles up to here


def renewed(watches: Iterable[Watch], schedules: Iterable[Schedule], now: float) -> list[Watch]:
    old = {it.schedule.name: it for it in watches}
    latest = {it.name: it for it in schedules}
    return [
        msgspec.structs.replace(old.get(name) or Watch(it, now, now - it.window), schedule=it)
        for name, it in latest.items()
    ]


def subject_of(alert: Alert) -> str:
    """It holds a line break, which no atom does."""
    return f"{alert.schedule}\n{alert.cycle} {alert.event}"


def unreported(
    knowledge: Knowledge, watches: Iterable[Watch], now: float, memory: float
) -> Iterator[Alert]:
    """Facts are kept for `memory` seconds, so nothing is said of what is older than half that."""
    atoms: dict[tuple[str, str] | None, set[str]] = defaultdict(set)
    for atom, stances in knowledge.all(Stance).items():
        for stance in stances.values():
            atoms[stance.order.cycle].add(atom)
    for watch in watches:
        schedule = watch.schedule
        watch.judged = max(watch.judged, now - schedule.window - memory / 2)
        cycles, is_settled = (
            list(itertools.islice(schedule.between(watch.judged, now), 2 * MOST)),
            True,
        )
        for later, cycle in zip(reversed(range(len(cycles))), cycles, strict=True):
            time = cycle.time.timestamp()
            standings = [knowledge.standing(it) for it in atoms[schedule.name, cycle.id]]
            alert, age = None, now - max(time, watch.began)
            if standings and all(it and it.state in FINAL for it in standings):
                pass
            elif not standings and later >= schedule.catch_up:
                alert = Alert(schedule.name, cycle.id, "skipped")
            elif age > min(schedule.late, schedule.window):
                alert = Alert(
                    schedule.name, cycle.id, "missed" if age > schedule.window else "late"
                )
            is_ours = bool(standings) or time > watch.began
            if alert and is_ours and not knowledge.of(Alert, subject_of(alert)):
                is_settled = False
                yield alert
            if is_settled and age > schedule.window:
                watch.judged = time
