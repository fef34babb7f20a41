"""Stand-ins for PBS, Torque and LSF, which cannot be installed here. They follow the manuals for
the flags that Sennit uses, refuse any other, and really run the jobs on this machine.

    with StandIn("pbs", tmp_path / "pbs") as cluster:    # or "torque", or "lsf"
        project.env["PATH"] = cluster.path
        project.run("--site", "pbs")

The queues are `main` and `short`. As on a real cluster, a job starts from a copy of its script, in
another folder, with next to no variables. Time limits are enforced, and memory limits are not.
"""

import sys
from pathlib import Path

from standins.server import Server

PROGRAMS = {
    "pbs": ["qsub", "qselect", "qstat", "qdel"],
    "torque": ["qsub", "qselect", "qstat", "qdel"],
    "lsf": ["bsub", "bjobs", "bkill"],
}


class StandIn:
    def __init__(self, name, folder, path="/usr/bin:/bin"):
        self.name, self.folder = name, Path(folder)
        self.path = f"{self.folder / 'bin'}:{path}"
        (self.folder / "bin").mkdir(parents=True)
        self._server = Server.create(str(self.folder))
        module = "lsf" if name == "lsf" else "pbs"
        for program in PROGRAMS[name]:
            file = self.folder / "bin" / program
            file.write_text(
                f"#!{sys.executable} -IS\nimport sys\n"
                f"sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
                f"import server, {module}\n"
                f"server.main({module}.{name.title()}, {program!r}, {str(self.folder)!r})\n"
            )
            file.chmod(0o755)

    def configure(self, **settings):
        """`down`, `history` (whether ended jobs are remembered), `max_array` and `max_jobs`."""
        with self._server.state() as state:
            assert settings.keys() <= state["settings"].keys()
            state["settings"].update(settings)

    def kill(self, id, why):
        """End a job as the scheduler would, for "memory", "timeout", "lost" or "cancelled"."""
        with self._server.state() as state:
            self._server.end(state["jobs"][id], why)

    def jobs(self):
        """By id: each job's name, state ("queued", "running" or "ended") and flags."""
        with self._server.state() as state:
            return state["jobs"]

    def calls(self):
        """The names of the programs that were called, in order."""
        return (self.folder / "calls").read_text().split()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._server.state() as state:
            for job in state["jobs"].values():
                self._server.end(job, "cancelled")
