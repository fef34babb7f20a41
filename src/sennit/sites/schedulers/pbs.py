"""PBS Professional and OpenPBS.

    [sites.cluster]
    scheduler = "pbs"
    queue = "workq"
    native = ["-l", "place=pack"]       # flags of qsub
    cpus_flags = "-l ncpus={cpus}"      # where the site forbids `select`
    memory_flags = ",mem={mb}mb"        # continues cpus_flags, since both go in one chunk

A job's id is shown without its server: `123`, or `123[4]`. To use another server, set PBS_DEFAULT.
Why a job was killed is known only where the site keeps a job history.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sennit.model.states import Cause
from sennit.sites.schedulers import translating
from sennit.sites.schedulers.base import Call, Job, NoAnswer, Rejected, Request

_COMPLAINTS = translating.Complaints(  # Torque's words are here too
    unsure=r"End of File|protocol error|Time ?out|timed out|internal error|System error|socket"
    r"|Connection reset|Communication failure|Invalid credential",
    down=r"(cannot|n't|not) connect to|Connection refused|No free connections|shutting down"
    r"|connection table full|Server busy|could not connect to trqauthd",
    too_many=r"Array job exceeds|array size too large|Bad Job Array Request|not allow job arrays",
    full=r"Maximum number of jobs|would exceed|Queue is not enabled|temporarily unavailable",
    refused=r"^qsub: |^usage: ",
    gone=r"Unknown (Job|Array) Id|nonexistent job id|Job has finished|invalid for (state|finished)"
    r"|already in (progress|exit state)",
)
_ID = r"^(\d+)(?:\[\d*\])?(?:\.\S+)?$"

Attributes = Mapping[str, str]


class Pbs:
    programs: Sequence[str] = ("qsub", "qselect", "qstat", "qdel")
    largest_array = 10_000  # the default max_array_size
    options: Mapping[str, str] = {
        "cpus_flags": "-l select=1:ncpus={cpus}",
        "gpu_flags": ":ngpus={gpus}",
        "mpi_flags": "-l select={chunks}:ncpus={cpus}:mpiprocs={cpus}",
        "memory_flags": ":mem={mb}mb",
    }
    job_index = "${PBS_ARRAY_INDEX:-0}"
    job_id = "${PBS_JOBID%%.*}"
    job_host = "$HOSTNAME"

    # What Torque does differently:
    _array: Sequence[str] = ("-r", "y", "-J")  # an array must be rerunnable
    # The text form, because released versions print invalid JSON for some jobs.
    _show: Sequence[str] = ("qstat", "-f", "-t")
    _causes: Mapping[str, Cause] = {
        "-26": "memory",
        "-27": "memory",
        "-28": "timeout",
        "-29": "timeout",
    }

    def submit(self, request: Request, call: Call) -> list[str]:
        reply = call(["qsub", *self._flags(request), *request.native, request.script])
        _COMPLAINTS.check_submission(reply, request)
        # Only with its server's name is a number known to be the id, and not part of a banner.
        brackets = r"\[\]" if request.count > 1 else ""
        if number := translating.only_match(rf"^(\d+){brackets}\.[A-Za-z][\w.-]*$", reply):
            return translating.array_ids(number, request, "{}[{}]", first=0)
        return translating.listed_ids(self.poll([], call), request, reply)

    def _flags(self, request: Request) -> Iterator[str]:
        if "@" in request.queue:
            raise Rejected(
                f"Jobs in {request.queue!r} would be on a server where qselect does not look for "
                "them. Name only the queue, and set the variable PBS_DEFAULT to the server."
            )
        yield from ("-N", request.token, "-m", "n", "-o", "/dev/null", "-j", "oe")
        if request.count > 1:
            yield from (*self._array, f"0-{request.count - 1}")
        names = [translating.cores_option(request)]
        names += ["gpu_flags"] * bool(request.gpus) + ["memory_flags"] * bool(request.memory)
        yield from translating.option_flags(request, self.options, *names)
        if request.seconds:
            yield from ("-l", f"walltime={translating.clock(request.seconds)}")
        if request.queue:
            yield from ("-q", request.queue)
        if request.account:
            yield from ("-A", request.account)

    def poll(self, ids: Sequence[str], call: Call) -> list[Job]:
        # qstat cannot both choose by user and show every attribute.
        listed = translating.output(call(["qselect", "-u", translating.user()]))
        mine = [found[0] for found in re.finditer(_ID, listed, re.MULTILINE)]
        return self._ask(self._show, [*mine, *ids], call)

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        wanted = set(ids)
        with contextlib.suppress(NoAnswer):  # among others, when the site keeps no history
            jobs = self._ask([*self._show, "-x"], ids, call)
            return [job for job in jobs if job.id in wanted and job.state == "ended"]
        return []

    def cancel(self, ids: Sequence[str], call: Call) -> None:
        _COMPLAINTS.about_jobs(["qdel"], ids, call)

    def _ask(self, argv: Sequence[str], ids: Iterable[str], call: Call) -> list[Job]:
        # qstat asks the server once for each argument, so an array is asked for as a whole.
        text = _COMPLAINTS.about_jobs(argv, sorted(set(map(_whole, ids))), call)
        shown = {id.partition(".")[0]: attributes for id, attributes in self._records(text)}
        return [
            self._job(id, attributes, shown.get(_whole(id), attributes))
            for id, attributes in shown.items()
            if not id.endswith("[]")
        ]

    def _records(self, text: str) -> Iterator[tuple[str, Attributes]]:
        unwrapped = text.replace("\n\t", "")
        for part in re.split(r"^Job Id: *", unwrapped, flags=re.MULTILINE)[1:]:
            attributes = re.findall(r"^ +(\S+) = (.*)$", part, re.MULTILINE)
            yield part.partition("\n")[0].strip(), dict(attributes)

    def _job(self, id: str, own: Attributes, array: Attributes) -> Job:
        if not (found := re.fullmatch(rf"\d+(?:\[({translating.NUMBER})\])?", id)):
            raise NoAnswer(f"qstat lists {id!r:.80}, which is no job's id")
        index = int(found[1] or 0)
        job = Job(id, "running", self._token(own.get("Job_Name", ""), id), index)
        letter, comment = own.get("job_state", ""), own.get("comment", "")
        if letter in ("F", "X", "C"):
            status = own.get("Exit_status") or own.get("exit_status", "")
            # Below zero, it was the server or the node that ended the job.
            cause = self._causes.get(status, "lost") if status.startswith("-") else None
            reason = "; ".join(filter(None, [status and f"exit status {status}", comment]))
            return job._replace(state="ended", reason=reason, cause=cause)
        if letter not in ("Q", "W", "T", "M", "H"):
            return job
        comment = comment or array.get("comment", "")  # why elements wait is noted on the array
        if "too many failed attempts" in comment:
            return job._replace(state="broken", reason=comment, cause="lost")
        if "H" in (letter, array.get("job_state")) or comment.startswith("Can Never Run"):
            return job._replace(state="stuck", reason=comment or "on hold")
        return job._replace(state="queued", reason=comment)

    def _token(self, name: str, id: str) -> str:
        return name


def _whole(id: str) -> str:
    """`123[]` for `123[4].server`."""
    return re.sub(r"\[\d+\]", "[]", id.partition(".")[0])
