"""Living with a real Slurm. Wrappers of its programs only count calls or add faults."""

import subprocess

import pytest
from site_contract import HOLD
from support import eventually


@pytest.fixture(autouse=True)
def _settings(project):
    project.write("sennit.toml", "[sites.slurm]\npoll = 0.3\n")
    project.env["PATH"] = f"{project / 'bin'}:{project.env['PATH']}"


def wrap(project, program, body):
    project.write(f"bin/{program}", f"#!/bin/bash\necho {program} >> $GATES/calls\n{body}\n")


def calls(project, program):
    return (project.gates / "calls").read_text().split().count(program)


def many(project, count, command="echo $SENNIT_TASK >> $WITNESS", options=""):
    add = f"node.add({command!r}, name=f't{{n}}', {options})"
    project.write("flow.py", f"async def main(node):\n    for n in range({count}): {add}\n")
    return sorted(f"t{n}" for n in range(count))


def job_of(project, path):
    return eventually(lambda: project.json("show", path)["job_id"])


def test_like_tasks_share_one_submission_and_sacct_is_not_needed(project):
    wrap(project, "sbatch", 'exec /usr/bin/sbatch "$@"')
    wrap(project, "sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    names = many(project, 20)
    project.run("--site", "slurm")
    assert project.ran() == names
    assert calls(project, "sbatch") == 1


def test_a_crash_between_sbatch_and_its_answer_loses_and_doubles_nothing(project):
    wrap(project, "sbatch", '/usr/bin/sbatch "$@" && kill -9 $PPID')
    names = many(project, 3)
    project.run("--site", "slurm", expect=-9)
    project.run("--site", "slurm")
    assert project.ran() == names
    assert calls(project, "sbatch") == 1
    assert len({task["job_id"] for task in project.json("tasks")} - {None}) == 3


def test_sbatch_may_time_out_after_it_has_accepted_the_job(project):
    project.edit("sennit.toml", "poll", "timeout = 3\npoll")
    wrap(project, "sbatch", '/usr/bin/sbatch "$@" > /dev/null; sleep 60')
    names = many(project, 2)
    assert "did not answer in 3 seconds" in project.run("--site", "slurm").stderr
    assert project.ran() == names
    assert calls(project, "sbatch") == 1


def test_a_submit_limit_slows_the_run_and_fails_nothing(project):
    project.edit("sennit.toml", "poll", 'queue = "tight"\npoll')
    names = many(project, 7)
    assert "MaxSubmitJob" in project.run("--site", "slurm").stderr
    assert project.ran() == names
    assert {task["attempts"] for task in project.json("tasks")} == {1}


def test_a_job_that_can_never_start_shows_why_and_can_be_retargeted(project):
    project.edit("sennit.toml", "poll", 'queue = "short"\npoll')
    many(project, 1, options="time='2h'")
    engine = project.start("run", "flow.py", "--site", "slurm")
    eventually(lambda: "Partition" in project.sennit("status", expect=None).stdout)
    assert "cannot start: Partition" in project.json("show", "t0")["why"]
    job = job_of(project, "t0")
    project.sennit("retarget", "sge")
    assert engine.wait() == 0
    assert project.ran() == ["t0"]
    assert project.json("show", "t0")["history"][0]["site"] == "sge"
    assert subprocess.getoutput(f"squeue -h -t all -o %T -j {job}") == "CANCELLED"


def test_a_requeued_job_is_not_submitted_again_and_each_start_keeps_its_log(project):
    wrap(project, "sbatch", 'exec /usr/bin/sbatch "$@"')
    many(project, 1, f"echo start $SENNIT_ATTEMPT; {HOLD}")
    engine = project.start("run", "flow.py", "--site", "slurm")
    eventually(project.witnessed)
    job = job_of(project, "t0")
    subprocess.run(["scontrol", "requeue", job], check=True)
    eventually(lambda: "was requeued" in (project.json("show", "t0")["why"] or ""))
    project.open_gate("t0")
    # Slurm holds a requeued job back for two minutes, and kills one that starts again at once.
    eventually(lambda: not subprocess.call(["scontrol", "update", f"job={job}", "StartTime=now+3"]))
    assert engine.wait() == 0
    attempts = project.json("show", "t0")["history"]
    assert [(it["job_id"], it["cause"]) for it in attempts] == [(job, "preempted"), (job, None)]
    logs = [project.sennit("logs", "t0", "--attempt", number).stdout for number in (1, 2)]
    assert logs == ["start 1\n", "start 2\n"]
    assert calls(project, "sbatch") == 1


def test_a_failing_scancel_ends_in_an_error_that_lists_the_jobs(project):
    wrap(
        project, "scancel", "echo 'scancel: error: Unable to contact slurm controller' >&2; exit 1"
    )
    many(project, 1, HOLD)
    engine = project.start("run", "flow.py", "--site", "slurm")
    eventually(project.witnessed)
    job = job_of(project, "t0")
    engine.terminate()
    assert f"may still be alive on slurm: {job}" in engine.communicate()[1]
    assert engine.returncode == 1
    (project / "bin/scancel").unlink()
    project.sennit("stop")
    assert project.states() == {"t0": "stopped"}


def test_a_run_inside_a_job_does_not_pass_that_job_on(project):
    project.env |= {"SLURM_JOB_ID": "1", "SLURM_MEM_PER_CPU": "1", "SLURM_CPU_BIND": "none"}
    many(project, 1, "env; srun true", "memory='100M', cpus=2")
    project.run("--site", "slurm")
    variables = project.sennit("logs", "t0").stdout
    assert "SLURM_CONF=" in variables
    assert "OMP_NUM_THREADS=2\n" in variables
    assert "SLURM_MEM_PER_CPU" not in variables
    assert "SLURM_CPU_BIND" not in variables


def test_one_run_uses_several_schedulers_and_this_machine(project):
    project.write(
        "flow.py",
        """
        async def main(node):
            total = 0
            for site in ("local", "sge", "htcondor", None):
                total = node.add(sum, [total, 1], site=site, name=site or "default")
            print(await total)
        """,
    )
    assert project.run("--site", "slurm").stdout == "4\n"
    sites = [project.json("show", path)["history"][0]["site"] for path in project.states()]
    assert sites == ["local", "sge", "htcondor", "slurm"]
