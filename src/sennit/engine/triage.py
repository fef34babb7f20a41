"""Black holes: setting aside a host that fails what others complete, and pausing if all do.

A failure that may be its host's is kept from its flow until that is known.
"""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from sennit.core.health import Failure, Health, stem_of
from sennit.engine.ledger import Ledger
from sennit.flow.node import Node
from sennit.model.frames import Ended
from sennit.model.records import Attempt, Excused
from sennit.model.sites import LOCAL, site_of
from sennit.model.units import format_duration, some
from sennit.sites.group import Sites

ALL_FAIL = 40  # tasks in a row, with no success anywhere
WORTH_SAVING = 10  # tasks that have yet to start
MOST_EXCUSES = 5  # for one task
# Waits, in multiples of a site's `poll`:
FIRST_REST, LONGEST_REST = 300, 3600  # of a host that is set aside
LONGEST_DOUBT = 300  # about a failure on a host that is no suspect
GOT_GOING = 30  # a task that has run for this, and twice as long as those that failed
_NOT_A_HOSTS = ("rejected", "missing-input", "preempted")


class Doubt(NamedTuple):
    node: Node
    attempt: Attempt
    since: float


class _Site:
    def __init__(self) -> None:
        self.health = Health()
        self.aside: dict[str, float] = {}  # until when
        self.rests: dict[str, int] = {}  # how often each has been set aside
        self.on_probation: set[str] = set()  # back, and with no failure since
        self.suspects: set[str] = set()


def kind_of(node: Node) -> str:
    return re.sub(r"\d+", "", stem_of(node.recipe.what))


class Triage:
    """It lasts as long as its engine, and `doubts` as long as a pass."""

    def __init__(
        self,
        ledger: Ledger,
        sites: Sites,
        notify: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._ledger, self._history, self._sites = ledger, ledger.history, sites
        self._notify, self._clock = notify, clock
        self._by_site: dict[str, _Site] = {}
        self._first_seen: dict[int, float] = {}
        self._next_review = 0.0
        self.doubts: dict[Node, Doubt] = {}
        self.in_a_row: dict[str, str] = {}  # the tasks that have failed since the last success
        self.is_overruled = False  # the user has resumed all the same
        self.trouble = ""

    def observe(self, node: Node, attempt: Attempt, ended: Ended) -> bool:
        """Of each attempt that ends. Says whether it is a failure that may be its host's."""
        if ended.succeeded:
            self.in_a_row.clear()
            self.is_overruled = False
        elif ended.stopped or ended.cause in _NOT_A_HOSTS:
            return False
        elif attempt.purpose == "run" and len(self._history.entries[node.path].attempts) == 1:
            self.in_a_row[node.path] = ended.message  # so that each `run` gets further
        if not attempt.host or (name := site_of(attempt.worker)) == LOCAL:
            return False
        site = self._by_site.get(name) or self._by_site.setdefault(name, _Site())
        if ended.succeeded:
            site.health.succeeded(attempt.host, kind_of(node), attempt.began)
            return False
        if attempt.pilot and ended.cause == "lost":  # as when the pilot runs out of time
            return False
        site.health.failed(
            attempt.host, node.path, Failure(kind_of(node), attempt.began, ended.seconds)
        )
        site.on_probation.discard(attempt.host)
        self._next_review = 0
        return True

    def doubt(self, node: Node, attempt: Attempt) -> None:
        self.doubts[node] = Doubt(node, attempt, self._clock())

    def review(
        self, out: Mapping[int, tuple[Node, Attempt]], queued: Mapping[Node, object]
    ) -> Iterator[tuple[Doubt, bool]]:
        """Yields the doubts that are settled, each with whether it was the host's fault."""
        now = self._clock()
        if not self._by_site or (now < self._next_review and out):
            return
        self._next_review = now + 0.2
        for name, site in self._by_site.items():
            if any(site.health.failures.values()) or site.aside or site.suspects or self.doubts:
                yield from self._review_site(name, site, out, queued, now)
        self.trouble = " ".join(
            f"Set aside on {name}: {some(sorted(site.aside), 10)}."
            for name, site in self._by_site.items()
            if site.aside
        )

    def _review_site(
        self,
        name: str,
        site: _Site,
        out: Mapping[int, tuple[Node, Attempt]],
        queued: Mapping[Node, object],
        now: float,
    ) -> Iterator[tuple[Doubt, bool]]:
        unit, health = self._sites.settings_of(name).poll, site.health
        running = self._running(name, health, out, now, unit)
        self._judge_hosts(name, site, running, now, unit)
        doubts = [it for it in self.doubts.values() if site_of(it.attempt.worker) == name]
        started = {node for node, attempt in out.values() if attempt.began} if doubts else set()
        coming = _Kinds(it for it in queued if it not in started and it not in self.doubts)
        for doubt in doubts:
            host, kind, path = doubt.attempt.host, kind_of(doubt.node), doubt.node.path
            is_standing = path in health.failures.get(host, ())
            excuses = sum(it.excused for it in self._history.entries[path].attempts)
            is_hosts = is_standing and host in site.aside and excuses < MOST_EXCUSES
            is_busy_here = host in running.get(kind, ()) and health.has_rival(host, kind, running)
            may_learn = is_standing and (host in site.suspects or is_busy_here or kind in coming)
            is_patient = host in site.suspects or now - doubt.since < LONGEST_DOUBT * unit
            if is_hosts or not (may_learn and is_patient):
                del self.doubts[doubt.node]
                if is_hosts:
                    self._excuse(path, site)
                else:
                    health.blame(path, host)
                yield doubt, is_hosts

    def _running(
        self,
        name: str,
        health: Health,
        out: Mapping[int, tuple[Node, Attempt]],
        now: float,
        unit: float,
    ) -> dict[str, set[str]]:
        running: dict[str, set[str]] = {}
        for ticket, (node, attempt) in out.items():
            if attempt.began and attempt.host and site_of(attempt.worker) == name:
                running.setdefault(kind := kind_of(node), set()).add(attempt.host)
                if failures := health.failures.get(attempt.host):
                    age = now - self._first_seen.setdefault(ticket, now)
                    if age > GOT_GOING * unit + 2 * max(it.seconds for it in failures.values()):
                        health.got_going(attempt.host, kind, attempt.began)
        return running

    def _judge_hosts(
        self, name: str, site: _Site, running: dict[str, set[str]], now: float, unit: float
    ) -> None:
        before, site.suspects = {*site.aside, *site.suspects}, set()
        for host in list(site.health.failures):
            standing = site.health.standing(host, running)
            if host in site.aside and (now > site.aside[host] or not site.health.is_accused(host)):
                del site.aside[host]
                site.on_probation.add(host)
                self._notify(f"{host} of {name} gets tasks again.")
            elif host in site.aside or host in site.on_probation:
                continue
            elif standing == "suspect":
                site.suspects.add(host)
            elif standing == "bad":
                self._set_aside(name, site, host, now, unit)
        if (avoided := {*site.aside, *site.suspects}) != before:
            self._sites.avoid(name, avoided)
            failures = (
                it for host in avoided - before for it in site.health.failures[host].values()
            )
            if not all(it.began for it in failures):  # so jobs there cannot give their tasks back
                self._sites.get(name).recall()

    def _set_aside(self, name: str, site: _Site, host: str, now: float, unit: float) -> None:
        rest = min(FIRST_REST * 2 ** site.rests.get(host, 0), LONGEST_REST) * unit
        site.aside[host], site.rests[host] = now + rest, site.rests.get(host, 0) + 1
        failed = list(site.health.failures[host])
        for path in failed:
            self._excuse(path, site)
        self._notify(
            f"{host} of {name} is set aside for {format_duration(rest)}: {some(failed)} failed on "
            "it in a row, while other hosts complete their like."
        )

    def _excuse(self, path: str, site: _Site) -> None:
        entry = self._history.entries.get(path)
        attempts = entry.attempts if entry else ()
        due = [
            it.ticket
            for it in attempts
            if it.host in site.aside and it.ended and it.ended.cause and not it.excused
        ]
        if due:
            self._ledger.record(Excused(path, due))
        self.in_a_row.pop(path, None)

    def why_all_fail(self, waiting: int) -> str:
        """Empty unless feeding should pause."""
        if len(self.in_a_row) < ALL_FAIL or self.is_overruled or waiting < WORTH_SAVING:
            return ""
        path, message = next(reversed(self.in_a_row.items()))
        return (
            f"Feeding is paused: {len(self.in_a_row)} tasks in a row have failed, and none has "
            f"succeeded anywhere. The last was {path}: {message}. `sennit failures` groups them."
        )


class _Kinds:
    """Of some nodes, of which no more are looked at than it takes."""

    def __init__(self, nodes: Iterator[Node]) -> None:
        self._rest, self._seen = map(kind_of, nodes), set[str]()

    def __contains__(self, kind: str) -> bool:
        while kind not in self._seen and (found := next(self._rest, None)) is not None:
            self._seen.add(found)
        return kind in self._seen
