"""Reading only the batches of the journal that bear on one task."""

import contextlib
import random

import pytest

from sennit.client import views
from sennit.core.history import History
from sennit.engine.inspection import read_history
from sennit.engine.ledger import Ledger
from sennit.model import records as r
from sennit.model.frames import Ended, Released, Started
from sennit.model.layout import Layout
from sennit.store import journal


@contextlib.contextmanager
def recording(folder):
    layout = Layout(str(folder), "run")
    (folder / ".sennit/run").mkdir(parents=True)
    with contextlib.closing(journal.Journal.create(layout.state, [])) as opened:
        yield layout, Ledger(History(), opened.commit)


def added(path, *after, kind="command"):
    return r.Added(path, r.Spec(kind, "", 0, r.Recipe(f"make {path}"), after), "waiting")


def anything(chance, history, ticket):
    paths = list(history.entries)
    path, live = chance.choice(paths), chance.choice([0, *history.live])
    entry, host = history.entries[path], f"node{ticket}"
    return chance.choice(
        [
            added(f"t{ticket}", *chance.sample(paths, min(2, len(paths)))),
            added(f"//{ticket}", path, kind="join"),
            *[r.Attempt(ticket, path, "@site", 0, ticket)] * (0 if entry.live else 3),
            Started(live, ticket, str(ticket), host),
            r.Handed([live], "pilot", {}, str(ticket), host),
            Ended(live, 1, ticket),
            Ended(live, 1, ticket, cause="exit", message=host),
            r.Requeued(Ended(live, cause="preempted")),
            Released([live]),
            Ended(chance.choice([0, *(it.ticket for it in entry.attempts)])),  # a spool read again
            r.Excused(path, [it.ticket for it in entry.attempts]),
            r.Moved("blocked", [path], host),
            r.Discarded([path]),
            r.Retired([path] if len(paths) > 20 else []),
            r.Entry(path, entry.spec, "waiting", forgotten="it was rewound"),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_task_is_shown_the_same_from_an_excerpt_as_from_the_whole(tmp_path, seed):
    chance = random.Random(seed)
    with recording(tmp_path) as (layout, ledger):
        ledger.record(added("first"))
        for number in range(1, 600):
            ledger.record(anything(chance, ledger.history, number * 300))
            if chance.random() < 0.5:
                ledger.commit()
        ledger.commit()
    whole, excerpts = read_history(layout)[0], 0
    for path in whole.entries:
        part = read_history(layout, path)[0]
        excerpts += len(part.entries) < len(whole.entries)
        assert views.show(part, layout, path, "running") == views.show(
            whole, layout, path, "running"
        )
    assert excerpts > 10


def test_a_report_that_was_recorded_twice_hides_no_attempt(tmp_path):
    stopped = Ended(1000, 1, stopped=True)
    with recording(tmp_path) as (layout, ledger):
        for records in (
            [added("t"), r.Attempt(1000, "t", "worker", 0, 1)],
            [stopped],
            [r.Attempt(2000, "t", "worker", 0, 1), Ended(2000, 2)],
            [r.Clock(0), stopped],
        ):
            ledger.record_all(records)
            ledger.commit()
    assert len(read_history(layout, "t")[0].entries["t"].attempts) == 2


def test_one_task_of_many_costs_only_a_few_batches(tmp_path, monkeypatch):
    with recording(tmp_path) as (layout, ledger):
        for first in range(0, 10_000, 50):
            numbers = range(first, first + 50)
            for records in (
                [added(f"t{it}", f"t{it - 1}") for it in numbers],
                [r.Attempt(it, f"t{it}", "worker", 0, 1) for it in numbers],
                [Ended(it) for it in numbers],
            ):
                ledger.record_all(records)
                ledger.commit()
    unpacked, unpack = set(), journal.unpack
    monkeypatch.setattr(journal, "unpack", lambda batch: unpacked.add(batch) or unpack(batch))
    shown = views.show(read_history(layout, "t5000")[0], layout, "t5000", "done")
    assert (shown.state, shown.after) == ("done", ["t4999"])
    assert len(unpacked) < 20
