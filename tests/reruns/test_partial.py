"""`--only`, `--until`, `mark` and `retry`."""

from reruns.studies import CHAIN, INVERSION, finished, model, plan, rerun, write_flow


def test_until_runs_a_task_and_what_it_needs_and_no_more(project):
    write_flow(project, CHAIN)
    project.write("in.txt", "1\n")
    assert list(plan(project, "--until", "b")) == ["a", "b"]
    assert rerun(project, "--until", "b") == "a b"
    assert project.json("status")["state"] == "stopped"
    assert rerun(project) == "c other"


def test_until_finds_a_task_that_its_flow_adds_only_later(project):
    write_flow(project, INVERSION)
    project.write("model.txt", "start\n")
    assert rerun(project, "--until", "it1/look") == "it0/look it1/look u0"
    assert rerun(project, "--until", "it[01]") == "u1"
    assert rerun(project, "--until", "it0") == ""
    assert (rerun(project), model(project)) == ("it2/look u2", "start 0:1 1:1 2:1")


def test_what_follows_a_task_that_ran_alone_reruns_later(project):
    finished(project, CHAIN)
    project.write("in.txt", "2\n")
    assert rerun(project, "--only", "a") == "a"
    assert project.states()["b"] == "waiting"
    assert (rerun(project), project.read("c.txt")) == ("b c", "2\n2\n")


def test_only_takes_a_pattern_and_leaves_the_last_version_of_a_file_in_place(project):
    finished(project, INVERSION)
    project.edit("flow.py", "cp model.txt", "tac model.txt >")
    assert rerun(project, "--only", "it[12]/look") == "it1/look it2/look"
    assert project.read("seen1.txt").split() == ["0:1", "start"]
    assert model(project) == "start 0:1 1:1 2:1"


def test_only_runs_nothing_else_even_if_its_task_needs_it(project):
    write_flow(project, CHAIN)
    project.write("in.txt", "1\n")
    assert "--until" in project.run("--only", "b", expect=None).stderr
    assert project.ran() == []


def test_a_path_that_matches_nothing_gets_the_nearest_and_changes_nothing(project):
    finished(project, INVERSION)
    project.write("model.txt", "other\n")
    for command in ("run flow.py --only", "run flow.py --until", "rewind", "fork ../f --at"):
        assert "it1/update" in project.sennit(*command.split(), "it1/updte", expect=2).stderr
    assert "it1/update" in project.sennit("mark", "it1/updte", "done", expect=2).stderr
    assert (project.ran(), model(project)) == ([], "other")


def test_marking_done_skips_a_task_and_lets_its_dependants_go(project):
    write_flow(project, CHAIN.replace("cat a.txt a.txt", "false"))
    project.write("in.txt", "1\n")
    assert rerun(project, expect=1) == "a b other"
    (project / "b.txt").unlink()
    assert "b.txt" in project.sennit("mark", "b", "done", expect=2).stderr
    project.write("b.txt", "by hand\n")
    assert project.sennit("mark", "b", "done").stdout == "Marked b done.\n"
    assert (rerun(project), project.read("c.txt")) == ("c", "by hand\n")
    assert rerun(project) == ""


def test_a_task_that_is_marked_done_before_its_turn_stays_done(project):
    write_flow(project, 'async def main(node): sh(node, "b", after=sh(node, "a")); sh(node, "x")')
    assert rerun(project, "--only", "x") == "x"
    project.sennit("mark", "b", "done")
    assert rerun(project) == "a"
    assert rerun(project) == ""


def test_marking_pending_changes_one_node_and_can_be_undone(project):
    finished(
        project,
        """
        def answer(): saw("answer"); return 42
        async def main(node):
            assert await node.add(answer) == 42
        """,
    )
    project.sennit("mark", "answer", "pending")
    assert list(plan(project).values()) == ["it was marked pending"]
    project.sennit("mark", "answer", "done")
    assert rerun(project) == ""


def test_retry_reopens_the_failures_of_one_cause_even_if_they_were_caught(project):
    write_flow(
        project,
        """
        async def main(node):
            sh(node, "silent", "test ! -e fixed || touch x", outputs="x")
            try:
                await sh(node, "exits", "test -e fixed")
            except sennit.TaskFailed:
                sh(node, "fallback")
        """,
    )
    assert rerun(project, expect=1) == "exits fallback silent"
    project.write("fixed", "")
    project.sennit("retry", "--cause", "exit", expect=1)
    assert project.ran() == ["exits"]
    assert project.states() == {"silent": "failed", "exits": "done"}
    project.sennit("retry")
    assert project.ran() == ["silent"]
