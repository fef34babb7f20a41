"""An agent whose atoms run on a real Slurm."""

from agents import HELD, LAUNCH_ONE
from support import is_alive


def test_after_a_power_cut_an_agent_adopts_its_live_job(suite, project):
    suite.commit(
        main=LAUNCH_ONE, flow=HELD, toml='[sites.here]\nscheduler = "slurm"\nqueue = "none"'
    )
    project.write("a/sennit.toml", '[sites.here]\nqueue = ""\npoll = 0.3')
    task = suite.start("a", "--site", "here").held_task("a")
    suite.kill("a")
    for process in project.processes("import sennit.agent.engine"):  # but not the job
        process.kill()
    suite.start("a", "--site", "here").await_ticks("a")
    assert "starting" in suite.log("a").rpartition("listens")[2]
    assert is_alive(task)
    project.open_gate()
    suite.await_atom("a", "one")
    tasks = project.json("tasks", "--dir", "a/atoms/one")
    assert [(it["attempts"], bool(it["job_id"])) for it in tasks] == [(1, True)] * 3
    assert project.ran() == ["one-began@a", "one-ended@a"]
