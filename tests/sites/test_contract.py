"""The sites' contract on this machine, and on stand-ins for the schedulers that cannot run here."""

import pytest
from site_contract import BatchContract, SiteContract


class TestLocal(SiteContract):
    name, jobs_for_four_tasks = "local", 0

    @pytest.fixture
    def site(self):
        return ""


class TestStandIns(BatchContract):
    @pytest.fixture(params=["pbs", "torque", "lsf"])
    def cluster(self, request, start_cluster):
        return start_cluster(request.param)

    @pytest.fixture
    def site(self, cluster):
        return f'scheduler = "{cluster.name}"'

    @pytest.fixture
    def cancel(self, cluster):
        return lambda id: cluster.kill(id.partition(".")[0], "cancelled")
