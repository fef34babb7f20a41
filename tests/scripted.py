"""A stand-in scheduler that does only what a test tells it to. Its jobs' scripts really run."""

import subprocess
from collections import Counter

from sennit.sites.schedulers.base import Job


class Scripted:
    programs, largest_array, options = (), 1000, {}
    job_index, job_id, job_host = "$INDEX", "$ID", "node7"

    def __init__(self):
        self.jobs, self.accounts, self.scripts = {}, {}, {}
        self.requests, self.calls = [], Counter()
        self.faults = {}  # by method: raised in place of its answer
        self.accepts_anyway = False

    def _called(self, method):
        self.calls[method] += 1
        if fault := self.faults.get(method):
            raise fault

    def submit(self, request, call):
        ids = [f"{len(self.requests)}_{index}" for index in range(request.count)]
        if "submit" not in self.faults or self.accepts_anyway:
            script = f"{call(['pwd']).stdout.rstrip()}/{request.script}"
            self.scripts |= dict.fromkeys(ids, script)
            self.jobs |= {id: Job(id, "queued", request.token, n) for n, id in enumerate(ids)}
            self.requests.append(request)
        self._called("submit")
        return ids

    def poll(self, ids, call):
        self._called("poll")
        return list(self.jobs.values())

    def explain(self, ids, call):
        self._called("explain")
        return [self.accounts[id] for id in ids if id in self.accounts]

    def cancel(self, ids, call):
        self._called("cancel")
        for id in ids:
            self.set(id, "ended", reason="CANCELLED")

    def set(self, id, state, **fields):
        self.jobs[id] = self.jobs[id]._replace(state=state, **fields)

    def having(self, state):
        return [id for id, job in self.jobs.copy().items() if job.state == state]

    def start(self, id, posing_as=None):
        self.set(id, "running")
        variables = {"PATH": "/usr/bin:/bin", "INDEX": id.partition("_")[2], "ID": posing_as or id}
        return subprocess.Popen(
            ["bash", self.scripts[id]], env=variables, stderr=subprocess.DEVNULL
        )

    def run(self, id, **ending):
        self.start(id).wait()
        self.set(id, "ended", **ending)
