"""What the reading commands return: plain data, the same in Python as in `--json`."""

import os
import shlex
from collections.abc import Iterable
from typing import Any

from sennit.core import lineage, retries
from sennit.core.history import History, outcome, success
from sennit.core.staleness import NOT_RUN
from sennit.model.errors import UsageError
from sennit.model.frames import ABSENT, ALL, Findings
from sennit.model.layout import Layout, folders_above, within
from sennit.model.records import EPOCH, Attempt, Entry, Recipe, Spec
from sennit.model.sites import LOCAL, site_of
from sennit.model.states import GROUPS, TASKS, State
from sennit.model.units import format_size, plural, some
from sennit.system import content


class View(dict[str, Any]):
    """A dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def attempts_of(entry: Entry) -> list[Attempt]:
    """The attempts that really started, the running one included."""
    running = [entry.live] if entry.live and entry.live.began else []
    return running if running and success(entry) else [*entry.attempts, *running]


def state_of(attempt: Attempt) -> State:
    """As its task's state would be, were this its last attempt."""
    if not (ended := attempt.ended):
        return "running" if attempt.began else "queued"
    return "done" if ended.succeeded else "stopped" if ended.stopped else "failed"


def only_tasks(entries: Iterable[Entry]) -> list[Entry]:
    return [it for it in entries if it.spec.kind in TASKS and not it.shelved]


def tasks(history: History, pattern: str | None, state: str | None) -> list[View]:
    entries = history.entries.values() if pattern is None else _at_or_under(history, pattern)
    return [task(history, it) for it in only_tasks(entries) if state in (None, it.state)]


def _at_or_under(history: History, pattern: str) -> list[Entry]:
    try:
        tops = [it.path for it in lineage.select(history.entries, pattern)]
    except UsageError:  # a name may hold a slash, and then no node has the part before it
        tops = [path for path in history.entries if within(path, pattern.rstrip("/"))]
        if not tops:
            raise
    return lineage.subtrees(history.entries, tops)


def task(history: History, entry: Entry) -> View:
    attempts = attempts_of(entry)
    last = attempts[-1] if attempts else None
    latest = entry.live or last
    ended = (
        last.ended
        if last and entry.state in ("done", "failed", "stopped") and not entry.cause
        else None
    )
    return View(
        path=entry.path,
        state=entry.state,
        attempts=len(attempts),
        exit_code=ended and ended.exit_code,
        cause=entry.cause or (ended and ended.cause),
        host=host_of(history, last),
        job_id=(latest and latest.job) or None,
        seconds=ended and round(ended.seconds, 6),
    )


def host_of(history: History, attempt: Attempt | None) -> str | None:
    hired = history.workers.get(attempt.worker) if attempt else None
    return hired.process.host if hired else (attempt and attempt.host) or None


def one(history: History, pattern: str) -> Entry:
    found = lineage.select(history.entries, pattern)
    if len(found) > 1:
        raise UsageError(f"{pattern!r} matches {some([it.path for it in found], 5)}. Name one.")
    return found[0]


def command(entry: Entry, recipe: Recipe) -> str:
    if entry.spec.kind == "command":
        return recipe.what if isinstance(recipe.what, str) else shlex.join(recipe.what)
    keywords = (f"{name}={form}" for name, form in (recipe.props or {}).items())
    arguments = (it for it in recipe.arguments if it != recipe.what)  # a builtin lists itself
    return f"{recipe.what}({', '.join([*arguments, *keywords])})"


def describe(history: History, entry: Entry, run_state: str) -> View:
    spec, attempts = entry.spec, attempts_of(entry)
    last = attempts[-1] if attempts else None
    made = last and (last.original or last)  # what a kept result really came from
    recipe = made.recipe if made and made.recipe and entry.state == "done" else spec.recipe
    began = history.passes.get(last.ticket // EPOCH) if last else history.latest_pass
    params = {**(began.params if began else {}), **(entry.pins or {})}
    latest = entry.live or last
    each = [_attempt(history, spec, attempts[: n + 1]) for n in range(len(attempts))]
    view, view_of_last = task(history, entry), each[-1] if each else View()
    view.update(
        kind=spec.kind,
        command=command(entry, recipe),
        cwd=recipe.cwd or ".",
        container=recipe.container or None,
        reason=(latest.reason or NOT_RUN) if latest else None,
        kept=bool(last and last.kept),
        why=why(history, entry, run_state),
        after=sorted(set(_through_joins(history, lineage.predecessors(spec)))),
        asked=View(cpus=spec.cpus, memory=list(spec.memory), time=list(spec.time)),
        history=each,
        seed=entry.seed or None,
        stages=view_of_last.get("stages", []),
        fields=view_of_last.get("fields", {}),
        env=sorted(recipe.env or ()),
        parameters={name: param.text for name, param in params.items()},
        code=View(
            workflow=began and began.workflow,
            version=began and began.version,
            parts=history.code.get(recipe.code, {}),
            scripts=(made and made.scripts) or {},
        ),
        inputs=dict.fromkeys(spec.inputs)
        | (made.inputs or {} if made and spec.kind != "watch" else {}),
        outputs=dict.fromkeys(spec.outputs) | ((last and last.outputs) or {}),
    )
    if spec.kind == "flow":
        inside = [
            it.state
            for it in lineage.subtrees(history.entries, [entry.path])
            if it.spec.kind in TASKS
        ]
        view["counts"] = {state: inside.count(state) for state in dict.fromkeys(inside)}
    return view


def show(history: History, layout: Layout, path: str, run_state: str) -> View:
    if path not in history.entries:
        for file in (layout.relative(path), layout.relative(os.path.abspath(path))):
            if file in history.placed and (made := _provenance(history, layout, file, run_state)):
                return made
    try:
        return describe(history, one(history, path), run_state)
    except UsageError:
        if os.path.exists(layout.on_disk(path)):
            raise UsageError(f"No finished task has {path} among its declared outputs.") from None
        raise


def _provenance(history: History, layout: Layout, file: str, run_state: str) -> View | None:
    """The task that made a file: the version on disk if it can be told, or else the last."""
    found = content.current(layout.on_disk(file), history.hashes.get(file)).digest
    made = [
        (last.outputs[file] == found, last.stamp, entry)
        for entry in history.entries.values()
        if (last := success(entry)) and last.outputs and file in last.outputs
    ]
    if not made:
        return None
    matches, _, entry = max(made, key=lambda it: it[:2])
    status = "as written" if matches else "gone" if found == ABSENT else "altered"
    return View(file=file, file_status=status, **describe(history, entry, run_state))


def _attempt(history: History, spec: Spec, so_far: list[Attempt]) -> View:
    *earlier, attempt = so_far
    ended, causes = attempt.ended, retries.failures(earlier if attempt.purpose == "retry" else ())
    found = (ended and ended.findings) or Findings()
    return View(
        began=attempt.began or None,
        host=host_of(history, attempt),
        site=site_of(attempt.worker),
        job_id=attempt.job or None,
        seconds=ended and ended.seconds,
        cpu_seconds=ended and ended.cpu,
        peak_memory=ended and ended.memory,
        memory_asked=retries.granted(spec.memory, causes["memory"]) or None,
        exit_code=ended and ended.exit_code,
        cause=ended and ended.cause,
        message=ended.message if ended else "",
        gpus=list(ended.cards) if ended else [],
        cpu_form=(ended and ended.why_cpu) or None,
        excused=attempt.excused,
        stages=found.stages,
        fields=found.fields,
        scan=View(verdict=found.verdict, rule=found.rule, line=found.line)
        if found.verdict
        else None,
        transfer_seconds=(ended and ended.transfer) or None,
    )


def _through_joins(history: History, paths: tuple[str, ...]) -> list[str]:
    found, pending, seen = [], list(paths), set(paths)
    while pending:
        entry = history.entries.get(pending.pop())
        if entry and entry.spec.kind == "join":
            pending += set(entry.spec.after) - seen
            seen.update(entry.spec.after)
        elif entry:
            found.append(entry.path)
    return found


def why(history: History, entry: Entry, run_state: str) -> str | None:
    """Why it is in its state, for all but a running or successful node."""
    entries, last = history.entries, outcome(entry)
    before = [entries[path] for path in _through_joins(history, lineage.predecessors(entry.spec))]
    unfinished = [
        f"{it.path} ({it.state})" for it in before if it.state != "done" and not it.caught
    ]
    if entry.state in ("done", "running"):
        return None
    if (live := entry.live) and (site := site_of(live.worker)) != LOCAL:
        if live.pilot:
            return f"it waits for room on {live.host}, in the pilot {live.job}"
        if not live.job:
            return f"it waits to be submitted to {site}, or for room in a pilot there"
        return f"its job {live.job} {entry.note or 'waits in the queue'} (on {site})"
    if entry.note:
        return entry.note
    if entry.state in ("failed", "stopped"):
        if entry.spec.kind in GROUPS:
            return "something in it did not finish"
        caught = "; its flow caught that and went on" if entry.caught else ""
        return last.ended.message + caught if last and last.ended else "it was cancelled"
    if unfinished:
        return f"it {'needs' if entry.state == 'blocked' else 'waits for'} {some(unfinished, 5)}"
    if run_state != "running":
        return (
            "the run is paused"
            if run_state == "paused"
            else "the run has no engine; `sennit run` goes on"
        )
    return (
        _why_queued(history, entry)
        if entry.state == "queued"
        else "its flow has not reached it yet"
    )


def _why_queued(history: History, entry: Entry) -> str:
    spec, entries = entry.spec, history.entries
    out = [entries[it.path] for it in history.live.values() if it.path in entries]
    for path in folders_above(entry.path) if not entry.live else ():
        limit = entries[path].spec.limit if path in entries else 0
        if limit and sum(path in folders_above(it.path) for it in out) >= limit:
            return f"the flow {path} is at its limit of {plural(limit, 'task')} at once"
    used = sum(it.spec.cores for it in out if it.state == "running" and it.live and not it.live.job)
    began = history.latest_pass
    if not entry.live and began and (site := spec.site or began.site) != LOCAL:
        return f"it waits its turn to be submitted to {site}, within max_queued and max_running"
    memory = f" and {format_size(spec.memory[0])} of memory" if spec.memory else ""
    in_use = f"{used} of {began and began.cpus} cpus are in use"
    cards = {0: "", ALL: "all the GPUs, "}.get(spec.gpus, f"{plural(spec.gpus, 'free GPU')}, ")
    return f"it waits for {cards}{plural(spec.cores, 'cpu')}{memory}; {in_use}"


def graph(history: History) -> View:
    """Nodes and edges. A join stands for all that a flow had awaited at some point."""
    entries = {path: it for path, it in history.entries.items() if path and not it.shelved}
    nodes = [
        View(path=path, kind=it.spec.kind, state=it.state, parent=it.spec.parent)
        for path, it in entries.items()
    ]
    edges = [
        (before, path)
        for path, entry in entries.items()
        for before in dict.fromkeys(lineage.predecessors(entry.spec))
        if before in entries and not _is_inherited(history, entry.spec, before)
    ]
    return View(nodes=nodes, edges=edges)


def _is_inherited(history: History, spec: Spec, before: str) -> bool:
    """What a flow follows, all in it follows too. One edge to the flow says that."""
    flow = history.entries.get(spec.parent)
    return bool(flow and before == spec.follows and before in lineage.predecessors(flow.spec))
