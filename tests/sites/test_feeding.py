"""The feeder and its controls, through a real engine. A stand-in scheduler starts jobs on cue."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import Scripted
from support import eventually

import sennit
from sennit.model.errors import UsageError

TWELVE = """
async def main(node):
    for n in range(12):
        node.add("echo $SENNIT_TASK >> $WITNESS", name=f"t{n}", priority=n)
"""


@pytest.fixture
def scheduler(monkeypatch):
    scheduler = Scripted()
    monkeypatch.setattr("sennit.sites.schedulers.load", lambda _: scheduler)
    return scheduler


@pytest.fixture
def start(project, scheduler, monkeypatch):
    for name in ("WITNESS", "GATES", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, project.env[name])

    def start(flow, settings=""):
        project.write("sennit.toml", f"[sites.slurm]\npoll = 0.02\n{settings}")
        file = project.write("flow.py", flow)
        start.result = pool.submit(sennit.run, file, dir=project.dir, site="slurm").result
        eventually(lambda: scheduler.jobs)
        return sennit.attach(project.dir)

    with ThreadPoolExecutor(1) as pool:
        yield start
        sennit.attach(project.dir).stop()


def at_rest(scheduler, queued):
    """Wait for that many in the queue, and see that later polls add none."""
    eventually(lambda: len(scheduler.having("queued")) == queued)
    polls = scheduler.calls["poll"]
    eventually(lambda: scheduler.calls["poll"] >= polls + 2)
    assert len(scheduler.having("queued")) == queued


def submitted(run):
    return {task.path for task in run.tasks() if task.job_id}


def test_the_queue_is_topped_up_by_priority_within_both_limits(start, scheduler):
    run = start(TWELVE, "max_queued = 3\nmax_running = 5")
    at_rest(scheduler, 3)
    assert submitted(run) == {"t11", "t10", "t9"}
    assert "within max_queued and max_running" in run.show("t0").why
    for id in scheduler.having("queued"):
        scheduler.set(id, "running")
    at_rest(scheduler, 2)
    assert submitted(run) == {"t11", "t10", "t9", "t8", "t7"}


def test_limit_changes_them_while_the_run_goes_on(start, scheduler, project):
    start(TWELVE, "max_queued = 2")
    at_rest(scheduler, 2)
    assert "max_queued is now 6" in project.sennit("limit", "--max-queued", 6).stdout
    at_rest(scheduler, 6)
    sennit.attach(project.dir).limit("slurm", max_running=4)
    for id in scheduler.having("queued")[:3]:
        scheduler.run(id)
    at_rest(scheduler, 4)


def test_pause_empties_the_queue_and_resume_fills_it_again(start, scheduler, project):
    run = start(TWELVE, "max_queued = 4")
    at_rest(scheduler, 4)
    assert run.pause().state == "paused"
    eventually(lambda: not scheduler.having("queued"))
    scheduler.run("0_0")  # the scheduler was too slow to cancel it
    assert project.ran() == []
    run.resume()
    at_rest(scheduler, 4)
    assert {task.attempts for task in run.tasks()} == {0}


def test_retarget_moves_all_that_has_not_started_even_if_the_scheduler_is_down(
    start, scheduler, project
):
    run = start(TWELVE, "max_queued = 4\nmax_running = 4")
    scheduler.start("0_0").wait()
    scheduler.faults["cancel"] = scheduler.faults["poll"] = OSError("down")
    with pytest.raises(UsageError, match="Did you mean 'local'"):
        run.retarget("locl")
    project.sennit("retarget", "local")
    start.result()
    assert project.ran() == sorted(f"t{n}" for n in range(12))
    assert submitted(run) == {"t11"}


def test_a_flows_limit_holds_across_sites_and_local_tasks_stay_local(start, scheduler, project):
    flow = """
    async def both(node):
        node.add("echo there >> $WITNESS", name="there", cpus=64, native={"slurm": "-C 'a b'"})
        node.add("echo here >> $WITNESS", name="here", site="local")

    async def main(node):
        node.add(both, limit=1, native="--other")
    """
    start(flow, 'native = ["--first"]')
    at_rest(scheduler, 1)
    assert project.ran() == []
    assert (scheduler.requests[0].cpus, *scheduler.requests[0].native) == (
        64,
        "--first",
        "-C",
        "a b",
    )
    scheduler.run("0_0")
    start.result()
    assert project.witnessed() == ["there", "here"]


def test_each_cause_has_its_own_retries_and_lists_escalate(start, scheduler, project):
    flow = """
    async def main(node):
        node.add("true", name="task", memory=["1G", "2G"], time=["1h", "2h"])
    """
    start(flow)
    causes = ["lost", "memory", "preempted", "timeout", "lost", "lost"]
    for number, cause in enumerate(causes):
        eventually(lambda: scheduler.having("queued"))
        scheduler.set(f"{number}_0", "ended", cause=cause)
    with pytest.raises(sennit.TaskFailed, match="was lost"):
        start.result()
    asked = [(it.memory >> 30, it.seconds / 3600) for it in scheduler.requests]
    assert asked == [(1, 1), (1, 1), (2, 1), (2, 1), (2, 2), (2, 2)]
    assert [it["cause"] for it in project.json("show", "task")["history"]] == causes
