"""`sennit submit` on real schedulers. Allocations of seconds are ended by Sennit's own clock."""

import shutil
import subprocess

import pytest
from support import REPOSITORY, eventually

# Of an allocation of 30 s, 24 are for tasks. So none has time for a second of these steps.
STEPS = """
    async def main(node):
        for step in range(2):
            await node.add(f"sleep 7; echo {step} >> $WITNESS", name=f"s{step}", time="18s")
"""


def jobs_of(project, *arguments):
    return {task["job_id"] for task in project.json("tasks", *arguments)}


@pytest.mark.parametrize("scheduler", ["slurm", "sge", "htcondor"])
def test_allocations_follow_each_other_until_the_workflow_ends(project, scheduler):
    project.write("flow.py", STEPS)
    project.sennit("submit", "flow.py", "--site", scheduler, "--cpus", 1, "--time", "30s")
    project.sennit("wait")
    assert project.ran() == ["0", "1"]
    assert project.read(".sennit/flow/engine.log").count("has begun") == 2


def test_a_job_that_waits_shows_why_and_is_cancelled_by_stop(project):
    project.write("sennit.toml", '[sites.slurm]\nnative = "--hold"')
    project.write("flow.py", STEPS)
    project.sennit("submit", "flow.py", "--site", "slurm", "--cpus", 1, "--time", "1m")
    assert not project.processes()
    job, reason = project.json("status")["message"].split("job ")[1].split(" on slurm: ")
    assert reason == "JobHeldUser."
    project.sennit("stop")
    eventually(lambda: not subprocess.getoutput(f"squeue -h -t PD,R -j {job}"))


@pytest.mark.timeout(400)
def test_the_inversion_gives_one_model_locally_in_pilots_and_across_allocations(project):
    for name in ("inversion.py", "acoustics.py"):
        shutil.copy(REPOSITORY / "examples/inversion" / name, project / name)
    project.write("sennit.toml", '[sites.slurm]\npilot = { nodes = 2, cpus = 2, time = "5m" }')
    study = ["inversion.py", *"--set size=30 --set events=3 --set iterations=3".split()]
    project.sennit("run", *study, "--dir", "serial")
    project.sennit("run", *study, "--dir", "local", "--set", "ranks=2", "-j", 2)
    study += ["--set", "ranks=3", "--site", "slurm"]
    project.sennit("run", *study, "--dir", "pilots")
    project.edit("inversion.py", 'name="update"', 'name="update", time="18s"')
    project.edit(
        "inversion.py", "    np.save(MODEL, np.load", "    sleep(7); np.save(MODEL, np.load"
    )
    project.edit("inversion.py", "import asyncio", "import asyncio; from time import sleep")
    project.sennit("submit", *study, "--dir", "renewed", "--time", "30s")
    eventually(lambda: project.json("status", "--dir", "renewed")["state"] != "running", 300)
    project.sennit("wait", "--dir", "renewed")
    assert len(jobs_of(project, "--dir", "renewed")) >= 3
    places = ("serial", "local", "pilots", "renewed")
    assert len({(project / it / "model.npy").read_bytes() for it in places}) == 1
