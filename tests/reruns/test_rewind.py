"""`rewind` and `fork`, and the parameters that they pin."""

import pytest
from reruns.studies import CHAIN, INVERSION, finished, model, picture, rerun

import sennit

# The top flow puts the parameter into commands, arguments, closures and written files.
DIRECT = """
def scaled(i, step): saw(f"s{i}:{step}")

async def main(node, *, step: int = 1):
    for i in range(3):
        def closed(): saw(f"f{i}:{step}")
        await node.add(f"echo c{i}:{step} >> $WITNESS", name=f"it{i}")
        await node.add(scaled, i, step)
        await node.add(closed)
        await node.write(f"step{i}.txt", str(step))
"""


def test_rewind_forgets_what_followed_and_restores_its_files(project):
    finished(project, INVERSION)
    said = project.sennit("rewind", "it1/update").stdout
    assert "Forgot 3 tasks" in said
    assert "Restored model.txt" in said
    assert (model(project), (project / "seen2.txt").exists()) == ("start 0:1", False)
    assert (rerun(project), model(project)) == ("it2/look u1 u2", "start 0:1 1:1 2:1")


def test_rewind_leaves_other_branches_alone(project):
    finished(project, CHAIN)
    assert sennit.attach(project.dir).rewind("b").tasks == ["b", "c"]
    assert rerun(project) == "b c"


def test_rewind_refuses_and_names_a_file_whose_version_is_gone(project):
    finished(project, INVERSION)
    project.sennit("clean")
    assert "model.txt" in project.sennit("rewind", "it2", expect=2).stderr
    assert rerun(project) == ""
    project.sennit("rewind", "it0")
    assert model(project) == "start"


def test_a_new_value_applies_from_the_rewind_on_and_the_pins_last(project):
    finished(project, INVERSION)
    project.sennit("rewind", "it1", "--set", "step=2")
    assert (rerun(project), model(project)) == ("it1/look it2/look u1 u2", "start 0:1 1:2 2:2")
    project.sennit("rewind", "it2/update", "--set", "step=3")
    assert (rerun(project), rerun(project, "--set", "step=3")) == ("u2", "")
    assert project.json("show", "it1/update")["parameters"]["step"] == "2"
    project.edit("flow.py", '{i}:{step}"', '{i}={step}"')
    project.run()
    assert model(project) == "start 0=1 1=2 2=3"
    project.run("--set", "step=4")
    assert model(project) == "start 0=4 1=4 2=4"


def test_pins_hold_where_a_flow_hands_the_value_on_itself(project):
    finished(project, DIRECT)
    project.sennit("rewind", "it2", "--set", "step=2")
    assert rerun(project) == "c2:2 f2:2 s2:2"
    assert rerun(project) == ""
    assert [project.read(f"step{i}.txt") for i in range(3)] == ["1", "1", "2"]


def test_a_pinned_task_never_reruns_with_the_new_value_unasked(project):
    finished(
        project,
        """
        async def main(node, *, step: int = 1):
            sh(node, "a", f"echo {step} > a.txt", inputs="in.txt", outputs="a.txt")
            sh(node, "b", f"echo {step}", inputs="a.txt")
        """,
    )
    project.sennit("rewind", "b", "--set", "step=2")
    assert rerun(project) == "b"
    (project / "a.txt").unlink()
    project.sennit("mark", "b", "pending")
    assert "a is pinned to step=1" in project.run(expect=1).stderr
    project.write("in.txt", "2\n")
    assert "sennit rewind a" in project.run(expect=2).stderr
    assert project.ran() == []
    project.sennit("rewind", "a")
    assert (rerun(project), project.read("a.txt")) == ("a b", "2\n")


@pytest.mark.parametrize(
    ("file", "old", "new", "result"),
    [
        ("flow.py", '}:{step}"', '}={step}"', "start 0=1 1=2 2=2"),
        ("in.txt", "1", "2", "start 0:1 1:2 2:2"),
    ],
)
def test_a_pin_does_not_hide_an_edit_made_before_the_next_run(project, file, old, new, result):
    finished(
        project,
        INVERSION.replace(
            'inputs="model.txt", outputs="m', 'inputs=["model.txt", "in.txt"], outputs="m'
        ),
    )
    project.sennit("rewind", "it1", "--set", "step=2")
    project.edit(file, old, new)
    assert "u0" in rerun(project)
    assert model(project) == result


def test_a_wrong_parameter_rewinds_nothing(project):
    finished(project, INVERSION)
    assert "step" in project.sennit("rewind", "it1", "--set", "stp=2", expect=2).stderr
    assert "int" in project.sennit("fork", "f", "--at", "it1", "--set", "step=x", expect=2).stderr
    assert (rerun(project), (project / "f").exists()) == ("", False)


def test_a_fork_goes_its_own_way_and_leaves_its_parent_as_it_was(project):
    finished(project, INVERSION)
    before = picture(project.dir)
    assert (
        "Forgot 4 tasks" in project.sennit("fork", "../f", "--at", "it1", "--set", "step=2").stdout
    )
    assert rerun(project, "--dir", "../f") == "it1/look it2/look u1 u2"
    assert model(project, "../f") == "start 0:1 1:2 2:2"
    fork = sennit.attach(project / "../f")
    fork.rewind("it0")
    fork.clean(intermediates=True)
    assert picture(project.dir) == before


def test_a_fork_inside_its_parent_works_without_it_and_is_left_out_of_the_next(project):
    finished(project, INVERSION)
    run = sennit.attach(project.dir)
    assert run.fork(project / "one", "it2", {"step": 5}).forked.tasks == ["it2/look", "it2/update"]
    run.fork(project / "two", "it2")
    assert not (project / "two/one").exists()
    with pytest.raises(sennit.UsageError, match="not empty"):
        run.fork(project / "one", "it2")
    (project / ".sennit").rename(project / "../away")
    assert rerun(project, cwd=project / "one") == "it2/look u2"
    assert model(project, "one") == "start 0:1 1:1 2:5"


def test_a_fork_refuses_to_write_in_its_parent(project):
    finished(
        project,
        f"""
        async def main(node, *, n: int = 1):
            sh(node, "a", f"echo {{n}} > {project.dir}/x", outputs="{project.dir}/x")
        """,
    )
    project.sennit("fork", "../f", "--at", "a", "--set", "n=2")
    assert "forked from" in project.run("--dir", "../f", expect=2).stderr
    assert project.read("x") == "1\n"


@pytest.mark.parametrize("linked", ["out", "out/model.txt"])
def test_a_run_that_writes_outside_its_directory_cannot_be_forked(project, linked):
    project.write("../outside/out/model.txt", "start\n")
    (project / linked).parent.mkdir(exist_ok=True)
    (project / linked).symlink_to(project / f"../outside/{linked}")
    finished(
        project,
        """
        async def main(node):
            file = "out/model.txt"
            sh(node, "a", f"echo 1 >> {file}", inputs=file, outputs=file)
        """,
    )
    assert "outside" in project.sennit("fork", "../f", "--at", "a", expect=2).stderr
