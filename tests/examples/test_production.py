import shutil

import pytest
from support import REPOSITORY

EXAMPLE = REPOSITORY / "examples/production"


def test_faults_leave_the_histogram_as_it_would_be_without_them(project):
    small = ["run", EXAMPLE / "production.py", "--set", "jobs=8", "--set", "events=5000"]
    said = project.sennit(*small, "--set", "faults=0.5").stdout
    assert said == project.sennit(*small, "--set", "faults=0", "--dir", "clean").stdout
    assert float(said.split()[-2]) == pytest.approx(91.19, abs=0.15)
    assert len(project.json("figures")["passes"]) > 1
    made = [it for it in project.json("catalog") if it["task"].startswith("generate")]
    assert len({it["seed"] for it in made}) == 8
    assert {it["fields"]["events"] for it in made} == {"5000"}


@pytest.mark.skipif(not shutil.which("tcsh"), reason="job descriptions need tcsh")
def test_the_job_description(project):
    shutil.copytree(EXAMPLE, project.dir, dirs_exist_ok=True)
    project.sennit("run", "production.xml", "--set", "jobs=4")
    assert [it["fields"]["events"] for it in project.json("catalog")] == ["20000"] * 4
