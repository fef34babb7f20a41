"""The plug-ins against real Slurm, Grid Engine and HTCondor, and DRMAA over Grid Engine."""

import pytest

from sennit.sites import schedulers
from sennit.sites.schedulers.base import Busy, Job, Rejected, TooMany
from sennit.sites.schedulers.contract import Contract


class Real(Contract):
    pause = 0.3
    patience = 40

    @pytest.fixture
    def scheduler(self):
        return schedulers.load(self.name)

    def waiting(self, trial, state, **fields):
        """A job, once it is in that state with a reason."""
        _, ids = trial.submit(**fields)
        return trial.until(
            lambda: [job for job in trial.alive(ids).values() if job.state == state and job.reason]
        )[0]


class TestSlurm(Real):
    name = "slurm"

    def test_a_job_that_can_never_start_is_stuck_with_the_reason(self, trial):
        job = self.waiting(trial, "stuck", queue="short", seconds=3600)
        assert job.reason.startswith(("PartitionTimeLimit", "PartitionConfig (more time"))

    def test_a_submit_limit_is_passing_but_a_job_that_fits_no_node_is_not(self, trial):
        with pytest.raises(Busy, match="QOSMaxSubmitJobPerUserLimit"):
            trial.submit(queue="tight", count=3)
        with pytest.raises(Rejected, match="not available"):
            trial.submit(memory=2**40)
        with pytest.raises(TooMany):
            trial.submit(count=1002)

    def test_29_seconds_become_a_minute_and_exiting_with_0_at_the_limit_is_a_time_out(self, trial):
        token, [id] = trial.submit("trap 'exit 0' TERM; sleep 600 & wait", seconds=29)
        assert trial.call(["squeue", "-h", "-j", id, "-o", "%l"]).stdout == "1:00\n"
        trial.reports(token)
        # This spares the minute. Slurm still looks at limits only every 30 seconds.
        trial.call(["scontrol", "update", f"job={id}", "EndTime=now+2"])
        trial.patience = 110
        assert trial.ending(id).cause == "timeout"

    def test_some_elements_can_be_cancelled_before_they_start(self, trial):
        _, ids = trial.submit(count=5, native=["--begin=now+1hour"])
        trial.scheduler.cancel([ids[0], ids[1], ids[3]], trial.call)
        assert set(trial.alive(ids)) == {ids[2], ids[4]}

    def test_accounting_explains_the_elements_that_it_is_asked_about(self, trial):
        token, ids = trial.submit("exit 3", count=3)
        [job] = trial.until(lambda: trial.scheduler.explain([ids[1]], trial.call))
        host = trial.reports(token, 3)[1][2]
        assert job == Job(ids[1], "ended", token, index=1, reason="FAILED", host=host)

    def test_a_requeued_job_is_alive_under_the_same_id(self, trial):
        token, [id] = trial.submit("exec sleep 600")
        trial.reports(token)
        assert trial.call(["scontrol", "requeue", id]).status == 0
        trial.until(lambda: trial.alive([id])[id].state == "queued")

    def test_the_users_own_filters_hide_no_job(self, trial, monkeypatch):
        monkeypatch.setenv("SQUEUE_PARTITION", "gpu")
        monkeypatch.setenv("SCANCEL_PARTITION", "gpu")
        _, ids = trial.submit(native=["--hold"])
        assert list(trial.alive(ids)) == ids
        trial.scheduler.cancel(ids, trial.call)
        assert trial.ending(ids[0]).reason == "CANCELLED"


class TestGridEngine(Real):
    name = "sge"

    def test_a_time_limit_and_a_cancel_are_told_apart(self, trial):
        _, late = trial.submit("exec sleep 600", seconds=1.5, count=2)
        token, cancelled = trial.submit("exec sleep 600", seconds=600)
        trial.reports(token)
        trial.scheduler.cancel(cancelled, trial.call)
        assert [trial.ending(id).cause for id in late + cancelled] == ["timeout", "timeout", None]
        together = trial.scheduler.explain(late + cancelled, trial.call)
        assert [job.cause for job in together] == ["timeout", "timeout", None]

    def test_a_job_killed_for_its_memory_says_so(self, trial):
        # The limit is on the sum, which the daemon checks. Each process alone stays under it.
        hog = "/usr/bin/python3 -c 'import time; x = bytearray(60 << 20); time.sleep(600)' &\n"
        options = {"memory_flags": "-l h_vmem={mb}M"}
        _, [id] = trial.submit(hog * 3 + "wait", memory=120 << 20, options=options)
        assert trial.ending(id).cause == "memory"

    def test_a_job_in_the_error_state_is_broken_with_the_reason(self, trial):
        _, [id] = trial.submit(native=["-wd", "/no/such/folder"])
        job = trial.ending(id)
        assert (job.state, job.cause) == ("broken", "lost")
        assert "/no/such/folder" in job.reason

    def test_a_job_that_cannot_start_shows_why(self, trial):
        assert 'cannot run in PE "smp"' in self.waiting(trial, "queued", cpus=99).reason
        assert self.waiting(trial, "stuck", native=["-h"]).reason == "on hold (hqw)"

    def test_a_wrong_parallel_environment_and_a_huge_array_are_refused(self, trial):
        with pytest.raises(Rejected, match='"threads" does not exist'):
            trial.submit(cpus=2, options={"cpus_flags": "-pe threads {cpus}"})
        with pytest.raises(TooMany):
            trial.submit(count=75_001)


class TestHTCondor(Real):
    name = "htcondor"
    unknown_id = "999999.0"

    def test_a_time_limit_and_a_cancel_are_told_apart(self, trial):
        _, late = trial.submit("exec sleep 600", seconds=1.5)
        _, cancelled = trial.submit("exec sleep 600", seconds=600)
        trial.scheduler.cancel(cancelled, trial.call)
        assert [trial.ending(id).cause for id in late + cancelled] == ["timeout", None]
        trial.until(lambda: len(trial.scheduler.explain(late + cancelled, trial.call)) == 2)
        together = trial.scheduler.explain(late + cancelled, trial.call)
        assert [job.cause for job in together] == ["timeout", None]

    def test_a_hold_is_a_fault_unless_someone_asked_for_it(self, trial):
        assert "submitted on hold" in self.waiting(trial, "stuck", native=["hold = true"]).reason
        broken = ["should_transfer_files = YES", "transfer_output_files = absent"]
        job = self.waiting(trial, "broken", native=broken)
        assert job.cause == "lost"
        assert "absent" in job.reason

    def test_a_job_that_fits_no_machine_shows_why(self, trial):
        assert "no match" in self.waiting(trial, "queued", cpus=99).reason


class TestDrmaa(Real):
    name = "drmaa"
    lists_jobs = False

    def test_resources_reach_the_scheduler_and_a_held_job_is_stuck(self, trial):
        fields = {"cpus": 2, "memory": 200 << 20, "seconds": 29, "queue": "short.q"}
        job = self.waiting(trial, "stuck", native=["-h"], **fields)
        shown = " ".join(trial.call(["qstat", "-j", job.id]).stdout.split())
        for words in "smp range: 2", "h_rss=100M", "h_rt=29", "hard_queue_list: short.q":
            assert words in shown

    def test_a_job_that_fails_to_start_does_not_stay_in_the_queue(self, trial):
        token, ids = trial.submit(native=["-i", "/no/such/file"])
        trial.until(lambda: not trial.alive(ids))
        trial.until(lambda: token not in trial.call(["qstat", "-xml"]).stdout)
        assert list(trial.folder.glob("*.report")) == []

    def test_a_missing_library_is_refused_with_the_cure(self, trial, monkeypatch):
        monkeypatch.setenv("DRMAA_LIBRARY_PATH", "/no/such/libdrmaa.so")
        with pytest.raises(Rejected, match="set DRMAA_LIBRARY_PATH"):
            trial.submit()
