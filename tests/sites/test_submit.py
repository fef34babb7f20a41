"""`sennit submit`, with real engines and workers, on the stand-in for PBS."""

import pytest
from site_contract import HOLD
from support import eventually

import sennit


@pytest.fixture
def cluster(project, start_cluster):
    project.write("sennit.toml", '[sites.pbs]\npoll = 0.1\npilot = { cpus = 2, time = "30m" }\n')
    return start_cluster("pbs")


def submit(project, *arguments, file="flow.py", **options):
    return project.sennit("submit", file, "--site", "pbs", *arguments, **options)


def test_a_failure_gets_one_more_allocation_with_the_code_as_submitted(project, cluster):
    project.write("helper.py", "WORD = 'submitted'")
    project.write(
        "flow.py",
        f"""
        def speak():
            import helper
            return helper.WORD

        async def main(node):
            await node.add({HOLD + "; [ -e again ] || ! touch again"!r}, name="flaky")
            node.add(f"echo {{await node.add(speak)}} >> $WITNESS")
        """,
    )
    submit(project)
    eventually(project.witnessed)
    assert project.json("status")["state"] == "running"
    project.write("helper.py", "WORD = 'edited'")
    (project / "flow.py").unlink()
    project.open_gate("flaky")
    project.sennit("wait")
    assert project.witnessed() == ["flaky", "flaky", "submitted"]
    assert len(cluster.jobs()) == 2


def test_a_second_failure_ends_it(project, cluster):
    project.write("jobs.txt", "echo ran >> $WITNESS; false")
    submit(project, file="jobs.txt")
    assert "exited with status 1" in project.sennit("wait", expect=1).stdout
    assert (project.ran(), len(cluster.jobs())) == (["ran", "ran"], 2)
    assert "Use `sennit submit` again" in project.sennit("retry", expect=2).stderr


def test_an_engine_that_is_killed_is_followed_by_another(project, cluster):
    project.write(
        "flow.py",
        """
        import os

        async def main(node):
            await node.add("echo once >> $WITNESS")
            if "PBS_JOBID" in os.environ and not os.path.exists("killed"):
                open("killed", "w").close()
                os.kill(os.getpid(), 9)
        """,
    )
    submit(project)
    project.sennit("wait")
    assert (project.ran(), len(cluster.jobs())) == (["once"], 2)


def test_an_allocation_that_finishes_nothing_is_the_last(project, cluster):
    project.write("flow.py", "async def main(node): node.add('sleep 600')")
    submit(project, "--time", "6s")
    assert "finished no task" in project.sennit("wait", expect=1).stdout
    assert len(cluster.jobs()) == 1
    eventually(lambda: not project.processes())


def test_a_job_at_another_site_goes_on_between_allocations(project, cluster):
    project.edit("sennit.toml", "[sites.pbs]", '[sites.jobs]\nscheduler = "pbs"\n[sites.pbs]')
    project.write("flow.py", f"async def main(node): node.add({HOLD!r}, name='t', site='jobs')")
    submit(project, "--time", "6s")
    eventually(lambda: len(cluster.jobs()) >= 3)
    project.open_gate("t")
    project.sennit("wait")
    assert project.ran() == ["t"]


def test_while_it_waits_no_other_engine_starts_and_stop_ends_it(project, cluster):
    project.edit("sennit.toml", "poll", 'setup = "sleep 600"\npoll')
    project.write("flow.py", "async def main(node): node.add('echo ran >> $WITNESS')")
    submit(project)
    assert "waits for job 101" in project.json("status")["message"]
    for refused in project.run(expect=2), submit(project, expect=2):
        assert "has been submitted to pbs" in refused.stderr
    project.sennit("stop")
    project.sennit("wait", expect=130)
    eventually(lambda: cluster.jobs()["101"]["state"] == "ended")
    project.run()
    assert (project.ran(), project.json("status")["state"]) == (["ran"], "done")


def test_a_stopped_engine_asks_for_no_further_allocation(project, cluster):
    project.write("flow.py", f"async def main(node): node.add({HOLD!r}, name='task')")
    submit(project)
    eventually(project.witnessed)
    project.sennit("stop")
    eventually(lambda: not project.processes())
    assert (project.states(), len(cluster.jobs())) == ({"task": "stopped"}, 1)


def test_a_job_whose_setup_fails_shows_its_words(project, cluster):
    project.edit("sennit.toml", "poll", 'setup = "echo no such module; false"\npoll')
    project.write("flow.py", "async def main(node): pass")
    submit(project)
    assert "no such module" in project.sennit("wait", expect=1).stdout


@pytest.mark.parametrize(
    ("option", "arguments", "message"),
    [
        ("mpi=3", [], "it needs 3 ranks of 1 cpu, and this allocation has 1 node of 2 cpus"),
        ("cpu=1", [], "Did you mean 'cpus'?"),
        ("", ["--time", "soon"], "whose time is"),
        ("", ["--set", "absent=1"], "absent"),
    ],
)
def test_bad_input_is_found_before_anything_is_queued(project, cluster, option, arguments, message):
    project.write("flow.py", f"async def main(node): node.add('true', {option})")
    assert message in submit(project, *arguments, expect=2).stderr
    assert cluster.calls() == []


def test_from_python(project, cluster, monkeypatch):
    monkeypatch.setenv("PATH", cluster.path)
    flow = project.write("flow.py", "async def main(node, *, n: int = 0): node.add(abs, n)")
    run = sennit.submit(flow, dir=project.dir, site="pbs", cpus=1, params={"n": -1})
    assert run.wait().counts["done"] == 1
