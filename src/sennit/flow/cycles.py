"""`sennit.cycles`: the recent moments of a schedule."""

import contextlib
import functools
import itertools
import zoneinfo
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

import msgspec
from cronsim import CronSim, CronSimError

from sennit.model.errors import UsageError, suggest
from sennit.model.units import parse_duration

MOST = 10_000  # cycles in a window
_CLOCK_CHANGE = timedelta(hours=3)  # none is larger
Duration = float | str | timedelta
_looked_at: ContextVar[tuple[str, str] | None] = ContextVar("cycle", default=None)
_watches: list[dict[Schedule, list[Cycle]]] = []


@functools.total_ordering
class Cycle:
    """It notes being looked at, so that a launch that follows can be put down to it."""

    def __init__(self, schedule: str, time: datetime) -> None:
        form = "%Y%m%dT%H%M%SZ" if time.second else "%Y%m%dT%H%MZ"
        self._key, self._time = (schedule, time.astimezone(UTC).strftime(form)), time

    @property
    def id(self) -> str:
        """In UTC, so that it is the same everywhere and never occurs twice."""
        _looked_at.set(self._key)
        return self._key[1]

    @property
    def time(self) -> datetime:
        """In the schedule's zone."""
        _looked_at.set(self._key)
        return self._time

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"<Cycle {self._key[1]}>"

    def __hash__(self) -> int:
        return hash(self._key[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cycle) and self._key[1] == other._key[1]

    def __lt__(self, other: Cycle) -> bool:
        return self._time.timestamp() < other._time.timestamp()


class Schedule(msgspec.Struct, frozen=True):
    cron: str
    tz: str
    window: float
    late: float
    catch_up: int  # how many of the latest cycles are offered
    number: int = 1  # among those of one tick that have the same times

    @property
    def name(self) -> str:
        return f"{self.cron} {self.tz}" + f" #{self.number}" * (self.number > 1)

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
                after = time.timestamp()
                yield Cycle(self.name, time)


@contextlib.contextmanager
def watching() -> Iterator[dict[Schedule, list[Cycle]]]:
    """For an agent's tick: all that `cycles` gives out."""
    _watches.append(found := dict[Schedule, list[Cycle]]())
    try:
        yield found
    finally:
        _watches.pop()


def cycle_of(text: str) -> tuple[str, str] | None:
    """The schedule and cycle of a launch: by the id in `text`, or else the one last looked at."""
    if not _watches:
        return None
    last = [it for it in [_looked_at.get()] if it]
    given = (it._key for listed in reversed(_watches[-1].values()) for it in listed)
    named = (it for it in itertools.chain(last, given) if it[1] in text)
    return next(itertools.chain(named, last), None)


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
    watched = _watches[-1] if watch and _watches else {}
    while schedule not in watched and any(it.name == schedule.name for it in watched):
        schedule = msgspec.structs.replace(schedule, number=schedule.number + 1)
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
    watched[schedule] = found
    return found[-offered:]


def _zone(tz: object) -> str:
    name = str(tz)
    try:
        return name if name == "UTC" else zoneinfo.ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        places = (it for it in zoneinfo.available_timezones() if "/" in it)
        cure = suggest(name, places) or " Name one such as Europe/Berlin."
        raise UsageError(f"There is no time zone {name!r:.80}.{cure}") from None
