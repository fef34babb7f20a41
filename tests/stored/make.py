"""Store what this release writes, for every later one to open: `python tests/stored/make.py`.

Run it as root whenever a format changes, and never replace an archive. It works in namespaces of
its own, so that the archive names no real folder or host.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import sennit

TOP = Path("/mnt/stored")
FLOW = """\
import sennit

def table(size: int, *, scale: float) -> list[float]:
    print("making", size)
    return [n * scale for n in range(size)]

def flaky() -> str:
    assert sennit.current().attempt > 1
    return "second try"

async def step(node, number: int, *, scale: float):
    command = f"echo {number} {scale} >> model"
    await node.add(command, name="update", inputs="model", outputs="model")

async def main(node, *, scale: float = 1.0):
    await node.write("model", "start\\n")
    total = node.add(sum, node.add(table, 500, name="table"), name="total")
    node.add("echo 'é out'; echo err >&2", name="chatty", env={"A": "b"}, memory="10M", time="1h")
    again = node.add(flaky, name="flaky", retries=1)
    try:
        await node.add("exit 3", name="caught")
    except sennit.TaskFailed:
        pass
    for number in range(3):
        await node.add(step, number, name=f"step{number}")
    return [await total, await again, await node.read("model")]
"""
CRASHING = """\
import os

async def main(node):
    await node.add("echo first", name="first")
    await node.add("kill -9 $(cat engine); echo late", name="orphan")
    await node.add("echo last", name="last")

open("engine", "w").write(str(os.getpid()))
"""
SMALL = """\
async def main(node, *, jobs: int = 1):
    node.add("echo hi > out", name="t", outputs="out")
"""
WIDE = (
    "async def main(node):\n    [node.add(abs, n) for n in range(100)]  # enough to be compressed\n"
)
MAIN = "async def main(node):\n    await node.launch('small.py', atom='one', params={'jobs': 2})\n"
answers = []


def call(*arguments, cwd=".", check=True):
    command = [sys.executable, "-m", "sennit", *arguments]
    return subprocess.run(command, cwd=TOP / cwd, check=check, stdout=subprocess.PIPE).stdout


def remember(cwd, *arguments):
    answers.append([cwd, arguments, json.loads(call(*arguments, "--json", cwd=cwd))])


def write(name, text):
    (TOP / name).parent.mkdir(parents=True, exist_ok=True)
    (TOP / name).write_text(text)


def runs():
    write("study/flow.py", FLOW)
    call("run", "flow.py", "--set", "scale=2", cwd="study")
    call("rewind", "step1", "--set", "scale=3", cwd="study")
    call("run", "flow.py", cwd="study")
    write("crashed/flow.py", CRASHING)
    call("run", "flow.py", cwd="crashed", check=False)
    time.sleep(2)
    write("wide/flow.py", WIDE)
    call("run", "flow.py", cwd="wide")
    for folder in ("study", "crashed", "wide"):
        for command in ("tasks", "graph"):
            remember(folder, command)
    for path in ("table", "flaky", "chatty", "caught", "step2/update"):
        remember("study", "show", path)
        remember("study", "logs", path)


def portal():
    write("portal/small.py", SMALL)
    write("portal/portal.toml", '[workflows.small]\nfile = "small.py"\namount = "jobs"\n')
    call(
        "requests", "users", "add", "chief", "--role", "coordinator", "--no-password", cwd="portal"
    )
    call(
        "requests",
        "users",
        "add",
        "spin",
        "--role",
        "convener",
        "--group",
        "spin",
        "--no-password",
        cwd="portal",
    )
    for user, *step in (
        ("spin", "new", "small", "--title", "Première", "--set", "jobs=2"),
        ("spin", "new", "small", "--title", "Second"),
        ("spin", "comment", "1", "Soon, please"),
        ("spin", "approve", "1"),
        ("chief", "reject", "2", "Not needed"),
        ("chief", "launch", "1"),
    ):
        call("requests", *step, "--as", user, cwd="portal")
    call("wait", "--dir", "productions/1/run", cwd="portal")
    call("requests", "list", cwd="portal")
    for asked in (["list"], ["show", "1"], ["show", "2"], ["catalog", "1"]):
        remember("portal", "requests", *asked)


def agent():
    write("control/main.py", MAIN)
    write("control/small.py", SMALL)
    write("key", "This is no secret, only long enough.")
    (TOP / "key").chmod(0o600)
    git = "git -c user.name=Test -c user.email=test@example.org"
    script = f"git init -q --template= && git add . && {git} commit -qm Suite"
    subprocess.run(script, shell=True, cwd=TOP / "control", check=True)
    options = "agent --repo control --dir agent --key key --listen 127.0.0.1:7420".split()
    with subprocess.Popen([sys.executable, "-m", "sennit", *options], cwd=TOP) as process:
        time.sleep(8)
        process.terminate()
    remember("agent", "agents", "one")
    (TOP / "agent/.agent/bell").unlink()
    shutil.rmtree(TOP / "control")


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if "__pycache__" in member.name else member


if __name__ == "__main__":
    if os.uname().nodename != "host":
        setup = 'mount -t tmpfs none /mnt && hostname host && ip link set lo up && exec "$@"'
        private = ["unshare", "--mount", "--uts", "--net", "sh", "-c", setup, "-"]
        os.execvp(private[0], [*private, sys.executable, *sys.argv])
    commands = call("--help", cwd="/").decode().split()
    for part, command in ((runs, "run"), (portal, "requests"), (agent, "agents")):
        if command in commands:
            part()
    write("answers.json", json.dumps(answers, indent=1))
    with tarfile.open(Path(__file__).with_name(f"{sennit.__version__}.tar.xz"), "x:xz") as archive:
        archive.add(TOP, ".", filter=anonymous)
