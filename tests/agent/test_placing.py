"""The rules by which atoms are placed, in a simulated fleet."""

import pytest
from fleet import Fleet

from sennit.agent.placing import back_off


def settled(size, **options):
    return Fleet(size, **options).boot().run(4)


@pytest.mark.parametrize("seed", range(20))
def test_agents_that_all_think_themselves_best_start_one_copy(seed):
    fleet = settled(5, seed=seed, delay=0.05)
    for agent in fleet.agents:
        agent.placer._is_best = lambda atom: True
        agent.later(0, lambda agent=agent: agent.ask("x"))
    assert len(fleet.run(20).starts) == 1


def test_the_preferred_agent_runs_what_another_asks_for_and_equals_share():
    fleet = settled(4, priorities=[0, 1, 1, 0])
    for n in range(20):
        fleet.agents[0].ask(f"x{n}")
    assert {name for _, name, *_ in fleet.run(5).starts} == {"a1", "a2"}
    assert len(fleet.starts) == 20


@pytest.mark.parametrize("size", [2, 5, 20])
def test_takeover_goes_by_preference_within_five_seconds(size):
    fleet = settled(size, priorities=[2, 1])
    fleet.length = lambda: 100
    fleet.agents[0].ask("x")
    fleet.run(5).agents[0].crash()
    assert fleet.run(5).running("x") == ["a1"]


def test_a_pause_of_its_own_convicts_nobody():
    fleet = settled(2, priorities=[1, 0])
    fleet.length = lambda: 1000
    fleet.agents[0].ask("x")
    fleet.run(2).agents[1].paused_until = fleet.now + 100
    assert fleet.run(120).starters("x") == ["a0"]


def test_an_hour_of_packet_loss_moves_nothing():
    fleet = settled(2, loss=0.05)
    fleet.length = lambda: 4000
    fleet.agents[0].ask("x")
    assert len(fleet.run(3600).starts) == 1


def test_healing_keeps_the_first_copy_unless_the_other_has_finished():
    fleet = settled(2, priorities=[1, 0])
    fleet.length = lambda: 100
    fleet.agents[0].ask("x")
    fleet.run(1).split(fleet.agents[:1])
    assert fleet.run(6).running("x") == ["a0", "a1"]
    fleet.cuts.clear()
    assert fleet.run(2).running("x") == ["a0"]
    fleet.length = lambda: 1
    fleet.split(fleet.agents[:1])
    fleet.run(10).cuts.clear()
    assert fleet.run(2).running("x") == []
    assert fleet.successes == [("x", "a1")]


def test_failures_back_off_move_and_end_unless_the_atom_is_asked_for_again():
    fleet = settled(2, priorities=[1, 0])
    fleet.broken, fleet.length = {"a0", "a1"}, lambda: 0.1
    fleet.agents[0].ask("x")
    assert fleet.run(200).starters("x") == ["a0", "a0", "a1", "a1"]
    times = [time for _, _, time, _ in fleet.starts]
    assert all(times[n] - times[n - 1] >= back_off(n) > 0 for n in (1, 2, 3))
    assert fleet.agents[0].knowledge.standing("x").state == "failed"
    fleet.broken = set()
    fleet.agents[0].ask("x", commit="c2")
    assert len(fleet.run(60).successes) == 1
    assert {commit for *_, commit in fleet.starts} == {"c1"}


def test_an_agent_that_never_settles_holds_nothing_up():
    fleet = settled(2, priorities=[1, 0])
    fleet.agents[1].ask("x")
    for _ in range(10):
        fleet.agents[0].crash()
        fleet.agents[0].boot()
        fleet.run(1.5)
    assert fleet.starters("x") == ["a1"]


def test_a_success_is_not_forgotten_while_a_lost_agent_still_seems_to_run_it():
    fleet = settled(2, priorities=[1, 0])
    fleet.agents[0].ask("x")
    fleet.run(1).agents[0].crash()
    survivor = fleet.run(10).agents[1]
    survivor.placer.expire(survivor.gossip.now)
    assert fleet.run(20).starters("x") == ["a0", "a1"]
    fleet.run(3700)
    survivor.placer.expire(survivor.gossip.now)
    assert survivor.knowledge.standing("x") is None
    assert list(survivor.gossip.members) == ["a1"]
