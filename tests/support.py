"""A project folder, driven through the real command line."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parent.parent
SHARED = REPOSITORY.parent / "shared"
SENNIT = [sys.executable, "-P", "-m", "sennit"]


def eventually(condition, seconds=60):
    """Wait for a condition, and return its value. The limit only stops a test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Project:
    """Tasks prove that they ran by appending a word to the file that $WITNESS names.

    In a command that is `echo a >> $WITNESS`. `$GATES/NAME` appears when `open_gate` is called,
    so a task can wait with `until [ -e $GATES/go ]; do sleep 0.02; done`.
    """

    def __init__(self, top):
        self.dir, self.gates, self.witness = top / "project", top / "gates", top / "witness"
        self.dir.mkdir()
        self.gates.mkdir()
        self.witness.touch()
        self.env = {
            **os.environ,
            "WITNESS": str(self.witness),
            "GATES": str(self.gates),
            "XDG_CONFIG_HOME": str(top / "config"),
        }
        self._seen = 0
        self._started = []

    def __truediv__(self, name):
        return self.dir / name

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        if text.lstrip().startswith("#!"):
            path.chmod(0o755)
        return path

    def edit(self, name, old, new):
        text = self.read(name)
        assert old in text
        (self.dir / name).write_text(text.replace(old, new))

    def read(self, name):
        return (self.dir / name).read_text()

    def sennit(self, *arguments, expect=0, text=True, **options):
        """Run a command to its end. `expect=None` takes any exit status."""
        options = {"cwd": self.dir, "env": self.env, "stdin": subprocess.DEVNULL, **options}
        command = [*SENNIT, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=text, timeout=100, **options)
        assert expect in (None, done.returncode), f"{done.stdout}\n{done.stderr}"
        assert "sennit/cli/main.py" not in str(done.stderr), done.stderr
        return done

    def run(self, *arguments, **options):
        return self.sennit("run", "flow.py", *arguments, **options)

    def start(self, *arguments, **options):
        """Start a command, and do not wait for it."""
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        options = {"cwd": self.dir, "env": self.env, "text": True, **streams, **options}
        self._started.append(subprocess.Popen([*SENNIT, *map(str, arguments)], **options))
        return self._started[-1]

    def json(self, *arguments):
        return json.loads(self.sennit(*arguments, "--json").stdout)

    def states(self, *arguments):
        return {task["path"]: task["state"] for task in self.json("tasks", *arguments)}

    def witnessed(self):
        """All the words that tasks have left, in order."""
        return self.witness.read_text().split()

    def ran(self):
        """The words that tasks have left since the last call, sorted."""
        words = self.witnessed()
        new, self._seen = words[self._seen :], len(words)
        return sorted(new)

    def open_gate(self, name="go"):
        (self.gates / name).touch()

    def processes(self, naming=""):
        """The living processes that this project started, known by the environment it gave them."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_ours = process.environ().get("WITNESS") == str(self.witness)
                is_ours = is_ours and naming in " ".join(process.cmdline())
                if is_ours and process.pid != os.getpid() and is_alive(process.pid):
                    found.append(process)
        return found

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        for process in self._started:
            with process:
                process.kill()
