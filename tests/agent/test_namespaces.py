"""Real agents in network namespaces, cut apart by nftables. That needs root."""

import pytest
from agents import HELD, LAUNCH_ONE, Network, Suite
from support import eventually, is_alive


@pytest.fixture
def suite(project):
    if not Network.is_possible():
        pytest.skip("this needs root, iproute2 and nftables")
    suite = Suite(project, Network())
    suite.commit(main=LAUNCH_ONE, flow=HELD)
    yield suite
    try:
        suite.close()
    finally:
        suite.network.close()


def test_each_side_of_a_partition_goes_on_and_healing_keeps_the_first_copy(suite, project):
    suite.start("a", "--priority", 2).start("b", "--priority", 1, peers="a").start("c", peers="b")
    first = suite.held_task("a")
    suite.await_atom("c", "one", "running", agent="a")
    suite.network.cut("a", "b")
    suite.network.cut("a", "c")
    second = suite.held_task("b")
    eventually(lambda: suite.members("a") == {"a": "alive", "b": "dead", "c": "dead"})
    assert is_alive(first)

    suite.network.heal()
    eventually(lambda: not is_alive(second))
    assert is_alive(first)
    project.open_gate()
    for name in "abc":
        suite.await_atom(name, "one", agent="a")
    assert project.ran() == ["one-began@a", "one-began@b", "one-ended@a"]


def test_agents_that_cannot_reach_each_other_agree_through_a_third(suite, project):
    suite.address("a"), suite.address("c")
    suite.network.cut("a", "c")
    project.open_gate()
    suite.start("b").start("a", "--priority", 1, peers="b").start("c", peers="b")
    suite.await_atom("c", "one", agent="a")
    assert project.ran() == ["one-began@a", "one-ended@a"]
