"""`doctor`: trying a site with a real, tiny job."""

import asyncio
import contextlib
import importlib.util
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

lazy from mpi4py import MPI

from sennit import formats
from sennit.client.naming import Folder, root_of
from sennit.client.observers import Quiet, warn
from sennit.client.run import Run
from sennit.client.views import View
from sennit.engine import supervisor
from sennit.flow.node import Node
from sennit.formats import settings
from sennit.model.errors import SennitError, TaskFailed
from sennit.model.launch import Launch
from sennit.model.layout import Layout
from sennit.model.sites import LOCAL, SiteSettings
from sennit.model.units import format_duration
from sennit.sites import choosing, schedulers
from sennit.sites.schedulers.base import NoAnswer
from sennit.sites.schedulers.calling import Caller
from sennit.system import files, trust

_CURES = {
    "exit": "Correct the site's `setup`, `python` or `launcher` in sennit.toml.",
    "lost": "The usual cause is that the nodes cannot write in {root}, or cannot run {python}. "
    "Use a --dir and a Python that are on a shared file system, or set `python` for the site.",
    "missing-output": "Use a --dir on a file system that the nodes share.",
}


def examine(dir: Folder, name: str, patience: float, say: Callable[[str], None]) -> None:
    """Says what works, step by step. Raises at the first thing that does not, with its cure."""
    root = root_of(dir)
    found = settings.Settings(os.path.join(os.getcwd(), "workflow"), root)
    # Each part is checked only when it is read.
    _ = found.ask_above, found.hosts, found.gpus, found.notify, found.catalogs, found.paths()
    sites = found.sites
    site = None if name == LOCAL else choosing.find(name, sites)
    say("The settings are valid.")
    if site:
        _ask(site)
        say(f"{site.scheduler} answers.")
    files.make_folder(root)
    trust.check_folder(root)

    def attempt(probe: Callable[[], Any], **options: Any) -> tuple[Any, View]:
        layout = Layout(tempfile.mkdtemp(prefix="sennit-doctor-", dir=root), "doctor")
        try:
            launch = Launch(layout, jobs=options.get("mpi"), site=name, sites=sites)
            return _try_a_task(launch, probe, options, patience, root), Run(layout).tasks()[0]
        finally:
            shutil.rmtree(layout.root, ignore_errors=True)

    began = time.monotonic()
    (python, has_mpi4py, has_mpiexec), task = attempt(_probe, outputs="probe.txt")
    job = f" as job {task.job_id}" if task.job_id else ""
    took = format_duration(time.monotonic() - began)
    say(f"A task ran{job} on {task.host}, in Python {python}. It took {took} in all.")
    say(f"Its output and its result came back through {root}.")
    shape = site and site.pilot
    room = min(shape.cpus + 1, shape.cpus * shape.nodes) if shape and shape.nodes > 1 else 2
    if (has_mpiexec or (site and site.launcher)) and not (shape and shape.cpus * shape.nodes < 2):
        if has_mpi4py:
            ranks, _ = attempt(_mpi_probe, mpi=room)
            say(f"{len(ranks)} MPI ranks formed one world, with {ranks[0]}.")
        else:
            warn("MPI was not tried. For that, install mpi4py where the tasks run.")


def _ask(site: SiteSettings) -> None:
    try:
        schedulers.load(site.scheduler).poll([], Caller(site.timeout))
    except NoAnswer as error:
        raise SennitError(
            f"{site.scheduler} does not answer: {error}\n"
            "Check that its own programs work from this shell, or ask the administrators."
        ) from None


def _probe() -> tuple[str, bool, bool]:
    with open("probe.txt", "w") as file:
        file.write("written by sennit doctor\n")
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    has_mpiexec = any(shutil.which(it, path=path) for it in ("mpiexec", "mpirun"))
    return sys.version.split()[0], bool(importlib.util.find_spec("mpi4py")), has_mpiexec


def _mpi_probe() -> str:
    """Ranks that are not of one world fail before they get here."""
    return str(MPI.get_vendor()[0])


def _try_a_task(
    launch: Launch, work: Callable[[], Any], options: dict[str, Any], patience: float, root: str
) -> Any:
    site, waiting = launch.sites.get(launch.site), list[str]()
    seconds = min(120, site.pilot.time / 2) if site and site.pilot else 120

    async def main(node: Node) -> object:
        probe = node.add(work, name="probe", time=seconds, **options)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                return await probe
        waiting.append(Run(launch.layout).show("probe").why or "it is still running")
        probe.cancel()
        return None

    with formats.load(main) as workflow:
        result = supervisor.supervise(launch, workflow, Quiet())
    if result.interrupted:
        raise KeyboardInterrupt
    if waiting:
        raise SennitError(
            f"The job had not finished after {format_duration(patience)}, and was cancelled: "
            f"{waiting[0]}.\nChoose another queue, or wait longer with --timeout."
        )
    if result.failure:
        raise SennitError(_explain(result.failure, site, root))
    return result.value


def _explain(failure: TaskFailed, site: SiteSettings | None, root: str) -> str:
    python = (site and site.python) or sys.executable
    cure = _CURES.get(failure.cause or "", "").format(root=root, python=python)
    lines = [f"The job failed: {failure.message}", *failure.notes, cure]
    return "\n".join(filter(None, lines))
