"""The places where a round runs, each with one `sennit run` that is repeated until it succeeds."""

import os
import random
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from hosts import Laptop
from soak.witness import Testimony
from support import Project

from sennit.model.frames import Ended, LineDecoder, NodeReport
from sennit.store import lease

HERE = Path(__file__).parent
DISK = "4m"


class Local:
    options = ("-j", "3")
    has_own_disk = True  # so its round needs a mount namespace, which no Slurm job would see
    open_project = Project

    def __init__(self, top, iterations):
        self.top, self.project = top, self.open_project(top)
        if self.has_own_disk:
            mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK}", "none", self.project.dir]
            subprocess.run(mount, check=True)
        shutil.copy(HERE / "flow.py", self.project.dir)
        (self.project / "survey.dat").write_bytes(random.Random(0).randbytes(300_000))
        self._arguments = ["run", "flow.py", "--set", f"iterations={iterations}", *self.options]
        self.node, self.runs, self.log = 0, [], top / "log"
        self.state, self._out_of_reach = str(self.project / ".sennit/flow"), set()

    @property
    def command(self):
        """The latest `sennit run`."""
        return self.runs[-1]

    def start(self):
        with open(self.log, "a") as log:
            print(f"--- run {len(self.runs)}", file=log, flush=True)
            started = subprocess.Popen(
                [sys.executable, "-P", HERE / "login_node.py", *self._arguments],
                cwd=self.project.dir,
                env=self.project.env | {"SOAK_NODE": f"login{self.node}"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.runs.append(started)

    @property
    def is_done(self):
        return self.command.poll() == 0

    def until(self, condition, seconds=15):
        """The condition's value, unless time or the work runs out. A run that fails is repeated."""
        deadline = time.monotonic() + seconds
        while not (value := condition()) and time.monotonic() < deadline and not self.is_done:
            if self.command.poll():
                self.start()
            time.sleep(0.05)
        return value

    def wait(self, seconds):
        self.until(lambda: False, seconds)

    def is_under_way(self):
        owner = lease.latest(self.state)[1]
        return owner and owner.process.pid == self.command.pid and self.command.poll() is None

    def note(self, *words):
        line = " ".join(words) + "\n"
        for file in (self.project.witness, self.log):
            with open(file, "a") as opened:
                opened.write(line)

    def testimony(self):
        return Testimony(self.project.witness.read_text())

    def shell(self, script):
        """On the engine's machine, in its run directory."""
        run = ["sh", "-c", script]
        return subprocess.run(run, cwd=self.project.dir, capture_output=True, text=True).stdout

    def kill(self, pid):
        """False if it had gone already."""
        is_ours = f"grep -qszx WITNESS={self.project.witness} /proc/{pid}/environ"
        return bool(self.shell(f"{is_ours} && kill -9 {pid} && echo hit; true"))

    def doom(self, keeper):
        """Its tasks now never end by themselves. So one that Sennit overlooks stays, an orphan."""
        if keeper not in self._out_of_reach:
            (self.project.gates / f"doomed.{keeper}").touch()

    def change_node(self):
        """No engine can end what a dead worker has left on another login node."""
        self.node += 1
        for spool in Path(self.state).glob("workers/*.*"):
            self._out_of_reach.add(spool.stem)
            (self.project.gates / f"doomed.{spool.stem}").unlink(missing_ok=True)

    def reported(self):
        """The tasks whose success is in a spool, as far as their outputs tell them apart."""
        spools = self.shell("cat .sennit/flow/workers/*.spool .sennit/flow/jobs/*/*.spool; echo")
        endings = [it for it in LineDecoder(NodeReport).feed(spools.encode()) if type(it) is Ended]
        outputs = {file for it in endings if it.succeeded for file in it.outputs or ()}
        return {file.removesuffix(".txt") for file in outputs - {"model.txt"}}

    def safe(self):
        """The tasks that no fault may undo."""
        return self.reported()

    def jobs(self):
        return []

    def processes(self):
        found = subprocess.getoutput(self._listing)
        return [it for it in found.splitlines() if "[mux]" not in it]  # ssh is meant to stay

    @property
    def _listing(self):
        found = f"grep -slzx WITNESS={self.project.witness} /proc/[0-9]*/environ | cut -d/ -f3"
        return f"for pid in $({found}); do ps -o pid=,args= -p $pid | cut -c -150; done; true"

    def results(self):
        files = self.project.dir.glob("**/*.txt")
        return {str(it.relative_to(self.project.dir)): it.read_text() for it in files}

    def close(self):
        if self.has_own_disk:
            shutil.copytree(self.project.dir, self.top / "disk", symlinks=True)
        self.project.close()


class Jobs(Local):
    options = ("--site", "slurm")
    has_own_disk = False
    pilot = ""

    def __init__(self, top, iterations):
        super().__init__(top, iterations)
        settings = f'[sites.slurm]\npoll = 0.3\nnative = "--comment={top}"\n{self.pilot}'
        self.project.write("sennit.toml", settings)

    def safe(self):
        return set()  # a scheduler that says it killed a job overrules the job's record

    def jobs(self):
        squeue = ["squeue", "--me", "--noheader", "--array", "--states=PD,R", "--format=%i %k"]
        rows = subprocess.check_output(squeue, text=True).splitlines()
        return [row.split()[0] for row in rows if row.endswith(f" {self.top}")]

    def close(self):
        if jobs := self.jobs():
            subprocess.run(["scancel", *jobs])
        super().close()


class Pilots(Jobs):
    pilot = 'pilot = { nodes = 2, cpus = 1, time = "20m" }'
    safe = Local.safe


class Ssh(Local):
    """The disk that fills is the client's."""

    options = ("-j", "3", "--on", "hpc")
    open_project = Laptop

    def start(self):
        self._bytes_before = self.project.relay.bytes
        super().start()

    def is_under_way(self):
        return self.project.relay.bytes > self._bytes_before and self.command.poll() is None

    def shell(self, script):
        """Past the relay, on one connection, since a login for each would be slow."""
        sharing = ["-oControlMaster=auto", "-oControlPersist=20", f"-oControlPath={self.top}/ssh"]
        ssh = ["ssh", "-F", os.environ["TESTBED_SSH_CONFIG"], *sharing, "host", "sh"]
        script = f"cd {shlex.quote(self.project.runs)}/*/ && {{ {script}; }}"
        return subprocess.run(ssh, input=script, capture_output=True, text=True).stdout

    def processes(self):
        return super().processes() + self.project.ssh(self._listing).splitlines()


PLACES = {"local": Local, "slurm": Jobs, "pilots": Pilots, "ssh": Ssh}
