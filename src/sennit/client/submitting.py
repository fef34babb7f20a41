"""`submit`: putting the engine itself in a batch job."""

import os
import pickle
import sys
import time
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from sennit import formats
from sennit.client import starting
from sennit.client.observers import warn
from sennit.client.run import Run
from sennit.client.submitted import Chain, Submitted
from sennit.engine import preview, supervisor
from sennit.engine.ownership import own
from sennit.flow.sources import Sources
from sennit.flow.workflow import Workflow
from sennit.formats import checks, text
from sennit.model.errors import SennitError, UsageError
from sennit.model.launch import Launch
from sennit.model.layout import SUBMITTED
from sennit.model.sites import ALLOCATION, LOCAL, SiteSettings
from sennit.sites import choosing, schedulers, script
from sennit.sites.submitting import new_token
from sennit.system import files


class Errand(NamedTuple):
    """All that a job needs to run the workflow as it was when it was submitted."""

    source: str
    launch: Launch
    texts: dict[str, bytes]
    search_path: list[str]


def submit(source: formats.Source, launch: Launch, shape: dict[str, Any]) -> Run:
    if callable(source):
        raise UsageError("Only a workflow in a file can be submitted. Pass FILE or FILE:flow.")
    if launch.site == LOCAL:
        raise UsageError("Name the scheduler or site to submit to, as in --site slurm.")
    layout, search_path = launch.layout, list(sys.path)
    with starting.loaded(source, launch) as workflow:
        site = _shaped(choosing.find(launch.site, launch.sites), shape)
        launch = replace(launch, site=LOCAL, jobs=None)
        there = replace(launch, sites=launch.sites | {ALLOCATION: replace(site, name=ALLOCATION)})
        supervisor.in_thread(lambda: preview.preview(there, workflow))  # to find bad input now
        errand = Errand(":".join(formats.split(source)), launch, _code_of(workflow), search_path)
    if earlier := Chain.of(layout):
        earlier.make_way()
    chain, record = Chain(layout, token := new_token()), Submitted(token, site, 0)
    with own(layout, warn) as owner:
        files.remove_trees([layout.at(SUBMITTED)])
        module = ["client.renewing", *layout, token]
        script.write_script(
            chain.folder, os.getcwd(), site, schedulers.load(site.scheduler), module
        )
        files.replace(f"{chain.folder}/errand", pickle.dumps(errand), 0o600)
        chain.write(record)
        owner.publish(owner.history.finished.state if owner.history.finished else "stopped")
    try:
        chain.send(record, time.time() + site.timeout)
    except SennitError as error:
        chain.write(replace(record, ending=("failed", str(error))))
        raise
    return Run(layout)


def _shaped(site: SiteSettings, given: dict[str, Any]) -> SiteSettings:
    shape = {name: it for name, it in asdict(site.pilot).items() if it} if site.pilot else {}
    shape |= {name: it for name, it in given.items() if it is not None}
    if not {"cpus", "time"} <= shape.keys():
        raise UsageError(
            "Say how large each allocation is: pass --cpus and --time, or give the site "
            f'{site.name} a line such as pilot = {{ nodes = 2, cpus = 64, time = "2h" }}.'
        )
    try:
        return replace(site, pilot=checks.parse_pilot(shape))
    except ValueError as wanted:
        raise UsageError(f"The allocation must be {wanted}.") from None


def _code_of(workflow: Workflow) -> dict[str, bytes]:
    """With the modules that functions import only when they are called."""
    if not workflow.file.lower().endswith(".py"):
        return {workflow.file: text.read(workflow.file).encode()}
    sources, pending = Sources(workflow.sources), list(workflow.sources.texts)
    seen = set(pending)
    while pending:
        new = set(sources.of(pending.pop()).imported_files(sys.path)) - seen
        seen |= new
        pending += new
    return workflow.sources.texts
