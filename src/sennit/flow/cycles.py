"""`sennit.cycles`: the recent moments of a schedule."""

import itertools
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
from cronsim import CronSim, CronSimError

from sennit.model.errors import UsageError, suggest
from sennit.model.units import parse_duration

MOST = 10_000  # cycles in a window
_CLOCK_CHANGE = timedelta(hours=3)  # none is larger
Duration = float | str | timedelta


class Cycle(NamedTuple):
    id: str  # in UTC, so that it is the same everywhere and never occurs twice
    time: datetime  # in the schedule's zone

    def __str__(self) -> str:
        return self.id


class Schedule(msgspec.Struct, frozen=True):
    cron: str
    tz: str
    window: float
    late: float
    catch_up: int  # how many of the latest cycles are offered

    @property
    def name(self) -> str:
        return f"{self.cron} {self.tz}"

    def between(self, after: float, until: float) -> Iterator[Cycle]:
        zone = UTC if self.tz == "UTC" else zoneinfo.ZoneInfo(self.tz)
        start = datetime.fromtimestamp(after, zone)
        before = datetime.fromtimestamp(after - _CLOCK_CHANGE.total_seconds(), zone)
        # From just after a change, a time that was moved or has already been would be misjudged.
        for time in CronSim(
            self.cron, start if start.utcoffset() == before.utcoffset() else before
        ):
            if time.timestamp() > until:
                return
            if time.timestamp() > after:
                after, form = time.timestamp(), "%Y%m%dT%H%M%SZ" if time.second else "%Y%m%dT%H%MZ"
                yield Cycle(time.astimezone(UTC).strftime(form), time)


class Cycles(list[Cycle]):
    """A list that knows where a loop over it stands, so that a launch can be put to its cycle."""

    made: "list[Cycles] | None" = None  # all of them, during an agent's tick
    schedule: Schedule
    current: Cycle | None = None

    def __iter__(self) -> Iterator[Cycle]:
        try:
            for self.current in super().__iter__():
                yield self.current
        finally:
            self.current = None


def cycle_of(text: str) -> tuple[str, str] | None:
    """The schedule and the cycle that a launch is for: by its id in `text`, or by the loop."""
    made = (Cycles.made or [])[::-1]
    looping = [(it.schedule.name, it.current.id) for it in made if it.current]
    everything = ((it.schedule.name, cycle.id) for it in made for cycle in it.copy())
    named = (it for it in itertools.chain(looping, everything) if it[1] in text)
    return next(itertools.chain(named, looping), None)


def cycles(
    cron: str,
    *,
    window: Duration,
    tz: str = "UTC",
    catch_up: bool | int = True,
    late: Duration | None = None,
    watch: bool = True,
    now: datetime | None = None,
) -> list[Cycle]:
    """The cycles that began within the last `window`, the oldest first.

    `catch_up=False` gives only the latest, and a number that many. Unless `watch` is off, agents
    report each cycle that is unfinished after `late` (half the window), or when its window ends.
    """
    try:
        seconds = parse_duration(window)
        deadline = seconds / 2 if late is None else parse_duration(late)
    except ValueError as wanted:
        raise UsageError(f"`window` and `late` must each be {wanted}.") from None
    if not isinstance(catch_up, int) or catch_up < 0:
        raise UsageError(f"`catch_up` takes True, False or a count, not {catch_up!r:.80}.")
    if now is not None and not (isinstance(now, datetime) and now.tzinfo):
        raise UsageError("`now` takes a datetime that has a time zone.")
    offered = MOST if catch_up is True else max(catch_up, 1)
    schedule = Schedule(" ".join(str(cron).split()), _zone(tz), seconds, deadline, offered)
    moment = (now or datetime.now(UTC)).timestamp()
    try:
        found = list(itertools.islice(schedule.between(moment - seconds, moment), MOST + 1))
    except CronSimError as error:
        raise UsageError(
            f"{cron!r:.80} is not a schedule: {str(error).lower()}. Give the minute, hour, day, "
            'month and weekday as cron does, as in "0 */6 * * *".'
        ) from None
    if len(found) > MOST:
        raise UsageError(f"That window holds over {MOST:,} cycles. Shorten it.")
    result = Cycles(found[-offered:])
    result.schedule = schedule
    if watch and Cycles.made is not None:
        Cycles.made.append(result)
    return result


def _zone(tz: object) -> str:
    name = str(tz)
    try:
        return name if name == "UTC" else zoneinfo.ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        cure = suggest(name, zoneinfo.available_timezones()) or " Name one such as Europe/Berlin."
        raise UsageError(f"There is no time zone {name!r:.80}.{cure}") from None
