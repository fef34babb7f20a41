"""Following the control repository, and choosing the commit for each tick."""

import functools
from collections.abc import Callable

from sennit.agent.errands import Errands
from sennit.agent.home import Home, Stored
from sennit.agent.placing import Placer
from sennit.agent.repository import PATIENCE, Repository
from sennit.agent.tick import Outcome, tick
from sennit.model.errors import SennitError

LONGEST_TICK = 300.0  # seconds, unless ticks are further apart
LONGEST_TRIAL = 60.0  # for a commit's first try, if another has run well
FALLBACKS = 5


def _fetch(repository: Repository, known: str) -> tuple[str, str | None]:
    if (listing := repository.listing()) == known and known:
        return listing, None
    repository.fetch()
    return listing, repository.commit_of()


class Control:
    def __init__(
        self,
        home: Home,
        stored: Stored,
        placer: Placer,
        errands: Errands,
        every: float,
        site: str | None,
        fault: Callable[[str, str], None],
        ticked: Callable[[Outcome, float], None],
    ) -> None:
        """`ticked` gets each tick's last outcome, and the time at which the tick began."""
        self._home, self._stored, self._placer, self._errands = home, stored, placer, errands
        self._every, self._site, self._fault, self._ticked = every, site, fault, ticked
        self._repository, self._listing = Repository(home), ""
        self._next_fetch = self._next_tick = 0.0
        self._resting: dict[str, float] = {}  # new commits that hung, and would delay each tick
        placer.describe(newest=self._repository.commit_of() or "")

    def look(self) -> None:
        now, running = self._placer.gossip.now, self._errands.running
        if now >= self._next_fetch and "fetch" not in running:
            self._next_fetch = now + self._every
            work = functools.partial(_fetch, self._repository, self._listing)
            self._errands.start("fetch", work, self._fetched, 2 * PATIENCE)
        newest, good = self._placer.profile.newest, self._stored.good
        if now >= self._next_tick and "tick" not in running and self._placer.is_settled and newest:
            self._next_tick = now + self._every
            commits = [
                it for it in dict.fromkeys([newest, *good]) if self._resting.get(it, 0) <= now
            ]
            self._try(commits, now)

    def _fetched(self, answer: tuple[str, str | None] | SennitError) -> None:
        if isinstance(answer, SennitError):
            self._fault("repository", f"The repository cannot be fetched: {answer}")
            return
        self._fault("repository", "")
        self._listing, newest = answer
        if newest and newest != self._placer.profile.newest:
            self._placer.describe(newest=newest)
            self._next_tick = 0

    def _try(self, commits: list[str], began: float) -> None:
        commit, good = commits[0], self._stored.good
        is_newest, is_proven = commit == self._placer.profile.newest, commit in good
        is_first_try = bool(good) and not is_proven and commit not in self._resting
        patience = max(self._every, LONGEST_TRIAL if is_first_try else LONGEST_TICK)
        started = self._placer.gossip.now

        def then(answer: Outcome | SennitError) -> None:
            outcome = Outcome(str(answer)) if isinstance(answer, SennitError) else answer
            if is_newest:
                fault = outcome.problem and f"main.py at {commit[:10]}: {outcome.problem}"
                self._fault("main.py", fault)
            if not outcome.blame:
                self._stored.good = list(dict.fromkeys([commit, *good]))[:FALLBACKS]
                self._placer.describe(commit=commit)
            # A proven commit may have had bad luck, and an older one could revive what it removed.
            elif commits[1:] and (outcome.blame == "commit" or not is_proven):
                if not is_proven and self._placer.gossip.now - started > patience * 0.9:
                    self._resting = {commit: self._placer.gossip.now + patience}
                self._try(commits[1:], began)
                return
            self._ticked(outcome, began)

        name = self._placer.profile.name
        work = functools.partial(tick, self._home, commit, name, self._every, self._site)
        self._errands.start("tick", work, then, patience)
