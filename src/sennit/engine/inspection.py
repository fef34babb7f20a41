"""Reading a run without owning it. Nothing is locked, and nothing is written."""

from typing import TypeGuard

from sennit.core.history import History
from sennit.model.frames import Closed, Ended, NodeReport, Report, Started
from sennit.model.layout import Layout
from sennit.model.records import Moved
from sennit.model.states import RunState
from sennit.store import journal, lease
from sennit.store.summary import Summary
from sennit.system.slot import Slot
from sennit.system.spool import Tail


def read_history(layout: Layout) -> tuple[History, list[str]]:
    """The history, with what workers have reported since, and any damage that was found."""
    history = History()
    damage = journal.read(layout.state, history.apply).damage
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
    return history, damage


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
