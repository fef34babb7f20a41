"""Pilots of one node, with real workers, on the stand-in for PBS."""

import signal
import subprocess
import sys

import pytest
from site_contract import HOLD
from support import REPOSITORY, eventually


@pytest.fixture
def cluster(project, start_cluster):
    project.write("sennit.toml", '[sites.pbs]\npoll = 0.1\npilot = { cpus = 2, time = "30m" }\n')
    return start_cluster("pbs")


def test_a_task_that_could_never_fit_is_refused_and_no_pilot_is_asked_for(project, cluster):
    for option, message in {
        "time='60m'": "its time is 1h00m, and a pilot of pbs lasts 30m00s",
        "cpus=3": "it needs 3 cpus, and a pilot of pbs has 1 node of 2 cpus",
        "mpi=3": "it needs 3 ranks of 1 cpu",
    }.items():
        project.write("flow.py", f"async def main(node): node.add('true', {option})")
        said = project.run("--site", "pbs", expect=2).stderr
        assert message in said
        assert "sennit.toml:3" in said
    assert cluster.calls() == []


@pytest.mark.parametrize(
    ("setting", "options", "message"),
    [
        ('setup = "echo no such module >&2; false"', "", "no such module"),
        ("", "memory='900T'", "no waiting task fits on its nodes, which have 2 cpus"),
    ],
)
def test_useless_pilots_stop_after_three_and_say_why(project, cluster, setting, options, message):
    project.edit("sennit.toml", "poll", f"{setting}\npoll")
    project.write("flow.py", f"async def main(node): node.add('true', {options})")
    said = project.run("--site", "pbs", expect=1).stderr
    assert "3 pilots in a row ran no task" in said
    assert message in said
    assert len(cluster.jobs()) == 3


def test_tasks_sent_ahead_are_taken_back_from_behind_one_that_proves_long(project, cluster):
    project.edit("sennit.toml", "cpus = 2", "cpus = 1, max = 2")
    project.write("work", f"#!/bin/sh\n[ $1 != 50 ] || {{ {HOLD}; }}")
    project.write(
        "flow.py",
        """
        async def main(node):
            for n in range(100):
                node.add(["./work", n], name=f"t{n}")
        """,
    )
    engine = project.start("run", "flow.py", "--site", "pbs")
    eventually(lambda: project.witnessed() and project.json("status")["counts"]["done"] == 99)
    project.open_gate("t50")
    assert engine.wait() == 0
    assert {task["attempts"] for task in project.json("tasks")} == {1}


def test_killing_the_engine_again_and_again_runs_no_task_twice(project, cluster):
    project.write("jobs.txt", "".join(f"echo {n} >> $WITNESS\n" for n in range(600)))
    for count in (1, 200, 400):
        engine = project.start("run", "jobs.txt", "--site", "pbs")
        eventually(lambda count=count: len(project.witnessed()) >= count)
        engine.kill()
        engine.wait()
    project.sennit("run", "jobs.txt", "--site", "pbs")
    assert project.ran() == sorted(map(str, range(600)))
    assert len(cluster.jobs()) == 1
    eventually(lambda: not project.processes())


def test_a_task_that_was_handed_to_a_pilot_and_never_sent_runs_once(project, cluster):
    project.write(
        "flow.py",
        """
        import os
        from sennit.sites.crew import Crew

        if not os.path.exists(os.environ["GATES"] + "/go"):
            Crew.send = lambda crew, now: crew.holders and os._exit(9)

        async def main(node): node.add("echo ran >> $WITNESS")
        """,
    )
    project.run("--site", "pbs", expect=9)
    project.open_gate()
    project.run("--site", "pbs")
    assert project.ran() == ["ran"]


def test_a_task_can_make_a_socket_in_its_temporary_folder_however_long_our_paths(project, cluster):
    project.env["TMPDIR"] = str(project / ("long" * 40))  # the login node's
    bind = "socket.socket(socket.AF_UNIX).bind(f'{folder}/socket')"
    project.write(
        "flow.py",
        f"""
        import os, socket, tempfile

        def listen():
            with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR")) as folder:
                {bind}

        async def main(node): node.add(listen)
        """,
    )
    project.run("--site", "pbs", "--dir", "deep/" * 30)
    assert project.json("status", "--dir", "deep/" * 30)["state"] == "done"


def test_an_engine_that_wakes_deposed_leaves_the_pilot_to_the_next(project, cluster):
    def start(node):
        command = [sys.executable, "-P", REPOSITORY / "tests/soak/login_node.py", "run", "flow.py"]
        env = project.env | {"SOAK_NODE": node}
        return subprocess.Popen([*command, "--site", "pbs"], cwd=project.dir, env=env)

    setup = "echo pilot >> $WITNESS; until [ -e $GATES/up ]; do sleep 0.05; done"
    project.edit("sennit.toml", "poll", f"setup = {setup!r}\npoll")
    project.write("flow.py", f"async def main(node): node.add({HOLD!r}, name='task')")
    paused = start("first")
    eventually(project.witnessed)
    paused.send_signal(signal.SIGSTOP)
    heir = start("second")
    project.open_gate("up")
    eventually(lambda: "task" in project.witnessed())
    paused.send_signal(signal.SIGCONT)
    assert paused.wait() == 1
    assert "qdel" not in cluster.calls()
    project.open_gate("task")
    assert heir.wait() == 0
    assert project.ran() == ["pilot", "task"]
