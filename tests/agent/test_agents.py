"""Real agents on loopback: sharing atoms, dying and coming back."""

import json
import signal
import socket

from agents import HELD, LAUNCH_ONE
from support import eventually, is_alive

from sennit.agent.facts import Stance
from sennit.agent.home import Home

MANY = """
    import asyncio

    async def main(node):
        atoms = [f"n{n}" for n in range(6)]
        launches = [node.launch("flow.py", atom=it, params={"word": it}) for it in atoms]
        for it in await asyncio.gather(*launches):
            if it.started:
                await node.add(f"echo {it.atom}-started >> $WITNESS")
"""


def test_agents_that_start_together_run_each_atom_once(suite, project):
    suite.commit(main=MANY, flow=HELD)
    project.open_gate()
    suite.start("a").start("b", peers="a").start("c", peers="b")
    for name in "abc":
        for n in range(6):
            suite.await_atom(name, f"n{n}", result=f"n{n}")
    suite.await_ticks("a")
    words = [it.partition("@")[0] for it in project.ran()]
    assert words == [f"n{n}-{it}" for n in range(6) for it in ("began", "ended", "started")]
    listed = project.sennit("agents", "--dir", "c").stdout
    assert all(f"n{n} " in listed for n in range(6))
    assert suite.members("c") == dict.fromkeys("abc", "alive")


def test_a_launch_of_what_another_agent_has_only_asked_for_waits_to_hear_who_runs_it(
    suite, project
):
    suite.commit(main="async def main(node): pass", flow=HELD)
    suite.start("a").start("b", peers="a")
    for name in "ab":
        suite.await_ticks(name, 0)
        project.sennit("drain", "--dir", name)
    launch = ("launch", "flow.py", "--atom", "one", "--json", "--dir")
    project.start(*launch, "a")
    suite.await_atom("b", "one", "waiting")
    second = project.start(*launch, "b")
    eventually(lambda: Home(str(project / "b")).read().knowledge().own(Stance, "one"))
    project.sennit("drain", "--undo", "--dir", "b")
    said = json.loads(second.communicate()[0])
    assert (said["started"], said["agent"]) == (True, "b")


def test_a_lost_agents_atom_is_taken_over_and_not_run_again_on_its_return(suite, project):
    suite.commit(
        main=LAUNCH_ONE,
        flow=HELD,
        toml='[notify]\non = "fault"\ncommand = "echo $SENNIT_MESSAGE >> $GATES/told"',
    )
    suite.start("a", "--priority", 1).start("b", peers="a")
    suite.held_task("a")
    suite.await_ticks("b", 0)
    suite.lose("a")
    suite.held_task("b")
    project.open_gate()
    suite.await_atom("b", "one", agent="b")
    assert suite.members("b") == {"a": "dead", "b": "alive"}
    assert (project.gates / "told").read_text() == "The agent a is lost.\n"

    suite.lose("b")
    suite.start("b").start("a", "--priority", 1)  # with no --peer: they remember each other
    suite.await_atom("a", "one", agent="b")
    suite.await_ticks("a")
    assert project.ran() == ["one-began@a", "one-began@b", "one-ended@b"]


def test_an_agent_that_is_killed_adopts_its_engine_and_after_a_power_cut_resumes(suite, project):
    suite.commit(main=LAUNCH_ONE, flow=HELD)
    task = suite.start("a").held_task("a")
    suite.kill("a")
    assert "is not running" in project.sennit("agents", "--dir", "a").stdout
    suite.start("a").await_ticks("a")
    assert is_alive(task)
    assert suite.held_task("a") == task

    suite.lose("a")
    suite.start("a")
    project.open_gate()
    assert suite.await_atom("a", "one")["failures"] == 0
    assert project.ran() == ["one-began@a", "one-ended@a"]


def test_an_agent_that_is_told_to_end_stops_its_tasks_and_hands_over(suite, project):
    suite.commit(main=LAUNCH_ONE, flow=HELD)
    task = suite.start("a", "--priority", 1).start("b", peers="a").held_task("a")
    suite.agents["a"].send_signal(signal.SIGTERM)
    assert suite.agents["a"].wait() == 0
    assert not is_alive(task)
    suite.held_task("b")
    assert suite.members("b") == {"a": "left", "b": "alive"}


def test_a_failing_atom_moves_and_keeps_its_commit(suite, project):
    failing = """
        async def main(node):
            await node.add("echo first@$AGENT >> $WITNESS")
            await node.add("echo old@$AGENT >> $WITNESS; [ $AGENT = b ]")
    """
    commit = suite.commit(main=LAUNCH_ONE, flow=failing)
    suite.start("a", "--priority", 1).start("b", peers="a")
    eventually(project.witnessed)
    suite.commit(flow=failing.replace("old", "new"))
    assert suite.await_atom("a", "one", agent="b", commit=commit)["failures"] == 2
    assert project.witnessed() == ["first@a", "old@a", "old@a", "first@b", "old@b"]


def test_draining_and_cancelling(suite, project):
    suite.commit(main=LAUNCH_ONE, flow=HELD)
    first = suite.start("a", "--priority", 1).start("b", peers="a").held_task("a")
    project.sennit("drain", "--dir", "a")
    assert project.json("launch", "flow.py", "--dir", "a", "--atom", "two")["agent"] == "b"
    second = suite.held_task("b")
    assert is_alive(first)
    project.sennit("cancel", "two", "--dir", "a")
    eventually(lambda: not is_alive(second))
    assert (
        "it was cancelled"
        in project.sennit(
            "launch", "flow.py", "--dir", "b", "--atom", "two", "--wait", expect=1
        ).stderr
    )

    project.sennit("drain", "--now", "--dir", "a")
    suite.await_atom("a", "one", "running", agent="b")
    assert not is_alive(first)
    project.sennit("drain", "--undo", "--dir", "a")
    assert project.json("launch", "flow.py", "--dir", "a", "--atom", "three")["agent"] == "a"


def test_another_key_and_rubbish_change_nothing(suite, project):
    suite.commit(main="async def main(node): pass")
    project.write("other", "x" * 32).chmod(0o644)
    options = ["--repo", "nowhere", "--listen", suite.address("b"), "--key", "other"]
    assert "chmod 600 other" in project.sennit("agent", *options, expect=2).stderr
    (project / "other").chmod(0o600)
    suite.start("a").start("b", peers="a", key="other")
    eventually(lambda: suite.view("a")["refused"])
    host, port = suite.address("a").split(":")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for size in (0, 1, 16, 32, 60_000):
            sender.sendto(b"\x97" * size, (host, int(port)))
    suite.await_ticks("a")
    assert suite.members("a") == {"a": "alive"}
    assert suite.members("b") == {"b": "alive"}
    assert "same key" in project.sennit("agents", "--dir", "a").stdout


def test_old_atoms_expire_unless_they_are_still_asked_for(suite, project):
    suite.commit(main=LAUNCH_ONE, flow=HELD)
    project.open_gate()
    project.write("a/atoms/mine/notes.txt", "not an atom's folder")
    suite.start("a", "--keep", "5s", "--priority", 1).start("b", "--keep", "5s", peers="a")
    suite.await_atom("b", "one")
    project.sennit(
        "launch", "flow.py", "--dir", "b", "--atom", "two", "--set", "word=two", "--wait"
    )
    eventually(lambda: not (project / "a/atoms/two").exists())
    eventually(lambda: [it["atom"] for it in suite.view("b")["atoms"]] == ["one"])
    assert sorted(it.name for it in (project / "a/atoms").glob("[!.]*")) == ["mine", "one"]
    assert project.ran() == ["one-began@a", "one-ended@a", "two-began@a", "two-ended@a"]


def test_damaged_facts_rerun_nothing_and_newer_ones_are_refused(suite, project):
    suite.commit(main=LAUNCH_ONE, flow=HELD)
    project.open_gate()
    suite.start("a").await_atom("a", "one")
    suite.lose("a")
    facts = project / "a/.agent/facts"
    facts.write_bytes(facts.read_bytes()[:50])
    suite.start("a").await_atom("a", "one", result="one")
    assert "damaged" in suite.log("a")
    assert project.ran() == ["one-began@a", "one-ended@a"]
    suite.lose("a")
    facts.write_bytes(newer := facts.read_bytes().replace(b"\xa6format\x01", b"\xa6format\x02"))
    assert suite.start("a").agents["a"].wait() == 2
    assert "newer Sennit" in suite.log("a")
    assert facts.read_bytes() == newer
