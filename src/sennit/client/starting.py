"""Starting a run: in this process, in one of its own, or only as a plan."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import msgspec

from sennit import formats
from sennit.client.run import Folder, Run, layout_of, warn
from sennit.client.views import View
from sennit.core.history import History
from sennit.engine import supervisor
from sennit.engine.engine import Result
from sennit.flow.params import as_param
from sennit.flow.workflow import Workflow
from sennit.formats import settings
from sennit.model.errors import CostlyRerun, Stopped, TaskFailed, UsageError, suggest
from sennit.model.launch import Launch
from sennit.model.layout import Layout
from sennit.model.options import parse_options
from sennit.model.records import Param
from sennit.model.sites import LOCAL
from sennit.store.summary import Summary
from sennit.system import spawning

if TYPE_CHECKING:
    from sennit.engine.preview import Plan


class Options(TypedDict, total=False):
    """As the options of `sennit run`."""

    dir: Folder
    name: str | None
    params: Mapping[str, Any] | None
    jobs: int | None
    site: str | None
    retries: int
    paused: bool
    only: str | Iterable[str]
    until: str | Iterable[str]
    redo: bool
    keep: bool
    retry: bool  # as `sennit retry`


class Quiet:
    """An observer with nobody to ask. Failures are raised at the end, so it leaves them be."""

    def notice(self, text: str) -> None:
        warn(text)

    def failed(self, failure: TaskFailed) -> None:
        pass

    def progress(self, summary: Summary) -> None:
        pass

    def confirm(self, question: str) -> str:
        raise CostlyRerun(
            f"{question}\nNothing was discarded. Go ahead with --redo (redo=True in Python), or "
            "accept the old results with --keep (keep=True). "
            "What follows a new task cannot be kept."
        )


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
    switches = {it: bool(options.get(it)) for it in ("paused", "redo", "keep", "retry")}
    return msgspec.structs.replace(launch, **switches)


@contextlib.contextmanager
def loaded(source: formats.Source, launch: Launch) -> Iterator[Workflow]:
    with formats.load(source, launch.submitted) as workflow:
        if not launch.submitted:
            found = settings.read(workflow.file, launch.layout.root)
            launch.ask_above, launch.sites, launch.gpus = found
        if launch.site != LOCAL:
            from sennit.sites import choosing

            choosing.check_known(launch.site, launch.sites)
        if not launch.jobs and spawning.is_in_a_job() and spawning.TASK_VARIABLE not in os.environ:
            from sennit.sites import within

            if allocation := within.settings():
                launch.sites[allocation.name] = allocation
        yield workflow


def execute(source: formats.Source, launch: Launch, observer: supervisor.Observer) -> Result:
    if not launch.submitted and (chain := Run(launch.layout).chain()):
        chain.make_way()
    with loaded(source, launch) as workflow:
        return supervisor.supervise(launch, workflow, observer)


def run(workflow: formats.Source, /, **options: Unpack[Options]) -> Any:
    """Run or resume a flow or a workflow file, and return its result. Raises `TaskFailed`."""
    try:
        result = execute(workflow, make_launch(workflow, options), Quiet())
    except UsageError as error:  # its message has the place, and our frames would bury that
        raise error.with_traceback(None) from None
    if result.failure:
        raise result.failure.with_traceback(None)
    if result.interrupted:
        raise Stopped("The run was stopped. Run it again to go on.")
    return result.value


def start(workflow: formats.Source, /, **options: Unpack[Options]) -> Run:
    """As `run`, but in a process of its own, which outlives this one."""
    from sennit.client import detached

    return detached.start(workflow, make_launch(workflow, options))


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
    from sennit.client import submitting

    shape = {"nodes": nodes, "cpus": cpus, "time": time, "memory": memory}
    return submitting.submit(workflow, make_launch(workflow, options), shape)


def preview(source: formats.Source, launch: Launch) -> "Plan":
    from sennit.engine import preview

    with loaded(source, launch) as workflow:
        return supervisor.in_thread(lambda: preview.preview(launch, workflow))


def source_of(layout: Layout, history: History) -> str | None:
    """The workflow that the run last had, if it can be loaded again."""
    began = history.latest_pass
    if not began or not began.entry or not os.path.isfile(layout.on_disk(began.workflow)):
        return None
    return f"{layout.on_disk(began.workflow)}:{began.entry}"


def resume(run: Run, observer: supervisor.Observer | None = None, **changes: Any) -> Result:
    """With the workflow and the number of cores and the site that it last had."""
    if run.chain():
        raise UsageError(
            f"The run {run.name} was submitted, and would now run on this machine. "
            "Use `sennit submit` again, which reruns what failed."
        )
    history = run.history()
    source, began = source_of(run.layout, history), history.latest_pass
    if not source or not began:
        raise UsageError(
            f"The workflow of the run {run.name} is not in a file that can be loaded again. "
            "Run it as before, and pass retry=True."
        )
    launch = msgspec.structs.replace(
        Launch(run.layout, jobs=began.cpus, site=began.site),
        **{k: v for k, v in changes.items() if v},
    )
    return execute(source, launch, observer or Quiet())
