"""Starting a run: in this process, in one of its own, or only as a plan."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict, Unpack

import msgspec

from sennit import formats
from sennit.client.finding import last_host
from sennit.client.naming import Folder, layout_of
from sennit.client.observers import Quiet, warn
from sennit.client.run import Run
from sennit.client.views import View
from sennit.core.history import History
from sennit.engine import keeping, supervisor
from sennit.engine.engine import Result
from sennit.flow.params import as_param
from sennit.flow.workflow import Workflow
from sennit.formats import settings
from sennit.model.errors import Stopped, UsageError, suggest
from sennit.model.launch import LARGEST_SEED, Launch
from sennit.model.layout import Layout, within
from sennit.model.options import parse_options
from sennit.model.records import Param
from sennit.model.sites import LOCAL
from sennit.system import places, spawning, trust
lazy from sennit.client import detached, submitting
lazy from sennit.client.remote import launching
lazy from sennit.engine.preview import Plan
lazy from sennit.engine.preview import preview as rehearse
lazy from sennit.sites import choosing
lazy from sennit.sites.within import settings as allocation_here


class Options(TypedDict, total=False):
    """As the options of `sennit run`."""

    dir: Folder
    name: str | None
    params: Mapping[str, Any] | None
    jobs: int | None
    site: str | None
    on: str | None
    send: Folder | Iterable[Folder]
    retries: int
    seeds: str | tuple[int, int] | None
    paused: bool
    only: str | Iterable[str]
    until: str | Iterable[str]
    redo: bool
    keep: bool
    retry: bool  # as `sennit retry`


def as_params(given: Mapping[str, Any]) -> dict[str, Param]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise UsageError(f"params takes a dict of names and values, not {given!r:.80}.")
    params = {
        name: value if isinstance(value, Param) else as_param(value)
        for name, value in given.items()
    }
    for name, param in params.items():
        if param.pickled is None and param is not given[name]:
            raise UsageError(
                f"The parameter {name} cannot be pickled to be remembered. Pass plain data."
            )
    return params


def make_launch(source: formats.Source, options: Options) -> Launch:
    for name in sorted(options.keys() - Options.__annotations__.keys()):
        near = suggest(name, Options.__annotations__)
        raise UsageError(f"Unknown option {name!r}.{near} A workflow's own go in params={{...}}.")
    jobs = options.get("jobs")
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise UsageError(f"The number of cores (-j, jobs=) must be 1 or more, not {jobs!r}.")
    checked = parse_options({"site": options.get("site"), "retries": options.get("retries") or 0})
    only, until = (
        (given,) if isinstance(given, str) else tuple(given)
        for given in (options.get("only") or (), options.get("until") or ())
    )
    layout = layout_of(options.get("dir", "."), options.get("name") or formats.default_name(source))
    launch = Launch(
        layout,
        as_params(options.get("params") or {}),
        jobs,
        checked["retries"],
        only=only,
        until=until,
        site=checked.get("site", LOCAL),
    )
    launch.on, sends = options.get("on") or last_host(layout), options.get("send") or ()
    launch.on = "" if launch.on == LOCAL else launch.on
    sends = [sends] if isinstance(sends, str | os.PathLike) else sends
    launch.send = tuple(_resolved(it, layout.root) for it in sends)
    if not isinstance(launch.on, str):
        raise UsageError(f"`on` takes the name of a host, not {launch.on!r:.80}.")
    if launch.send and not launch.on:
        raise UsageError("--send is for a run on another machine. Name it with --on HOST.")
    launch.seeds = _seed_range(options.get("seeds"))
    switches = {it: bool(options.get(it)) for it in ("paused", "redo", "keep", "retry")}
    return msgspec.structs.replace(launch, **switches)


def _seed_range(given: str | tuple[int, int] | None) -> tuple[int, int] | None:
    if given is None:
        return None
    with contextlib.suppress(ValueError, TypeError):
        first, last = map(int, given.split("-") if isinstance(given, str) else given)
        if 1 <= first <= last <= LARGEST_SEED:
            return first, last
    raise UsageError(f"--seeds takes FIRST-LAST, within 1-{LARGEST_SEED}, not {given!r:.80}.")


def _resolved(path: Folder, root: str) -> str:
    """As the run directory is, which may have been named through a link."""
    whole = os.path.abspath(os.path.expanduser(path))
    real = os.path.join(os.path.realpath(os.path.dirname(whole)), os.path.basename(whole))
    return root if os.path.realpath(whole) == root else real if within(real, root) else whole


def source_of(layout: Layout, history: History) -> str | None:
    """The workflow that the run last had, if it can be loaded again."""
    if not (began := history.latest_pass) or not began.entry:
        return None
    file = layout.on_disk(began.workflow)
    is_there = os.path.isfile(file) or file in keeping.texts(layout, history)
    return f"{file}:{began.entry}" if is_there else None


def _kept(source: formats.Source, layout: Layout) -> dict[str, bytes]:
    file = "" if callable(source) else formats.file_of(source)
    if not file or os.path.exists(file) or not trust.check_state(*layout):
        return {}
    if file in (texts := keeping.texts(layout, Run(layout).history())):
        warn(f"{layout.relative(file)} is gone, so this goes by the copy that the run has kept.")
    return texts


@contextlib.contextmanager
def loaded(source: formats.Source, launch: Launch) -> Iterator[Workflow]:
    root, client = launch.layout.root, launch.client
    trust.check_state(*launch.layout)
    if not launch.submitted:
        found = settings.Settings(formats.file_of(source), root, launch.agent and launch.agent.dir)
        launch.ask_above, launch.sites, launch.gpus = found.ask_above, found.sites, found.gpus
        launch.scan, launch.notify, launch.catalogs = found.scan, found.notify, found.catalogs
        own = {name: settings.expanded(it) for name, it in client.paths.items()} if client else {}
        launch.paths = found.paths(is_on_host=bool(client)) | own
    with (
        places.using(places.Places(root, launch.paths, client)),
        formats.load(source, launch.submitted or _kept(source, launch.layout)) as workflow,
    ):
        if launch.site != LOCAL:
            choosing.check_known(launch.site, launch.sites)
        is_the_job = spawning.is_in_a_job() and spawning.TASK_VARIABLE not in os.environ
        if is_the_job and not launch.jobs and (allocation := allocation_here()):
            launch.sites[allocation.name] = allocation
        yield workflow


def execute(source: formats.Source, launch: Launch, observer: Quiet) -> Result:
    """Of a run on a host, the result's value is a function that fetches it."""
    if launch.on:
        return launching.execute(source, launch, observer)
    if not launch.submitted and (chain := Run(launch.layout).chain()):
        chain.make_way()
    with loaded(source, launch) as workflow:
        return supervisor.supervise(launch, workflow, observer)


def run(workflow: formats.Source, /, **options: Unpack[Options]) -> Any:
    """Run or resume a flow or a workflow file, and return its result. Raises `TaskFailed`."""
    try:
        launch = make_launch(workflow, options)
        result = execute(workflow, launch, Quiet())
    except UsageError as error:  # its message has the place, and our frames would bury that
        raise error.with_traceback(None) from None
    if result.failure:
        raise result.failure.with_traceback(None)
    if result.interrupted:
        raise Stopped("The run was stopped. Run it again to go on.")
    return result.value() if launch.on else result.value


def start(workflow: formats.Source, /, **options: Unpack[Options]) -> Run:
    """As `run`, but in a process of its own, which outlives this one."""
    return detach(workflow, make_launch(workflow, options), Quiet())


def detach(source: formats.Source, launch: Launch, observer: Quiet) -> Run:
    launch.is_detached = True
    if launch.on:
        return launching.start(source, launch, observer)
    return detached.start(source, launch)


def plan(workflow: formats.Source, /, **options: Unpack[Options]) -> list[View]:
    """What `run` would run, and why. Nothing is changed."""
    tasks = preview(workflow, make_launch(workflow, options)).tasks
    return [View(msgspec.structs.asdict(task)) for task in tasks]


def submit(
    workflow: formats.Source,
    /,
    *,
    nodes: int | None = None,
    cpus: int | None = None,
    time: float | str | None = None,
    memory: int | str | None = None,
    **options: Unpack[Options],
) -> Run:
    """Run a workflow file in batch allocations that renew themselves until it ends."""
    shape = {"nodes": nodes, "cpus": cpus, "time": time, "memory": memory}
    if (launch := make_launch(workflow, options)).on:
        return launching.submit(workflow, launch, shape, Quiet())
    return submitting.submit(workflow, launch, shape)


def preview(source: formats.Source, launch: Launch) -> Plan:
    if launch.on:
        return launching.preview(source, launch, Quiet())
    with loaded(source, launch) as workflow:
        return supervisor.in_thread(lambda: rehearse(launch, workflow))


def relaunch(run: Run, **changes: Any) -> tuple[str, Launch]:
    """With the workflow and the number of cores and the site that it last had."""
    source, jobs, site = run.last_start()
    launch = Launch(run.layout, jobs=jobs, site=site, on=run.host or "")
    given = {name: it for name, it in changes.items() if it or name == "retried"}
    return source, msgspec.structs.replace(launch, **given)
