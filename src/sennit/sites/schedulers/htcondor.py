"""HTCondor, in a pool whose nodes share the run's file system.

    [sites.pool]
    scheduler = "htcondor"
    account = "group_physics"                   # an accounting_group
    native = ['requirements = OpSys == "LINUX"', "+JobFlavour = \\"workday\\""]

Each item of `native` is one line of the submit description. HTCondor has no queues.
"""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from sennit.model.states import Cause
from sennit.sites.schedulers import translating
from sennit.sites.schedulers.base import Call, Job, NoAnswer, Rejected, Request

_COMPLAINTS = translating.Complaints(
    unsure=r"Failed to commit job submission into the queue\.\s*\Z|timed out|condor_(read|write)",
    down=r"Failed to connect|Can't find address|Unable to locate",
    too_many=r"MAX_JOBS_PER_SUBMISSION",
    full=r"MAX_JOBS_(PER_OWNER|SUBMITTED)",
    refused=r"^ERROR|^Usage",
    gone=r"not found|already|Couldn't find",
)
_COLUMNS = "ClusterId ProcId JobStatus HoldReasonCode JobBatchName".split()
_REASONS = ["HoldReason", "RemoveReason", "LastRejMatchReason"]
_ROW = re.compile(
    rf"^[ \t]*(\d+)\t({translating.NUMBER})\t(\d+)\t(\w+)\t([^\t\n]*)\t(.*)$", re.MULTILINE
)
_HOLD_CAUSES: dict[str, Cause] = {"34": "memory", "46": "timeout", "47": "timeout"}
_HELD_ON_PURPOSE = ("1", "15")  # by condor_hold, or submitted on hold
_HELD_WHILE_SPOOLING = "16"
_RUN_TIME = "time() - JobCurrentStartDate"


class HTCondor:
    programs: Sequence[str] = ("condor_submit", "condor_q", "condor_rm")
    largest_array = 20_000  # the default MAX_JOBS_PER_SUBMISSION
    options: Mapping[str, str] = {}
    # HTCondor gives a job no variable with its id, so the submit description sets one.
    job_index = "${SENNIT_CONDOR_JOB#*.}"
    job_id = "$SENNIT_CONDOR_JOB"
    job_host = "$SENNIT_CONDOR_HOST"

    def submit(self, request: Request, call: Call) -> list[str]:
        if request.queue:
            raise Rejected(
                f"HTCondor has no queues, so {request.queue!r} is none. Remove `queue`, and choose "
                "machines with a `requirements = ...` line in `native`."
            )
        if request.nodes > 1:
            raise Rejected("An HTCondor job has one node. Remove `nodes`, and raise `max` instead.")
        lines = [*self._description(request), *request.native, f"queue {request.count}", ""]
        reply = call(["condor_submit", "-terse", "-"], stdin="\n".join(lines))
        _COMPLAINTS.check_submission(reply, request)
        if cluster := translating.only_match(rf"^(\d+)\.0 - \1\.{request.count - 1}$", reply):
            return [f"{cluster}.{index}" for index in range(request.count)]
        return translating.listed_ids(self.poll([], call), request, reply)

    def _description(self, request: Request) -> Iterator[str]:
        yield f"executable = {request.script}"
        yield f"batch_name = {request.token}"
        yield (
            'environment = "SENNIT_CONDOR_JOB=$(ClusterId).$(ProcId) '
            'SENNIT_CONDOR_HOST=$$(Machine)"'
        )
        # "NO" would match no machine in a pool that shares its disks without declaring it.
        yield "should_transfer_files = IF_NEEDED"
        yield "notification = never"
        yield f"request_cpus = {request.cpus * request.chunks}"
        if request.gpus:
            yield f"request_gpus = {request.gpus}"
        if request.memory:
            yield f"request_memory = {translating.megabytes(request.memory * request.chunks)}M"
        if request.seconds:  # allowed_execute_duration needs version 9.4, and leaves a held job
            yield f"periodic_remove = JobStatus == 2 && {_RUN_TIME} > {math.ceil(request.seconds)}"
        if request.account:
            yield f"accounting_group = {request.account}"
        if request.avoid:
            yield "requirements = " + " && ".join(f'Machine =!= "{it}"' for it in request.avoid)
        if request.near:
            yield f'rank = (Machine == "{request.near}")'

    def poll(self, ids: Sequence[str], call: Call) -> list[Job]:
        return _jobs(["condor_q", translating.user()], call)

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        found: dict[str, Job] = {}
        with contextlib.suppress(NoAnswer):
            for batch in translating.batches(sorted({id.partition(".")[0] for id in ids})):
                # It reads from the newest record back, through the whole history unless stopped.
                argv = ["condor_history", "-scanlimit", "50000", "-constraint"]
                jobs = _jobs([*argv, f"member(ClusterId, {{{','.join(batch)}}})"], call)
                found |= {job.id: job for job in reversed(jobs)}
        return [found[id] for id in ids if id in found]

    def cancel(self, ids: Sequence[str], call: Call) -> None:
        _COMPLAINTS.about_jobs(["condor_rm"], ids, call)


def _jobs(argv: list[str], call: Call) -> list[Job]:
    table = translating.output(call([*argv, "-af:t", *_COLUMNS, *_REASONS]))
    return [_job(*row) for row in _ROW.findall(table)]


def _job(cluster: str, process: str, status: str, code: str, name: str, reasons: str) -> Job:
    job = Job(f"{cluster}.{process}", "running", name, int(process))
    held, removed, unmatched = (
        "" if text == "undefined" else text.strip() for text in [*reasons.split("\t"), "", ""][:3]
    )
    if status in ("1", "10") or (status == "5" and code == _HELD_WHILE_SPOOLING):
        return job._replace(state="queued", reason=unmatched)
    if status == "5" and code in _HELD_ON_PURPOSE:
        return job._replace(state="stuck", reason=held)
    if status == "5":  # it stays until it is removed
        out_of_disk = code == "34" and "disk" in held.lower()  # that code is for any resource
        cause = "lost" if out_of_disk else _HOLD_CAUSES.get(code) or _named_cause(held) or "lost"
        return job._replace(state="broken", reason=held, cause=cause)
    if status == "3":
        return job._replace(state="ended", reason=removed, cause=_named_cause(removed))
    return job._replace(state="ended", reason="completed") if status == "4" else job


def _named_cause(reason: str) -> Cause | None:
    """A site's own policy has no code, only words. Its whole expression tells nothing."""
    if "PeriodicRemove" in reason and _RUN_TIME in reason:
        return "timeout"
    if "evaluated to" in reason:
        return None
    if re.search(r"memory", reason, re.IGNORECASE):
        return "memory"
    return "timeout" if re.search(r"(wall|run) ?time", reason, re.IGNORECASE) else None
