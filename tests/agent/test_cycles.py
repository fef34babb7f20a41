"""Schedules, with a clock that the test sets."""

from datetime import UTC, datetime, timedelta

import pytest
from fleet import Fleet

import sennit
from sennit.agent import punctuality
from sennit.agent.facts import Order
from sennit.flow import cycles


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def ids(cron, now, window="12h", **options):
    return [it.id for it in sennit.cycles(cron, window=window, now=at(now), **options)]


def test_the_window_holds_what_has_begun_within_it():
    assert ids("0 */6 * * *", "2027-01-04 12:00") == ["20270104T0600Z", "20270104T1200Z"]
    assert ids("0 */6 * * *", "2027-01-04 11:59:59") == ["20270104T0000Z", "20270104T0600Z"]
    assert ids("0 6 * * MON", "2027-01-05 12:00") == []
    assert ids("*/20 * * * * *", "2027-01-04 12:00:21", 30) == [
        "20270104T1200Z",
        "20270104T120020Z",
    ]


@pytest.mark.parametrize(
    ("day", "cycle", "local"),
    [
        ("2027-03-28", "20270328T0100Z", "03:00+0200"),
        ("2027-10-31", "20271031T0030Z", "02:30+0200"),
    ],
)
@pytest.mark.parametrize("window", ["10m", "1h", "150m", "20h"])
def test_a_time_that_is_skipped_or_repeated_gives_one_cycle_whenever_it_is_asked(
    day, cycle, local, window
):
    seen = set()
    for minutes in range(-120, 22 * 60, 5):
        now = at(day) + timedelta(minutes=minutes)
        found = sennit.cycles("30 2 * * *", window=window, tz="Europe/Berlin", now=now)
        seen |= {(it.id, f"{it.time:%R%z}") for it in found if str(it.time.date()) == day}
    assert seen == {(cycle, local)}


def test_an_hourly_schedule_follows_real_time_and_no_cycle_comes_twice():
    hourly = ids("0 * * * *", "2027-10-31 03:00", "4h", tz="Europe/Berlin")
    assert hourly == [f"20271031T0{hour}00Z" for hour in range(4)]
    assert ids("0,30 2,3 * * *", "2027-03-28 04:00", tz="Europe/Berlin") == [
        "20270328T0100Z",
        "20270328T0130Z",
    ]


@pytest.mark.parametrize(
    ("cron", "options", "cause"),
    [
        ("0 25 * * *", {}, "bad hour"),
        ("daily", {}, "number of fields"),
        ("0 0 * * *", {"tz": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ("0 0 * * *", {"tz": "../x"}, "no time zone"),
        ("0 0 * * *", {"window": "long"}, "a duration"),
        ("0 0 * * *", {"catch_up": "yes"}, "or a count"),
        ("* * * * *", {"window": "300d"}, "over 10,000"),
    ],
)
def test_bad_schedules(cron, options, cause):
    with pytest.raises(sennit.UsageError, match=cause):
        sennit.cycles(cron, **{"window": "1h"} | options)


def test_a_launch_is_put_down_to_its_cycle_and_like_schedules_are_told_apart():
    now = at("2027-01-04 12:30")
    with cycles.watching() as schedules:
        long = sennit.cycles("0 * * * *", window="2h", now=now)
        short = sennit.cycles("0 * * * *", window="1h", now=now)
        found = [cycles.cycle_of(f"{it.time:%H}") for it in (*reversed(long), *short)]
        found.append(cycles.cycle_of("wrf-20270104T1100Z"))
    first, second = (it.name for it in schedules)
    assert first != second
    assert [(name, id[9:11]) for name, id in found] == [
        (first, "12"),
        (first, "11"),
        (second, "12"),
        (first, "11"),
    ]


class Operation:
    """One simulated agent, whose `main.py` launches each cycle."""

    def __init__(self, **options):
        self.fleet, self.options, self.watches = Fleet(1).boot().run(4), options, []

    def tick(self, time):
        agent, now = self.fleet.agents[0], at(f"2027-01-0{time}")
        with cycles.watching() as schedules:
            for it in sennit.cycles("0 */6 * * *", now=now, **self.options):
                agent.placer.ask(Order(it.id, "f.py", "c", cycle=cycles.cycle_of(it.id)), 0)
        self.fleet.run(5)
        self.watches = punctuality.renewed(self.watches, schedules, now.timestamp())
        alerts = list(punctuality.unreported(agent.knowledge, self.watches, now.timestamp(), 1e6))
        for alert in alerts:
            agent.knowledge.say(alert, punctuality.subject_of(alert))
        return [f"{it.cycle[7:11]} {it.event}" for it in alerts]

    def ran(self):
        return [atom[7:11] for atom, _ in self.fleet.successes]


@pytest.mark.parametrize(
    ("options", "ran", "shown"),
    [
        ({"window": "1d"}, ["4T06", "4T12", "4T18"], []),
        ({"window": "1d", "catch_up": False}, ["4T18"], ["4T06 skipped", "4T12 skipped"]),
        ({"window": "1d", "catch_up": 2}, ["4T12", "4T18"], ["4T06 skipped"]),
        ({"window": "12h"}, ["4T12", "4T18"], ["4T06 missed"]),
    ],
)
def test_after_three_cycles_of_downtime(options, ran, shown):
    operation = Operation(**options)
    assert operation.tick("4 00:01") == []
    before = len(operation.ran())
    operation.fleet.agents[0].crash()
    operation.fleet.agents[0].boot()
    assert operation.tick("4 18:30") == shown
    assert operation.tick("4 18:31") == []
    assert sorted(operation.ran()[before:]) == ran


def test_a_cycle_is_late_and_then_missed():
    operation = Operation(window="5h", late="1h")
    assert operation.tick("4 05:59") == []
    operation.fleet.length = lambda: 1e6
    said = [
        operation.tick(f"4 {it}") for it in ("06:00", "06:59", "07:01", "08:00", "11:01", "11:02")
    ]
    assert said == [[], [], ["4T06 late"], [], ["4T06 missed"], []]
