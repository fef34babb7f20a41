"""`scan`: applying today's rules to the logs of tasks that have ended."""

import multiprocessing
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from sennit.core.history import History, outcome
from sennit.model.frames import Findings, Ref, Rule
from sennit.model.layout import Layout
from sennit.model.records import Entry
from sennit.model.rules import combined
from sennit.model.states import TASKS, State
from sennit.worker import scanner

Logs = dict[Ref, list[Rule]]


class Rescan(NamedTuple):
    records: list[Entry]
    scanned: int
    failed: list[str]  # they were done
    cleared: list[str]  # only a rule that is gone had failed them


def rescan(layout: Layout, history: History, rules: tuple[Rule, ...], processes: int) -> Rescan:
    entries = [
        it
        for it in history.entries.values()
        if it.spec.kind in TASKS and it.state in ("done", "failed") and it.attempts and not it.cause
    ]
    logs = [_logs(layout, it, rules) for it in entries]
    result = Rescan([], len(entries), [], [])
    for entry, own, findings in zip(entries, logs, _scan_all(logs, processes), strict=True):
        last = outcome(entry)
        assert last
        assert last.ended
        before = last.ended.findings
        if before and _is_beyond_reach(entry, before, own, rules):
            continue
        ended = replace(last.ended)
        is_whole = not entry.spec.has_scratch or ended.transfer  # its outputs were brought back
        if ended.cause == "scan" and is_whole and not entry.caught:
            ended.cause, ended.message = None, ""
        scanner.judge(ended, findings)
        if ended != last.ended:
            attempts = (*entry.attempts[:-1], replace(last, ended=ended))
            state: State = "done" if ended.succeeded else "failed"
            result.records.append(replace(entry, attempts=attempts, state=state))
            if state != entry.state:
                (result.cleared if ended.succeeded else result.failed).append(entry.path)
    return result


def _rules_of(entry: Entry, common: tuple[Rule, ...]) -> tuple[Rule, ...]:
    return combined(common, entry.spec.scan)


def _logs(layout: Layout, entry: Entry, common: tuple[Rule, ...]) -> Logs:
    last = entry.attempts[-1]
    assert last.ended
    outputs = {name: layout.on_disk(name) for name in last.outputs or ()}
    return scanner.logs_of(layout, last.ended, entry.spec.logs, _rules_of(entry, common), outputs)


def _is_beyond_reach(entry: Entry, before: Findings, logs: Logs, common: tuple[Rule, ...]) -> bool:
    """A verdict stands while its rule does, even if the log that it came from is gone."""
    labels = {(it.name or it.pattern, it.verdict) for it in _rules_of(entry, common)}
    return (before.rule, before.verdict) in labels and not any(
        (it.name or it.pattern) == before.rule for rules in logs.values() for it in rules
    )


def _scan_all(logs: Sequence[Logs], processes: int) -> Iterable[Findings | None]:
    if processes < 2 or sum(it.size for each in logs for it in each) < 1 << 26:
        return map(scanner.scan, logs)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(scanner.scan, logs, chunksize=64))
