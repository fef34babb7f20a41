"""PBS, Torque and LSF on stand-ins: these show that the plug-ins agree with our reading of the
manuals, and no more. tests/real has the other schedulers."""

import pytest
from standins import StandIn

from sennit.sites import schedulers
from sennit.sites.schedulers.base import Busy, NoAnswer, TooMany
from sennit.sites.schedulers.contract import Contract


@pytest.fixture(params=["pbs", "torque", "lsf"])
def cluster(request, tmp_path, monkeypatch):
    with StandIn(request.param, tmp_path / "cluster") as cluster:
        monkeypatch.setenv("PATH", cluster.path)
        yield cluster


class TestOnStandIns(Contract):
    pause = 0.05

    @pytest.fixture
    def scheduler(self, cluster):
        return schedulers.load(cluster.name)

    def test_the_causes_of_a_kill_are_told_apart(self, trial, cluster):
        token, ids = trial.submit("exec sleep 600", count=4)
        trial.reports(token, 4)
        for id, why in zip(ids, ["memory", "timeout", "lost", "cancelled"], strict=True):
            cluster.kill(id, why)
        trial.until(lambda: {job["state"] for job in cluster.jobs().values()} == {"ended"})
        jobs = trial.scheduler.poll(ids, trial.call) or trial.scheduler.explain(ids, trial.call)
        assert [job.cause for job in jobs] == ["memory", "timeout", "lost", None]

        cluster.configure(history=False)
        assert trial.scheduler.poll(ids, trial.call) == []
        assert trial.scheduler.explain(ids, trial.call) == []

    def test_limits_and_a_server_that_is_down_fail_nothing(self, trial, cluster):
        cluster.configure(max_array=3, max_jobs=2)
        with pytest.raises(TooMany):
            trial.submit(count=4)
        with pytest.raises(Busy):
            trial.submit(count=3)
        cluster.configure(down=True)
        with pytest.raises(Busy):
            trial.submit()
        for ask in trial.scheduler.poll, trial.scheduler.cancel:
            with pytest.raises(NoAnswer):
                ask(["101"], trial.call)
        assert cluster.jobs() == {}
