"""The sites' contract on real Slurm, Grid Engine and HTCondor, and DRMAA over Grid Engine."""

import subprocess

import pytest
from site_contract import BatchContract, SiteContract


class TestLocal(SiteContract):
    name, jobs_for_four_tasks = "local", 0

    @pytest.fixture
    def site(self):
        return ""


class Real(BatchContract):
    @pytest.fixture
    def site(self):
        return f'scheduler = "{self.scheduler}"'

    @pytest.fixture
    def cancel(self):
        return lambda id: subprocess.run([self.canceller, id], check=True, capture_output=True)


class TestSlurm(Real):
    scheduler, canceller = "slurm", "scancel"


class TestGridEngine(Real):
    scheduler, canceller = "sge", "qdel"


class TestDrmaa(Real):
    scheduler, canceller = "drmaa", "qdel"


class TestHTCondor(Real):
    scheduler, canceller = "htcondor", "condor_rm"

    @pytest.fixture
    def wrong_setting(self):
        return 'native = ["universe = nowhere"]'
