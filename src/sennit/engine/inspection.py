"""Reading a run without owning it. Nothing is locked, and nothing is written."""

from typing import TypeGuard

from sennit.core.history import History
from sennit.core.lineage import predecessors
from sennit.model.frames import Closed, Ended, NodeReport, Report, Started
from sennit.model.layout import Layout
from sennit.model.records import Attempt, Entry, Moved
from sennit.model.states import TASKS, RunState
from sennit.store import index, journal, lease
from sennit.store.summary import Summary
from sennit.system.slot import Slot
from sennit.system.spool import Tail

MOST_KEYS = 100  # beyond which it is as quick to read everything


def read_history(layout: Layout, about: str = "") -> tuple[History, list[str]]:
    """The history, with what workers have reported since, and any damage that was found.

    If it is only `about` one path, it may lack all but that task and the nodes just before it.
    """
    with journal.reading(layout.state) as contents:
        history = (_excerpt(contents, about) if about else None) or History(contents.records())
    for worker in {attempt.worker for attempt in history.live.values()}:
        reports = Tail[Report](layout.worker_file(worker, "spool"), Report).read()
        history.apply(history.as_records(worker, reports))
    if history.submissions and not lease.living_owner(layout.state):
        nodes = {(it.pilot, next(iter(it.nodes))) for it in history.live.values() if it.nodes}
        for token, number in nodes:
            told = Tail[NodeReport](Slot(layout, token, number).file("spool"), NodeReport).read()
            history.apply([it for it in told if type(it) is Started or _stands(it)])
        for submission in history.submissions.values():
            for number in range(len(submission.tickets)):
                history.apply(_standing(Slot(layout, submission.token, number).reports()))
    return history, contents.damage


def _excerpt(contents: journal.Contents, path: str) -> History | None:
    """Each reading shows more of the nodes and attempts that bear on it, until none is new."""
    paths, keys = {path}, {index.WHOLE_RUN, *index.of_paths([path])}
    while contents.has_keys and len(keys) <= MOST_KEYS:
        history = History(records := list(contents.records(keys)))
        entry = history.entries.get(path)
        if not entry or entry.shelved or entry.spec.kind not in TASKS:
            return None
        for it in filter(None, map(history.entries.get, list(paths))):
            paths.update(predecessors(it.spec) if it is entry or it.spec.kind == "join" else ())
        attempts = (it.live if type(it) is Entry else it for it in records)
        tickets = [it.ticket for it in attempts if type(it) is Attempt and it.path in paths]
        if keys >= (more := {*index.of_paths(paths), *index.of_tickets(tickets)}):
            history.narrow(paths)
            # Why it is queued depends on all that is running.
            return None if entry.state == "queued" or contents.damage else history
        keys |= more
    return None


def _stands(report: NodeReport) -> TypeGuard[Ended]:
    return type(report) is Ended and not report.stopped


def _standing(reports: list[Report]) -> list[Started | Ended]:
    """Of a batch job's reports. Only its scheduler can say why it was signalled."""
    starts = [it for it in reports if type(it) is Started][-1:]
    last = [it for it in reports if type(it) is not Closed][-1:]
    return [*starts, *(it for it in last if _stands(it))]


def at_rest(history: History) -> list[Moved]:
    """With no engine, nothing is queued and no flow is running."""
    idle = [
        it for it in history.entries.values() if it.state in ("queued", "running") and not it.live
    ]
    queued = [it.path for it in idle if it.state == "queued"]
    flows = [it.path for it in idle if it.state == "running"]
    return [moved for moved in (Moved("waiting", queued), Moved("stopped", flows)) if moved.paths]


def summarise(history: History, state: RunState) -> Summary:
    summary = Summary(state, dict(history.counts))
    if began := history.latest_pass:
        summary.workflow, summary.began = began.workflow, began.time
    if history.finished:
        summary.ended, summary.message = history.finished.time, history.finished.message
    return summary
