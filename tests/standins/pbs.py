"""qsub, qselect, qstat and qdel, as PBS and as Torque have them."""

import os
import re

from server import QUEUES, Failure, parse

SERVER = "head.cluster"


class Pbs:
    array_flag, index_variable = "-J", "PBS_ARRAY_INDEX"
    resource = (
        r"select=\d+:ncpus=\d+(:mpiprocs=\d+)?(:mem=\d+[kmg]b)?|walltime=\d+:\d\d:\d\d|place=\w+"
    )
    too_large = "Array job exceeds server or queue size limit"
    full = "would exceed complex's per-user limit"
    unknown = "Unknown Job Id"
    killed = {"memory": -27, "timeout": -29, "lost": -20, "cancelled": 265}

    def __init__(self, server):
        self.server = server

    def down(self, program):
        words = f"Connection refused\n{program}: cannot connect to server {SERVER} (errno=15010)"
        return Failure(1, words)

    def usage(self, program, flag):
        return Failure(2, f"{program}: invalid option -- '{flag}'\nusage: {program} [options]")

    def qsub(self, arguments):
        flags, [script] = parse(arguments, f"-N -m -o -j -l -q -A -r {self.array_flag}")
        if flags.get("-q", QUEUES)[-1] not in QUEUES:
            raise Failure(170, "qsub: Unknown queue")
        resources = ",".join(flags.get("-l", []))
        for resource in filter(None, resources.split(",")):
            if not re.fullmatch(self.resource, resource):
                raise Failure(187, f"qsub: Unknown resource: {resource}")
        seconds = 0
        for hours, minutes, rest in re.findall(r"walltime=(\d+):(\d+):(\d+)", resources):
            seconds = int(hours) * 3600 + int(minutes) * 60 + int(rest)
        indices = self.indices(flags)
        with open(script) as file:
            text = file.read()
        complaints = {
            "too large": Failure(235, f"qsub: {self.too_large}"),
            "full": Failure(38, f"qsub: {self.full}"),
        }
        name = flags.get("-N", [script])[-1]
        number = self.server.submit(text, name, indices, seconds, flags, self.variables, complaints)
        if "-o" not in flags or flags.get("-j") != ["oe"]:
            open(f"{name}.o{number}", "w").close()
        print(f"{number}{'[]' if indices else ''}.{SERVER}")

    def indices(self, flags):
        if self.array_flag not in flags:
            return []
        first, last = map(int, flags[self.array_flag][-1].split("-"))
        if self.array_flag == "-J" and (first >= last or flags.get("-r") == ["n"]):
            raise Failure(2, "qsub: illegal -J value")
        return range(first, last + 1)

    def variables(self, number, index):
        if index is None:
            return {"PBS_JOBID": f"{number}.{SERVER}", "PBS_O_WORKDIR": os.getcwd()}
        return {"PBS_JOBID": f"{number}[{index}].{SERVER}", self.index_variable: str(index)}

    def qselect(self, arguments):
        parse(arguments, "-u")
        with self.server.state() as state:
            for id in dict.fromkeys(map(self.selected, self.visible(state, False))):
                print(f"{id}.{SERVER}")

    def selected(self, id):
        return re.sub(r"\[\d+\]", "[]", id)

    def visible(self, state, history):
        """A finished element stays for as long as its array does."""
        jobs = state["jobs"]
        alive = {job["number"] for job in jobs.values() if job["state"] != "ended"}
        return {id: job for id, job in jobs.items() if history or job["number"] in alive}

    def qstat(self, arguments):
        flags, ids = parse(arguments, "", "-f -t -x")
        with self.server.state() as state:
            if "-x" in flags and not state["settings"]["history"]:
                raise Failure(1, "qstat: PBS is not configured to maintain job history")
            self.each("qstat", ids, state, "-x" in flags, lambda *found: self.show(*found, flags))

    def qdel(self, arguments):
        def delete(id, jobs):
            if all(job["state"] == "ended" for job in jobs.values()):
                return f"Request invalid for state of job {id}.{SERVER}"
            for job in jobs.values():
                self.server.end(job, "cancelled")
            return None

        with self.server.state() as state:
            self.each("qdel", parse(arguments, "")[1], state, False, delete)

    def each(self, program, ids, state, history, action):
        """It goes on after an id that fails, and then fails as a whole."""
        visible, errors = self.visible(state, history), []
        for id in (id.partition(".")[0] for id in ids):
            jobs = {key: job for key, job in visible.items() if names(id, key)}
            if jobs:
                errors.append(action(id, jobs))
            elif state["settings"]["history"] and any(names(id, key) for key in state["jobs"]):
                errors.append(f"{id}.{SERVER} Job has finished, use -x or -H to obtain history")
            else:
                errors.append(f"{self.unknown} {id}.{SERVER}")
        if any(errors):
            raise Failure(153, "\n".join(f"{program}: {error}" for error in errors if error))

    def show(self, id, jobs, flags):
        records = {}
        if id.endswith("[]"):
            over = all(job["state"] == "ended" for job in jobs.values())
            name = next(iter(jobs.values()))["name"]
            records[id] = {"Job_Name": name, "job_state": "F" if over else "B", "array": "True"}
        if "-t" in flags or not records:
            for key, job in jobs.items():
                letter = LETTERS.get(job["state"], "F" if job["index"] is None else "X")
                records[key] = {"Job_Name": job["name"], "job_state": letter}
                records[key] |= self.ending("Exit_status", job)
        for key, attributes in records.items():
            print(f"Job Id: {key}.{SERVER}")
            attributes["Variable_List"] = "PBS_O_SYSTEM=Linux,\n\tPBS_O_SHELL=/bin/bash"
            print("".join(f"    {name} = {value}\n" for name, value in attributes.items()))

    def ending(self, attribute, job):
        if job["status"] is None:
            return {}
        status = job["status"] if job["status"] >= 0 else 256 - job["status"]
        return {attribute: self.killed.get(job["why"], status)}


class Torque(Pbs):
    array_flag, index_variable = "-t", "PBS_ARRAYID"
    resource = r"nodes=1:ppn=\d+|p?mem=\d+[kmg]b|walltime=\d+:\d\d:\d\d|feature=\w+"
    too_large = "submit error (Bad Job Array Request MSG=Requested array size too large)"
    full = "submit error (Maximum number of jobs already in queue for user)"
    unknown = "Unknown Job Id Error"
    killed = {"memory": -10, "timeout": -11, "lost": -4, "cancelled": 265}

    def selected(self, id):
        return id

    def visible(self, state, history):
        keep = state["settings"]["history"]
        return {id: job for id, job in state["jobs"].items() if keep or job["state"] != "ended"}

    def qstat(self, arguments):
        flags, ids = parse(arguments, "", "-t -x")
        with self.server.state() as state:
            self.each("qstat", ids, state, False, lambda *found: self.show(*found, flags))

    def show(self, id, jobs, flags):
        rows = ""
        for key, job in jobs.items():
            name = job["name"] + ("" if job["index"] is None else f"-{job['index']}")
            attributes = {"Job_Id": f"{key}.{SERVER}", "Job_Name": name}
            attributes |= {"job_state": LETTERS.get(job["state"], "C")}
            attributes |= self.ending("exit_status", job)
            rows += f"<Job>{''.join(f'<{k}>{v}</{k}>' for k, v in attributes.items())}</Job>"
        print(f'<?xml version="1.0"?>\n<Data>{rows}</Data>')


LETTERS = {"queued": "Q", "running": "R"}


def names(id, key):
    """Whether an id, which may be a whole array's, names the job with that key."""
    return key == id or (id.endswith("[]") and key.startswith(id[:-1]))
