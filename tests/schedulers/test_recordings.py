"""Output that others captured from real PBS, Torque and LSF. It is not ours to ship, so these tests
are skipped where it is absent."""

import pytest
from standins.replies import Replies, poll, submit, verdicts
from support import SHARED

from sennit.sites import schedulers
from sennit.sites.schedulers.base import Job, Reply

RECORDINGS = SHARED / "recordings"
pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the recordings are absent")


def recording(name):
    return (RECORDINGS / name).read_text()


def test_a_recorded_pbs_queue():
    jobs = poll("pbs", qselect="68350.mycluster\n", qstat=recording("pbs/qstat-f.txt"))
    assert verdicts(jobs) == {
        "68350": "queued",
        "68351": "queued",
        "69301": "running",
        "69302": "stuck",
        "74164": "running",
        "74165": "stuck",
    }
    reason = "Not Running: Node is in an ineligible state: offline"
    assert jobs["68350"] == Job("68350", "queued", "cell-Qnormal", reason=reason)


def test_recorded_torque_jobs():
    jobs = poll("torque", ["22005"], qselect="", qstat=recording("torque/qstat-x-completed.xml"))
    assert jobs == {"22005": Job("22005", "ended", "ATestJob", reason="exit status 0")}
    jobs = poll("torque", ["22005"], qselect="", qstat=recording("torque/qstat-x-queued.xml"))
    assert list(verdicts(jobs).values()) == ["queued"]


def test_recorded_lsf_jobs():
    jobs = poll("lsf", bjobs=recording("lsf/bjobs-six-ended.json"))
    assert [job.reason for job in jobs.values()] == ["EXIT"] * 3 + ["DONE"] * 3
    assert set(verdicts(jobs).values()) == {"ended"}
    jobs = poll("lsf", bjobs=recording("lsf/bjobs-done-many-fields.json"))
    assert jobs == {"22005": Job("22005", "ended", "ls -l", reason="DONE")}


def test_a_recorded_lsf_submission_and_cancel():
    assert submit("lsf", Replies(bsub=recording("lsf/bsub.stdout.txt"))) == ["764254593"]
    said = recording("lsf/bkill.stdout.txt"), recording("lsf/bjobs-unknown-id.stderr.txt")
    call = Replies(bkill=Reply(255, *said))
    schedulers.load("lsf").cancel(["764254593", "864220165"], call)
    assert call.calls == [["bkill", "764254593", "864220165"]]
