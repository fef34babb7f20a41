"""What reruns, and what does not."""

import asyncio
import os
import shutil
import time

from reruns.studies import CHAIN, finished, plan, rerun, write_flow
from support import eventually

import sennit
from sennit.system import content

EVERY_KIND = """
import physics

def by_code(): saw("code"); return physics.force()
def by_argument(x): saw("argument")
def by_property(*, rate): saw("property")
def calls(f): saw("passed"); return f()
def passed(): return 101
def follows(x): saw("follower")

async def main(node, *, rate: int = 1, unused: int = 1):
    node.add(follows, node.add(by_code, name="code"), name="follower")
    node.add(by_argument, {"n": {102, "a"}}, name="argument")
    node.add(by_property, name="property")
    node.add(calls, passed, name="passed")
    sh(node, "command", "echo 103")
    sh(node, "cwd", cwd="d104")
    sh(node, "env", env={"TOKEN": "secret105"})
    sh(node, "script", "./fit.sh")
    sh(node, "import", "python3 fit.py")
    sh(node, "file", inputs="in.txt")
    sh(node, "folder", inputs="data")
    sh(node, "resources", "echo $SENNIT_CPUS",
       cpus=1, memory="10M", time="1h", retries=0, priority=1)
"""


def every_kind(project):
    project.write("physics.py", "def force(): return 1\n")
    project.write("fit.sh", "#!/bin/sh\necho 1\n")
    project.write("fit.py", "import units\n")
    project.write("units.py", "METRE = 1\n")
    project.write("data/a/b.txt", "1\n")
    finished(project, EVERY_KIND)


def test_each_change_reruns_its_task_for_the_reason_that_the_dry_run_gave(project):
    every_kind(project)
    for number in "12345":
        project.edit("flow.py", f"10{number}", f"20{number}")
    for file in ("physics.py", "fit.sh", "units.py", "in.txt", "data/a/b.txt"):
        project.edit(file, "1", "2")
    reasons = plan(project, "--set", "rate=2")
    assert reasons == {
        "code": "its code changed: function force",
        "follower": "it depends on a newer result of code",
        "argument": "its argument 1 changed from {'n': set('a', 102)} to {'n': set('a', 202)}",
        "property": "its property rate changed from 1 to 2",
        "passed": "its code changed: function passed",
        "command": "its command changed",
        "cwd": "its cwd changed from d104 to d204",
        "env": "its env changed: TOKEN",
        "script": "its script fit.sh changed",
        "import": "its script units.py changed",
        "file": "its input in.txt changed",
        "folder": "its input data changed",
    }
    assert rerun(project, "--set", "rate=2") == " ".join(sorted(reasons))
    for path in ("code", "follower", "folder"):
        assert project.json("show", path)["reason"] == reasons[path]
    assert rerun(project) == ""


def test_comments_resources_dates_hash_seeds_and_a_move_rerun_nothing(project):
    every_kind(project)
    project.edit("flow.py", "def by_code():", "\n\n# A remark.\ndef by_code():")
    project.edit(
        "flow.py",
        'cpus=1, memory="10M", time="1h", retries=0, priority=1',
        'cpus=8, memory="20M", time="2h", retries=3, priority=5',
    )
    project.edit("physics.py", "return 1", "return (1)  # newtons")
    project.write("data/a/b.txt", "1\n")
    os.utime(project / "in.txt", ns=(0, (project / "in.txt").stat().st_mtime_ns + 10**6))
    project.env["PYTHONHASHSEED"] = "7"
    assert rerun(project, "--set", "unused=2") == ""
    project.dir = project.dir.rename(project.dir.with_name("moved"))
    assert rerun(project) == ""


def test_absolute_paths_in_commands_arguments_and_results_follow_a_moved_run(project):
    finished(
        project,
        """
        HERE = pathlib.Path(__file__).parent
        def make(path): saw("make"); path.write_text(str(HERE.name)); return path
        def use(path, *, n): saw("use"); path.read_text()
        async def main(node, *, n: int = 1):
            node.add(use, node.add(make, node.cwd / "x", outputs=node.cwd / "x"))
            sh(node, "cat", f"cat {HERE}/in.txt", inputs=HERE / "in.txt", env={"AT": str(HERE)})
        """,
    )
    project.dir = project.dir.rename(project.dir.with_name("moved"))
    assert rerun(project, "--set", "n=2") == "use"


def test_an_edit_that_keeps_the_size_and_the_date_of_an_input_is_seen(project):
    finished(project, CHAIN)
    before = (project / "in.txt").stat()
    project.write("in.txt", "2\n")
    os.utime(project / "in.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rerun(project) == "a b c"
    assert project.read("c.txt") == "2\n2\n"


def test_an_input_that_changes_while_its_task_runs_reruns_it(project):
    write_flow(
        project,
        """
        async def main(node):
            wait = "until [ -e $GATES/go ]; do sleep 0.02; done"
            sh(node, "a", f"{wait}; cp in.txt out.txt", inputs="in.txt", outputs="out.txt")
        """,
    )
    project.write("in.txt", "1\n")
    engine = project.start("run", "flow.py")
    eventually(project.ran)
    project.write("in.txt", "22\n")
    project.open_gate()
    engine.wait()
    project.write("in.txt", "1\n")
    project.run()
    assert project.read("out.txt") == "1\n"


def test_samples_that_join_or_leave_rerun_only_themselves_and_what_gathers_them(project):
    for name in "bcd":
        project.write(f"samples/{name}.txt", name)
    finished(
        project,
        """
        def measure(file): saw(file[-5]); return file
        def total(values): saw("total")
        async def main(node):
            files = await node.glob("samples/*.txt")
            node.add(total, [node.add(measure, it, inputs=it) for it in files], name="total")
            sh(node, "cat", "cat samples/*.txt > all.txt", inputs=files, outputs="all.txt")
        """,
    )
    project.write("samples/a.txt", "a")
    assert rerun(project) == "a cat total"
    (project / "samples/c.txt").unlink()
    assert rerun(project) == "cat total"
    assert project.read("all.txt") == "abd"


def test_editing_a_to_b_and_back_runs_a_again(project):
    finished(project, 'async def main(node): node.add("echo A >> $WITNESS; echo A > x")')
    project.edit("flow.py", "echo A", "echo B")
    assert rerun(project) == "B"
    assert len(project.states()) == 1
    project.edit("flow.py", "echo B", "echo A")
    assert (rerun(project), project.read("x")) == ("A", "A\n")


def test_a_failed_run_retires_nothing_that_it_did_not_reach(project):
    finished(
        project,
        """
        async def main(node):
            await sh(node, "a")
            assert os.path.exists("in.txt")
            await sh(node, "b")
        """,
    )
    shutil.move(project / "in.txt", project / "away.txt")
    assert rerun(project, expect=1) == ""
    shutil.move(project / "away.txt", project / "in.txt")
    assert rerun(project) == ""


def test_code_that_is_edited_during_a_run_counts_from_the_next(project):
    project.write("physics.py", "WORD = 'old'\n")
    write_flow(
        project,
        """
        def late():
            import physics
            saw(physics.WORD + "1")
        async def main(node):
            node.add(late, after=sh(node, "gate", "until [ -e $GATES/go ]; do sleep 0.02; done"))
        """,
    )
    engine = project.start("run", "flow.py")
    eventually(project.ran)
    project.edit("physics.py", "old", "new")
    project.edit("flow.py", '+ "1"', '+ "2"')
    project.open_gate()
    assert (engine.wait(), project.ran()) == (0, ["old1"])
    assert rerun(project) == "new2"


def test_a_script_that_is_edited_during_a_run_reruns_the_tasks_that_had_the_old_one(project):
    project.write("say.sh", "#!/bin/sh\necho old$1 >> $WITNESS\n")
    write_flow(
        project,
        """
        async def main(node):
            first = node.add("./say.sh 1")
            gate = sh(node, "gate", "until [ -e $GATES/go ]; do sleep 0.02; done", after=first)
            node.add("./say.sh 2", after=gate)
        """,
    )
    engine = project.start("run", "flow.py")
    eventually(lambda: "gate" in project.witnessed())
    project.edit("say.sh", "old", "newer")
    project.open_gate()
    assert (engine.wait(), project.ran()) == (0, ["gate", "newer2", "old1"])
    assert next(iter(plan(project).values())) == "its script say.sh changed"


def test_dates_from_a_clock_that_is_off_rerun_nothing(project):
    finished(project, CHAIN)
    for file, minutes in (("in.txt", 10), ("a.txt", -10), ("c.txt", -20)):
        os.utime(project / file, (0, time.time() + 60 * minutes))
    assert rerun(project) == ""


def test_a_task_gets_a_large_global_as_it_was_when_its_flow_added_it(project):
    write_flow(
        project,
        """
        TABLE = [0] * 10_000
        def first(): saw(TABLE[0])
        async def main(node):
            for i in range(5):
                TABLE[0] = i
                node.add(first)
            for i in range(5):
                await node.add(first)
            TABLE[0] = 9
            node.add(first)
        """,
    )
    assert rerun(project) == "0 1 2 3 4 4 4 4 4 4 9"


def test_show_names_all_that_made_a_file(project):
    project.write("fit.sh", "#!/bin/sh\ncat in.txt\n")
    finished(
        project,
        """
        async def main(node, *, rate: float = 0.5):
            command = "mkdir -p out; ./fit.sh > out/fit.txt"
            node.add(command, name="fit", inputs="in.txt", outputs="out")
        """,
    )
    made = project.json("show", "out/fit.txt")
    assert (made["path"], made["parameters"], made["host"]) == (
        "fit",
        {"rate": "0.5"},
        os.uname().nodename,
    )
    assert ([*made["inputs"]], [*made["code"]["scripts"]]) == (["in.txt"], ["fit.sh"])
    text = project.sennit("show", "out/fit.txt").stdout
    for fact in ("./fit.sh > out/fit.txt", "rate=0.5", made["code"]["version"], made["host"]):
        assert fact in text


def test_a_file_is_read_only_when_its_metadata_has_moved_and_never_on_the_loop(
    project, monkeypatch
):
    finished(project, CHAIN)
    read, read_content = [], content.read_content

    def noting(path):
        read.append((os.path.basename(path), asyncio._get_running_loop()))
        return read_content(path)

    monkeypatch.setattr(content, "read_content", noting)
    sennit.run(project / "flow.py", dir=project.dir)
    assert read == []
    os.utime(project / "in.txt", (1, 1))
    for _ in range(2):
        sennit.run(project / "flow.py", dir=project.dir)
    assert read == [("in.txt", None)]
