import os
import shutil

import pytest
from support import eventually

from sennit.model.frames import Ended, Files, Start
from sennit.model.layout import Layout
from sennit.worker import scratch

GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"


@pytest.fixture(autouse=True)
def disk(project):
    project.env["TMPDIR"] = str(project / "../disk")
    (project / "../disk").mkdir()
    return project / "../disk"


def test_a_task_has_only_its_own_files_and_its_outputs_are_named_at_the_end(project, disk):
    project.write("in/a.txt", "a\n")
    project.write("unrelated.txt", "")
    project.write(
        "w/fit.sh",
        "#!/bin/sh\ncat ../in/a.txt; ls .. > seen.txt; mkdir d; echo b > d/b; touch litter",
    )
    project.write(
        "flow.py",
        f"""
        import os

        def fit():
            with open("model", "a") as file:
                file.write("+")
            return os.getcwd()

        async def main(node):
            command = "./fit.sh; echo begun >> $WITNESS; {GATE}"
            files = {{"inputs": "../in/a.txt", "outputs": ["seen.txt", "d"], "stdout": "out.txt"}}
            await node.add(command, cwd="w", scratch=True, **files)
            print(await node.add(fit, inputs="model", outputs="model", scratch=True))
        """,
    )
    project.write("model", "m")
    engine = project.start("run", "flow.py")
    eventually(project.witnessed)
    assert os.listdir(project / "w") == ["fit.sh"]
    project.open_gate()
    assert engine.communicate()[0].startswith(str(disk.resolve()))
    made = [project.read(it) for it in ("w/out.txt", "w/seen.txt", "w/d/b", "model")]
    assert made == ["a\n", "in\nw\n", "b\n", "m+"]
    assert sorted(os.listdir(project / "w")) == ["d", "fit.sh", "out.txt", "seen.txt"]
    assert not os.listdir(disk)
    assert project.json("verify")["files"] == 4
    assert project.json("figures")["transfers"][0]["count"] == 2
    assert "0 tasks ran" in project.run().stderr


def test_a_failed_task_names_no_output_and_its_logs_are_saved(project, disk):
    project.write(
        "flow.py",
        """
        async def main(node):
            node.add("touch a; echo no geometry > x.log; false", outputs="a", scratch=True)
            node.add("touch b", name="b", outputs=["b", "c"], scratch=True)
            node.add("true", name="c", scratch="$NO_SUCH_DISK/x")
        """,
    )
    errors = project.run(expect=1).stderr
    assert "x.log:\n  no geometry" in errors
    assert "did not write its output c" in errors
    assert "names a variable that is not set" in errors
    assert not os.listdir(disk)
    assert sorted(os.listdir(project.dir)) == [".sennit", "flow.py"]


BLOCKED = """
    import os

    def make():
        with open(os.environ["WITNESS"], "a") as file:
            file.write("ran\\n")
        with open("out/a", "w") as file:
            file.write("1")
        return 7

    async def main(node):
        print(await node.add(make, name="make", outputs="out/a", scratch=True))
"""


def test_a_failed_copy_is_tried_again_without_the_task(project):
    project.write("flow.py", BLOCKED)
    project.write("out", "a file in the way")
    engine = project.start("run", "flow.py")
    eventually(project.witnessed)
    eventually(lambda: len([it for it in project.processes() if not it.children()]) > 1)
    (project / "out").unlink()
    assert engine.communicate()[0] == "7\n"
    assert project.json("tasks")[0]["attempts"] == 1


def test_the_next_attempt_only_copies_unless_the_task_has_changed(project, disk):
    """A stand-in shortens the worker's pauses."""
    hurry = "import sennit.worker.scratch as it; it.PAUSES = ()"
    project.env["PYTHONPATH"] = str(project.write("../hurry/sitecustomize.py", hurry).parent)
    project.write("flow.py", BLOCKED)
    project.write("out", "a file in the way")
    assert "kept in .sennit/flow/kept/" in project.run(expect=1).stderr
    assert project.json("tasks")[0]["cause"] == "transfer"
    assert not os.listdir(disk)
    project.edit("flow.py", '"1"', '"2"')
    project.run(expect=1)
    project.sennit("clean")
    project.sennit("retry", expect=1)
    (project / "out").unlink()
    assert project.sennit("retry", "--cause", "transfer").stdout == "7\n"
    assert (project.witnessed(), project.read("out/a")) == (["ran", "ran"], "2")
    assert not os.listdir(project / ".sennit/flow/kept")


def test_a_copy_with_another_checksum_never_gets_the_name(project, monkeypatch):
    """A stand-in spoils the first two copies."""
    order = Start(1, "a", 1, 1, "", files=Files({}, ("a",)), scratch=str(project / "../disk"))
    folder = scratch.Scratch(Layout(str(project.dir), "flow"), order)
    project.write(f"{folder.enter(order).cwd}/a", "right")
    copy, seen = shutil.copy2, []

    def spoiling(source, target):
        copy(source, target)
        seen.append((project / "a").exists())
        if len(seen) < 3:
            project.write(target, "wrong")

    monkeypatch.setattr(shutil, "copy2", spoiling)
    monkeypatch.setattr(scratch, "PAUSES", (0, 0))
    assert folder.gather() == []
    folder.deliver(ended := Ended(1))
    assert (ended.succeeded, seen, project.read("a")) == (True, [False] * 3, "right")
    assert os.listdir(project.dir) == ["a"]


def test_a_task_may_work_outside_the_run_directory(project):
    project.write(
        "flow.py",
        f"""
        import os

        async def main(node):
            node.add("pwd > a", cwd={str(project / "../far")!r}, outputs="a")
            node.add("pwd > b", cwd={str(project / "../far")!r}, outputs="b", scratch=True)
            print(await node.add(os.getcwd, cwd="../far"))
        """,
    )
    assert project.run().stdout == project.read("../far/a") == f"{project.dir.parent}/far\n"
    assert "/disk/" in project.read("../far/b")
