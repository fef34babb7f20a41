"""Real agents and their repository: launches, broken commits and schedules."""

import json

import pytest
from agents import HELD, LAUNCH_ONE, free_port
from support import eventually

LISTED = """
    import os

    async def main(node):
        for atom in (await node.glob(os.environ["GATES"] + "/atom-*")):
            await node.launch("flow.py", atom=atom.rpartition("-")[2])
"""
QUICK = "async def main(node): await node.add('echo ran >> $WITNESS')"


def test_what_was_defined_keeps_running_when_a_commit_is_broken_or_git_is_gone(suite, project):
    good = suite.commit(main=LISTED, flow=QUICK)
    suite.start("a").start("b", peers="a")
    project.open_gate("atom-0")
    suite.await_atom("a", "0")
    broken = {
        "SyntaxError": {"main": "async def main(node:"},
        "ZeroDivisionError": {"main": "async def main(node): 1 / 0"},
        "nowhere": {"main": LISTED, "flow": "import nowhere"},
        "needs the parameter": {"flow": "async def main(node, *, new): pass"},
        "must be of type int": {
            "main": LISTED.replace("atom=", "params={'new': 'six'}, atom="),
            "flow": "async def main(node, *, new=6): pass",
        },
        "not valid TOML": {"main": LISTED, "flow": QUICK, "toml": "[notify"},
    }
    for number, (cause, files) in enumerate(broken.items(), 1):
        suite.commit(**files)
        eventually(lambda cause=cause: cause in suite.faults("b", of="a"))
        project.open_gate(f"atom-{number}")
        suite.await_atom("b", str(number), commit=good)

    mended = suite.commit(toml="")
    for name in "ab":
        suite.await_commit(name, mended)
    (project / "control").rename(project / "gone")
    eventually(lambda: "cannot be fetched" in suite.faults("a"))
    suite.lose("a")
    suite.lose("b")
    suite.start("a")
    project.open_gate("atom-last")
    suite.await_atom("a", "last", commit=mended)
    assert "cannot be fetched" in project.sennit("agents", "--dir", "a").stdout
    (project / "gone").rename(project / "control")
    eventually(lambda: not suite.faults("a"))


def test_a_ref_that_is_gone_stays_where_it_was_and_revives_no_older_suite(suite, project):
    first = suite.commit(main=LISTED.replace("atom=", "atom='old' + "), flow=QUICK)
    suite.git("branch", "stable")
    suite.start("a").await_commit("a", first)
    suite.await_commit("a", suite.commit(main=LISTED.replace("atom=", "ref='stable', atom=")))
    project.open_gate("atom-1")
    suite.await_atom("a", "1", commit=first)
    suite.git("branch", "--move", "stable", "production")
    eventually(lambda: "has no 'stable'" in suite.faults("a"))
    project.open_gate("atom-2")
    suite.await_atom("a", "2", commit=first)
    assert len(suite.view("a")["atoms"]) == 2


def test_a_flow_launches_others_and_waits_wherever_they_run(suite, project):
    suite.commit(child="async def main(node, *, n: int): return {'twice': 2 * n}")
    suite.git("tag", "v1")
    tagged = suite.git("rev-parse", "HEAD")
    parent = """
        import sennit

        async def main(node):
            await node.add("until [ -e $GATES/go ]; do sleep 0.02; done", name="before")
            child = await node.launch("child.py", atom="a child/%", ref="v1", params={"n": 21})
            doomed = await node.launch("child.py", atom="doomed", retries=0)
            try:
                await doomed.wait()
            except sennit.TaskFailed as failure:
                return [await child.wait(), child.started, child.agent, str(failure)]
    """
    commit = suite.commit(
        main=LAUNCH_ONE,
        flow=parent,
        child="async def main(node): await node.add('exit 3', name='x')",
    )
    suite.start("a", "--priority", 1).start("b", peers="a").await_atom("b", "one", "running")
    project.sennit("drain", "--dir", "a")
    project.open_gate()
    result = suite.await_atom("b", "one")["result"]
    assert result[:3] == [{"twice": 42}, True, "b"]
    assert result[3].startswith("The atom doomed failed: x failed")

    child = suite.await_atom("a", "a child/%", commit=tagged)
    assert [(it["by"], it["commit"], it["atom"]) for it in child["chain"]] == [
        ("main.py", commit, ""),
        ("flow.py", commit, "one"),
    ]
    folder = suite.view("b", "a child/%")["dir"]
    assert project.json("status", "--dir", folder)["state"] == "done"
    with open(f"{folder}/.sennit/.launch.json") as file:
        assert [it["by"] for it in json.load(file)["chain"]] == ["main.py", "flow.py"]
    shown = project.sennit("agents", "one", "--dir", "b").stdout
    assert "a child/%, doomed" in shown
    assert "before" in shown.partition("NODE")[2]


def test_a_main_that_waits_does_not_hold_up_later_ticks(suite, project):
    waiting = (
        LISTED.replace("await node.launch(", "it = await node.launch(")
        + "        await it.wait()\n"
    )
    project.open_gate("atom-1")
    suite.commit(main=waiting, flow=HELD)
    suite.start("a").await_atom("a", "1", "running")
    project.open_gate("atom-2")
    suite.await_atom("a", "2", "running")
    assert not suite.faults("a")


def test_launching_by_hand(suite, project):
    (project / "control/outside.py").symlink_to(project.write("outside.py", QUICK))
    project.write("control/tool.sh", "#!/bin/sh\necho $1 >> $WITNESS")
    typed = "async def main(node, *, n: int = 0): await node.add(['./tool.sh', n + 1]); return n"
    suite.commit(main="async def main(node): pass", flow=typed)
    suite.start("a", every="1h").await_ticks("a", 0)
    newest = suite.commit()
    project.write("control/uncommitted.py", QUICK)

    def launch(*arguments, **options):
        return project.sennit("launch", "--dir", "a", *arguments, **options)

    first = json.loads(launch("flow.py", "--atom", "x", "--set", "n=7", "--wait", "--json").stdout)
    assert (first["started"], first["result"], first["commit"]) == (True, 7, newest)
    assert launch("flow.py", "--atom", "x").stdout == "x is done on a, as it was first launched.\n"
    assert "by hand" in suite.view("a", "x")["chain"][0]["by"]
    for arguments, cause in {
        ("uncommitted.py",): "no workflow file uncommitted.py",
        ("../outside.py",): "within the repository",
        (str(project / "outside.py"),): "within the repository",
        ("outside.py",): "leads out of the repository",
        ("flow.py", "--ref=--help"): "has no '--help'",
        ("flow.py", "--set", "n=many"): "must be of type int",
        ("flow.py", "--set", "m=1"): "no parameter 'm'",
        ("flow.py", "--atom", "two\nlines"): "on one line",
        ("flow.py", "--set", "n=" + "1" * 20_000): "over 16 KB",
    }.items():
        assert cause in launch(*arguments, expect=2).stderr
    assert project.ran() == ["8"]
    suite.kill("a")
    assert "is not running" in launch("flow.py", expect=1).stderr


def test_a_late_and_a_missed_cycle_are_notified_once_and_shown_by_all(suite, project):
    main = """
        import sennit

        async def main(node):
            for cycle in sennit.cycles("*/3 * * * * *", window="4s", late="1s"):
                await node.launch("flow.py", atom=f"{cycle.time:%H%M%S}")
    """
    notify = """
        [notify]
        command = 'for it in $SENNIT_CYCLE; do echo $it:$SENNIT_EVENT >> $GATES/told; done'
    """
    suite.commit(
        main=main, flow="import asyncio\nasync def main(node): await asyncio.sleep(99)", toml=notify
    )
    (told := project.gates / "told").touch()
    suite.start("a").start("b", peers="a")
    eventually(lambda: told.read_text().count("missed") >= 2)
    events = told.read_text().split()
    assert len(events) == len(set(events))
    assert any(it.endswith(":late") for it in events)
    for name in "ab":
        eventually(
            lambda name=name: (
                {*events} <= {f"{it['cycle']}:{it['event']}" for it in suite.view(name)["cycles"]}
            )
        )
    assert all(it["cycle"][9:15].startswith(it["atom"][:4]) for it in suite.view("a")["atoms"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--key", "short"], "from 32 bytes"),
        (["--key", "none"], "Cannot read the key"),
        (["--listen", "7420"], "takes HOST:PORT"),
        (["--peer", "a:99999"], "takes HOST:PORT"),
        (["--every", "soon"], "must be a duration"),
        (["--keep", "1s"], "at least 5s"),
        (["--dir", "key"], "is a file"),
    ],
)
def test_bad_options(suite, project, options, cause):
    project.write("short", "secret\n")
    usual = ["--repo", "control", "--key", "key", "--listen", f"127.0.0.1:{free_port()}"]
    assert cause in project.sennit("agent", *usual, *options, expect=2).stderr


def test_a_directory_and_a_port_have_one_agent(suite, project):
    suite.start("a")
    eventually(lambda: "no commit" in suite.faults("a"))
    usual = ["agent", "--repo", "control", "--key", "key", "--listen", suite.address("a")]
    assert "already has an agent" in project.sennit(*usual, "--dir", "a", expect=2).stderr
    assert "Cannot listen" in project.sennit(*usual, "--dir", "b", expect=2).stderr
    assert "No agent has run" in project.sennit("agents", expect=2).stderr


def test_launch_without_an_agent(project):
    project.write("flow.py", LAUNCH_ONE)
    assert "flow.py:2: `launch` needs an agent" in project.run(expect=2).stderr
