"""`kill -9` of the engine, the worker or both, and then the same command."""

import collections
import contextlib
import os
import random
import signal
import time

import psutil
import pytest
from support import eventually, is_alive

import sennit

# Each task leaves its name, or OVERLAP if a copy of it is still running.
TASKS = """
import fcntl, os, sys, time

def work(name, gate=None, source=None, target=None):
    with open(f"{os.environ['GATES']}/{name}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            name = "OVERLAP"
        print(f"{name} began", flush=True) if gate else None
        with open(os.environ["WITNESS"], "a") as witness:
            witness.write(name + "\\n")
        if target:
            text = open(source).read() if source != target else ""
            with open(target, "a") as file:
                file.write(f"{text}{name} ")
        while gate and not os.path.exists(f"{os.environ['GATES']}/{gate}"):
            time.sleep(0.02)
    return name

if __name__ == "__main__":
    work(*sys.argv[1:])
"""
GATED = """
    import sys
    from tasks import work

    async def main(node):
        await node.add(work, "first")
        node.add([sys.executable, "tasks.py", "command", "go"], name="command")
        assert await node.add(work, "call", "call", name="call") == "call"
        await node.add(work, "last")
"""
MIXED = """
    from tasks import work

    async def cycle(node, n):
        for i in range(3):
            made = f"c{n}{i}"
            writing = f"printf a >> {made}; printf b >> {made}"
            node.add(f"echo {made} >> $WITNESS; {writing}", outputs=made)
            node.add(work, f"p{n}{i}", None, made, f"p{n}{i}", inputs=made, outputs=f"p{n}{i}")
        quick = {f"q{n}{i}": node.add(work, f"q{n}{i}") for i in range(20)}
        for name, child in quick.items():
            assert await child == name
        await node.add(work, f"m{n}", None, "model", "model", inputs="model", outputs="model")

    async def main(node):
        for n in range(6):
            await node.add(cycle, n)
"""


@pytest.fixture(autouse=True)
def _tasks(project):
    project.write("tasks.py", TASKS)


def start_gated(project, **options):
    project.write("flow.py", GATED)
    engine = project.start("run", "flow.py", "-j", 2, **options)
    eventually(lambda: len(project.witnessed()) == 3)
    assert project.ran() == ["call", "command", "first"]
    return engine


def kill(engine):
    engine.kill()
    return engine.wait()


def kill_workers(project):
    for process in project.processes():
        with contextlib.suppress(OSError, psutil.Error):
            if "sennit.worker" in str(process.cmdline()) and os.getsid(process.pid) == process.pid:
                process.kill()


def open_gates(project):
    project.open_gate("go")
    project.open_gate("call")


def resume_gated(project):
    engine = project.start("run", "flow.py", "-j", 2)
    run = sennit.attach(project.dir)
    eventually(lambda: f"process {engine.pid} " in (run.status().owner or ""))
    return engine


def test_a_task_that_ended_meanwhile_is_collected_and_one_still_running_is_adopted(project):
    kill(start_gated(project))
    assert project.json("status")["state"] == "stopped"
    project.open_gate("call")
    eventually(lambda: project.states()["call"] == "done")

    engine = resume_gated(project)
    eventually(lambda: "last" in project.witnessed())
    assert project.states()["command"] == "running"
    project.open_gate("go")
    assert engine.wait() == 0
    assert project.ran() == ["last"]
    assert project.sennit("logs", "command").stdout == "command began\n"
    eventually(lambda: not project.processes())


def test_tasks_are_adopted_through_several_crashes_and_ctrl_c_still_ends_them(project):
    kill(start_gated(project))
    kill(resume_gated(project))
    engine = resume_gated(project)
    engine.send_signal(signal.SIGINT)
    assert engine.wait() == 130
    assert project.ran() == []
    assert project.states()["command"] == project.states()["call"] == "stopped"
    eventually(lambda: not project.processes())


def test_stop_ends_what_a_dead_engine_left_running(project):
    kill(start_gated(project))
    project.sennit("stop")
    assert project.json("status")["counts"]["stopped"] == 2
    eventually(lambda: not project.processes())


@pytest.mark.parametrize("engine_too", [False, True], ids=["alone", "with its engine"])
def test_a_killed_workers_tasks_repeat_but_never_beside_their_orphans(project, engine_too):
    engine = start_gated(project)
    if engine_too:
        kill(engine)
    kill_workers(project)
    if engine_too:
        engine = resume_gated(project)
    eventually(lambda: len(project.witnessed()) == 5)
    open_gates(project)
    assert engine.wait() == 0
    assert project.ran() == ["call", "command", "last"]


def test_an_orphan_that_cleared_its_variables_or_left_the_session_is_ended_too(project):
    project.write("hold", "#!/bin/sh\necho $$ >> $1\nwhile [ -d $2 ]; do sleep 0.1; done")
    project.write(
        "flow.py",
        """
        import sys

        LEAVE = [sys.executable, "-c", "import os, sys; os.setsid(); os.system(sys.argv[1])"]

        async def main(node):
            hold = "./hold $WITNESS $GATES"
            await node.add(
                f"[ $SENNIT_ATTEMPT != 1 ] && exit; env -i PATH=$PATH {hold} & "
                f"{LEAVE[0]} -c '{LEAVE[2]}' '{hold}' & wait"
            )
        """,
    )
    engine = project.start("run", "flow.py")
    try:
        eventually(lambda: len(project.witnessed()) == 2)
        kill_workers(project)
        assert engine.wait() == 0
        assert not any(map(is_alive, project.witnessed()))
    finally:
        project.gates.rmdir()


def test_a_task_that_keeps_killing_its_worker_fails_as_lost(project):
    project.write("jobs.txt", "echo again >> $WITNESS; kill -9 $PPID; sleep 1000")
    project.sennit("run", "jobs.txt", expect=1)
    assert project.ran() == ["again"] * 4
    assert [task["cause"] for task in project.json("tasks")] == ["lost"]


def test_a_detached_run_outlives_the_session_that_started_it(project):
    project.write("flow.py", GATED)
    starter = project.start("run", "flow.py", "-j", 2, "--detach", start_new_session=True)
    starter.communicate()  # which would hang if the engine kept the starter's streams
    assert starter.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(starter.pid, signal.SIGHUP)
    assert "already has an engine" in project.run("--detach", expect=2).stderr
    open_gates(project)
    project.sennit("wait")
    assert project.ran() == ["call", "command", "first", "last"]


@pytest.mark.parametrize("workers_too", [False, True], ids=["engine", "engine and worker"])
def test_kills_at_random_moments_lose_nothing_and_repeat_only_what_was_killed(project, workers_too):
    project.write("flow.py", MIXED)
    project.write("model", "")
    chance, kills = random.Random(2), 8
    for _ in range(kills):
        goal = len(project.witnessed()) + chance.randrange(25)
        engine = project.start("run", "flow.py", "-j", 2)
        eventually(lambda: len(project.witnessed()) >= goal or engine.poll() is not None)  # noqa: B023
        time.sleep(chance.random() / 20)
        assert kill(engine) in (0, -signal.SIGKILL), engine.stderr.read()
        if workers_too:
            kill_workers(project)
    project.run("-j", 2)

    runs = collections.Counter(project.ran())
    assert "OVERLAP" not in runs
    assert len(runs) == 6 * 27
    # A kill can catch a task on each core, and the one before it in a runner's batch.
    assert runs.total() - len(runs) <= (4 * kills if workers_too else 0)
    assert project.read("model") == "m0 m1 m2 m3 m4 m5 "
    for name in (f"p{n}{i}" for n in range(6) for i in range(3)):
        assert project.read(name) == f"ab{name} "
    project.run()
    assert project.ran() == []
