"""Where a run's tasks ran, and what they used."""

from collections import Counter, defaultdict

from sennit.client import views
from sennit.client.views import View
from sennit.core.health import stem_of
from sennit.core.history import History
from sennit.model.records import Attempt, Entry
from sennit.model.sites import site_of

MOST_ROWS = 500
_WORDS = ("queued", "running", "done", "failed")


def places(history: History, tried: list[Entry]) -> View:
    """Attempts by host, site, pilot and card."""
    alike: dict[tuple[object, ...], list[Attempt]] = defaultdict(list)
    for entry in tried:
        for it in entry.all_attempts:
            cards = it.ended and it.ended.cards
            alike[it.worker, it.host, it.pilot, views.state_of(it), cards].append(it)
    tables: dict[str, dict[str, Counter[str]]] = {
        it: defaultdict(Counter) for it in ("hosts", "sites", "pilots", "gpus")
    }
    alive = {token for token, it in history.submissions.items() if it.tickets[0] < 0}
    states: dict[str, str] = {}
    for attempts in alike.values():
        first = attempts[0]
        host, site = views.host_of(history, first), site_of(first.worker)
        pilot = first.pilot and f"{first.job} on {site}"
        states[pilot] = "running" if first.pilot in alive else "ended"
        gpus = [f"{it} on {host}" for it in (first.ended.cards if first.ended else ())]
        tally = {
            views.state_of(first): len(attempts),
            "seconds": round(sum(it.ended.seconds for it in attempts if it.ended)),
        }
        named = {"hosts": [host or ""], "sites": [site], "pilots": [pilot], "gpus": gpus}
        for table, names in named.items():
            for name in filter(None, names):
                tables[table][name].update(tally)
    for token in alive:
        submission = history.submissions[token]
        name = f"{''.join(submission.jobs) or token} on {submission.site}"
        states.setdefault(name, "waiting")
        tables["pilots"].setdefault(name, Counter())
    return View(
        {
            table: [
                View(
                    name=name,
                    state=states.get(name),
                    seconds=it["seconds"],
                    **{word: it[word] for word in _WORDS},
                )
                for name, it in sorted(rows.items(), key=lambda row: (-row[1]["failed"], row[0]))[
                    :MOST_ROWS
                ]
            ]
            for table, rows in tables.items()
        }
    )


def resources(tried: list[Entry]) -> View:
    """By program or function, of each task's last attempt."""
    kinds: dict[object, list[Entry]] = defaultdict(list)
    for entry in tried:
        if entry.attempts:
            spec, what = entry.spec, entry.spec.recipe.what
            program = what[0] if type(what) is tuple and "python" not in what[0] else stem_of(what)
            kinds[program, spec.cpus, spec.recipe.mpi, spec.memory, spec.time].append(entry)
    rows = []
    for entries in sorted(kinds.values(), key=len, reverse=True)[:MOST_ROWS]:
        spec, ended = entries[0].spec, [it for entry in entries if (it := entry.attempts[-1].ended)]
        seconds = sum(it.seconds for it in ended)
        words = stem_of(spec.recipe.what).split()
        rows.append(
            View(
                name=" ".join(it.rpartition("/")[2] for it in words)[:80],
                tasks=len(entries),
                cpus=spec.cores,
                cpus_used=sum(it.cpu for it in ended) / max(seconds, 1e-6),
                memory=max(spec.memory, default=None),
                memory_used=max(it.memory for it in ended),
                time=max(spec.time, default=None),
                time_used=max(it.seconds for it in ended),
                seconds=seconds,
            )
        )
    return View(kinds=sorted(rows, key=lambda it: -it.seconds))
