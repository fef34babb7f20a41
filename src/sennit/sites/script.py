"""The folder of one submission: its script, the environment, and an order for each job."""

import os
import shlex
import sys
from collections.abc import Sequence

from sennit.model.frames import Start, encode_lines
from sennit.model.layout import Layout
from sennit.model.sites import SiteSettings
from sennit.sites.schedulers.base import Scheduler
from sennit.system import environment, files
from sennit.system.slot import NEWS
from sennit.system.spawning import WORKER_VARIABLE, module_command

SCRIPT = "job.sh"


def write(
    layout: Layout, token: str, site: SiteSettings, scheduler: Scheduler, orders: Sequence[Start]
) -> str:
    """Returns the folder. Only the user may read these files: any of them may hold a secret."""
    folder = layout.at("jobs", token)
    files.make_folder(layout.at("jobs", NEWS))
    write_script(folder, layout.root, site, scheduler, ["worker.batch", *layout, token])
    files.replace(f"{folder}/orders", encode_lines(orders), 0o600)
    return folder


def write_script(
    folder: str, cwd: str, site: SiteSettings, scheduler: Scheduler, module: Sequence[str]
) -> None:
    """The module gets these arguments, and then INDEX JOB HOST FILE_WAIT."""
    files.make_folder(folder)
    script = _script(folder, cwd, site, scheduler, module)
    files.replace(f"{folder}/environment", environment.as_script(), 0o600)
    files.replace(f"{folder}/{SCRIPT}", script.encode(errors="surrogateescape"), 0o700)


def _script(
    folder: str, cwd: str, site: SiteSettings, scheduler: Scheduler, module: Sequence[str]
) -> str:
    worker, token = module_command(site.python or sys.executable, *module), os.path.basename(folder)
    # `module` is often a function that only a login shell has.
    login = f'shopt -q login_shell || exec bash -l "$PWD/{SCRIPT}"' if site.setup else ""
    setup = "\n".join(
        f"eval {shlex.quote(line)} || sennit_fail $? {number}"
        for number, line in enumerate(site.setup, 1)
    )
    return f"""#!/bin/bash
sennit_folder={shlex.quote(folder)}
sennit_index="{scheduler.job_index}"
sennit_job="{scheduler.job_id}"
sennit_host="{scheduler.job_host}"
cd "$sennit_folder" || exit
sennit_umask=$(umask); umask go-w
exec </dev/null >>"$sennit_index.log" 2>&1
umask "$sennit_umask"
{login}
sennit_fail() {{
    umask go-w
    echo "$1 $2 $sennit_host" >"$sennit_folder/$sennit_index.failed"
    touch "$sennit_folder/../{NEWS}/{token}.$sennit_index" 2>/dev/null
    exit 1
}}
. "$sennit_folder/environment"
cd {shlex.quote(cwd)}
{setup}
shopt -s execfail
set +e
export {WORKER_VARIABLE}="{token}/$sennit_index"
exec {shlex.join(worker)} "$sennit_index" "$sennit_job" "$sennit_host" {site.file_wait}
sennit_fail $? 0
"""
