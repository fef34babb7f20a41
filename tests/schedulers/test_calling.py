import pytest
from support import eventually, is_alive

from sennit.sites.schedulers.base import NoAnswer
from sennit.sites.schedulers.calling import Caller


def test_a_program_that_hangs_is_ended_with_its_children(tmp_path):
    def hang():
        with pytest.raises(NoAnswer, match=r"sh did not answer in 0\.2 seconds"):
            Caller(0.2, str(tmp_path))(["sh", "-c", "sleep 600 & echo $! >new; mv new pid; wait"])
        return (tmp_path / "pid").exists()

    eventually(hang)
    eventually(lambda: not is_alive((tmp_path / "pid").read_text()))


def test_a_missing_program_has_status_127():
    reply = Caller(60)(["no-such-program"])
    assert (reply.status, reply.words) == (127, "no-such-program: No such file or directory")


def test_a_new_job_inherits_the_way_to_the_scheduler_but_nothing_of_the_job_we_are_in(monkeypatch):
    kept = ["SLURM_CONF", "SBATCH_ACCOUNT", "SGE_ROOT", "PBS_DEFAULT", "LSF_ENVDIR", "MY_OWN"]
    dropped = ["SLURM_JOB_ID", "SLURM_MEM_PER_CPU", "SLURM_CPU_BIND", "SGE_TASK_ID", "PBS_JOBID"]
    dropped += ["CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "SQUEUE_PARTITION", "SBATCH_WAIT"]
    for name in kept + dropped:
        monkeypatch.setenv(name, "planted")
    lines = Caller(60)(["env"]).stdout.splitlines()
    assert {line.split("=")[0] for line in lines if line.endswith("=planted")} == set(kept)


@pytest.mark.parametrize(("job", "seen"), [("NONE", "37 a"), ("SGE_JOB_SPOOL_DIR", " ")])
def test_plain_names_are_the_users_own_unless_a_job_set_them(monkeypatch, job, seen):
    for name, value in {"TEMP": "37", "JOB_ID": "a", job: "planted"}.items():
        monkeypatch.setenv(name, value)
    assert Caller(60)(["sh", "-c", 'printf "$TEMP $JOB_ID"']).stdout == seen
