"""Slurm.

    [sites.cluster]
    scheduler = "slurm"
    queue = "main"                  # a partition
    native = ["--qos=long"]         # flags of sbatch
    memory_flags = ""               # where the site forbids --mem

Accounting is optional: `sacct` only explains jobs that `squeue` has forgotten. To use another
cluster, set SLURM_CLUSTERS, which every Slurm program reads.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from sennit.model.options import is_host_name
from sennit.model.states import Cause
from sennit.sites.schedulers import translating
from sennit.sites.schedulers.base import Call, Job, NoAnswer, Rejected, Request

_QUEUED = "PENDING CONFIGURING REQUEUED REQUEUE_FED EXPEDITING POWER_UP_NODE".split()
_HELD = ["REQUEUE_HOLD", "RESV_DEL_HOLD"]
_ENDED: dict[str, Cause | None] = {
    "COMPLETED": None,
    "FAILED": None,
    "CANCELLED": None,
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "OUT_OF_MEMORY": "memory",
    "OUT_OF_ME": "memory",  # cut to the width of a column
    "NODE_FAIL": "lost",
    "BOOT_FAIL": "lost",
    "PREEMPTED": "preempted",  # a job that is requeued instead goes back to PENDING
}
_WILL_NOT_CLEAR = re.compile(
    r"Partition(Time|Node)Limit|PartitionConfig|BadConstraints|DependencyNeverSatisfied|JobHeld"
    r"|Invalid(Account|QOS)|NotAllowed|(QOS|Assoc)Max\w*Per(Job|Node)|QOSMin|MaxMemPerLimit"
    r"|held.state|not.permitted"
)
_IN_PLAIN_WORDS = {
    "None": "",
    "PartitionConfig": "PartitionConfig (more time, CPUs or memory than the partition allows)",
}
_HELD_BY_A_FAULT = re.compile(r"failed.requeued.held|JobHoldMaxRequeue")
_ROW = re.compile(r"^ *(\d+)(?:_(\d+|\[[^]|]*\]?))?\|([A-Z_]++)([^|\n]*)\|([^|\n]*)\|(.*)$", re.M)
_COMPLAINTS = translating.Complaints(
    unsure=r"timed out|Zero Bytes|(send|receive|shutdown) failure|Connection reset"
    r"|Unexpected message|Communication connection failure",
    down=r"Unable to contact slurm controller|in standby mode|authentication error|Munge encode",
    too_many=r"Invalid job array specification",
    # "Job violates accounting/QOS policy" covers limits on the size of a job too. The line before
    # it names the limit.
    full=r"(Max|Grp)Submit|temporarily (unavailable|unable|disabled)|Unable to create job record"
    r"|partition not available|\A(?![\s\S]*error: (QOS|Assoc))[\s\S]*violates accounting/QOS",
    refused=r"^sbatch: (error|fatal|unrecognized|invalid|option)",
    gone=r"Invalid job id|already completing or completed",
)


class Slurm:
    programs: Sequence[str] = ("sbatch", "squeue", "scancel")
    largest_array = 1000  # the default MaxArraySize allows indices up to 1000
    options: Mapping[str, str] = {"memory_flags": "--mem={mb}M", "gpu_flags": "--gres=gpu:{gpus}"}
    job_index = "${SLURM_ARRAY_TASK_ID:-0}"
    job_id = "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
    job_host = "$SLURMD_NODENAME"

    def submit(self, request: Request, call: Call) -> list[str]:
        reply = call(["sbatch", *self._flags(request), *_excluding(request), request.script])
        _COMPLAINTS.check_submission(reply, request)
        # Among other lines a bare number could be anything, such as the hours that are left.
        alone = r"\A\s*(\d+)(?:;\S+)?\s*\Z"
        number = translating.only_match(alone, reply) or translating.only_match(
            r"^Submitted batch job (\d+)", reply
        )
        if not number:
            return translating.listed_ids(self.poll([], call), request, reply)
        return translating.array_ids(number, request, "{}_{}", first=0)

    def _flags(self, request: Request) -> Iterator[str]:
        if any(flag.startswith(("-M", "--clusters")) for flag in request.native):
            raise Rejected(
                "With --clusters in `native`, jobs would go where squeue does not look for them. "
                "Set the variable SLURM_CLUSTERS instead."
            )
        yield from ("--parsable", f"--job-name={request.token}")
        yield from ("--output=/dev/null", "--error=/dev/null")
        if request.ranks > 1:
            yield f"--ntasks={request.ranks}"
        else:
            yield from (f"--nodes={request.nodes}", "--ntasks-per-node=1")
        yield f"--cpus-per-task={request.cpus}"
        if request.count > 1:
            yield f"--array=0-{request.count - 1}"
        # sbatch refuses --mem beside --mem-per-cpu or --mem-per-gpu.
        if request.memory and not any(flag.startswith("--mem-per-") for flag in request.native):
            flags = translating.option_flags(request, self.options, "memory_flags")
            for flag in flags:  # --mem is for each node, which may get any number of the ranks
                is_shared = request.ranks > 1 and flag.startswith("--mem=")
                each = translating.megabytes(request.memory / request.cpus)
                yield f"--mem-per-cpu={each}M" if is_shared else flag
        if request.gpus:
            yield from translating.option_flags(request, self.options, "gpu_flags")
        if request.seconds:
            yield f"--time={translating.clock(translating.minutes(request.seconds) * 60)}"
        if request.queue:
            yield f"--partition={request.queue}"
        if request.account:
            yield f"--account={request.account}"
        if request.near:  # Slurm has no way to only prefer a node
            yield f"--nodelist={request.near}"

    def poll(self, ids: Sequence[str], call: Call) -> list[Job]:
        # --all includes hidden partitions. --me would need version 20.02.
        argv = ["squeue", f"--user={os.getuid()}", "--all", "--noheader", "--array", "--states=all"]
        reply = call([*argv, "--format=%i|%T|%r|%j|%N"], env={"SLURM_BITSTR_LEN": "0"})
        # Some versions report a lost connection and still exit with 0.
        if "slurm_load_jobs error" in reply.stderr:
            raise NoAnswer(reply.words)
        return list(_jobs(translating.output(reply)))

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        argv = ["sacct", "--noheader", "--allocations", "--parsable2"]
        argv.append("--format=JobID,State,ExitCode,JobName,NodeList")
        wanted = set(ids)
        found: dict[str, Job] = {}  # a later row replaces an older job under the same id
        with contextlib.suppress(NoAnswer):
            for batch in translating.batches(sorted({id.partition("_")[0] for id in ids})):
                reply = call([*argv, f"--jobs={','.join(batch)}"], env={"SLURM_BITSTR_LEN": "0"})
                found |= {job.id: job for job in _jobs(translating.output(reply))}
        return [job for job in found.values() if job.id in wanted and job.state == "ended"]

    def cancel(self, ids: Sequence[str], call: Call) -> None:
        # scancel asks the controller once for each argument, so elements go in ranges.
        singles, arrays = translating.in_ranges(ids, "_")
        elements = [f"{number}_[{','.join(ranges)}]" for number, ranges in arrays.items()]
        _COMPLAINTS.about_jobs(["scancel"], singles + elements, call)


def _excluding(request: Request) -> Sequence[str]:
    """The user's flags, and then nodes to avoid. Only the last --exclude counts, so it has both."""
    if not request.avoid:
        return request.native
    own = re.findall(r"(?:^| )(?:--exclude[= ]|-x ?)(\S+)", " ".join(request.native))
    own = own[-1:] or os.environ.get("SBATCH_EXCLUDE", "").split()
    return [*request.native, f"--exclude={','.join([*own, *request.avoid])}"]


def _jobs(table: str) -> Iterator[Job]:
    """Banners and job steps such as `77.batch` match no row."""
    for number, indices, word, suffix, detail, rest in _ROW.findall(table):
        name, nodes = rest.rsplit("|", 1) if "|" in rest else (rest, "")
        # For some seconds, sacct calls a new job "allocation".
        token = "" if name.strip() == "allocation" else name.strip()
        job = _judge(
            Job(number, "running", token, host=nodes if is_host_name(nodes) else ""),
            word,
            suffix,
            detail,
        )
        if not indices:
            yield job
        # Elements that never started share one row, such as `77_[3-9,12%2]`.
        for index in translating.expand(indices.partition("%")[0]):
            yield job._replace(id=f"{number}_{index}", index=index)


def _judge(job: Job, word: str, suffix: str, detail: str) -> Job:
    if word in _ENDED:
        return job._replace(state="ended", reason=word + suffix, cause=_ENDED[word])
    reason = _IN_PLAIN_WORDS.get(detail, detail)
    if word == "SPECIAL_EXIT" or (word in _QUEUED + _HELD and _HELD_BY_A_FAULT.search(reason)):
        return job._replace(state="broken", reason=reason or word, cause="lost")
    if word in _HELD or (word in _QUEUED and _WILL_NOT_CLEAR.search(reason)):
        return job._replace(state="stuck", reason=reason or word)
    return job._replace(state="queued", reason=reason) if word in _QUEUED else job
