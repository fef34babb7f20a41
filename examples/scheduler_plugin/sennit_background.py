"""A "scheduler" whose jobs are background processes on this Linux machine. `ps` is its queue.

[sites.here]
scheduler = "background"
niceness = "19"
max_running = 4
"""

import os
import re

from sennit.sites.schedulers.base import Job, NoAnswer, Rejected

# This shell outlasts the script, and shows the token in its arguments for `poll` to find.
KEEPER = 'echo $$; exec </dev/null &>/dev/null; BACKGROUND_JOB=$$ nice -n "$2" "./$3"; exit'
# Only its group's leader counts: the child that it forks has the same arguments for a moment.
LISTED = re.compile(r"^ *(\d+) +\1 bash -c .*; exit sennit-job (\w+) ", re.MULTILINE)


class Background:
    programs = ("setsid", "ps", "kill")
    largest_array = 1  # so every request is for one job
    options = {"niceness": "10"}
    job_index = "0"
    job_id = "$BACKGROUND_JOB"
    job_host = "$HOSTNAME"

    def submit(self, request, call):
        if request.queue or request.native:
            raise Rejected("Background processes have no queues or flags.")
        niceness = request.options.get("niceness", self.options["niceness"])
        if not niceness.isdigit():
            raise Rejected(f"niceness is {niceness!r}, but must be a number from 0 to 19.")
        arguments = ["sennit-job", request.token, niceness, request.script]
        reply = call(["setsid", "--fork", "bash", "-c", KEEPER, *arguments])
        if not reply.stdout.strip().isdigit():
            raise NoAnswer(reply.words)  # it may be running all the same
        return [reply.stdout.strip()]

    def poll(self, ids, call):
        reply = call(["ps", "-ww", "-u", str(os.getuid()), "-o", "pid=,pgid=,args="])
        if reply.status:
            raise NoAnswer(reply.words)  # an empty list would mean that every job has ended
        return [Job(pid, "running", token) for pid, token in LISTED.findall(reply.stdout)]

    def explain(self, ids, call):
        return []  # nothing is kept about a process that has ended

    def cancel(self, ids, call):
        # The id of a job that has ended may belong to another program by now.
        if groups := [f"-{job.id}" for job in self.poll(ids, call) if job.id in ids]:
            call(["kill", "-TERM", "--", *groups])
