"""`run`, and steering a live run."""

import json
import os
import pty
import re
import subprocess

import pytest
from support import eventually

GATED = """
    GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"

    async def main(node):
        first = node.add(f"echo begun; {GATE}; echo ended", name="a")
        node.add("echo second >> $WITNESS; echo later", name="b", after=first)
"""


def start_gated(project, *options):
    project.write("flow.py", GATED)
    project.run("--detach", *options)


def until_running(project):
    eventually(lambda: project.json("status")["counts"]["running"])


def test_a_detached_run_goes_on_and_wait_follows_it_to_its_end(project):
    start_gated(project)
    assert project.json("status")["state"] == "running"
    assert "has not ended" in project.sennit("wait", "--timeout", 0.01, expect=1).stderr
    watcher = project.start("status", "--watch")
    project.open_gate()
    assert project.json("wait")["state"] == "done"
    assert watcher.communicate()[0] == "flow: done\n2 done\n"
    assert project.ran() == ["second"]


def test_wait_exits_with_1_for_a_failed_run_and_detach_with_2_for_bad_input(project):
    project.write("flow.py", "async def main(node): node.add('exit 4', name='bad', cpu=1)")
    assert "Did you mean 'cpus'?" in project.run("--detach", expect=2).stderr
    project.edit("flow.py", "cpu=", "cpus=")
    project.run("--detach")
    assert "bad failed: it exited with status 4" in project.sennit("wait", expect=1).stdout


def test_wait_tells_a_partial_run_from_an_interrupted_one(project):
    start_gated(project)
    project.sennit("stop")
    project.sennit("wait", expect=130)
    project.open_gate()
    project.run("--detach", "--until", "a")
    assert project.json("wait")["state"] == "stopped"


def test_pause_lets_running_tasks_finish_and_starts_no_others(project):
    start_gated(project, "--paused")
    assert project.json("status")["state"] == "paused"
    assert project.json("show", "a")["why"] == "the run is paused"
    project.sennit("resume")
    until_running(project)
    assert project.sennit("pause").stdout.startswith("Paused")
    project.open_gate()
    eventually(lambda: project.states() == {"a": "done", "b": "queued"})
    assert project.ran() == []
    project.sennit("resume")
    project.sennit("wait")
    assert project.ran() == ["second"]
    assert "no engine to pause" in project.sennit("pause", expect=2).stderr


def test_stop_ends_a_foreground_run_and_the_next_run_goes_on(project):
    project.write("flow.py", GATED)
    engine = project.start("run", "flow.py")
    eventually(lambda: project.json("runs"))
    until_running(project)
    project.sennit("stop")
    assert engine.wait() == 130
    assert project.json("status")["state"] == "stopped"
    assert project.states() == {"a": "stopped", "b": "waiting"}
    project.open_gate()
    project.run()
    assert project.ran() == ["second"]


def test_logs_follows_a_task_from_before_its_start_to_its_end(project):
    start_gated(project)
    running, waiting = (project.start("logs", "-f", path) for path in "ab")
    assert running.stdout.readline() == "begun\n"
    project.open_gate()
    assert (running.stdout.read(), waiting.stdout.read()) == ("ended\n", "later\n")
    assert (running.wait(), waiting.wait()) == (0, 0)


def test_a_failure_shows_the_end_of_its_log_and_the_run_exits_with_1(project):
    project.write(
        "flow.py",
        """
        async def main(node):
            bad = node.add("seq 1000; echo the reason >&2; exit 3", name="bad")
            node.add("true", after=bad)
            node.add("true")
        """,
    )
    said = project.run(expect=1).stderr
    assert said.count("bad failed: it exited with status 3") == 1
    assert "  1000\n" in said
    assert "  500\n" not in said
    assert "the reason" in said
    assert "Failed: 1 done, 1 failed, 1 blocked." in said


def test_a_mistake_found_after_tasks_have_run_is_said_once_and_loses_nothing(project):
    project.write(
        "flow.py",
        """
        async def main(node):
            await node.add("echo first >> $WITNESS")
            node.add("echo second >> $WITNESS", retrys=1)
        """,
    )
    said = project.run(expect=1).stderr
    assert said.count("flow.py:3: Unknown option 'retrys'. Did you mean 'retries'?") == 1
    project.edit("flow.py", "retrys=1)", "retries=1")
    project.run(expect=2)
    project.edit("flow.py", "retries=1", "retries=1)")
    project.run()
    assert project.witnessed() == ["first", "second"]


def test_an_error_in_a_flow_shows_the_users_frames_and_none_of_ours(project):
    project.write("flow.py", "async def main(node):\n    await node.add(abs, 1) / 0")
    said = project.run(expect=1).stderr
    assert re.findall(r'File ".*/(.*)", line (\d+)', said) == [("flow.py", "2")]


def test_files_that_wait_for_each_other_are_named_as_a_cycle(project):
    tasks = [
        {"name": "x", "command": "true", "inputs": "a", "outputs": "b"},
        {"name": "y", "command": "true", "inputs": "b", "outputs": "a"},
    ]
    project.write("graph.json", json.dumps({"tasks": tasks}))
    assert "cycle: x -> y -> x" in project.sennit("run", "graph.json", expect=2).stderr


STEADY = """
    import asyncio, os

    async def main(node):
        node.add("true", after=node.add("until [ -e $GATES/go ]; do sleep 0.02; done"))
        while not os.path.exists(os.environ["GATES"] + "/go"):
            await node.add("sleep 0.1")
"""
FORECAST = rb"\d+ done, .*tasks/s, (about|at least) \S+ left"


def test_a_terminal_shows_one_live_line_with_counts_rate_and_time_left(project):
    project.write("flow.py", STEADY)
    ours, theirs = pty.openpty()
    env = {**project.env, "TERM": "xterm", "COLUMNS": "120"}
    engine = project.start("run", "flow.py", "-j2", stdout=theirs, stderr=theirs, env=env)
    shown = b""
    while len(re.findall(FORECAST, shown.replace(b"\r", b"\n"))) < 2:
        shown += os.read(ours, 4096)
    assert b"\n" not in shown
    project.open_gate()
    while b"Done: " not in shown:
        shown += os.read(ours, 4096)
    assert engine.wait() == 0
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor stays hidden"
    os.close(ours)
    os.close(theirs)


def test_anything_but_a_terminal_gets_plain_lines(project):
    project.write("flow.py", STEADY)
    engine = project.start("run", "flow.py", "-j2", text=False)
    shown = b""
    while not re.search(FORECAST, shown):
        shown += (line := engine.stderr.readline())
        assert line
    project.open_gate()
    shown += engine.stderr.read()
    assert engine.wait() == 0
    assert not re.search(rb"[\r\x1b]", shown)
    assert shown.splitlines()[-1].startswith(b"Done: ")


def test_a_run_outlives_the_reader_of_its_progress(project):
    project.write("flow.py", "async def main(node): node.add('false'); node.add('true')")
    engine = project.start("run", "flow.py", "-j1", stdout=subprocess.DEVNULL)
    engine.stderr.close()
    engine.wait()
    assert sorted(project.states().values()) == ["done", "failed"]


def test_runs_are_told_apart_by_directory_and_name(project):
    project.write("flow.py", "async def main(node, *, word): node.add(['touch', word], name=word)")
    folder = ["--dir", "new/a&b c"]
    project.run(*folder, "--set", "word=one")
    project.run(*folder, "--set", "word=two", "--name", "other")
    assert sorted(os.listdir(project / "new/a&b c")) == [".sennit", "one", "two"]
    assert sorted(os.listdir(project / "new/a&b c/.sennit"))[-2:] == ["flow", "other"]
    assert [it["name"] for it in project.json("runs", *folder)] == ["other", "flow"]
    assert project.states(*folder) == {"two": "done"}
    assert project.states(*folder, "--name", "flow") == {"one": "done"}
    assert (
        "Did you mean 'flow'?" in project.sennit("status", *folder, "--name=flo", expect=2).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run flwo.py", "no workflow file flwo.py. Did you mean 'flow.py'?"),
        ("run flow", "Did you mean 'flow.py'?"),
        ("run .", "is a folder"),
        ("run flow.py --set size", "--set takes KEY=VALUE"),
        ("run flow.py --set sise=1", "Did you mean 'size'?"),
        ("run flow.py --params absent.toml", "Cannot read absent.toml"),
        ("run flow.py --params flow.py", "flow.py is not valid TOML"),
        ("run flow.py --detatch", "--detach"),
        ("run flow.py -j 0", "must be 1 or more"),
        ("run flow.py --dir flow.py", "a run needs a directory"),
        ("run flow.py --name ../x", "cannot name a run"),
        ("status", "There is no run in this directory"),
    ],
)
def test_a_bad_command_line_exits_with_2_and_leaves_nothing(project, arguments, message):
    project.write("flow.py", "async def main(node, *, size=1): node.add('touch ran')")
    assert message in project.sennit(*arguments.split(), expect=2).stderr
    assert os.listdir(project.dir) == ["flow.py"]


def test_tasks_inherit_what_loading_the_workflow_has_set(project):
    project.write(
        "flow.py",
        """
        import os

        os.environ["CHOSEN"] = "at import"
        os.umask(0o027)

        async def main(node):
            node.add("echo $CHOSEN $(umask) > out")
        """,
    )
    project.run()
    assert project.read("out") == "at import 0027\n"


def test_logs_follows_each_attempt_to_its_last_line(project):
    wait = "until [ -e $GATES/go ]; do sleep 0.02; done"
    command = f"echo start; {wait}; echo end $SENNIT_ATTEMPT; [ $SENNIT_ATTEMPT = 3 ]"
    project.write("flow.py", f"async def main(node): node.add({command!r}, name='t', retries=2)")
    project.run("--detach")
    follower = project.start("logs", "-f", "t")
    assert follower.stdout.readline() == "start\n"
    project.open_gate()
    assert follower.stdout.read() == "end 1\nstart\nend 2\nstart\nend 3\n"


def test_logs_says_why_it_stops_following_a_task_that_nothing_will_start(project):
    project.write("flow.py", "async def main(node): node.add('true', name='t')")
    project.run("--detach", "--paused")
    project.sennit("stop")
    assert "has no engine" in project.sennit("logs", "-f", "t").stderr
