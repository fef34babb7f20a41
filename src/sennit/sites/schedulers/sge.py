"""Grid Engine.

    [sites.cluster]
    scheduler = "sge"
    queue = "all.q"
    native = ["-P", "physics"]                  # flags of qsub
    cpus_flags = "-pe threads {cpus}"           # `qconf -spl` lists the parallel environments
    memory_flags = "-l h_vmem={mb_per_cpu}M"    # `qconf -sc` lists the resources

Grid Engine accepts a job that no queue can ever run, and keeps it waiting. `native = ["-w", "e"]`
has such a job refused instead, but at some sites it refuses good jobs too.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from xml.etree import ElementTree

from sennit.model.states import Cause
from sennit.sites.schedulers import translating
from sennit.sites.schedulers.base import Call, Job, NoAnswer, Request

_COMPLAINTS = translating.Complaints(
    unsure=r"failed receiving gdi|got (read|send) (error|timeout)",
    down=r"unable to (contact|send message to) qmaster|commlib error|qmaster is going down",
    too_many=r"job with more than \d+ tasks",
    full=r"jobs are allowed per (user|cluster)|rejected.*try again",
    refused=r"^Unable to run job|^qsub: |^ERROR!|^Unable to (read|initialize)|^error: |^Numerical",
    gone=r"does not exist|do not exist|already in deletion",
)
_SIZES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


class GridEngine:
    programs: Sequence[str] = ("qsub", "qstat", "qdel")
    largest_array = 75_000  # the default max_aj_tasks
    # Both resources count for each slot. h_vmem would limit address space, which many programs
    # reserve far more of than they use.
    options: Mapping[str, str] = {
        "cpus_flags": "-pe smp {cpus}",
        "gpu_flags": "-l gpu={gpus}",
        "mpi_flags": "-pe mpi {slots}",
        "memory_flags": "-l mem_free={mb_per_cpu}M,h_rss={mb_per_cpu}M",
    }
    # SGE_TASK_ID counts from 1, and outside an array it is the word "undefined".
    job_index = "$((${SGE_TASK_ID/undefined/1} - 1))"
    job_id = "$(id=$JOB_ID.$SGE_TASK_ID; echo ${id%.undefined})"
    job_host = "$HOSTNAME"

    def submit(self, request: Request, call: Call) -> list[str]:
        reply = call(["qsub", *self._flags(request), *request.native, request.script])
        _COMPLAINTS.check_submission(reply, request)
        # Unlike the answer to -terse, the full sentence names the job, so it cannot be mistaken.
        sentence = rf'^Your job(?:-array)? (\d+)\S* \("{request.token}"\)'
        if number := translating.only_match(sentence, reply):
            return translating.array_ids(number, request, "{}.{}", first=1)
        return translating.listed_ids(self.poll([], call), request, reply)

    def _flags(self, request: Request) -> Iterator[str]:
        # A queue's default shell is csh, whatever the script's first line says.
        yield from ("-N", request.token, "-S", "/bin/bash", "-b", "n", "-m", "n")
        yield from ("-wd", "/", "-o", "/dev/null", "-j", "y")
        if request.count > 1:
            yield from ("-t", f"1-{request.count}")
        yield from translating.resource_flags(request, self.options)
        if request.seconds:
            yield from ("-l", f"h_rt={translating.clock(request.seconds)}")
        if request.queue:
            yield from ("-q", request.queue)
        if request.account:
            yield from ("-A", request.account)
        if request.avoid:
            yield from ("-l", f"h=!({'|'.join(request.avoid)})")
        if request.near:
            yield from ("-soft", "-l", f"h={request.near}", "-hard")

    def poll(self, ids: Sequence[str], call: Call) -> list[Job]:
        # "-s a" overrides any filter in the user's .sge_qstat.
        reply = call(["qstat", "-xml", "-s", "a", "-u", translating.user()])
        inside = translating.output(reply).partition("<job_info")[2].rpartition("</job_info>")[0]
        try:
            rows = ElementTree.fromstring(f"<job_info{inside}</job_info>").iter("job_list")
        except ElementTree.ParseError:
            raise NoAnswer(f"qstat gave no list of jobs: {reply.words[:200]}") from None
        jobs = [job for row in rows for job in _listed(row)]
        known = set(ids)
        waiting = {_number(j.id) for j in jobs if j.id in known and j.state in ("queued", "broken")}
        reasons = _reasons(sorted(waiting), call)
        return [j._replace(reason=reasons.get((_number(j.id), j.state), j.reason)) for j in jobs]

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        # qacct takes one id, and reads the site's whole record at each call.
        numbers = {_number(id) for id in ids}
        which = ["-j", *numbers] if len(numbers) == 1 else ["-d", "30", "-j"]
        found: dict[str, Job] = {}  # a later record replaces an older job under the same id
        with contextlib.suppress(NoAnswer):
            text = translating.output(call(["qacct", "-o", translating.user(), *which]))
            for record in re.split(r"^=+$", text, flags=re.MULTILINE)[1:]:
                job = _accounted(
                    {key: it.strip() for key, it in re.findall(r"(?m)^(\w+) (.*)", record)}
                )
                found[job.id] = job
        return [found[id] for id in ids if id in found]

    def cancel(self, ids: Sequence[str], call: Call) -> None:
        singles, arrays = translating.in_ranges(ids, ".")
        elements = [f"{number}.{span}" for number, ranges in arrays.items() for span in ranges]
        _COMPLAINTS.about_jobs(["qdel"], singles + elements, call)


def _number(id: str) -> str:
    return id.partition(".")[0]


def _listed(row: ElementTree.Element) -> Iterator[Job]:
    letters = row.findtext("state", "")
    job = Job(row.findtext("JB_job_number", ""), "running", row.findtext("JB_name", ""))
    if "E" in letters:  # it stays in the queue until it is deleted
        job = job._replace(state="broken", reason=f"in the error state {letters}", cause="lost")
    elif "q" in letters and "h" in letters:
        job = job._replace(state="stuck", reason=f"on hold ({letters})")
    elif "q" in letters:
        job = job._replace(state="queued")
    tasks = translating.expand(row.findtext("tasks", ""))
    if not tasks:
        yield job
    for task in tasks:
        yield job._replace(id=f"{job.id}.{task}", index=task - 1)


def _reasons(numbers: list[str], call: Call) -> dict[tuple[str, str], str]:
    """By job number and state. A site may keep no reasons, and a sample is enough to show."""
    reasons = {}
    with contextlib.suppress(NoAnswer):
        text = call(["qstat", "-j", ",".join(numbers[:100])]).stdout if numbers else ""
        for part in text.split("job_number:")[1:]:
            for state, label in ("broken", r"error reason +\d+"), ("queued", "scheduling info"):
                if found := re.search(rf"^{label}:(.*(?:\n[ \t].*){{0,3}})", part, re.MULTILINE):
                    reasons[part.split()[0], state] = "; ".join(
                        line.strip() for line in found[1].splitlines()
                    )
    return {key: text for key, text in reasons.items() if "is turned off" not in text}


def _accounted(record: Mapping[str, str]) -> Job:
    code, _, words = (part.strip() for part in record.get("failed", "0").partition(":"))
    job = Job(record.get("jobnumber", ""), "ended", record.get("jobname", ""))
    reason = words or f"exit status {record.get('exit_status', '?').partition(' ')[0]}"
    job = job._replace(reason=reason, cause=None if code == "0" else _cause(code, words, record))
    if re.fullmatch(translating.NUMBER, task := record.get("taskid", "")):
        return job._replace(id=f"{job.id}.{task}", index=int(task) - 1)
    return job


def _cause(code: str, words: str, record: Mapping[str, str]) -> Cause | None:
    # Code 37 is any limit, and 100 any signal, a qdel included. Usage tells which it was.
    limits = dict(re.findall(r"(h_rt|h_vmem|h_rss)=([\d.]+\w?)", record.get("category", "")))
    if "h_rt" in limits and _amount(record.get("ru_wallclock", "")) >= _amount(limits["h_rt"]):
        return "timeout"
    peak, slots = _amount(record.get("maxvmem", "")), _amount(record.get("slots", "1"))
    if "h_vmem" in limits and peak >= _amount(limits["h_vmem"]) * slots:
        return "memory"
    if named := re.search(r"enforced (\w+) limit", words):  # Univa's versions name the one limit
        return "timeout" if named[1] in ("h_rt", "h_cpu") else "memory"
    return None if code in ("17", "37", "100") else "lost"


def _amount(text: str) -> float:
    found = re.match(r"(\d+(?:\.\d+)?)(\w?)", text)
    return float(found[1]) * _SIZES.get(found[2].upper(), 1) if found else 0
