"""bsub, bjobs and bkill."""

import json
import re
import sys

from server import QUEUES, Failure, parse

KILLED = {
    "memory": "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit",
    "timeout": "TERM_RUNLIMIT: job killed after reaching LSF run time limit",
    "lost": "TERM_REMOVE_HUNG_JOB: job removed from LSF",
    "cancelled": "TERM_OWNER: job killed by owner",
}


def refusal(words):
    return Failure(255, f"{words}. Job not submitted.")


class Lsf:
    def __init__(self, server):
        self.server = server

    def down(self, program):
        return Failure(255, "LSF is down. Please wait ...")

    def usage(self, program, flag):
        return Failure(255, f"{program}: illegal option -- {flag}\nUsage: {program} [options]")

    def bsub(self, arguments):
        flags, [] = parse(arguments, "-J -o -n -R -M -W -q -P -G")
        queue = flags.get("-q", ["main"])[-1]
        if queue not in QUEUES:
            raise refusal(f"{queue}: No such queue")
        for need in flags.get("-R", []):
            if not re.fullmatch(r"span\[(hosts=1|block=\d+)\]|rusage\[mem=\d+([KMG]B)?\]", need):
                raise refusal("Bad resource requirement syntax")
        if not (limit := re.fullmatch(r"(?:(\d+):)?(\d+)", flags.get("-W", ["0"])[-1])):
            raise refusal("Bad RUNLIMIT specification")
        seconds = int(limit[1] or 0) * 3600 + int(limit[2]) * 60
        name, first, last = re.fullmatch(r"(.*?)(?:\[(\d+)-(\d+)\])?", flags["-J"][-1]).groups()
        if first == "0":
            raise refusal("Bad job name")
        indices = range(int(first), int(last) + 1) if first else []
        complaints = {
            "too large": refusal("Job array index too large"),
            "full": refusal("User <someone>: Pending job threshold reached"),
        }
        script = sys.stdin.read()
        number = self.server.submit(script, name, indices, seconds, flags, variables, complaints)
        print(
            f"Job <{number}> is submitted to {'' if '-q' in flags else 'default '}queue <{queue}>."
        )

    def bjobs(self, arguments):
        flags, [] = parse(arguments, "-o", "-a -json")
        with self.server.state() as state:
            ended_too = "-a" in flags and state["settings"]["history"]
            jobs = [job for job in state["jobs"].values() if ended_too or job["state"] != "ended"]
        if not jobs:
            raise Failure(255, "No job found")
        fields = flags["-o"][-1].upper().split()
        records = [{name: record(job)[name] for name in fields} for job in jobs]
        print(json.dumps({"COMMAND": "bjobs", "JOBS": len(jobs), "RECORDS": records}, indent=2))

    def bkill(self, arguments):
        errors = []
        with self.server.state() as state:
            for id in (id for argument in parse(arguments, "")[1] for id in elements(argument)):
                if id not in state["jobs"]:
                    errors.append(f"Job <{id}>: No matching job found")
                elif state["jobs"][id]["state"] == "ended":
                    errors.append(f"Job <{id}>: Job has already finished")
                else:
                    self.server.end(state["jobs"][id], "cancelled")
                    print(f"Job <{id}> is being terminated")
        if errors:
            raise Failure(255, "\n".join(errors))


def variables(number, index):
    return {"LSB_JOBID": str(number), "LSB_JOBINDEX": str(index or 0)}


def elements(argument):
    """The ids in `7[1-3,5]`."""
    number, _, ranges = argument.rstrip("]").partition("[")
    spans = [[int(end) for end in span.split("-")] for span in ranges.split(",") if span]
    return [f"{number}[{i}]" for span in spans for i in range(span[0], span[-1] + 1)] or [number]


def record(job):
    ended = "DONE" if job["status"] == 0 else "EXIT"
    return {
        "JOBID": str(job["number"]),
        "JOBINDEX": str(job["index"] or 0),
        "STAT": {"queued": "PEND", "running": "RUN", "ended": ended}[job["state"]],
        "JOB_NAME": job["name"] + (f"[{job['index']}]" if job["index"] else ""),
        "EXIT_REASON": KILLED.get(job["why"], "") if job["state"] == "ended" else "",
        "PEND_REASON": "New job is waiting for scheduling;" if job["state"] == "queued" else "",
    }
