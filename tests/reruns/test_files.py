"""Files that are rewritten, deleted or altered, their saved versions, and `clean`."""

import os
import signal

from reruns.studies import CHAIN, INVERSION, finished, model, plan, rerun, write_flow
from support import eventually


def test_a_file_that_is_rewritten_in_place_goes_back_to_the_version_that_a_task_needs(project):
    finished(project, INVERSION)
    assert rerun(project) == ""
    assert rerun(project, "--set", "count=4") == "it3/look u3"
    project.sennit("mark", "it2/look", "pending")
    assert rerun(project) == "it2/look it3/look u2 u3"
    assert project.read("seen2.txt").split() == ["start", "0:1", "1:1"]
    assert rerun(project, "--set", "count=2") == ""
    assert model(project) == "start 0:1 1:1"
    project.run("--set", "step=2")
    assert model(project) == "start 0:2 1:2"
    project.run("--set", "count=0")
    assert model(project) == "start"


def test_readers_that_rerun_together_all_get_the_earlier_version(project):
    finished(
        project,
        """
        async def main(node, *, n: int = 1):
            await asyncio.gather(*(
                sh(node, f"r{i}", f"cp model.txt {i}.txt  # {n}", inputs="model.txt")
                for i in range(8)
            ))
            sh(node, "w", "echo more >> model.txt", inputs="model.txt", outputs="model.txt")
        """,
    )
    project.run("--set", "n=2", "-j", 8)
    assert {project.read(f"{i}.txt") for i in range(8)} == {"start\n"}
    assert model(project) == "start more"


def test_versions_that_were_cleaned_away_are_made_again_from_the_source(project):
    finished(project, INVERSION)
    project.sennit("clean")
    assert rerun(project) == ""
    assert list(plan(project, "--set", "count=2")) == ["it0/update", "it1/update"]
    assert rerun(project, "--set", "count=2") == "u0 u1"
    assert model(project) == "start 0:1 1:1"


def test_a_task_that_is_killed_halfway_leaves_no_fragment_for_itself_or_others(project):
    write_flow(
        project,
        """
        async def main(node):
            command = "seq 3 >> model.txt; echo $$ > $GATES/pid; [ -e $GATES/go ] || sleep 99"
            sh(node, "w", f"{command}; seq 4 5 >> model.txt",
               inputs="model.txt", outputs="model.txt")
            sh(node, "r", "cp model.txt copy.txt", inputs="model.txt")
        """,
    )
    project.write("model.txt", "start\n")
    project.start("run", "flow.py")
    eventually((project.gates / "pid").exists)
    processes = project.processes()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            os.kill(process.pid, number)
    project.close()
    project.open_gate()
    assert rerun(project) == "r w w"
    assert project.read("copy.txt").split() == ["start", *"12345"]


def test_a_deleted_intermediate_is_rebuilt_only_for_a_task_that_needs_it(project):
    finished(project, CHAIN)
    (project / "a.txt").unlink()
    (project / "b.txt").unlink()
    assert rerun(project) == ""
    (project / "c.txt").unlink()
    assert list(plan(project).items()) == [
        ("a", "b needs its output a.txt, which is gone"),
        ("b", "c needs its output b.txt, which is gone"),
        ("c", "its output c.txt is gone"),
    ]
    assert rerun(project) == "a b c"
    assert (rerun(project), project.read("c.txt")) == ("", "1\n1\n")


def test_an_altered_output_is_made_again_and_what_was_there_is_saved(project):
    finished(project, CHAIN)
    project.write("b.txt", "by hand\n")
    assert plan(project)["b"] == "its output b.txt was altered"
    assert (rerun(project), project.read("b.txt")) == ("b c", "1\n1\n")
    assert "by hand\n" in [it.read_text() for it in project.dir.glob(".sennit/flow/versions/*/*")]


def test_a_failure_in_a_shared_folder_leaves_the_folder_the_other_files_and_its_log(project):
    write_flow(
        project,
        """
        async def main(node):
            good = sh(node, "good", "mkdir -p out; echo 1 > out/good", outputs="out")
            sh(node, "bad", "echo 1 >> out/bad; echo why; test -e fixed", outputs="out", after=good)
        """,
    )
    assert rerun(project, expect=1) == "bad good"
    assert (project.read("out/good"), project.sennit("logs", "bad").stdout) == ("1\n", "why\n")
    project.write("fixed", "")
    assert rerun(project) == "bad"
    assert project.read("out/good") == project.read("out/bad") == "1\n"


def test_what_later_tasks_write_in_an_input_folder_reruns_nothing(project):
    project.write("data/raw", "1\n")
    write_flow(
        project,
        """
        async def main(node):
            await sh(node, "list", "ls data > list.txt", inputs="data")
            await sh(node, "add", "echo 1 > data/new; test -e fixed", outputs="data/new")
        """,
    )
    assert rerun(project, expect=1) == "add list"
    project.write("fixed", "")
    assert rerun(project) == "add"
    project.write("data/raw", "2\n")
    assert rerun(project, "--until", "list") == "list"
    assert (rerun(project), project.read("list.txt")) == ("add", "raw\n")
    project.edit("flow.py", 'await sh(node, "add"', '# await sh(node, "add"')
    assert (rerun(project), rerun(project)) == ("", "")


def test_the_files_of_a_task_that_was_taken_out_stay_in_use(project):
    finished(
        project,
        """
        async def main(node):
            await sh(node, "fetch", "mkdir -p data; echo 1 > data/x", outputs="data/x")
            await sh(node, "folder", inputs="data")
            await sh(node, "file", inputs="data/x")
        """,
    )
    project.edit("flow.py", 'await sh(node, "fetch"', '# await sh(node, "fetch"')
    assert (rerun(project), project.read("data/x")) == ("", "1\n")
    assert rerun(project) == ""


def test_an_input_with_two_unordered_writers_is_an_error(project):
    write_flow(
        project,
        """
        async def main(node):
            for name in "ab":
                sh(node, name, "echo 1 > x", outputs="x")
            sh(node, "reader", inputs="x")
        """,
    )
    assert "reader reads x, which a, b all write" in project.run(expect=2).stderr
    assert project.ran() == []


def test_a_model_that_is_rewritten_in_place_is_never_an_intermediate(project):
    write_flow(
        project,
        """
        async def main(node):
            await sh(node, "first", "echo 1 > model.txt", outputs="model.txt")
            await sh(node, "second", "echo 2 >> model.txt", inputs="model.txt", outputs="model.txt")
            await sh(node, "plot", inputs="model.txt")
        """,
    )
    project.run()
    project.sennit("clean", "--intermediates")
    assert model(project) == "1 2"
    (project / "model.txt").unlink()
    assert "model.txt" in project.sennit("rewind", "second", expect=2).stderr


def test_flows_that_await_each_other_are_named_as_a_cycle(project):
    write_flow(
        project,
        """
        async def main(node):
            async def first(_): await b
            async def second(_): await a
            a, b = node.add(first, name="a"), node.add(second, name="b")
        """,
    )
    assert "in a cycle" in project.run(expect=2).stderr


def test_clean_says_what_it_frees_and_never_touches_an_input(project):
    finished(project, CHAIN)
    project.write("in.txt", "2\n")
    project.run()
    project.ran()
    promised = project.json("clean", "--intermediates", "--dry-run")
    assert all((project / it["file"]).exists() for it in promised["files"])
    assert project.json("clean", "--intermediates") == promised
    assert not any((project / it["file"]).exists() for it in promised["files"])
    assert promised["bytes"] == len("1\n" + "1\n1\n" + "2\n" + "2\n2\n")
    assert sorted(it.name for it in project.dir.glob("*.txt")) == ["c.txt", "in.txt", "model.txt"]
    assert rerun(project) == ""
