"""Dry runs, and the guard before a costly rerun."""

import os
import pty

import pytest
from reruns.studies import CHAIN, INVERSION, finished, model, picture, plan, rerun, write_flow


@pytest.fixture
def costly(project):
    """A finished chain, in which any work at all counts as costly."""
    project.write("sennit.toml", 'ask_above = "0.000001s"\n')
    finished(project, CHAIN)
    return project


def test_a_dry_run_changes_nothing_on_disk(project):
    write_flow(project, INVERSION)
    project.write("model.txt", "start\n")
    before = picture(project.dir)
    project.run("--dry-run", "--dir", "new")
    assert picture(project.dir) == before
    project.run()
    project.ran()
    before = picture(project.dir)
    assert "it0/update" in plan(project, "--set", "step=2")
    assert "it2/update would be retired" in project.run("-n", "--set", "count=2").stdout
    assert picture(project.dir) == before
    assert rerun(project) == ""


def test_a_dry_run_goes_past_an_awaited_command_whose_input_has_changed(project):
    finished(project, CHAIN.replace("sh(", "await sh("))
    project.write("in.txt", "2\n")
    assert list(plan(project)) == ["a", "b", "c", "other"]


def test_a_dry_run_marks_where_the_plan_depends_on_a_result(project):
    finished(project, INVERSION)
    listed = project.json("run", "flow.py", "-n", "--set", "step=2")
    assert [it["path"] for it in listed if it["certain"]] == ["it0/update"]
    assert [it["path"] for it in listed if it["decides"]] == ["it0/update"]
    assert len(listed) == 5
    assert "not yet known: it0/update" in project.run("-n", "--set", "step=2").stdout


@pytest.mark.parametrize(
    "rest", ["open('x').read()", "while not os.path.exists('x'): await asyncio.sleep(0.1)"]
)
def test_a_dry_run_ends_where_a_flow_needs_what_a_task_would_have_made(project, rest):
    write_flow(project, f"async def main(node):\n  await sh(node, 'a', 'touch x')\n  {rest}")
    assert "1 task would run.\nThe rest of the plan depends on" in project.run("-n").stdout


def test_a_costly_rerun_is_listed_with_its_dependants_and_needs_redo(costly):
    costly.edit("flow.py", "a.txt a.txt", "a.txt")
    lines = costly.run(expect=2).stderr.splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["b", "c"]
    assert lines[1].endswith("its command changed")
    assert (costly.ran(), set(costly.states().values())) == ([], {"done"})
    assert rerun(costly, "--redo") == "b c"


def test_keep_accepts_old_results_for_good_but_not_later_changes(costly):
    costly.edit("flow.py", "a.txt a.txt", "a.txt")
    costly.write("in.txt", "2\n")
    assert rerun(costly, "--keep") == ""
    assert rerun(costly) == ""
    assert costly.json("show", "b")["kept"]
    costly.write("in.txt", "3\n")
    assert (rerun(costly, "--redo"), costly.read("c.txt")) == ("a b c", "3\n")


def test_a_costly_retirement_asks_too_and_keep_saves_the_task_for_later(costly):
    costly.edit("flow.py", 'sh(node, "other")', "pass")
    assert "no longer adds it" in costly.run(expect=2).stderr
    assert rerun(costly, "--keep") == ""
    costly.edit("flow.py", "pass", 'sh(node, "other")')
    assert rerun(costly) == ""


def test_new_work_and_a_rewind_need_no_consent(costly):
    costly.edit("flow.py", 'sh(node, "other")', 'sh(node, "other"); sh(node, "new")')
    assert rerun(costly) == "new"
    costly.sennit("rewind", "b")
    assert rerun(costly) == "b c"


def test_work_behind_a_sleeping_flow_does_not_count_as_discarded(project):
    project.write("sennit.toml", 'ask_above = "0.000001s"\n')
    finished(
        project,
        """
        async def later(node):
            while os.path.exists("hold"):
                await asyncio.sleep(0.01)
            sh(node, "costly")
        async def main(node):
            node.add(later)
            if os.path.exists("hold"):
                sh(node, "new", "rm hold")
        """,
    )
    project.write("hold", "")
    assert rerun(project) == "new"


def test_a_new_task_in_front_of_costly_work_asks_before_it_starts(costly):
    costly.edit("flow.py", 'sh(node, "a"', 'await asyncio.gather(sh(node, "new")); sh(node, "a"')
    assert rerun(costly, expect=2) == ""


def test_the_guard_asks_before_a_task_that_was_marked_pending_starts(costly):
    costly.sennit("mark", "a", "pending")
    assert rerun(costly, expect=2) == ""
    assert rerun(costly, "--redo") == "a b c"


@pytest.mark.parametrize("option", ["--only", "--until"])
def test_a_partial_run_neither_asks_about_other_work_nor_lets_it_go_unasked(costly, option):
    costly.edit("flow.py", 'sh(node, "other")', 'sh(node, "other"); sh(node, "new")')
    costly.write("in.txt", "2\n")
    assert rerun(costly, option, "new") == "new"
    assert rerun(costly, expect=2) == ""


def test_consent_that_was_given_lasts_through_a_failure(costly):
    costly.edit("flow.py", "cat in.txt", "false")
    assert rerun(costly, "--redo", expect=1) == "a"
    costly.edit("flow.py", "false", "cat in.txt")
    assert rerun(costly) == "a b c"


def test_a_refused_parameter_is_not_remembered(project):
    project.write("sennit.toml", 'ask_above = "0.000001s"\n')
    finished(project, INVERSION)
    project.run("--set", "step=2", expect=2)
    assert (rerun(project), model(project)) == ("", "start 0:1 1:1 2:1")


def test_on_a_terminal_the_guard_asks(costly):
    def answer(text):
        ours, theirs = pty.openpty()
        os.write(ours, text)
        status = costly.start("run", "flow.py", stdin=theirs, stderr=theirs).wait()
        assert b"of finished work" in os.read(ours, 10_000)
        os.close(ours)
        os.close(theirs)
        return status, costly.ran()

    costly.write("in.txt", "2\n")
    assert answer(b"\n") == (2, [])
    assert answer(b"k\n") == (0, [])
    costly.write("in.txt", "3\n")
    assert answer(b"r\n") == (0, ["a", "b", "c"])
