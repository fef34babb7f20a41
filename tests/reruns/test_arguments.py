"""The canonical form of arguments."""

import cmath
import collections
import dataclasses
import datetime
import enum
import functools
import math
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from sennit.flow.canonical import Canonical, Roots


@dataclasses.dataclass
class Grid:
    size: int
    tags: frozenset = frozenset()


@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    size: int


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)


class Mode(enum.IntFlag):
    FAST = 1
    SAFE = 2


Point = collections.namedtuple("Point", "x y")
TABLE = np.arange(6.0).reshape(2, 3)


def form(value, roots=()):
    return Canonical(Roots(roots)).form(value)


def one_changed(array):
    changed = array.copy()
    changed[len(array) // 2] += 1
    return changed


def looped(value):
    ring = [value]
    ring.append(ring)
    return ring


SAME = {
    "dict order": ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    "mixed keys": ({1: 0, "a": 0, None: 0}, {None: 0, "a": 0, 1: 0}),
    "defaultdict order": (
        collections.defaultdict(int, a=1, b=2),
        collections.defaultdict(int, b=2, a=1),
    ),
    "counter order": (collections.Counter("ab"), collections.Counter("ba")),
    "set order": ({0, 8, 16}, {16, 8, 0}),
    "attribute order": (Plain(a=1, b=2), Plain(b=2, a=1)),
    "dataclass": (Grid(1, frozenset([0, 8])), Grid(1, frozenset([8, 0]))),
    "path spelling": (Path("a/./b"), Path("a") / "b"),
    "array layout": (TABLE, np.asfortranarray(TABLE)),
    "array view": (TABLE[:, ::2], TABLE[:, ::2].copy()),
    "shared or copied items": ([[1]] * 2, [[1], [1]]),
    "not a number": (float("nan"), math.nan),
    "cycle": (looped(1), looped(1)),
}
DIFFERENT = {
    "int and float": (1, 1.0),
    "int and bool": (1, True),
    "int and text": (1, "1"),
    "last bit": (0.1 + 0.2, 0.3),
    "huge ints": (10**5000, 10**5000 + 1),
    "list order": ([1, 2], [2, 1]),
    "nesting": ([[1], 2], [1, [2]]),
    "text that looks like items": (["a', 'b"], ["a", "b"]),
    "long text": ("a" * 500 + "x" + "a" * 500, "a" * 500 + "y" + "a" * 500),
    "long bytes": (b"a" * 500 + b"x", b"a" * 500 + b"y"),
    "swapped values": ({"a": 1, "b": 2}, {"a": 2, "b": 1}),
    "ordered dict": (collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
    "dataclass field": (Grid(1), Grid(2)),
    "slotted field": (Slotted(1), Slotted(2)),
    "named tuple": (Point(1, 2), Point(1, 3)),
    "attribute": (Plain(a=1), Plain(a=2)),
    "path and text": (Path("a"), "a"),
    "flags without a name": (Mode(0), Mode(4)),
    "date": (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)),
    "fraction": (Fraction(1, 3), Fraction(1, 4)),
    "range": (range(3), range(4)),
    "builtins of one name": (math.sqrt, cmath.sqrt),
    "library classes of one name": (np.ma.MaskedArray, np.ndarray),
    "library functions of one name": (np.linalg.outer, np.outer),
    "named partial": (
        functools.update_wrapper(functools.partial(form, 1), form),
        functools.update_wrapper(functools.partial(form, 2), form),
    ),
    "middle of a large array": (np.zeros(100_000), one_changed(np.zeros(100_000))),
    "array shape": (TABLE, TABLE.reshape(3, 2)),
    "array type": (np.zeros(2, "i8"), np.zeros(2, "f8")),
    "empty arrays": (np.zeros((0, 2)), np.zeros((0, 3))),
    "object array": (np.array([{1}, 2], object), np.array([{3}, 2], object)),
    "dates in an array": (np.array(["2020"], "M8[D]"), np.array(["2021"], "M8[D]")),
    "mask": (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0])),
    "scalar": (np.float32(1), np.nextafter(np.float32(1), np.float32(2))),
    "generator's seed": (np.random.default_rng(1), np.random.default_rng(2)),
    "cycle": (looped(1), looped(2)),
}


@pytest.mark.parametrize("case", SAME)
def test_equal_arguments_have_one_form(case):
    first, second = SAME[case]
    assert form(first) == form(second)


@pytest.mark.parametrize("case", DIFFERENT)
def test_different_arguments_have_different_forms(case):
    first, second = DIFFERENT[case]
    assert form(first) != form(second)


def test_a_form_is_the_same_under_any_hash_seed():
    program = """
import collections, types
from sennit.flow.canonical import Canonical, Roots
words = {"alpha", "beta", "gamma", "delta"}
value = [words, dict.fromkeys(words), {frozenset(words): types.SimpleNamespace(w=words)},
         collections.defaultdict(list, dict.fromkeys(words)), {int, str, float, len}]
print(Canonical(Roots([])).form(value))
"""
    forms = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(forms) == 1


def test_paths_into_the_project_move_with_it_and_others_do_not():
    roots = ["/data/old", "/data/new"]
    assert form(Path("/data/old/x"), roots) == form(Path("/data/new/x"), roots)
    assert form("--in=/data/old/x", roots) == form("--in=/data/new/x", roots)
    assert form("/data/old2/x", roots) != form("/data/new2/x", roots)
    assert form("/other/data/old/x", roots) != form("/other/data/new/x", roots)
