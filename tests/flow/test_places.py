"""`shared`, `transfer` and the settings of hosts, on one machine."""

import glob
import json

import pytest

from sennit.client.remote import belongings
from sennit.core.history import History
from sennit.engine.arrivals import LISTING, Arrivals
from sennit.model.hosts import Listing
from sennit.model.layout import Layout


def test_shared_resolves_in_modules_flows_and_tasks(project):
    project.write("sennit.toml", '[paths]\natlas = "/data/atlas"\nnear = "beside"')
    project.write("helper.py", "import sennit\nTOP = sennit.shared('near')\ndef top(): return TOP")
    project.write(
        "flow.py",
        """
        import helper, sennit

        async def main(node):
            print(sennit.shared("atlas", "a.nii"), await node.add(helper.top))
        """,
    )
    assert project.run().stdout == f"/data/atlas/a.nii {project / 'beside'}\n"
    project.edit("flow.py", '"atlas"', '"atlass"')
    errors = project.run(expect=2).stderr
    assert "no 'atlass' under [paths]" in errors
    assert "There are atlas, near." in errors


def test_a_transfer_that_a_task_is_handed_is_its_input(project):
    project.write("../a.txt", "1")
    project.write("../a.txt.more", "")
    project.write(
        "flow.py",
        """
        import sennit

        def note(paths): open(__import__("os").environ["WITNESS"], "a").write("function\\n")

        async def main(node):
            a, out = sennit.transfer("../a.txt"), sennit.transfer("../out")
            node.add(f"echo command >> $WITNESS; cp {a} {out}/b", outputs=out / "b")
            node.add(f"echo other >> $WITNESS; cat {a}.more")
            node.add(note, {"all": [a]})
        """,
    )
    project.run()
    assert project.ran() == ["command", "function", "other"]
    project.write("../a.txt", "2")
    project.run()
    assert project.ran() == ["command", "function"]


@pytest.mark.parametrize(
    ("settings", "host", "words"),
    [
        ("", "-oProxyCommand=x", "Flags go in ssh_options"),
        ("", "../x", "cannot name a host"),
        ('[hosts.a]\nssh = "b c"', "a", "sennit.toml:2: ssh must be"),
        (
            '[hosts.a]\n\ndirr = "x"',
            "a",
            "sennit.toml:3: unknown setting 'dirr'. Did you mean 'dir'",
        ),
        ('hosts = "a"', "a", "as in [hosts.hpc]"),
    ],
)
def test_a_bad_host_is_refused_before_any_connection(project, settings, host, words):
    project.write("sennit.toml", settings)
    project.write("flow.py", "async def main(node): pass")
    assert words in project.run(f"--on={host}", expect=2).stderr


def test_send_needs_a_host(project):
    project.write("flow.py", "async def main(node): pass")
    assert "--on HOST" in project.run("--send", "flow.py", expect=2).stderr


@pytest.mark.parametrize("cwd", ["", "d"])
@pytest.mark.parametrize(
    "pattern",
    [
        "*",
        "*.txt",
        "**/*.txt",
        "**",
        "d/*",
        "*/",
        "*/*/?.txt",
        ".*",
        "a.txt",
        "./*.txt",
        "[ab].*",
        "e/**/*.txt",
    ],
)
def test_a_glob_of_the_clients_listing_is_what_the_client_would_find(
    project, tmp_path, cwd, pattern
):
    for name in (
        "a.txt",
        "b.dat",
        ".hidden.txt",
        "d/a.txt",
        "d/e/f.txt",
        "d/.g/h.txt",
        "e/i/j.txt",
    ):
        project.write(name, "")
    host = Layout(str(tmp_path / "host"), "flow")
    project.write(
        host.at(LISTING), json.dumps(Listing(*belongings.listing(str(project.dir)), [], []))
    )
    found = Arrivals(host, History()).matches(pattern, cwd)
    assert sorted(found) == sorted(glob.glob(pattern, root_dir=project / cwd, recursive=True))
