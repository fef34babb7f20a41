"""The commands that only read."""

import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support import SENNIT, Project, eventually

ODD_NAMES = ["chr1/part%j|x", "two words", "[a]", "*", 'it\'s "q" <b> &amp; \\', "$(id)", "日本"]
FLOW = f"""
    import os

    def everything():
        os.write(1, bytes(range(256)) * 5000)
        os.write(2, b"\\xff\\x1b[2J\\r\\n")
        raise ValueError("on purpose")

    def hungry():
        return len(b"x" * 2**27)

    async def inner(node):
        node.add("true", name="second", after=node.add("true", name="first"))

    async def main(node):
        await node.add(inner, cwd="round/1")
        await node.add(inner, cwd="round/2")
        for name in {ODD_NAMES!r}:
            node.add('printf %s "$SENNIT_TASK"', name=name)
        node.add(hungry, name="hungry", memory="1G", time="1h", env={{"TOKEN": "s3cr" + "et"}})
        node.add("true", name="blocked", after=node.add(everything, name="noisy"))
        node.add("echo $SENNIT_ATTEMPT; exit 3", name="twice", retries=1)
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reading"))
    project.write("flow.py", FLOW)
    project.said = project.run(expect=1).stderr
    yield project
    project.close()


def test_status_and_runs_give_the_state_and_the_counts(finished):
    status = finished.json("status")
    assert status["state"] == "failed"
    idle = dict.fromkeys(["waiting", "queued", "running", "stopped"], 0)
    assert status["counts"] == {"done": 12, "failed": 2, "blocked": 1, **idle}
    assert "flow: failed\n12 done, 2 failed, 1 blocked" in finished.sennit("status").stdout
    assert re.search(r"flow +failed .* 12 done", finished.sennit("runs").stdout)


def test_tasks_lists_tasks_by_state_and_path_and_leaves_flows_out(finished):
    noisy, twice = finished.json("tasks", "--state", "failed")
    assert twice.keys() >= {"path", "state", "attempts", "exit_code", "cause", "host", "job_id"}
    assert [twice[it] for it in ("path", "attempts", "exit_code", "cause")] == [
        "twice",
        2,
        3,
        "exit",
    ]
    assert noisy["cause"] == "exception"
    assert list(finished.states("round/2")) == ["round/2/first", "round/2/second"]
    assert list(finished.states("*/first")) == ["round/1/first", "round/2/first"]
    assert len(finished.states("round")) == 4
    assert re.search(r"twice +failed +2 .* exit 3", finished.sennit("tasks").stdout)
    assert "Did you mean 'twice'" in finished.sennit("tasks", "twise", expect=2).stderr


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_reaches_its_task_and_finds_its_log(finished, name):
    assert finished.sennit("logs", name).stdout == name


def test_no_file_of_ours_is_named_after_a_task(finished):
    names = [it.name for it in (finished / ".sennit").rglob("*")]
    assert names
    assert not [it for it in names if re.search(r"chr1|words|noisy|[^\w.-]", it)]


def test_logs_are_exact_for_each_stream_and_attempt(finished):
    assert finished.sennit("logs", "noisy", text=False).stdout == bytes(range(256)) * 5000
    errors = finished.sennit("logs", "noisy", "--stderr", text=False).stdout
    assert errors.startswith(b"\xff\x1b[2J\r\n")
    assert finished.sennit("logs", "twice").stdout == "2\n"
    assert finished.sennit("logs", "twice", "--attempt", 1).stdout == "1\n"
    assert "is a flow" in finished.sennit("logs", "round/1", expect=2).stderr


def test_what_a_task_printed_cannot_steer_the_terminal_of_its_run(finished):
    assert "on purpose" in finished.said
    assert all(it.isprintable() or it in "\t\n" for it in finished.said)


def test_a_reader_that_leaves_early_causes_no_complaint(finished):
    logs = finished.start("logs", "noisy", text=False)
    logs.stdout.read(10)
    logs.stdout.close()
    assert logs.stderr.read() == b""


def test_show_sets_what_was_used_against_what_was_asked(finished):
    shown = finished.sennit("show", "hungry").stdout
    assert "1 cpu, memory 1 GB, time 1h00m" in shown
    assert re.search(r"CPU time \S+ \(\d+% of 1 cpu\), peak memory \S+ MB \(\d+% of 1 GB\)", shown)
    (attempt,) = finished.json("show", "hungry")["history"]
    assert 2**27 <= attempt["peak_memory"] < attempt["memory_asked"] == 2**30
    assert attempt["cpu_seconds"] > 0
    assert "it needs noisy (failed)" in finished.sennit("show", "blocked").stdout


def test_the_value_of_a_variable_is_in_no_report_and_no_file_that_others_can_read(finished):
    shown = finished.sennit("show", "hungry", "--json").stdout
    assert "TOKEN" in shown
    planned = finished.run("--dry-run")
    assert "s3cret" not in shown + finished.said + planned.stdout + planned.stderr
    for file in (finished / ".sennit").rglob("*"):
        if file.is_file() and file.stat().st_mode & 0o044:
            assert b"s3cret" not in file.read_bytes(), file


def test_show_gives_the_command_that_really_made_a_kept_result(project):
    project.write("flow.py", "async def main(node): node.add('echo old', name='a')")
    project.run()
    project.edit("flow.py", "old", "new")
    project.run("--keep")
    shown = project.json("show", "a")
    assert (shown["command"], shown["kept"]) == ("echo old", True)


def test_show_says_why_each_task_waits(project):
    project.write(
        "flow.py",
        """
        GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"

        async def narrow(node):
            node.add("true", name="dependant", after=node.add(GATE, name="a"))
            node.add("true", name="b")

        async def main(node):
            node.add(narrow, name="narrow", limit=1, priority=1)
            node.add("true", name="wide", cpus=2, after=node.add(print, name="before"))
        """,
    )
    project.run("--detach", "-j2")
    expected = {"narrow/a": "running", "wide": "queued"}.items()
    eventually(lambda: project.states().items() >= expected)
    assert [project.json("show", it)["why"] for it in ("narrow/dependant", "narrow/b", "wide")] == [
        "it waits for narrow/a (running)",
        "the flow narrow is at its limit of 1 task at once",
        "it waits for 2 cpus; 1 of 2 cpus are in use",
    ]


def test_the_graph_has_each_observed_edge_once(finished):
    edges = {tuple(it) for it in finished.json("graph")["edges"]}
    assert {it for it in edges if it[1].startswith("round")} == {
        ("round/1/first", "round/1/second"),
        ("round/1", "round/2"),
        ("round/2/first", "round/2/second"),
    }
    assert {("round/2", "noisy"), ("noisy", "blocked")} <= edges


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_the_graph_with_every_name_intact(finished):
    source = finished.sennit("graph").stdout
    drawn = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, text=True)
    assert (drawn.returncode, drawn.stderr) == (0, "")
    labels = {it.text for it in ElementTree.fromstring(drawn.stdout).findall(".//{*}text")}
    assert labels == {*finished.states(), "round/1", "round/2"}


def test_mermaid_gets_names_only_as_escaped_labels(finished):
    source = finished.sennit("graph", "--format", "mermaid").stdout
    assert source.startswith("flowchart TD\n")
    labels = dict(re.findall(r'(n\d+)\["((?:[\w ./-]|#\d+;)+)"\]', source))
    names = {n: re.sub(r"#(\d+);", lambda it: chr(int(it[1])), text) for n, text in labels.items()}
    assert set(names.values()) == {*finished.states(), "round/1", "round/2"}
    edges = {(names[a], names[b]) for a, b in re.findall(r"(n\d+) --> (n\d+)", source)}
    assert ("noisy", "blocked") in edges


def test_bash_completes_commands_options_and_task_paths(finished, tmp_path):
    command = tmp_path / "sennit"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" {" ".join(SENNIT[1:])} "$@"\n')
    command.chmod(0o755)
    script = """
        eval "$(sennit completion bash)"
        offer() {
            COMP_WORDS=(sennit "$@") COMP_CWORD=$# COMPREPLY=()
            _sennit_completion sennit
            echo "${COMPREPLY[@]}"
        }
        offer sta; offer run --det; offer logs round/1/; offer show --dir nowhere r
    """
    env = {**finished.env, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    offered = subprocess.check_output(["bash", "-c", script], cwd=finished.dir, env=env, text=True)
    assert offered.splitlines() == ["status", "--detach", "round/1/first round/1/second", ""]
