"""`merge`."""

import pytest
from reruns.studies import CHAIN, INVERSION, finished, model, picture, plan, rerun, write_flow

import sennit

PART = """
def sh(node, name, command, **options):
    return node.add(f"echo {name} >> $WITNESS; {command}", name=name, **options)

def count(path, *, n):
    saw("count")
    print("counted")
    return [n] * 1000

async def main(node, *, n: int = 1):
    await sh(node, "make", "mkdir -p NAME_d/empty; cat NAME.in > NAME_d/x",
             inputs="NAME.in", outputs="NAME_d")
    await asyncio.gather(sh(node, "left", "./NAME.sh"), node.write("NAME.txt", "text"))
    await node.wait_for("NAME.log", producer=sh(node, "log", "touch NAME.log"))
    text = await node.read("NAME_d/x")
    return await node.add(count, text, inputs="NAME_d")
"""
WHOLE = """
import first, second
def total(a, b): saw(f"total={a[0] + b[0]}")
async def main(node):
    a = await node.add(first.main, name="first", OPTIONS("one"))
    b = await node.add(second.main, name="second", OPTIONS("second"))
    node.add(total, a, b, inputs=FILE)
"""


def run_parts(project, top):
    for number, name in enumerate(("first", "second"), 1):
        for folder in (".", f"{top}/{name}_run"):
            write_flow(project, PART.replace("NAME", name), f"{folder}/{name}.py")
        project.write(f"{folder}/{name}.in", name)
        project.write(f"{folder}/{name}.sh", "#!/bin/sh\n")
        project.write(f"{folder}/notes.txt", name)
        project.sennit("run", f"{name}.py", "--set", f"n={number}", cwd=project / folder)
    project.ran()


@pytest.mark.parametrize(("top", "has_folders"), [("..", True), ("..", False), (".", False)])
def test_a_workflow_composed_of_two_finished_ones_runs_only_what_is_new(project, top, has_folders):
    run_parts(project, top)
    file = "one/first_d/x" if has_folders else "first_d/x"
    whole = WHOLE.replace("OPTIONS", "cwd=" if has_folders else "priority=len")
    write_flow(project, whole.replace("FILE", repr(file)))
    before = picture(project / f"{top}/first_run")
    for name in ("second", "first"):
        said = project.sennit("merge", f"{top}/{name}_run", "--under", name).stdout
        assert "Adopted 4 finished tasks" in said
    assert list(plan(project).values()) == ["there is no earlier result"]
    assert rerun(project) == "total=3"
    assert rerun(project) == ""
    run = sennit.attach(project.dir)
    assert (run.name, run.logs("second/count")) == ("flow", "counted\n")
    assert run.show("second/count").parameters == {"n": "2"}
    assert (run.show(file).path, project.read(file)) == ("first/make", "first")
    assert picture(project / f"{top}/first_run") == before
    project.write(file.replace("_d/x", ".in"), "edited")
    assert "make" in rerun(project)


@pytest.mark.parametrize("folder", ["part", "../part"])
def test_absolute_paths_follow_a_merged_flow_to_its_folder(project, folder):
    part = """
    def make(path): saw("make"); path.write_text("1"); return path
    async def main(node):
        return await node.add(make, node.cwd / "x", name="make", outputs="x")
    """
    write_flow(project, part, "piece.py")
    project.sennit("run", "piece.py", "--dir", folder)
    project.sennit("merge", folder, "--under", "part")
    write_flow(
        project,
        """
        import piece
        async def main(node):
            assert await node.add(piece.main, cwd="part") == node.cwd / "part/x"
        """,
    )
    project.ran()
    assert rerun(project) == ""


def test_a_run_that_is_merged_into_an_empty_directory_goes_on_there(project):
    finished(project, INVERSION, "--set", "step=2")
    project.sennit("merge", ".", "--dir", "../new")
    assert rerun(project, "--set", "count=4", cwd=project / "../new") == "it3/look u3"
    project.sennit("rewind", "it1", "--dir", "../new")
    assert model(project, "../new") == "start 0:2"


def test_a_merge_adopts_what_this_run_lacks_and_keeps_its_own_files(project):
    finished(project, CHAIN)
    project.write("../new/in.txt", "1\n")
    project.write("../new/model.txt", "mine\n")
    project.run("--dir", "../new", "--until", "a")
    done = sennit.attach(project / "../new").merge(project.dir)
    assert (sorted(done.tasks), done.differing) == (["b", "c", "other"], ["model.txt"])
    assert (rerun(project, "--dir", "../new"), model(project, "../new")) == ("a", "mine")


def test_a_merge_leaves_out_what_follows_from_another_result(project):
    finished(
        project,
        """
        def pick(*, n): return n
        def use(x): saw(f"use{x}")
        async def main(node, *, n: int = 1):
            node.add(use, node.add(pick, name="pick"), name="use")
        """,
    )
    project.run("--dir", "../new", "--until", "pick", "--set", "n=2")
    assert "Left out" in project.sennit("merge", ".", "--dir", "../new").stdout
    assert rerun(project, "--dir", "../new") == "use2"


def test_what_was_stale_in_the_other_run_is_stale_here(project):
    finished(project, 'async def main(node): await sh(node, "a"); await sh(node, "b")')
    project.sennit("mark", "a", "pending")
    project.run("--until", "a")
    project.sennit("merge", ".", "--dir", "../new")
    project.ran()
    assert rerun(project, "--dir", "../new") == "b"


def test_a_merge_that_would_overwrite_an_output_changes_nothing(project):
    finished(project, CHAIN)
    project.write("../new/b.txt", "mine\n")
    assert "b.txt" in project.sennit("merge", ".", "--dir", "../new", expect=2).stderr
    assert [it.name for it in (project / "../new").glob("[!.]*")] == ["b.txt"]
    assert project.read("../new/b.txt") == "mine\n"


def test_what_a_failed_task_left_in_the_other_run_is_not_taken_for_data(project):
    write_flow(
        project,
        """
        async def main(node):
            await sh(node, "list", "ls data > list.txt", inputs="data")
            command = "echo 1 | tee data/new >> model.txt; test -e fixed"
            await sh(node, "add", command, inputs="model.txt", outputs=["model.txt", "data/new"])
        """,
    )
    project.write("data/raw", "")
    project.write("model.txt", "start\n")
    assert rerun(project, expect=1) == "add list"
    project.write("fixed", "")
    project.sennit("merge", ".", "--dir", "../new")
    assert (rerun(project, "--dir", "../new"), model(project, "../new")) == ("add", "start 1")
