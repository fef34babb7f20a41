"""Any scheduler with a DRMAA 1 library. It needs the `drmaa` package (Sennit's extra of that name),
and the variable DRMAA_LIBRARY_PATH if the library is not where the system finds it.

DRMAA has no words for resources, so they go in the scheduler's own flags. The defaults are Grid
Engine's. Over Slurm it would be:

    [sites.cluster]
    scheduler = "drmaa"
    cpus_flags = "--cpus-per-task={cpus}"
    mpi_flags = "--ntasks={chunks} --cpus-per-task={cpus}"
    memory_flags = "--mem-per-cpu={mb_per_cpu}"
    time_flags = "--time={time}"
    queue_flags = "--partition={queue}"
    account_flags = "--account={account}"

Prefer the scheduler's own plug-in. DRMAA cannot list jobs, so it asks about each in turn, and it
cannot say why a job waits or why it was killed.
"""

import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from sennit.sites.schedulers import translating
from sennit.sites.schedulers.base import Busy, Call, Job, NoAnswer, Rejected, Request, TooMany
from sennit.sites.schedulers.sge import GridEngine

_REFUSALS = {"Busy": Busy, "Rejected": Rejected, "TooMany": TooMany}
# Grid Engine's library needs more thread-local storage than a running program can be given.
_ROOM_FOR_THE_LIBRARY = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=16384"}


class _Answer[T](msgspec.Struct):
    result: T | None = None
    kind: str = ""  # of the error
    error: str = ""


class Drmaa:
    programs: Sequence[str] = ()
    largest_array = 1000
    options: Mapping[str, str] = {
        **GridEngine.options,
        "time_flags": "-l h_rt={time}",
        "queue_flags": "-q {queue}",
        "account_flags": "-A {account}",
    }
    # DRMAA tells a job neither its id nor its index. Only Grid Engine is sent arrays.
    job_index = f"$(SGE_TASK_ID=${{SGE_TASK_ID:-1}}; echo {GridEngine.job_index})"
    job_id = f"${{SLURM_JOB_ID:-${{PBS_JOBID:-${{LSB_JOBID:-{GridEngine.job_id}}}}}}}"
    job_host = "$HOSTNAME"

    def submit(self, request: Request, call: Call) -> list[str]:
        wanted = {
            "time_flags": request.seconds,
            "queue_flags": request.queue,
            "account_flags": request.account,
        }
        flags = [
            flag
            for name in filter(wanted.get, wanted)
            for flag in translating.option_flags(request, self.options, name)
        ]
        native = shlex.join(
            [*translating.resource_flags(request, self.options), *flags, *request.native]
        )
        arguments = request.token, request.script, request.count, native
        answer = _ask(call, "submit", arguments, list[str])
        if answer.result is None:
            raise _REFUSALS.get(answer.kind, NoAnswer)(answer.error)
        if len(set(filter(None, answer.result))) != request.count:
            raise NoAnswer(f"DRMAA gave the ids {answer.result!r:.200} for {request.count} jobs")
        return list(answer.result)

    def poll(self, ids: Sequence[str], call: Call) -> list[Job]:
        if not ids:
            return []
        answer = _ask(call, "poll", ids, list[tuple[str, str]])
        if answer.result is None:
            raise NoAnswer(answer.error)
        return [_job(id, word) for id, word in answer.result]

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        return []  # only the session that submitted a job may wait for it

    def cancel(self, ids: Sequence[str], call: Call) -> None:
        if ids and (answer := _ask(call, "cancel", ids, Any)).kind:
            raise NoAnswer(answer.error)


def _ask(call: Call, action: str, arguments: Sequence[object], result: Any) -> _Answer[Any]:
    """A call into the library can neither be interrupted nor survived if it crashes, so each
    session is a process of its own."""
    argv = [sys.executable, "-P", "-m", f"{__name__}_session", action]
    reply = call(argv, stdin=json.dumps(list(arguments)), env=_ROOM_FOR_THE_LIBRARY)
    line = translating.only_match(r"^answer: (.*)$", reply)
    try:
        return msgspec.json.decode(line or "", type=_Answer[result])
    except msgspec.DecodeError:
        raise NoAnswer(reply.words) from None


def _job(id: str, word: str) -> Job:
    task = id.partition(".")[2]
    job = Job(id, "running", index=int(task) - 1 if re.fullmatch(translating.NUMBER, task) else 0)
    if word in ("done", "failed"):
        return job._replace(state="ended", reason=word)
    if word.endswith("on_hold"):
        return job._replace(state="stuck", reason=word.replace("_", " "))
    return job._replace(state="queued") if word == "queued_active" else job
