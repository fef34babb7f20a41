"""A batch site under faults that no real scheduler shows on request.

The scheduler and the clock are stand-ins. Scripts, workers and files are real.
"""

import os
import signal

import pytest
from scripted import Scripted
from support import eventually, is_alive

from sennit.core.history import History
from sennit.model.frames import Files, Start
from sennit.model.layout import Layout
from sennit.model.records import Added, Attempt, Recipe, Spec
from sennit.model.sites import SiteSettings
from sennit.sites.base import Books
from sennit.sites.batch import BatchSite
from sennit.sites.errands import Errands
from sennit.sites.schedulers.base import Busy, Job, NoAnswer, TooMany, Unfamiliar

MARK = "echo ran >> marks"
HOLD = "echo $$ >> marks; until [ -e go ]; do sleep 0.02; done"


class AtOnce(Errands):
    def aside(self, work):
        work()


class Rig:
    def __init__(self, root):
        self.root, self.history, self.scheduler = root, History(), Scripted()
        self.settings = SiteSettings("cluster", "scripted")
        self.now, self.notices = 0.0, []
        self.restart()

    def restart(self):
        history, record = self.history, lambda it: self.history.apply([it])
        layout = Layout(str(self.root), "run")
        books = Books(layout, history, record, bool, bool, lambda: True, self.notices.append, bool)
        self.site = BatchSite(books, self.settings, self.scheduler, AtOnce(bool), lambda: self.now)
        for submission in list(history.submissions.values()):
            self.site.adopt(submission)

    def send(self, command=MARK, count=1, **fields):
        first = len(self.history.entries) + 1
        for ticket in range(first, first + count):
            path, spec = f"t{ticket}", Spec("command", "", 0, Recipe(command))
            self.history.apply([Added(path, spec, "queued"), Attempt(ticket, path, "@", 0, 1)])
            self.site.send([Start(ticket, path, 1, 1, command, **fields)])
        self.wait(1)

    def wait(self, seconds):
        for _ in range(seconds * 2):
            self.now += 0.5
            self.history.apply(self.site.collect())

    def marks(self):
        return (self.root / "marks").read_text().split() if (self.root / "marks").exists() else []

    @property
    def state(self):
        return self.history.entries["t1"].state

    @property
    def endings(self):
        return [attempt.ended for attempt in self.history.entries["t1"].attempts]

    @property
    def causes(self):
        return [ended.cause for ended in self.endings]


@pytest.fixture
def rig(tmp_path):
    yield Rig(tmp_path)
    (tmp_path / "go").touch()


def test_no_answer_changes_no_state_and_is_asked_for_ever_less_often(rig):
    rig.send(count=2)
    rig.scheduler.faults["poll"] = NoAnswer("down")
    rig.wait(600)
    assert rig.history.counts["queued"] == 2
    assert rig.scheduler.calls["poll"] < 20
    assert rig.notices == [rig.site.trouble]
    assert "does not answer" in rig.site.trouble
    rig.scheduler.run("0_0")
    rig.wait(40)
    assert rig.state == "done"
    rig.scheduler.faults.clear()
    rig.wait(61)
    assert not rig.site.trouble


def test_a_submission_that_never_arrived_is_given_back_and_its_late_copy_does_nothing(rig):
    rig.scheduler.faults["submit"], rig.scheduler.accepts_anyway = NoAnswer("timed out"), True
    rig.scheduler.faults["poll"] = NoAnswer("down")
    rig.send()
    late = rig.scheduler.jobs.pop("0_0")
    rig.wait(60)
    assert (rig.state, rig.scheduler.calls["submit"]) == ("queued", 1)
    rig.scheduler.faults.clear()
    rig.wait(61)
    assert (rig.state, rig.causes) == ("waiting", [])
    rig.scheduler.jobs["0_0"] = late
    rig.scheduler.run("0_0")
    assert rig.marks() == []


def test_a_job_whose_id_was_never_heard_is_found_even_after_the_queue_forgot_it(rig):
    rig.scheduler.faults["submit"], rig.scheduler.accepts_anyway = NoAnswer("garbled"), True
    rig.scheduler.faults["poll"] = NoAnswer("down")
    rig.send(count=2)
    rig.scheduler.run("0_0")
    del rig.scheduler.jobs["0_0"]
    rig.scheduler.faults.clear()
    rig.restart()
    rig.wait(2)
    assert rig.state == "done"
    assert rig.history.live[2].job == "0_1"
    assert rig.scheduler.calls["submit"] == 1


def test_a_job_that_the_scheduler_doubled_runs_its_task_once(rig):
    rig.send()
    rig.scheduler.run("0_0")
    rig.scheduler.start("0_0", posing_as="copy").wait()
    assert rig.marks() == ["ran"]


def test_a_job_that_comes_and_goes_unannounced_between_two_polls_has_succeeded(rig):
    rig.send()
    rig.scheduler.run("0_0")
    del rig.scheduler.jobs["0_0"]
    for marker in rig.root.glob(".sennit/run/jobs/news/*"):
        marker.unlink()
    rig.wait(3)
    assert (rig.state, rig.history.entries["t1"].attempts[0].host) == ("done", "node7")


def test_an_old_job_under_our_number_is_ignored(rig):
    rig.send()
    rig.scheduler.run("0_0")
    del rig.scheduler.jobs["0_0"]
    rig.scheduler.accounts["0_0"] = Job("0_0", "ended", "from2019", cause="timeout")
    rig.wait(3)
    assert rig.causes == [None]


@pytest.mark.parametrize("ending", [None, "COMPLETED"])
def test_a_job_that_ends_with_no_record_is_lost_within_a_bounded_time(rig, ending):
    rig.send()
    rig.scheduler.set("0_0", "ended", reason=ending)
    if not ending:
        rig.scheduler.jobs.clear()
    rig.wait(25)
    assert rig.causes == ["lost"]
    assert not list(rig.root.glob(".sennit/run/jobs/s*"))


@pytest.mark.parametrize("cause", ["memory", "timeout", "preempted", "lost"])
@pytest.mark.parametrize("by_accounting", [False, True])
def test_a_kill_by_the_scheduler_is_no_success_although_the_task_exited_0(
    rig, cause, by_accounting
):
    rig.send()
    rig.scheduler.start("0_0").wait()
    rig.wait(5)
    assert rig.state == "running"
    rig.scheduler.set("0_0", "ended", reason="ITS_WORDS", cause=cause)
    if by_accounting:
        rig.scheduler.accounts["0_0"] = rig.scheduler.jobs.pop("0_0")
    rig.wait(3)
    assert rig.causes == [cause]
    assert "ITS_WORDS" in rig.endings[0].message


def test_slow_accounts_are_not_troubled_with_jobs_that_succeeded(rig):
    def explain(ids, call):
        rig.now += 10
        asked.extend(ids)
        return []

    rig.scheduler.explain, asked = explain, []
    rig.send("test $SENNIT_TASK != t3", count=3)
    for id in list(rig.scheduler.jobs):
        rig.scheduler.run(id)
        del rig.scheduler.jobs[id]
        rig.wait(3)
    assert asked == ["0_0", "0_2"]


def test_exit_137_alone_is_no_memory_kill_and_a_late_poll_changes_no_failure(rig):
    rig.send("exit 137", memory=1 << 30)
    rig.scheduler.run("0_0", reason="FAILED")
    rig.wait(3)
    rig.scheduler.set("0_0", "running")
    rig.send()
    rig.wait(9)
    assert (rig.state, rig.causes) == ("failed", ["exit"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2, signal.SIGKILL])
def test_a_job_signalled_long_before_its_limit_is_lost_and_leaves_no_process(rig, number):
    rig.send(f"echo printed; {HOLD}", seconds=120)
    job = rig.scheduler.start("0_0")
    [task] = eventually(rig.marks)
    job.send_signal(number)
    job.wait()
    eventually(lambda: '"ended"' in next(rig.root.glob(".sennit/run/jobs/*/0.spool")).read_text())
    assert not is_alive(task)
    rig.scheduler.jobs.clear()
    rig.wait(25)
    assert rig.causes == ["lost"]
    assert rig.endings[0].stdout.size == len("printed\n")


@pytest.mark.parametrize(("limit", "cause"), [(5, "timeout"), (600, "lost")])
def test_a_job_killed_whole_with_no_accounts_is_judged_by_its_heartbeats(rig, limit, cause):
    rig.send(seconds=limit)
    rig.scheduler.run("0_0")
    spool = next(rig.root.glob(".sennit/run/jobs/*/0.spool"))
    spool.write_text(spool.read_text().partition('["ended"')[0])
    rig.scheduler.jobs.clear()
    rig.wait(25)
    assert rig.causes == [cause]


def beats(rig):
    return next(rig.root.glob(".sennit/run/jobs/*/0.spool")).read_text().count('"closed"')


def test_a_live_job_that_the_scheduler_omits_is_lost_only_when_it_falls_silent_and_then_ends(rig):
    rig.send(HOLD)
    job = rig.scheduler.start("0_0")
    [task] = eventually(rig.marks)
    rig.scheduler.jobs.clear()
    rig.wait(15)
    eventually(lambda: beats(rig))
    rig.wait(15)
    assert rig.state == "running"
    rig.wait(30)
    assert rig.causes == ["lost"]
    job.wait()
    assert not is_alive(task)


def test_a_job_that_was_given_up_is_cancelled_if_it_is_listed_again(rig):
    rig.send(count=2)
    hidden = rig.scheduler.jobs.pop("0_0")
    rig.wait(25)
    assert rig.causes == ["lost"]
    rig.scheduler.jobs["0_0"] = hidden._replace(state="running")
    rig.wait(61)
    assert rig.scheduler.having("ended") == ["0_0"]


@pytest.mark.parametrize(("has_worked", "failures"), [(False, 1), (True, 0)])
def test_a_wrapper_that_keeps_refusing_fails_tasks_only_if_it_has_never_worked(
    rig, has_worked, failures
):
    if has_worked:
        rig.send()
    rig.scheduler.faults["submit"] = Unfamiliar("name a project with -P")
    for _ in range(3):
        rig.send()
        rig.wait(30)
    endings = [it.ended for entry in rig.history.entries.values() for it in entry.attempts]
    assert ["name a project" in it.message for it in endings] == [True] * failures


def test_a_cancel_does_not_wait_for_a_query_that_hangs(rig, monkeypatch):
    rig.send()
    monkeypatch.setattr(rig.site._errands, "aside", bool)
    rig.wait(15)
    assert rig.site._errands.is_busy
    rig.site.cancel(list(rig.history.live.values()))
    rig.wait(1)
    assert rig.scheduler.having("ended") == ["0_0"]
    assert not any([rig.history.live, rig.site.is_leaving, rig.site.is_calling])


def requeue(rig):
    job = rig.scheduler.start("0_0")
    eventually(rig.marks)
    job.terminate()
    job.wait()
    rig.scheduler.set("0_0", "queued")
    rig.wait(300)
    assert (rig.state, rig.causes) == ("queued", [])
    (rig.root / "go").touch()
    rig.scheduler.run("0_0")


def test_a_requeued_job_counts_as_a_further_attempt_even_across_engines(rig):
    rig.send(HOLD)
    requeue(rig)
    rig.scheduler.set("0_0", "running")
    for _ in range(2):
        rig.restart()
        rig.wait(2)
    rig.scheduler.set("0_0", "ended")
    rig.wait(3)
    assert rig.causes == ["preempted", None]
    assert rig.scheduler.calls["submit"] == 1


def test_a_requeued_job_does_not_go_on_from_its_own_half_written_output(rig):
    rig.send(f"echo half >> out; {HOLD}", files=Files({}, ("out",)))
    requeue(rig)
    rig.wait(9)
    assert rig.causes == ["preempted"]
    assert (rig.root / "out").read_text() == "half\n"


@pytest.mark.parametrize(("delay", "cause"), [(5, None), (40, "missing-output")])
def test_an_output_that_shows_late_on_this_host_is_awaited_for_a_while(rig, delay, cause):
    rig.send("echo data > out", files=Files({}, ("out",)))
    rig.scheduler.run("0_0")
    os.rename(rig.root / "out", rig.root / "hidden")
    rig.wait(delay)
    os.rename(rig.root / "hidden", rig.root / "out")
    rig.wait(1)
    assert rig.causes == [cause]


def test_an_output_that_shows_late_on_the_node_is_awaited_too(rig):
    rig.send(MARK, files=Files({}, ("out",)))
    job = rig.scheduler.start("0_0")
    eventually(rig.marks)
    (rig.root / "draft").write_text("from another rank")
    os.rename(rig.root / "draft", rig.root / "out")
    job.wait()
    rig.scheduler.set("0_0", "ended")
    rig.wait(3)
    assert rig.causes == [None]


def test_a_job_in_an_error_state_is_cancelled_and_fails_with_the_reason(rig):
    rig.send()
    rig.scheduler.set("0_0", "broken", reason="cannot open its output")
    rig.wait(5)
    assert rig.causes == ["rejected"]
    assert "cannot open its output" in rig.endings[0].message
    assert rig.scheduler.jobs["0_0"].reason == "CANCELLED"


def test_arrays_shrink_to_what_the_site_allows(rig):
    submit = rig.scheduler.submit

    def strict(request, call):
        if request.count > 30:
            raise TooMany("too large")
        if len(rig.scheduler.having("queued")) + request.count > 50:
            raise Busy("AssocMaxSubmitJobLimit")
        return submit(request, call)

    rig.scheduler.submit = strict
    rig.send(count=100)
    rig.wait(600)
    assert len(rig.scheduler.jobs) == 50
    assert rig.history.counts["queued"] == 100
    assert "AssocMaxSubmitJobLimit" in rig.site.trouble


def test_many_jobs_cost_few_calls_and_no_thread_or_descriptor(rig):
    descriptors = len(os.listdir("/dev/fd"))
    rig.send(count=2000)
    rig.wait(600)
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert rig.scheduler.calls["submit"] == 2
    assert rig.scheduler.calls["poll"] < 30
    rig.site.cancel(list(rig.history.live.values()))
    rig.wait(2)
    assert rig.scheduler.calls["cancel"] == 1
    assert not rig.history.live


def test_only_the_user_can_read_what_may_hold_a_secret(rig, monkeypatch):
    monkeypatch.setenv("INHERITED", "s3cret")
    rig.settings.setup = ("export SET_UP=s3cret",)
    rig.send('test "$INHERITED $SET_UP" = "$OWN $OWN"', env={"OWN": "s3cret"})
    rig.scheduler.run("0_0")
    holders = [it for it in rig.root.rglob("*") if it.is_file() and b"s3cret" in it.read_bytes()]
    assert [file.stat().st_mode & 0o077 for file in holders] == [0, 0, 0]
    rig.wait(3)
    assert rig.causes == [None]
