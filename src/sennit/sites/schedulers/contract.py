"""Tests that every plug-in must pass, for pytest. They submit about a dozen tiny jobs.

    class TestMine(Contract):
        @pytest.fixture
        def scheduler(self):
            return Mine()

On a cluster, give pytest a new folder that the nodes can see: `--basetemp ~/contract-tests`.
"""

import contextlib
import secrets
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from sennit.sites.schedulers.base import Job, NoAnswer, Rejected, Request, Scheduler
from sennit.sites.schedulers.calling import Caller


class Trial:
    """Submits jobs that report who they are, and cancels those that are left."""

    def __init__(
        self,
        scheduler: Scheduler,
        top: Path,
        fields: Mapping[str, Any] = {},
        patience: float = 100,
        pause: float = 0.3,
    ) -> None:
        self.scheduler, self._fields = scheduler, fields
        self.patience, self._pause = patience, pause
        self.folder = top / "a b&c %j 'd' \"e\",f $(g)"  # run directories are named by users
        self.folder.mkdir()
        self.call = Caller(patience)
        self._ids: list[str] = []

    def submit(self, then: str = "", **fields: Any) -> tuple[str, list[str]]:
        """The token and the ids of jobs that run `then` after their report."""
        token = "t" + secrets.token_hex(6)
        script = self.folder / f"{token}.sh"
        facts = f"{self.scheduler.job_index} {self.scheduler.job_id} {self.scheduler.job_host}"
        script.write_text(
            f"#!/bin/bash\ncd {shlex.quote(str(self.folder))} || exit\n"
            f'echo "{facts}" >$$.$HOSTNAME\n'
            f'mv $$.$HOSTNAME "{token}.{self.scheduler.job_index}.report"\n'
            f"echo noise; echo noise >&2\n{then}\n"
        )
        script.chmod(0o755)
        request = Request(token, script.name, **{**self._fields, **fields})
        ids = self.scheduler.submit(request, Caller(self.patience, str(self.folder)))
        self._ids += ids
        return token, ids

    def reports(self, token: str, count: int = 1) -> list[list[str]]:
        """Wait for each job's index, id and host, as it saw them."""
        self.until(lambda: len(list(self.folder.glob(f"{token}.*.report"))) == count)
        return [(self.folder / f"{token}.{i}.report").read_text().split() for i in range(count)]

    def alive(self, ids: Sequence[str]) -> dict[str, Job]:
        jobs = self.scheduler.poll(ids, self.call)
        return {job.id: job for job in jobs if job.id in ids and job.state != "ended"}

    def ending(self, id: str) -> Job:
        """Wait for the scheduler to say how a job ended, or that it broke."""

        def look() -> list[Job]:
            listed = [job for job in self.scheduler.poll([id], self.call) if job.id == id]
            jobs = listed or self.scheduler.explain([id], self.call)
            return [job for job in jobs if job.state in ("ended", "broken")]

        return self.until(look)[0]

    def until[T](self, condition: Callable[[], T]) -> T:
        deadline = time.monotonic() + self.patience
        while not (value := condition()):
            assert time.monotonic() < deadline, f"nothing came of it in {self.patience} seconds"
            time.sleep(self._pause)
        return value

    def close(self) -> None:
        with contextlib.suppress(NoAnswer):
            if self._ids:
                self.scheduler.cancel(self._ids, self.call)


class Contract:
    """Define the fixture `scheduler`, and change these attributes to suit the site."""

    fields: Mapping[str, Any] = {}  # for every Request, such as {"account": "physics"}
    patience: float = 100  # seconds that a job may wait in the queue
    pause: float = 2  # seconds between queries
    lists_jobs = True  # False if `poll` can only ask about the ids that it is given
    unknown_id = "999999"  # a well-formed id that the scheduler does not know

    @pytest.fixture
    def trial(self, scheduler: Scheduler, tmp_path: Path) -> Iterator[Trial]:
        trial = Trial(scheduler, tmp_path, self.fields, self.patience, self.pause)
        yield trial
        trial.close()

    def test_its_programs_are_installed(self, scheduler: Scheduler) -> None:
        assert [name for name in scheduler.programs if not shutil.which(name)] == []

    def test_a_job_knows_its_id_and_host_and_leaves_no_files(self, trial: Trial) -> None:
        token, ids = trial.submit(cpus=2, memory=200 * 2**20, seconds=119.5)
        [(index, id, _host)] = trial.reports(token)
        assert (index, [id]) == ("0", ids)
        trial.until(lambda: not trial.alive(ids))
        left = sorted(path.name for path in trial.folder.iterdir())
        assert left == [f"{token}.0.report", f"{token}.sh"]
        for job in trial.scheduler.explain(ids, trial.call):
            assert (job.id, job.state, job.cause) == (id, "ended", None)
            assert job.token in (token, "")
        trial.scheduler.cancel(ids, trial.call)  # too late, which is no error

    def test_the_jobs_of_an_array_know_their_indices_and_ids(self, trial: Trial) -> None:
        count = min(3, trial.scheduler.largest_array)
        token, ids = trial.submit(count=count)
        seen = [(int(index), id) for index, id, _host in trial.reports(token, count)]
        assert seen == list(enumerate(ids))
        assert len(set(ids)) == count
        trial.until(lambda: not trial.alive(ids))

    @pytest.mark.parametrize("count", [1, 3])
    def test_jobs_are_found_and_cancelled_one_by_one(self, trial: Trial, count: int) -> None:
        count = min(count, trial.scheduler.largest_array)
        token, ids = trial.submit("exec sleep 600", count=count)
        if self.lists_jobs:  # at once, and by token alone: this is what follows a crash
            found = [job for job in trial.scheduler.poll([], trial.call) if job.token == token]
            assert sorted((job.index, job.id) for job in found) == list(enumerate(ids))
        assert {job.state for job in trial.alive(ids).values()} <= {"queued", "running"}
        assert set(trial.alive(ids)) == set(ids)
        trial.reports(token, count)
        trial.until(lambda: {job.state for job in trial.alive(ids).values()} == {"running"})
        assert trial.alive([self.unknown_id]) == {}, "unknown_id is a real job: choose another"
        trial.scheduler.cancel([self.unknown_id, ids[-1]], trial.call)
        trial.until(lambda: ids[-1] not in trial.alive(ids))
        assert set(trial.alive(ids)) == set(ids[:-1])
        trial.scheduler.cancel(ids, trial.call)
        trial.until(lambda: not trial.alive(ids))

    def test_an_unknown_id_is_no_error(self, trial: Trial) -> None:
        assert trial.alive([self.unknown_id]) == {}
        assert trial.scheduler.explain([self.unknown_id], trial.call) == []
        trial.scheduler.cancel([self.unknown_id], trial.call)

    @pytest.mark.parametrize("wrong", [{"queue": "nowhere"}, {"native": ["--no-such-flag"]}])
    def test_a_wrong_queue_or_flag_is_rejected_with_a_reason(
        self, trial: Trial, wrong: dict[str, Any]
    ) -> None:
        with pytest.raises(Rejected, match=r"\w"):
            trial.submit(**wrong)
