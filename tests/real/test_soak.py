"""The short form of `make soak`: one round in each place."""

import subprocess
import sys

import pytest
from support import REPOSITORY


@pytest.mark.timeout(600)
def test_runs_come_through_faults_in_every_place():
    short = ["--lanes", "1", "--iterations", "2", "--faults", "10"]
    subprocess.run([sys.executable, "-m", "soak", *short], cwd=REPOSITORY / "tests", check=True)
