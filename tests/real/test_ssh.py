"""Runs on a host, through real sshd, as an account that cannot read the client's files."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from browsing import api_of, serve
from support import REPOSITORY, eventually

import sennit

GATED = """
    GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"

    async def main(node, *, rounds: int = 2):
        await node.add(f"echo first >> $WITNESS; {GATE}", name="first")
        for i in range(rounds):
            await node.add(f"echo {i} | tee -a $WITNESS", name=f"r{i}", stdout=f"{i}.txt")
        print("all rounds are over")
"""


def python(laptop, code):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=laptop.dir, env=laptop.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_run_goes_there_with_its_code_and_is_read_as_if_it_were_here(laptop):
    laptop.write("physics/__init__.py", "from . import units")
    laptop.write("physics/units.py", "SCALE = 3")
    laptop.write("unused.py", "")
    laptop.write("tools/who.sh", "#!/bin/sh\npython3 tools/name.py")
    laptop.write("tools/name.py", "import getpass; print(getpass.getuser())")
    laptop.write(
        "flow.py",
        f"""
        import os

        def scaled(x):
            import physics
            return x * physics.units.SCALE, os.access({str(laptop.dir)!r}, os.R_OK)

        async def main(node, *, x: int = 1):
            await node.add("./tools/who.sh", name="who", stdout="who.txt")
            await node.add(["printf", r"\\377\\0end"], name="bytes")
            print(*await node.add(scaled, x, name="scaled"))
        """,
    )
    assert laptop.run("--set", "x=5").stdout == "15 False\n"
    assert laptop.read("who.txt") == "sennit-remote\n"
    assert "unused.py" not in laptop.files_there()
    assert laptop.there("stat -c %a .") == "700\n"
    assert laptop.states() == {"who": "done", "bytes": "done", "scaled": "done"}
    assert laptop.sennit("logs", "bytes", text=False).stdout == b"\xff\0end"
    assert laptop.json("show", "who.txt")["path"] == "who"
    assert "scaled" in laptop.sennit("graph").stdout
    assert "flow on hpc: done" in laptop.sennit("status").stdout
    assert "Did you mean 'who'" in laptop.sennit("show", "whoo", expect=2).stderr

    laptop.edit("physics/units.py", "3", "4")
    assert [it["path"] for it in laptop.json("run", "flow.py", "--dry-run")] == ["scaled"]
    again = laptop.sennit("run", "flow.py")
    assert again.stdout == "20 False\n"
    assert "On hpc, as last time" in again.stderr
    assert "1 task ran" in again.stderr
    assert laptop.relay.connections == 1


def test_a_dynamic_workflow_goes_on_when_the_client_is_killed(laptop):
    laptop.write("flow.py", GATED)
    client = laptop.start("run", "flow.py", "--on", "hpc")
    eventually(laptop.witnessed)
    client.kill()
    laptop.relay.cut()
    laptop.open_gate()
    eventually(lambda: laptop.witnessed() == ["first", "0", "1"])
    laptop.relay.mend()
    assert "Done: 3 done" in laptop.sennit("wait").stdout
    assert laptop.read("1.txt") == "1\n"


def test_ctrl_c_leaves_the_run_going_and_the_same_command_joins_it(laptop):
    laptop.write("flow.py", GATED)
    client = laptop.start("run", "flow.py", "--on", "hpc")
    eventually(lambda: laptop.witnessed() and (laptop / ".sennit/.hosts/hpc/flow.status").exists())
    eventually(
        lambda: json.loads(laptop.read(".sennit/.hosts/hpc/flow.status"))["counts"]["running"]
    )
    client.send_signal(signal.SIGINT)
    assert "The run goes on, on hpc" in client.communicate()[1]
    assert client.returncode == 130
    assert "already has an engine" in laptop.run("--set", "rounds=3", expect=2).stderr
    assert "already has an engine" in laptop.run("--detach", expect=2).stderr
    joined = laptop.start("run", "flow.py", "--on", "hpc")
    assert "is followed" in joined.stderr.readline()
    laptop.open_gate()
    assert joined.communicate()[0] == "all rounds are over\n"
    assert laptop.witnessed() == ["first", "0", "1"]


def test_a_dropped_link_is_said_and_tried_again_ever_more_slowly(laptop):
    laptop.write("flow.py", GATED)
    client = laptop.start("run", "flow.py", "--on", "hpc")
    eventually(laptop.witnessed)
    laptop.relay.cut()
    began = time.monotonic()
    eventually(lambda: laptop.relay.connections == 3)
    assert time.monotonic() - began >= 1 + 2
    status = json.loads(laptop.sennit("status", "--json", expect=1).stdout)
    assert (status["state"], status["connected"]) == ("running", False)
    assert "flow on hpc: disconnected" in laptop.sennit("status", expect=1).stdout
    assert "disconnected" in laptop.sennit("runs").stdout
    assert "Disconnected from hpc" in laptop.sennit("tasks", expect=1).stderr
    laptop.open_gate()
    laptop.relay.mend()
    output, errors = client.communicate()
    assert client.returncode == 0, errors
    assert output == "all rounds are over\n"
    assert "Disconnected from hpc" in errors
    assert "Connected to hpc again" in errors
    assert (laptop.read("0.txt"), laptop.witnessed()) == ("0\n", ["first", "0", "1"])


def test_a_followed_log_goes_on_where_it_was_cut(laptop):
    laptop.write("flow.txt", "echo one; until [ -e $GATES/go ]; do sleep 0.02; done; echo two")
    laptop.sennit("run", "flow.txt", "--on", "hpc", "--detach")
    following = laptop.start("logs", "-f", "echo")
    assert following.stdout.readline() == "one\n"
    laptop.relay.cut()
    laptop.relay.mend()
    laptop.open_gate()
    assert following.communicate()[0] == "two\n"


def test_one_code_serves_every_command_and_a_refused_one_is_not_tried_again(laptop):
    """The code is a key's passphrase, which ssh asks for as it would for a one-time code."""
    laptop.configure("guarded")
    asked = laptop.write(
        "../ask", f"#!/bin/sh\necho >> {laptop / '../asked'}; cat {laptop / '../code'}"
    )
    laptop.write("../code", "123456")
    laptop.env |= {"SSH_ASKPASS": str(asked), "SSH_ASKPASS_REQUIRE": "force"}
    laptop.write("flow.py", GATED)
    laptop.run("--detach")
    client = laptop.start("status", "--watch")
    eventually(lambda: laptop.states() == {"first": "running"})
    laptop.sennit("pull")
    assert laptop.read("../asked") == "\n"

    laptop.write("../code", "")
    laptop.relay.cut()
    laptop.relay.mend()
    errors = client.communicate()[1]
    assert client.returncode == 1
    assert "Permission denied" in errors
    assert laptop.relay.connections == 2
    laptop.write("../code", "123456")
    laptop.open_gate()
    laptop.sennit("wait")
    assert laptop.read("1.txt") == "1\n"


@pytest.mark.parametrize("ssh", ["noisy", "inner"])
def test_tcsh_banners_and_jump_hosts_harm_no_name_reply_or_file(laptop, ssh):
    laptop.runs += " a&b 'c' $HOME_ !1"
    laptop.configure(ssh, is_relayed=False, setup=["export FROM_SETUP='two words!'"])
    name = "in put/-a&b 'c' $(x) *é\n!!.dat"
    data = os.urandom(300_000)
    laptop.write(name, "").write_bytes(data)
    laptop.write(
        "flow.py",
        f"""
        async def main(node, *, text: str):
            node.add("cat", stdin={name!r}, stdout={name + ".copy"!r})
            node.add(["sh", "-c", 'echo "$0 $FROM_SETUP"', text], name="say")
        """,
    )
    laptop.run("--set", "text=a&b; `c` !d")
    assert (laptop / f"{name}.copy").read_bytes() == data
    assert laptop.sennit("logs", "say").stdout == "a&b; `c` !d two words!\n"
    assert laptop.json("status")["state"] == "done"


def test_failures_and_bad_input_come_back_as_they_would_here(laptop):
    laptop.write("flow.py", "async def main(node): node.add('true', cpu=1)")
    assert "Unknown option 'cpu'" in laptop.run(expect=2).stderr
    assert laptop.json("runs") == []
    laptop.write(
        "flow.py", "async def main(node): node.add('echo oh >&2; [ -e $GATES/go ]', name='a')"
    )
    errors = laptop.run(expect=1).stderr
    assert errors.count("a failed: it exited with status 1") == 1
    assert "  oh" in errors
    laptop.open_gate()
    laptop.sennit("retry")
    assert laptop.states() == {"a": "done"}


def test_the_guard_asks_the_client(laptop):
    laptop.write("sennit.toml", 'ask_above = "10ms"')
    laptop.write(
        "flow.py", "async def main(node): node.add('sleep 0.1; echo a >> $WITNESS', name='a')"
    )
    laptop.run()
    laptop.edit("flow.py", "echo a", "echo b")
    assert laptop.run(expect=2).stderr.count("Nothing was discarded") == 1
    laptop.run("--redo")
    assert laptop.witnessed() == ["a", "b"]


def test_a_run_there_is_steered_rewound_forked_and_merged_from_here(laptop):
    laptop.write("flow.py", GATED)
    laptop.run("--detach", "--paused")
    eventually(lambda: laptop.json("status")["state"] == "paused")
    laptop.sennit("limit", "--max-running", "1")
    laptop.sennit("resume")
    eventually(laptop.witnessed)
    assert "Stopped" in laptop.sennit("stop").stdout
    laptop.open_gate()
    laptop.run()
    laptop.ran()

    assert "Forgot 1 task" in laptop.sennit("rewind", "r1").stdout
    laptop.run()
    laptop.sennit("mark", "r1", "pending")
    laptop.run()
    assert laptop.ran() == ["1", "1"]

    laptop.sennit("fork", "../branch", "--at", "r1", "--set", "rounds=3")
    assert not (laptop / "../branch/1.txt").exists()
    laptop.sennit("run", "flow.py", cwd=laptop / "../branch")
    assert laptop.ran() == ["1", "2"]
    assert sorted(it.name for it in (laptop / "../branch").glob("?.txt")) == [
        "0.txt",
        "1.txt",
        "2.txt",
    ]
    assert not (laptop / "2.txt").exists()

    laptop.write(
        "../other/flow.py", "async def main(node): node.add('echo x', name='x', stdout='x.txt')"
    )
    laptop.run(cwd=laptop / "../other")
    assert "Adopted 1 finished task" in laptop.sennit("merge", "../other").stdout
    laptop.sennit("pull")
    assert laptop.read("x.txt") == "x\n"


def test_runs_lists_every_host_and_a_copied_directory_shares_none(laptop):
    laptop.write("flow.py", "async def main(node): node.add('id -un >> $WITNESS')")
    laptop.sennit("run", "flow.py")
    laptop.run()
    assert [(it["name"], it["host"]) for it in laptop.json("runs")] == [
        ("flow", "hpc"),
        ("flow", None),
    ]
    assert laptop.json("status", "--name", "flow@local")["host"] is None
    laptop.sennit("run", "flow.py", "--on", "local")
    assert laptop.json("status")["host"] is None
    assert laptop.witnessed() == ["sennit-testbed", "sennit-remote"]

    shutil.copytree(laptop.dir, laptop / "../copy")
    assert "is a copy of" in laptop.run(cwd=laptop / "../copy", expect=2).stderr
    shutil.rmtree(laptop / "../copy")
    laptop.dir = laptop.dir.rename(laptop.dir.with_name("moved"))
    assert "0 tasks ran" in laptop.run().stderr


def test_the_python_api(laptop):
    laptop.write(
        "study.py",
        """
        import sennit

        async def main(node, *, n: int = 2):
            await node.add(f"echo {n}; [ {n} -lt 9 ]", name="check", stdout="n.txt")
            return {"power": await node.add(pow, n, 3)}
        """,
    )
    code = """
import sennit, study
print(sennit.run(study.main, on="hpc", params={"n": 3}))
print([it.path for it in sennit.plan("study.py", params={"n": 9})][0])
try:
    sennit.run("study.py", params={"n": 9})
except sennit.TaskFailed as failure:
    print(failure.path, failure.cause, failure.exit_code)
run = sennit.start("study.py", on="hpc", params={"n": 4})
print(run.wait().state, run.host, open("n.txt").read().strip(), sennit.attach().tasks()[0].path)
"""
    assert python(laptop, code).splitlines() == [
        "{'power': 27}",
        "check",
        "check exit 1",
        "done hpc 4 check",
    ]


def test_an_unreachable_host_starts_nothing(laptop):
    laptop.write("flow.py", GATED)
    laptop.relay.cut()
    assert "Cannot reach hpc" in laptop.run(expect=2).stderr
    assert "Cannot reach hpc" in laptop.sennit("doctor", "--on", "hpc", expect=1).stderr
    assert not (laptop / ".sennit").exists()


def test_doctor_names_a_mismatch_and_installs_this_sennit(laptop):
    """The other version is a stand-in that only says its number."""
    old = laptop.common / "old"
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo sennit, version 0.0.9 || exit 2\n')
    old.chmod(0o755)
    laptop.write("flow.py", "async def main(node): print(await node.add(pow, 2, 5))")
    laptop.configure(sennit=str(old))
    both = f"hpc has Sennit 0.0.9, and this machine has {sennit.__version__}"
    assert both in laptop.run(expect=2).stderr
    assert both in laptop.sennit("doctor", "--on", "hpc", expect=1).stderr

    home = laptop.common / "home"
    laptop.configure("noisy", sennit=None, setup=[f"mkdir -p {home}", f"export HOME={home}"])
    assert "doctor --on hpc" in laptop.run(expect=2).stderr
    assert "--install" in laptop.sennit("doctor", "--on", "hpc", expect=1).stderr
    laptop.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": os.environ["TESTBED_WHEELS"]}
    install = ["doctor", "--on", "hpc", "--install", "--python"]
    assert "has no Python 3.15" in laptop.sennit(*install, "/usr/bin/python3", expect=1).stderr
    said = laptop.sennit(*install, f"{sys.base_prefix}/bin/python3").stdout
    assert f"{home}/.local/share/sennit" in said
    assert "The host hpc is ready" in said
    assert laptop.run().stdout == "32\n"


def test_on_to_slurm_from_there(laptop):
    laptop.write("sennit.toml", '[sites.cluster]\nscheduler = "slurm"\npoll = 0.2')
    laptop.write("words.txt", "b\na\n")
    laptop.write(
        "flow.py", "async def main(node): node.add('sort', stdin='words.txt', stdout='sorted.txt')"
    )
    assert "as job" in laptop.sennit("doctor", "--on", "hpc", "--site", "cluster").stdout
    laptop.run("--site", "cluster")
    (task,) = laptop.json("tasks")
    assert task["job_id"]
    assert laptop.read("sorted.txt") == "a\nb\n"

    laptop.write("words.txt", "d\nc\n")
    laptop.sennit("submit", "flow.py", "--site", "cluster", "--cpus", "1", "--time", "5m")
    laptop.sennit("wait")
    assert laptop.read("sorted.txt") == "c\nd\n"


def test_the_cross_validation_example_in_slurm_pilots_across_a_cut(laptop):
    laptop.write(
        "sennit.toml", '[sites.c]\nscheduler = "slurm"\npilot = { cpus = 2, time = "10m" }'
    )
    example = REPOSITORY / "examples/cross_validation/cross_validation.py"
    options = ["--on", "hpc", "--site", "c", "--set", "stride=10", "--set", "folds=3"]
    client = laptop.start("run", example, *options)
    eventually((laptop / ".sennit/.hosts/hpc/cross_validation.status").exists)
    laptop.relay.cut()
    laptop.relay.mend()
    output, errors = client.communicate()
    assert client.returncode == 0, errors
    assert output == laptop.read("accuracy.txt")
    ours, theirs = (line.split()[-1] for line in output.splitlines()[-2:])
    assert ours == theirs
    assert all(task["job_id"] for task in laptop.json("tasks"))


def test_the_pages_show_and_steer_a_run_on_a_host(laptop):
    laptop.write("flow.py", GATED)
    api, run = api_of(serve(laptop, "ui")), "/api/runs/flow@hpc"
    assert api("/api/runs", {"file": "flow.py", "on": "hpc"}).json["id"] == "flow@hpc"
    eventually(
        lambda: [it["state"] for it in api(f"{run}/tree").json.get("rows", ())] == ["running"]
    )
    assert "echo first" in api("/runs/flow@hpc/task?path=first").text
    assert api(f"{run}/stop", {}).json["tasks"][0]["path"] == "first"
    assert "Stopped" in api(f"{run}/stop", {"confirm": True}).json["message"]
    laptop.open_gate()
    assert api(f"{run}/resume", {}).status == 200
    eventually(lambda: api(run).json["state"] == "done")
    laptop.relay.cut()
    assert "disconnected" in api("/").text
