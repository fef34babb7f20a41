"""Choosing and describing a site. The scheduler is the stand-in for PBS."""

import pytest

from sennit.formats import settings
from sennit.model.errors import UsageError

ONE = "async def main(node): node.add('tool > out', name='task')"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def read(**texts):
        for folder, text in texts.items():
            folder = tmp_path / ("config/sennit" if folder == "user" else folder)
            folder.mkdir(parents=True)
            (folder / "sennit.toml").write_text(text)
        return settings.Settings(str(tmp_path / "flow/flow.py"), str(tmp_path / "run")).sites

    return read


def test_a_later_file_wins_one_setting_at_a_time(read):
    site = read(
        user='[sites.hpc]\nscheduler = "slurm"\naccount = 1234\nqueue = "a"',
        flow='sites.hpc.queue = "b"\nsites.hpc.native = "--qos=long -C \'x y\'"',
        run='[sites.hpc]\n# queue = "no"\nqueue = "c"\nmemory_flags = ""\npoll = "30s"',
    )["hpc"]
    assert (site.account, site.queue, site.poll) == ("1234", "c", 30)
    assert (site.native, site.options) == (("--qos=long", "-C", "x y"), {"memory_flags": ""})
    assert site.places["queue"].endswith("run/sennit.toml:3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[sites.slurm]\n\nmax_queud = 3",
            r":3: unknown setting 'max_queud'. Did you mean 'max_qu",
        ),
        (
            "[sites.slurm]\nmax_queued = 0",
            ":2: max_queued must be a whole number, 1 or more, not 0",
        ),
        ('[sites.a]\nscheduler = "lsf"\n[sites.b]\nscheduler = "Slurm"', ":4: .*mean 'slurm'"),
        ('\n[sites.hpc]\nqueue = "a"', ":2: the site needs a line such as scheduler ="),
        ('[sites.slurm]\nqueue = "a\\nb"', ":2: queue must be a text in quotes, on one line"),
        ("[sites.slurm]\nsetup = [1]", ":2: setup must be a list of shell commands"),
        ('[sites.slurm]\nnative = "-C \'x"', ":2: native must be a scheduler's flags"),
        ("[sites.slurm]\npilot = {nodes = 2}", ":2: pilot must be a table .* needs cpus and time"),
        ('queue = "a"', r":1: .* belongs under a line such as \[sites.cluster\]"),
        ("[site.slurm]", ":1: unknown setting 'site'. Did you mean 'sites'"),
        ('[sites.slurm]\ntime = "2h"', ":2: .* are options of a task"),
        ('[sites.slurm]\npartition = "a"', ":2: .* mean 'queue'"),
        ("[[sites]]", ":1: each site is a table"),
        ("[sites.local]", ":1: a batch site cannot be called 'local'"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line(read, text, message):
    with pytest.raises(UsageError, match=f"sennit.toml{message}"):
        read(run=text)


def test_a_site_that_is_unknown_or_not_installed_is_refused_before_anything_starts(project):
    project.write("flow.py", ONE)
    assert "Did you mean 'slurm'" in project.run("--site", "slrum", expect=2).stderr
    assert "Did you mean 'slurm'" in project.run("--site", "slrum", "--dry-run", expect=2).stderr
    project.env["PATH"] = str(project.dir)
    assert "needs bsub" in project.run("--site", "lsf", expect=2).stderr
    assert "needs bsub" in project.sennit("doctor", "--site", "lsf", expect=2).stderr
    assert not (project / ".sennit").exists()
    project.edit("flow.py", "name='task'", "name='task', site='pbss'")
    assert (
        "flow.py:1: task can never start: there is no site 'pbss'" in project.run(expect=2).stderr
    )
    project.edit("flow.py", "pbss", "pbs")
    assert "qsub" in project.run(expect=1).stderr


def test_setup_lines_have_a_login_shells_functions_and_a_failing_one_stops_the_task(
    project, start_cluster
):
    cluster = start_cluster("pbs")
    (cluster.folder / ".bash_profile").write_text(
        'module() { [ -d "$2" ] || { echo "no module $2"; return 4; }; PATH=$PWD/$2:$PATH; }'
    )
    project.write("v2/tool", "#!/bin/sh\necho second")
    project.write("flow.py", ONE)
    project.write("sennit.toml", '[sites.pbs]\npoll = 0.1\nsetup = ["true", "module load v1"]')
    said = project.run("--site", "pbs", expect=1).stderr
    assert f"line 2 of the site's setup ({project / 'sennit.toml'}:3) failed with status 4" in said
    assert "no module v1" in said
    assert not (project / "out").exists()
    project.edit("sennit.toml", "v1", "v2")
    project.sennit("retry")
    assert project.read("out") == "second\n"


@pytest.mark.parametrize("table", ["notify", "gpus", "hosts.hpc"])
def test_doctor_checks_the_settings_that_its_task_does_not_use(project, table):
    project.write("sennit.toml", f"[{table}]\nwrong = 1")
    assert "sennit.toml:2: unknown setting 'wrong'" in project.sennit("doctor", expect=2).stderr


def test_doctor_says_what_to_fix(project, start_cluster):
    cluster = start_cluster("pbs")
    project.write("sennit.toml", '[sites.pbs]\npoll = 0.1\npython = "/no/python"')
    said = project.sennit("doctor", "--site", "pbs", expect=1).stderr
    assert "starting Python on the node" in said
    assert "sennit.toml:3" in said
    cluster.configure(max_jobs=0)
    said = project.sennit("doctor", "--site", "pbs", "--timeout", 1, expect=1).stderr
    assert "had not finished after 1s" in said
    cluster.configure(down=True)
    assert "pbs does not answer" in project.sennit("doctor", "--site", "pbs", expect=1).stderr
