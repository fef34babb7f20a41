"""Pilots on real Slurm, Grid Engine and HTCondor."""

import subprocess

import pytest
from site_contract import HOLD, SiteContract
from support import eventually


class InPilots(SiteContract):
    jobs_for_four_tasks = 1

    @pytest.fixture
    def site(self):
        return f'scheduler = "{self.scheduler}"\npilot = {{ {self.shape}, time = "5m" }}'


class TestSlurm(InPilots):
    scheduler, shape = "slurm", "nodes = 2, cpus = 2"


class TestGridEngine(InPilots):
    scheduler, shape = "sge", "cpus = 3"


class TestHTCondor(InPilots):
    scheduler, shape = "htcondor", "cpus = 3"


def describe(project, pilot, more=""):
    project.write("sennit.toml", f"[sites.slurm]\npoll = 0.3\npilot = {{ {pilot} }}\n{more}")


def held(project, count, command=HOLD):
    add = f"node.add({command!r}, name=f't{{n}}')"
    project.write("flow.py", f"async def main(node):\n    for n in range({count}): {add}\n")
    return project.start("run", "flow.py", "--site", "slurm")


def is_in_the_queue(job):
    return bool(subprocess.getoutput(f"squeue -h -t PD,R -j {job}"))


def test_pilots_come_as_the_backlog_needs_them_and_idle_ones_go(project):
    describe(project, 'nodes = 2, cpus = 1, time = "5m", max = 2, idle = "1s"')
    engine = held(project, 5)
    eventually(
        lambda: project.witnessed()[3:] and len(project.json("tasks", "--state", "running")) == 4
    )
    running = project.json("tasks", "--state", "running")
    for job in {task["job_id"] for task in running}:
        nodes = subprocess.getoutput(f"scontrol show hostnames $(squeue -h -o %N -j {job})")
        assert sorted(it["host"] for it in running if it["job_id"] == job) == nodes.split()
    kept, idle = running[0]["job_id"], {it["job_id"] for it in running} - {running[0]["job_id"]}
    for path in {f"t{n}" for n in range(5)} - {running[0]["path"]}:
        project.open_gate(path)
    eventually(lambda: not is_in_the_queue(*idle))
    assert is_in_the_queue(kept)
    project.open_gate(running[0]["path"])
    assert engine.wait() == 0
    assert not is_in_the_queue(kept)


@pytest.mark.parametrize(
    "ending", ["scancel {}", "scancel --full --signal=KILL {}", "scontrol requeue {}"]
)
def test_a_pilot_that_is_ended_loses_only_its_running_tasks(project, ending):
    describe(project, 'nodes = 2, cpus = 1, time = "5m"')
    # Were they short, the last would be sent ahead, and might start as the pilot dies.
    engine = held(project, 4, f"trap 'exit 0' TERM; sleep 1.1; {HOLD}")
    project.open_gate("t0")
    eventually(lambda: len(project.witnessed()) == 3 and project.states()["t2"] == "running")
    subprocess.run(ending.format(project.json("show", "t2")["job_id"]).split(), check=True)
    eventually(lambda: len(project.witnessed()) == 5)
    for path in ("t1", "t2", "t3"):
        project.open_gate(path)
    assert engine.wait() == 0
    assert project.ran() == ["t0", "t1", "t1", "t2", "t2", "t3"]
    assert [task["attempts"] for task in project.json("tasks")] == [1, 2, 2, 1]


def test_pilots_renew_themselves_and_an_expired_one_costs_only_its_task(project):
    describe(project, 'cpus = 1, time = "6s"')
    project.write(
        "flow.py",
        """
        async def main(node):
            await node.add("sleep 2", name="first")
            await node.add("true", name="needs_a_fresh_one", time="5s")
            await node.add("[ $SENNIT_ATTEMPT = 2 ] || sleep 60", name="overrun")
        """,
    )
    project.run("--site", "slurm")
    assert len({task["job_id"] for task in project.json("tasks")}) == 3
    first, _ = project.json("show", "overrun")["history"]
    assert (first["cause"], first["message"]) == ("lost", "its pilot ran out of time while it ran")


def test_a_run_inside_an_allocation_uses_all_of_its_nodes(project):
    project.write("jobs.txt", f"{HOLD.replace('$SENNIT_TASK ]', 'go ]')}\n" * 4)
    sbatch = ["sbatch", "--wait", "--nodes=2", "--cpus-per-task=2", "--wrap", "sennit run jobs.txt"]
    with subprocess.Popen(sbatch, cwd=project.dir, env=project.env) as job:
        eventually(lambda: len(project.witnessed()) == 4)
        project.open_gate()
    assert job.returncode == 0
    assert len({task["host"] for task in project.json("tasks")}) == 2
