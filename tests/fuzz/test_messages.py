"""Mangled frames, journal records and gossip."""

import contextlib
import random
import typing

import msgspec
import pytest
from fleet import Fleet
from mangling import SEEDS, mangled, mangled_bytes, reshaped

from sennit.agent import wire
from sennit.model import frames
from sennit.model.records import Record

pytestmark = pytest.mark.parametrize("seed", SEEDS)


def example(kind, chance):
    """Plain data that suits one of msgspec's types."""
    types = msgspec.inspect
    match kind:
        case types.UnionType():
            return example(chance.choice(kind.types), chance)
        case types.StructType():
            return kind.cls(*(example(it.type, chance) for it in kind.fields))
        case types.TupleType():
            return tuple(example(it, chance) for it in kind.item_types)
        case types.ListType():
            return [example(kind.item_type, chance)]
        case types.VarTupleType():
            return (example(kind.item_type, chance),)
        case types.DictType():
            return {example(kind.key_type, chance): example(kind.value_type, chance)}
        case types.LiteralType():
            return chance.choice(kind.values)
    plain = {types.IntType: 7, types.FloatType: 0.5, types.StrType: "é\n", types.BytesType: b"\0"}
    return (plain | {types.BoolType: True}).get(type(kind))


@pytest.mark.parametrize("kinds", [frames.Order, frames.NodeReport, Record], ids=range(3))
def test_a_damaged_line_costs_only_itself_however_the_stream_is_cut(kinds, seed):
    chance, described = random.Random(seed), msgspec.inspect.multi_type_info(typing.get_args(kinds))
    decoder = frames.LineDecoder(kinds)
    for _ in range(300):
        before, victim, after = (example(chance.choice(described), chance) for _ in range(3))
        line = frames.encode(victim)
        line = chance.choice([mangled(line.decode(), chance).encode(), mangled_bytes(line, chance)])
        stream = b"\n".join([frames.encode(before), line, frames.encode(after), b""])
        at, damaged = chance.randrange(len(stream)), decoder.damaged
        found = decoder.feed(stream[:at]) + decoder.feed(stream[at:])
        assert (found[0], found[-1]) == (before, after), line
        assert len(found) > 2 or decoder.damaged > damaged or not line.strip(), line


# What MessagePack can carry, short of a counter that cannot rise: no agent would send that.
ODD = [None, True, 0, -1, 2**32, 2**63, -(2**63), 0.5, float("inf"), float("nan")]
ODD += ["", "a0", "a1", "a2", "Stance:x", "Profile:", b"", b"\x80", b"\x81\xa1\xff\x01", [], {}]


def reworded(message, chance):
    """With one field changed, in the message or within one of its facts."""
    whole = msgspec.msgpack.decode(msgspec.msgpack.encode(message))
    facts = [fact for delta in whole[-1] for fact in delta[-1]]
    if not facts or chance.random() < 0.5:
        return msgspec.msgpack.encode(reshaped(whole, chance, ODD))
    fact = chance.choice(facts)
    with contextlib.suppress(ValueError, msgspec.DecodeError):  # it may be mangled already
        changed = msgspec.msgpack.encode(reshaped(msgspec.msgpack.decode(fact[2]), chance, ODD))
        fact[2] = chance.choice([changed, mangled_bytes(fact[2], chance)])
    return msgspec.msgpack.encode(whole)


def test_an_agent_outlives_odd_messages_under_the_right_key(seed):
    chance, seal, opened = random.Random(seed), wire.Seal(b"k" * 32), []
    fleet = Fleet(3, seed).boot().run(1)
    carry = fleet.carry

    def carry_badly(source, target, message):
        plain = reworded(message, chance) if chance.random() < 0.5 else None
        if plain and (message := seal.open(seal.close(plain))):
            opened.append(message)
        if message and target in ("a0", "a1", "a2"):
            carry(source, target, message)

    fleet.carry = carry_badly
    for number in range(20):
        chance.choice(fleet.agents).ask(f"x{number}")
        fleet.run(1)
    assert len(opened) > 20
