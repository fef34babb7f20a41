"""Clocks, caches and races around a batch site. The scheduler and its clock are stand-ins."""

import itertools
import os
import threading

import pytest
from sites.test_faults import HOLD, MARK, Rig, beats
from support import eventually

from sennit.model.frames import ABSENT, Files
from sennit.sites.errands import Errands
from sennit.sites.schedulers.base import NoAnswer
from sennit.system import content


@pytest.fixture
def rig(tmp_path):
    yield Rig(tmp_path)
    (tmp_path / "go").touch()


def test_a_file_that_is_remembered_as_absent_is_found_by_listing_its_folder(rig, monkeypatch):
    """NFS is played by a `signature` that finds nothing until the folder has been listed."""
    rig.send("echo data > deep/out", files=Files({}, ("deep/out",)))
    rig.scheduler.run("0_0")
    listed, signature, listdir = [], content.signature, os.listdir

    def stale(path):
        is_hidden = path.endswith("deep/out") and os.path.dirname(path) not in listed
        return ABSENT if is_hidden else signature(path)

    monkeypatch.setattr(content, "signature", stale)
    monkeypatch.setattr(os, "listdir", lambda it: listed.append(it) or listdir(it))
    rig.wait(5)  # far less than `file_wait`
    assert rig.causes == [None]


@pytest.mark.parametrize("seconds", [-600, 600])
def test_a_node_whose_clock_is_off_is_not_taken_for_dead_or_late(rig, monkeypatch, seconds):
    shift = f"import time; now = time.time; time.time = lambda: now() + {seconds}"
    (rig.root / "sitecustomize.py").write_text(shift)
    monkeypatch.setenv("PYTHONPATH", str(rig.root))
    dated = f"touch -t {'200001010000' if seconds < 0 else '203701010000'} out"
    rig.send(f"{HOLD}; {dated}", seconds=120, files=Files({}, ("out",)))
    job = rig.scheduler.start("0_0")
    eventually(rig.marks)
    rig.scheduler.jobs.clear()  # so that only its heartbeats speak for it
    rig.wait(15)
    eventually(lambda: beats(rig))
    rig.wait(15)
    assert rig.state == "running"
    (rig.root / "go").touch()
    job.wait()
    rig.wait(25)
    assert rig.causes == [None]
    assert abs(rig.endings[0].began - seconds - (rig.root / "marks").stat().st_mtime) < 300


def test_a_job_that_runs_wholly_while_the_queue_is_being_asked_has_succeeded(rig):
    def poll(ids, call):
        if rig.scheduler.jobs:
            rig.scheduler.run("0_0")
            rig.scheduler.jobs.clear()
            for marker in rig.root.glob(".sennit/run/jobs/news/*"):
                marker.unlink()
        return []

    rig.send()
    assert rig.state == "queued"
    rig.scheduler.poll = poll
    rig.wait(40)
    assert (rig.causes, rig.marks()) == ([None], ["ran"])


def test_submissions_that_time_out_come_ever_more_slowly_and_count_against_no_task(rig):
    def submit(request, call):
        times.append(rig.now)
        raise NoAnswer("timed out")

    times, rig.scheduler.submit = [], submit
    while len(times) < 5:
        assert rig.now < 3600
        rig.send()
        rig.wait(1)
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert gaps[-1] >= 2 * gaps[0]
    assert not any(entry.attempts for entry in rig.history.entries.values())


def test_live_jobs_hold_no_thread(rig):
    rig.site._errands, before = Errands(bool), threading.active_count()
    rig.send(count=2000)
    eventually(lambda: rig.wait(1) or all(it.job for it in rig.history.live.values()))
    assert len(rig.scheduler.jobs) == 2000
    assert threading.active_count() <= before + 2


def test_a_hundred_thousand_inputs_travel_in_a_file(rig):
    names = [f"sample-{number}" for number in range(100_000)]
    rig.send(f"env > seen; {MARK}", files=Files(dict.fromkeys(names, ABSENT), strict=False))
    [folder] = rig.root.glob(".sennit/run/jobs/s*")
    assert [it.name for it in folder.iterdir() if b"sample-" in it.read_bytes()] == ["orders"]
    rig.scheduler.run("0_0")
    rig.wait(3)
    assert rig.causes == [None]
    assert "sample-" not in str(rig.scheduler.requests) + (rig.root / "seen").read_text()
