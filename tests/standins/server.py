"""What the stand-ins share: a list of jobs in a locked file, and running them."""

import fcntl
import json
import os
import sys

QUEUES = ("main", "short")
AT_ONCE = 8  # jobs of one submission


class Failure(Exception):
    """A program's exit status, and what it says."""


class State:
    def __init__(self, path):
        self._path = path

    def __enter__(self):
        self._file = open(self._path, "r+")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._state = json.load(self._file)
        return self._state

    def __exit__(self, *_):
        with self._file:
            self._file.seek(0)
            self._file.write(json.dumps(self._state))
            self._file.truncate()


class Server:
    def __init__(self, folder):
        self.folder = folder

    @classmethod
    def create(cls, folder):
        settings = {"down": False, "history": True, "max_array": 1000, "max_jobs": 10_000}
        with open(f"{folder}/state", "w") as file, open(f"{folder}/calls", "w"):
            json.dump({"settings": settings, "last": 100, "jobs": {}}, file)
        return cls(folder)

    def state(self):
        return State(f"{self.folder}/state")

    def submit(self, script, name, indices, seconds, flags, variables, complaints):
        """Queue a job, or an array if there are indices, and return its number. `variables` gives
        a job's own, and `complaints` has the Failure for "too large" and for "full"."""
        with self.state() as state:
            settings, jobs = state["settings"], state["jobs"]
            if len(indices) > settings["max_array"]:
                raise complaints["too large"]
            alive = sum(job["state"] != "ended" for job in jobs.values())
            if alive + max(len(indices), 1) > settings["max_jobs"]:
                raise complaints["full"]
            number = state["last"] = state["last"] + 1
            new = {f"{number}[{index}]": index for index in indices} or {str(number): None}
            for id, index in new.items():
                jobs[id] = {"number": number, "index": index, "name": name, "flags": flags}
                jobs[id] |= {"state": "queued", "why": None, "status": None}
        copy = f"{self.folder}/{number}.script"
        with open(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o700), "w") as file:
            file.write(script)
        if os.fork() == 0:
            self._serve(copy, seconds, {id: variables(number, index) for id, index in new.items()})
        return number

    def _serve(self, script, seconds, jobs):
        os.setsid()
        for stream in 0, 1, 2:
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        waiting = list(jobs.items())
        # Each of these processes takes every job that no other has started.
        for _ in range(min(AT_ONCE, len(waiting)) - 1):
            if os.fork() == 0:
                break
        for id, variables in waiting:
            self._run(id, script, seconds, variables)
        os._exit(0)

    def _run(self, id, script, seconds, variables):
        import subprocess
        import threading

        os.chdir(self.folder)
        variables = {"PATH": "/usr/bin:/bin", "HOME": self.folder, **variables}
        with self.state() as state:
            if state["jobs"][id]["state"] != "queued":
                return
            process = subprocess.Popen([script], env=variables, start_new_session=True)
            pid = process.pid
            state["jobs"][id] |= {"state": "running", "pid": pid, "birth": birth(pid)}
        ending = threading.Thread(target=os.waitid, args=(os.P_PID, pid, os.WEXITED | os.WNOWAIT))
        ending.start()
        ending.join(seconds or None)
        with self.state() as state:
            job = state["jobs"][id]
            self.end(job, "timeout" if ending.is_alive() else None)
            status = process.wait()
            job |= {"state": "ended", "status": status}

    def end(self, job, why):
        if job["state"] == "ended":
            return
        job["why"] = job["why"] or why
        if job["state"] == "queued":
            job["state"] = "ended"
        elif birth(job["pid"]) == job["birth"]:  # a test may have killed its runner
            os.killpg(job["pid"], 9)


def birth(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[19]
    except OSError:
        return None


def parse(arguments, with_value, without_value=""):
    """The values of each flag, and the operands. Any other flag raises ValueError."""
    flags, arguments = {}, list(arguments)
    while arguments and arguments[0].startswith("-"):
        flag = arguments.pop(0)
        if flag in with_value.split() and arguments:
            flags.setdefault(flag, []).append(arguments.pop(0))
        elif flag in without_value.split():
            flags[flag] = []
        else:
            raise ValueError(flag)
    return flags, arguments


def main(dialect, program, folder):
    with open(f"{folder}/calls", "a") as calls:
        calls.write(program + "\n")
    server = Server(folder)
    programs = dialect(server)
    try:
        with server.state() as state:
            if state["settings"]["down"]:
                raise programs.down(program)
        try:
            getattr(programs, program)(sys.argv[1:])
        except ValueError as error:
            raise programs.usage(program, error) from None
    except Failure as failure:
        status, words = failure.args
        print(words, file=sys.stderr)
        sys.exit(status)
