import re
import shutil

import pytest
from support import REPOSITORY

EXAMPLE = REPOSITORY / "examples/polish/polish.py"

pytestmark = pytest.mark.skipif(
    not (shutil.which("minimap2") and shutil.which("racon")), reason="needs minimap2 and racon"
)


def test_each_round_raises_the_identity_and_a_further_round_repeats_nothing(project):
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.sennit("run", EXAMPLE, "--set", "rounds=1", "--set", "gpu_racon=racon-cuda")
    first = project.json("show", "round_1/consensus")["history"]
    assert "no GPU" in first[0]["cpu_form"]
    shown = project.sennit("run", EXAMPLE, "--set", "rounds=2").stdout

    draft, once, twice = map(float, re.findall(r"identity ([\d.]+)%", shown))
    assert draft < 85
    assert 97 < once < twice
    assert project.read("identity.txt") in shown
    assert project.json("show", "round_1/consensus")["history"] == first
