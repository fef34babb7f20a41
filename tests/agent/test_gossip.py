"""Reconciliation, and what strangers' datagrams can do to it."""

import copy
import os
import random

import msgspec
import pytest
from fleet import Fleet

from sennit.agent import wire
from sennit.agent.facts import Order, Stance
from sennit.agent.suspicion import CONVICTION, Suspicion
from sennit.model.errors import UsageError


def facts(gossip):
    return {id: dict(it.facts) for id, it in gossip.members.items()}


def beliefs(gossip):
    others = [it for it in gossip.members.values() if it is not gossip.own]
    return copy.deepcopy([(it.known, it.facts, it.suspicion.heard, it.confirmed) for it in others])


@pytest.mark.parametrize("seed", range(15))
def test_copies_converge_through_cut_deltas_deletions_and_restarts(seed):
    fleet = Fleet(4, seed, loss=0.3, delay=0.1).boot().run(1)
    chance = fleet.chance
    for _ in range(300):
        agent, key = chance.choice(fleet.agents), f"k{chance.randrange(30)}"
        if (dice := chance.random()) < 0.7:
            agent.gossip.write(key, chance.randbytes(chance.choice([5, 3000])))
        elif dice < 0.97:
            agent.gossip.delete({key} & agent.gossip.own.facts.keys())
        else:
            agent.crash()
            agent.boot()
        fleet.run(chance.choice([0, 0, 0.3]))
    fleet.run(40)
    truth = {it.name: it.gossip.own.facts for it in fleet.agents}
    assert all(facts(it.gossip) == truth for it in fleet.agents)


def test_a_copy_never_lacks_a_fact_that_is_only_being_renewed():
    fleet = Fleet(2, loss=0.3).boot().run(1)
    owner, other = fleet.agents
    for n in range(50):
        owner.gossip.write(f"k{n}", bytes(3000))
    fleet.run(30)
    owner.gossip.delete(["k49"])
    for _ in range(3000):
        assert len(fleet.run(0.01) and other.gossip.members["a0"].facts) >= 50
    assert facts(other.gossip) == facts(owner.gossip)


def test_an_agent_from_an_old_backup_with_an_early_clock_is_heard_again():
    fleet = Fleet(2).boot().run(5)
    owner, other = fleet.agents
    backup = owner.disk
    owner.crash()
    owner.boot()
    owner.gossip.write("lost", b"")
    fleet.run(5)
    owner.crash()
    owner.disk, owner.offset = backup, 0
    owner.boot()
    owner.gossip.write("new", b"")
    fleet.run(10)
    assert other.gossip.members["a0"].is_alive
    assert other.gossip.members["a0"].facts.keys() == {"Profile:", "new"}


@pytest.mark.parametrize("restart", [False, True])
def test_replayed_messages_change_nothing(restart):
    fleet = Fleet(2)
    fleet.overheard = []
    fleet.boot().run(4).agents[0].ask("x")
    fleet.run(3).agents[0].crash()
    victim = fleet.run(0.2).agents[1]
    if restart:
        victim.crash()
        victim.disk = msgspec.msgpack.encode([])
        victim.boot()
    before = beliefs(victim.gossip)
    for *_, message in fleet.overheard:
        victim.gossip.receive(message, ("elsewhere", 1))
    assert len(fleet.overheard) > 50
    assert beliefs(victim.gossip) == before


def test_only_a_whole_datagram_under_the_right_key_opens():
    fleet = Fleet(2)
    fleet.overheard = []
    fleet.boot().run(1)
    message, seal = fleet.overheard[1][2], wire.Seal(b"k" * 32)
    plain = msgspec.msgpack.encode(message)
    datagram = seal.close(plain)
    assert seal.open(datagram) == message
    assert b"Profile" in plain
    assert b"Profile" not in datagram
    assert wire.Seal(b"K" * 32).open(datagram) is None
    for at in range(len(datagram)):
        assert seal.open(datagram[:at]) is None
        assert seal.open(datagram[:at] + bytes([datagram[at] ^ 1]) + datagram[at + 1 :]) is None


def test_a_mangled_message_under_the_right_key_raises_nothing():
    chance, seal, opened = random.Random(0), wire.Seal(b"k" * 32), 0
    for _ in range(20):
        fleet = Fleet(3)
        fleet.overheard = []
        fleet.boot().run(4).agents[0].ask("x")
        fleet.run(1)
        victim = fleet.agents[1]
        for _ in range(500):
            *_, message = chance.choice([it for it in fleet.overheard if it[1] == "a1"])
            plain = bytearray(msgspec.msgpack.encode(message))
            plain[chance.randrange(len(plain))] = chance.randrange(256)
            if mangled := seal.open(seal.close(bytes(plain))):
                opened += 1
                for member in victim.gossip.members.values():
                    member.serial = 0
                for _, reply in victim.gossip.receive(mangled, ("a0", 0)):
                    msgspec.msgpack.encode(reply)
                victim.knowledge.absorb()
                victim.placer.step()
    assert opened > 1000


@pytest.mark.parametrize("form", [b"%s\n", b"%s\r\n", b"\xef\xbb\xbf%s", b"  %s \n\n"])
def test_a_key_as_editors_save_it(tmp_path, form):
    (tmp_path / "key").write_bytes(form % (secret := os.urandom(16).hex().encode()))
    assert wire.read_key(tmp_path / "key") == secret


def test_a_key_in_utf_16_is_not_taken_for_another_key(tmp_path):
    (tmp_path / "key").write_bytes(b"\xff\xfe" + f"{'k' * 44}\r\n".encode("utf-16-le"))
    with pytest.raises(UsageError, match="is UTF-16 text"):
        wire.read_key(tmp_path / "key")


def test_a_stance_under_another_atoms_key_is_ignored():
    fleet = Fleet(2).boot().run(5)
    stance = Stance(Order("other", "flow.py", "c1"), tries=1)
    fleet.agents[0].gossip.write("Stance:x", msgspec.msgpack.encode(stance))
    assert fleet.run(10).starts == []


def test_a_binary_key_is_taken_whole(tmp_path):
    (tmp_path / "key").write_bytes(secret := b" " + bytes(range(200, 230)) + b"\n")
    assert wire.read_key(tmp_path / "key") == secret


def test_an_irregular_agent_is_suspected_later():
    steady, irregular, now = Suspicion(0), Suspicion(0), 0
    for beat in range(1, 201):
        steady.hear(now := beat / 2)
        if beat % 5 in (0, 4):
            irregular.hear(now)
    assert steady.phi(now + 1) == 0
    assert irregular.phi(now + 4) < CONVICTION < steady.phi(now + 4) < steady.phi(now + 5)
    assert irregular.phi(now + 10) > CONVICTION
