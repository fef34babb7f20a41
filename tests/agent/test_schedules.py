"""Seeded histories of a simulated fleet. SENNIT_TEST_SEEDS sets how many."""

import os
from collections import Counter

import pytest
from fleet import Fleet

SEEDS = range(int(os.environ.get("SENNIT_TEST_SEEDS", 40)))
PERIOD, WINDOW, CYCLES = 6, 40, 5


def fleet_of(seed, **network):
    size = {0: 50, 1: 20}.get(seed % 200) or (2, 3, 2, 4, 3, 5, 2, 8)[seed % 8]
    fleet = Fleet(size, seed, **network)
    count = CYCLES if size < 20 else 2
    fleet.atoms = [f"cycle-{n}" for n in range(count)]
    fleet.wanted = lambda: [
        atom for n, atom in enumerate(fleet.atoms) if 0 <= fleet.now - n * PERIOD < WINDOW
    ]
    fleet.length = lambda: fleet.chance.choice([0.01, 0.5, 3, 5])
    for agent in fleet.agents:
        agent.priority = fleet.chance.choice([0, 0, 0, 1])
    return fleet


def is_settled(fleet):
    living = [it for it in fleet.agents if it.life]
    standings = [agent.knowledge.standing(atom) for agent in living for atom in fleet.atoms]
    return all(it and it.state == "done" for it in standings) and not any(it.runs for it in living)


def run_until_settled(fleet):
    while not is_settled(fleet) and fleet.now < 120:
        fleet.run(1)
    assert is_settled(fleet)


@pytest.mark.parametrize("seed", SEEDS)
def test_without_a_fault_each_cycle_runs_exactly_once(seed):
    fleet = fleet_of(seed, loss=(0, 0.05, 0.02)[seed % 3], delay=(0.001, 0.03)[seed // 8 % 2])
    fleet.boot(spread=fleet.chance.choice([0, 0, 0.1, 1])).run(1.1)
    run_until_settled(fleet)
    fleet.run(2)
    assert Counter(atom for atom, *_ in fleet.starts) == dict.fromkeys(fleet.atoms, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cycle_is_missed_while_any_agent_lives(seed):
    fleet = fleet_of(seed, loss=(0, 0.1, 0.3)[seed % 3], delay=(0.002, 0.2)[seed // 8 % 2])
    chance, agents = fleet.boot(spread=1).run(1.1).chance, fleet.agents
    while fleet.now < len(fleet.atoms) * PERIOD:
        agent, fault = chance.choice(agents), chance.randrange(7)
        if fault == 0:
            fleet.split(chance.sample(agents, chance.randrange(1, len(agents))))
        elif fault == 1:
            fleet.cuts.add((agent.name, chance.choice(agents).name))
        elif fault == 2:
            fleet.cuts.clear()
        elif fault == 3:
            agent.paused_until = fleet.now + chance.uniform(0, 8)
        elif not agent.life or fault == 4:
            agent.crash()
            agent.boot()
        elif sum(bool(it.life) for it in agents) > 1:
            agent.crash()
        fleet.run(chance.expovariate(1 / 2))
    fleet.run(20 if seed % 2 else 0)  # the faults may outlast the cycles
    fleet.cuts.clear()
    run_until_settled(fleet)
    assert {atom for atom, _ in fleet.successes} == set(fleet.atoms)
