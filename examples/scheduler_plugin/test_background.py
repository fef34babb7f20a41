import pytest

from sennit.sites import schedulers
from sennit.sites.schedulers.contract import Contract


class TestBackground(Contract):
    pause = 0.05

    @pytest.fixture
    def scheduler(self):
        return schedulers.load("background")  # through the entry point
