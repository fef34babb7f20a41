"""Two runs in one directory."""

import pytest
from support import eventually

FLOW = """
    async def main(node, *, word="first", then="true"):
        node.add(f"mkdir -p out; echo {{word}} > out/x; {{then}}", name="write", {})
"""
SECOND = ("--name", "second", "--set", "word=second")


@pytest.mark.parametrize("output", ["out/x", "out"])
def test_a_run_overwrites_the_result_of_another_only_on_request(project, output):
    project.write("flow.py", FLOW.format(f"outputs={output!r}"))
    project.run()
    assert "refused, since out/x is a result of the run flow" in project.run(*SECOND, "-n").stdout
    assert "refused" not in project.run(*SECOND, "-n", "--redo").stdout
    assert "out/x is a result of the run flow" in project.run(*SECOND, expect=1).stderr
    assert project.read("out/x") == "first\n"
    project.run(*SECOND, "--redo")
    assert "out/x is a result of the run second" in project.run(expect=1).stderr
    assert project.read("out/x") == "second\n"
    project.run("--name", "second", "--set", "word=again")
    assert project.read("out/x") == "again\n"


@pytest.mark.parametrize("output", ["out/x", "out"])
def test_a_file_that_another_run_is_still_writing_is_left_alone(project, output):
    project.write("flow.py", FLOW.format(f"outputs={output!r}"))
    project.run("--detach", "--set", "then=until [ -e $GATES/go ]; do sleep 0.02; done")
    eventually(lambda: (project / "out/x").exists() and project.read("out/x"))
    project.run(*SECOND, expect=1)
    project.open_gate()
    project.sennit("wait", "--name", "flow")
    assert project.read("out/x") == "first\n"


def test_a_run_may_rewrite_in_place_what_another_made(project):
    project.write("flow.py", FLOW.format("outputs='out/x'"))
    project.run()
    project.write("next.py", FLOW.format("inputs='out/x', outputs='out/x'"))
    project.sennit("run", "next.py", *SECOND)
    assert project.read("out/x") == "second\n"
