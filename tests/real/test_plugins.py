import pytest

from sennit.sites import schedulers
from sennit.sites.schedulers.contract import Contract


class TestSlurm(Contract):
    pause = 0.3

    @pytest.fixture
    def scheduler(self):
        return schedulers.load("slurm")
