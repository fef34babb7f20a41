"""IBM Spectrum LSF, from 10.1 fix pack 2.

    [sites.cluster]
    scheduler = "lsf"
    queue = "normal"
    account = "physics"                 # a project
    native = ["-G", "our_group"]        # flags of bsub
    memory_flags = "-M {mb_per_cpu}MB -R rusage[mem={mb_per_cpu}MB]"   # where it counts per slot

Why a job was killed is known for as long as `bjobs -a` lists it, which by default is an hour.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from sennit.model.states import Cause
from sennit.sites.schedulers import translating
from sennit.sites.schedulers.base import Call, Job, NoAnswer, Request

_COMPLAINTS = translating.Complaints(
    unsure=r"time ?out|timed out|Failed in an LSF library call|XDR|Connection reset|End of file"
    r"|internal error|protocol error",
    down=r"Cannot connect|not responding|(LSF|LIM) is down|Connection refused|cannot be contacted",
    too_many=r"array index too large",
    full=r"Pending job.* threshold|Queue has been closed|reached its job limit"
    r"|No job Id can be used|cannot fork|try again later",
    refused=r"Job not submitted|^bsub: |^Usage",
    gone=r"already finished|No matching job found|is not found|Operation is in progress",
)
_OUT_OF_REACH = ("UNKWN", "ZOMBI")  # the job may well be running still
# Versions differ in whether they give the keyword, the sentence, or both.
_CAUSES: dict[Cause, str] = {
    "timeout": r"TERM_(RUNLIMIT|CPULIMIT|DEADLINE)|run time limit|CPU usage limit|deadline",
    "memory": r"TERM_(MEMLIMIT|SWAP)|(memory|swap) usage limit",
    "preempted": r"TERM_(PREEMPT|WINDOW|LOAD)|preemption|run window|load exceeds",
    "lost": r"TERM_(ZOMBIE|REMOVE_HUNG_JOB|PRE_EXEC_FAIL)|LSF is not available|hung|pre-exec",
}


class _Record(msgspec.Struct, rename="upper"):
    jobid: str = ""
    jobindex: int | str = 0
    stat: str = ""  # there is none for a job that was not found
    job_name: str = ""
    exit_reason: str = ""
    pend_reason: str = ""


class Lsf:
    programs: Sequence[str] = ("bsub", "bjobs", "bkill")
    largest_array = 1000  # the default MAX_JOB_ARRAY_SIZE
    # Without a unit, a size would be in whichever one the site has chosen.
    options: Mapping[str, str] = {
        "cpus_flags": "-n {cpus} -R span[hosts=1]",
        "gpu_flags": "-gpu num={gpus}:j_exclusive=yes",
        "mpi_flags": "-n {slots} -R span[block={cpus}]",
        "memory_flags": "-M {mb_total}MB -R rusage[mem={mb}MB]",
    }
    # LSB_JOBINDEX counts from 1, and outside an array it is 0.
    job_index = "$((LSB_JOBINDEX > 0 ? LSB_JOBINDEX - 1 : 0))"
    job_id = "$(id=${LSB_JOBID}[$LSB_JOBINDEX]; printf %s \"${id%'[0]'}\")"
    job_host = "$HOSTNAME"

    def submit(self, request: Request, call: Call) -> list[str]:
        # bsub keeps a copy of a script only if it comes on standard input.
        bsub = ["sh", "-c", 'exec bsub "$@" <"$0"', request.script]
        # At a limit on pending jobs, bsub would otherwise try again for ever.
        reply = call([*bsub, *self._flags(request), *request.native], env={"LSB_NTRIES": "1"})
        if number := translating.only_match(r"^Job <(\d+)> is submitted", reply):
            return translating.array_ids(number, request, "{}[{}]", first=1)
        _COMPLAINTS.check_submission(reply, request)
        return translating.listed_ids(self.poll([], call), request, reply)

    def _flags(self, request: Request) -> Iterator[str]:
        yield from ("-J", request.token + (f"[1-{request.count}]" if request.count > 1 else ""))
        yield from ("-o", "/dev/null")  # without it, the output is sent by mail
        yield from translating.resource_flags(request, self.options)
        if request.seconds:
            yield from ("-W", "{}:{:02}".format(*divmod(translating.minutes(request.seconds), 60)))
        if request.queue:
            yield from ("-q", request.queue)
        if request.account:
            yield from ("-P", request.account)

    def poll(self, ids: Sequence[str], call: Call) -> list[Job]:
        fields = "jobid jobindex stat job_name exit_reason pend_reason"
        reply = call(["bjobs", "-a", "-json", "-o", fields])
        # The exit status tells nothing: a site chooses whether an empty list is an error.
        if start := re.search(r'\{\s*"COMMAND"', reply.stdout):
            try:
                # Not strict, because a reason can hold a raw line break.
                document, _ = json.JSONDecoder(strict=False).raw_decode(reply.stdout, start.start())
                records = msgspec.convert(document["RECORDS"], list[_Record])
                return [_job(record) for record in records if record.stat]
            except ValueError, KeyError, msgspec.ValidationError:
                pass
        elif re.search(r"^No (unfinished )?job found", f"{reply.stdout}\n{reply.stderr}", re.M):
            return []
        raise NoAnswer(f"bjobs gave no list of jobs: {reply.words[:200]}")

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        return []  # bhist and bacct search the whole site's logs, which is too heavy to ask for

    def cancel(self, ids: Sequence[str], call: Call) -> None:
        singles, arrays = translating.in_ranges(ids, "[")
        elements = [f"{number}[{','.join(ranges)}]" for number, ranges in arrays.items()]
        _COMPLAINTS.about_jobs(["bkill"], singles + elements, call)


def _job(record: _Record) -> Job:
    job = Job(record.jobid, "running", record.job_name)
    if index := int(record.jobindex or 0):  # an element is named "name[4]"
        job = Job(f"{job.id}[{index}]", "running", job.token.partition("[")[0], index - 1)
    word, waiting = record.stat, " ".join(record.pend_reason.split())
    if word in ("DONE", "EXIT", "POST_DONE", "POST_ERR"):
        reason = record.exit_reason or word
        causes = (cause for cause, pattern in _CAUSES.items() if re.search(pattern, reason))
        return job._replace(state="ended", reason=reason, cause=next(causes, None))
    if word == "PSUSP" or (word == "PEND" and "never satisfied" in waiting):
        return job._replace(state="stuck", reason=waiting or "suspended while pending")
    if word in ("PEND", "WAIT", "PROV"):
        return job._replace(state="queued", reason=waiting)
    return job._replace(reason=f"{word}: no word from its host") if word in _OUT_OF_REACH else job
