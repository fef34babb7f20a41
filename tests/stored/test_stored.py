"""What each release stored, as `make.py` archived it, opens whole."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from sennit.agent import home
from sennit.requests import database
from sennit.store import journal

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda it: it.name.removesuffix(".tar.xz"))
def stored(request, project):
    """On the host that wrote it, since the claims of another would first have to expire."""
    subprocess.run(["tar", "-xf", request.param, "--no-same-owner"], cwd=project.dir, check=True)
    project.write(
        "site/sitecustomize.py", "import sennit.system.processes as it\nit.host = lambda: 'host'"
    )
    project.env["PYTHONPATH"] = f"{project / 'site'}:{project.env.get('PYTHONPATH', '')}"
    return project


def holds(now, then):
    """An answer may have gained keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], it) for key, it in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then, strict=True))
    return now == then


def test_it_answers_as_it_did(stored):
    answers = json.loads(stored.read("answers.json").replace("/mnt/stored", str(stored.dir)))
    assert len(answers) >= 14
    for folder, arguments, then in answers:
        done = stored.sennit(*arguments, "--json", cwd=stored / folder)
        now = json.loads(done.stdout.replace("/mnt/stored", str(stored.dir)))
        assert not done.stderr
        assert holds(now, then), (folder, arguments, now, then)


def test_a_run_resumes_with_nothing_rerun_and_goes_back_to_its_saved_files(stored):
    stored.write("study/show.py", "import sennit\nprint(sennit.run('flow.py'))")
    python = [sys.executable, "show.py"]
    for _ in range(2):
        assert "0 tasks ran" in stored.run(cwd=stored / "study").stderr
    said = subprocess.check_output(python, cwd=stored / "study", env=stored.env, text=True)
    assert said == str([249500.0, "second try", "start\n0 2.0\n1 3.0\n2 3.0\n"]) + "\n"
    stored.sennit("rewind", "step1", "--dir", "study")
    assert stored.read("study/model") == "start\n0 2.0\n"


def test_a_crashed_run_goes_on_from_its_log_and_its_workers_spool(stored):
    assert "1 task ran" in stored.run(cwd=stored / "crashed").stderr
    assert stored.sennit("logs", "orphan", "--dir", "crashed").stdout == "late\n"


def test_each_present_format_has_an_archive():
    """If this fails, a format has changed: run make.py."""
    with tarfile.open(ARCHIVES[-1]) as archive:

        def read(part):
            return archive.extractfile(next(it for it in archive if part in it.name)).read()

        assert int.from_bytes(read("study/.sennit/flow/journal")[60:64]) == journal.FORMAT
        assert int.from_bytes(read("portal.sqlite")[60:64]) == len(database.MIGRATIONS)
        assert b"\xa6format%c" % home.FORMAT in read(".agent/facts")
