"""The folder of one submission: its script, the environment, and an order for each job."""

import re
import shlex
import sys
from collections.abc import Sequence

from sennit.model.frames import Start, encode_lines
from sennit.model.layout import Layout
from sennit.model.sites import SiteSettings
from sennit.sites.schedulers.base import Scheduler
from sennit.sites.schedulers.calling import cleaned_environment
from sennit.system import files
from sennit.system.slot import NEWS
from sennit.system.spawning import worker_command

SCRIPT = "job.sh"
_FUNCTION = re.compile(r"BASH_FUNC_([\w-]+)%%")


def write(
    layout: Layout, token: str, site: SiteSettings, scheduler: Scheduler, orders: Sequence[Start]
) -> str:
    """Returns the folder. Only the user may read these files: any of them may hold a secret."""
    folder = layout.at("jobs", token)
    files.make_folder(folder)
    files.make_folder(layout.at("jobs", NEWS))
    script = _script(layout, token, site, scheduler)
    files.replace(f"{folder}/orders", encode_lines(orders), 0o600)
    files.replace(f"{folder}/environment", _environment().encode(errors="surrogateescape"), 0o600)
    files.replace(f"{folder}/{SCRIPT}", script.encode(errors="surrogateescape"), 0o700)
    return folder


def _environment() -> str:
    """It travels in a file, because schedulers pass it on in different ways, or mangle it."""
    lines = []
    for name, value in cleaned_environment().items():
        if name.isascii() and name.isidentifier():
            lines.append(f"export {name}={shlex.quote(value)}")
        elif function := _FUNCTION.fullmatch(name):
            lines.append(f"eval {shlex.quote(f'{function[1]} {value}')}; export -f {function[1]}")
    return "\n".join([*lines, ""])


def _script(layout: Layout, token: str, site: SiteSettings, scheduler: Scheduler) -> str:
    worker = worker_command(site.python or sys.executable, "batch", *layout, token)
    # `module` is often a function that only a login shell has.
    login = f'shopt -q login_shell || exec bash -l "$PWD/{SCRIPT}"' if site.setup else ""
    setup = "\n".join(
        f"eval {shlex.quote(line)} || sennit_fail $? {number}"
        for number, line in enumerate(site.setup, 1)
    )
    return f"""#!/bin/bash
sennit_folder={shlex.quote(layout.at("jobs", token))}
sennit_index="{scheduler.job_index}"
sennit_job="{scheduler.job_id}"
sennit_host="{scheduler.job_host}"
cd "$sennit_folder" || exit
exec </dev/null >>"$sennit_index.log" 2>&1
{login}
sennit_fail() {{
    echo "$1 $2" >"$sennit_folder/$sennit_index.failed"
    : >"$sennit_folder/../{NEWS}/{token}.$sennit_index"
    exit 1
}}
. "$sennit_folder/environment"
cd {shlex.quote(layout.root)}
{setup}
shopt -s execfail
set +e
exec {shlex.join(worker)} "$sennit_index" "$sennit_job" "$sennit_host" {site.file_wait}
sennit_fail $? 0
"""
