"""Uses a Sennit that was installed with no extras. `run` starts this in an empty folder."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import sennit
from sennit.system.extras import LIBRARIES

SENNIT = str(Path(sys.executable).with_name("sennit"))
FLOW = """
def total(*, factor: int) -> int:
    return factor * sum(map(int, open("numbers.txt")))

async def main(node, *, factor: int = 1):
    node.add("echo ran >> witness; seq 100 > numbers.txt", outputs="numbers.txt")
    await node.add(["test", "-e", "allowed"], inputs="numbers.txt")
    print(result := await node.add(total, inputs="numbers.txt"))
    return result
"""
SUITE = """
async def main(node):
    await node.launch("work.py", atom="first")
"""
WORK = """
async def main(node):
    await node.add("echo made > product")
    return await node.add(pow, 2, 10)
"""


def call(*command, expect=0):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == expect, f"{command}\n{done.stdout}{done.stderr}"
    return done


def every_file_of_the_package_is_shipped(listing):
    packages = Path(sennit.__file__).parent.parent
    assert packages.is_relative_to(sys.prefix)
    names = Path(listing).read_text().splitlines()
    assert "sennit/py.typed" in names
    assert not (missing := [it for it in names if not (packages / it).is_file()]), missing


def a_run_fails_resumes_and_reruns_only_what_changed():
    Path("flow.py").write_text(FLOW)
    call(SENNIT, "run", "flow.py", expect=1)
    Path("allowed").touch()
    assert call(SENNIT, "run", "flow.py").stdout == "5050\n"
    assert "0 tasks ran" in call(SENNIT, "run", "flow.py").stderr
    assert sennit.run("flow.py", params={"factor": 2}) == 10100
    assert Path("witness").read_text() == "ran\n"


def an_agent_runs_what_its_first_tick_launches():
    call("git", "init", "control")
    Path("control/main.py").write_text(SUITE)
    Path("control/work.py").write_text(WORK)
    git = ("git", "-C", "control", "-c", "user.name=test", "-c", "user.email=test@example.org")
    call(*git, "add", ".")
    call(*git, "commit", "-m", "A suite")
    Path("key").touch(0o600)
    Path("key").write_text(os.urandom(32).hex())
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*probe.getsockname())

    options = ["--repo", "control", "--dir", "agent", "--key", "key", "--listen", address]
    with open("agent.log", "w") as log:
        agent = subprocess.Popen([SENNIT, "agent", *options], stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while "first: done" not in (said := Path("agent.log").read_text()):
            assert agent.poll() is None, said
            assert time.monotonic() < deadline, said
            time.sleep(0.2)
    finally:
        agent.terminate()
        agent.wait()
    assert Path("agent/atoms/first/product").read_text() == "made\n"
    status = json.loads(call(SENNIT, "status", "--json", "--dir", "agent/atoms/first").stdout)
    assert status["counts"]["done"] == 2


def cure_of(extra, *arguments, expect):
    """The command that Sennit names where the extra is missing."""
    said = call(SENNIT, *arguments, expect=expect).stderr
    named = re.search(f"extra `{extra}` with: (.*)", said)
    assert named, said
    command = shlex.split(named[1])
    assert command[1:] == ["-m", "pip", "install", *LIBRARIES[extra].split()], said
    return command


def a_missing_extra_names_its_command(pins):
    Path("tool.xml").write_text('<tool id="a" name="a" version="1"/>')
    cure_of("galaxy", "run", "tool.xml", "--dir", "galaxy_run", expect=2)
    Path("commands.txt").write_text("true")
    cure_of("drmaa", "run", "commands.txt", "--dir", "drmaa_run", "--site", "drmaa", expect=1)
    Path("ranks.py").write_text("async def main(node): node.add(print, mpi=1)")
    os.environ["SENNIT_LAUNCHER"] = "env RANKS={ranks}"  # stands in for mpiexec
    cure_of("mpi", "run", "ranks.py", "--dir", "mpi_run", expect=1)

    call(*cure_of("web", "report", expect=2), "-c", pins)
    call(SENNIT, "report", "-o", "report.html")
    assert "numbers.txt" in Path("report.html").read_text()


if __name__ == "__main__":
    assert os.getuid() != 0
    every_file_of_the_package_is_shipped(sys.argv[1])
    a_run_fails_resumes_and_reruns_only_what_changed()
    an_agent_runs_what_its_first_tick_launches()
    a_missing_extra_names_its_command(sys.argv[2])
