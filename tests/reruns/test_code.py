"""What counts as a change to a function's code. Each case is a file and an edit to it."""

import sys
import textwrap

import pytest

from sennit.flow.canonical import Roots
from sennit.flow.code import CodeWalk
from sennit.flow.sources import Sources
from sennit.system.frozen import FrozenSources

PHYSICS = """
import units
G = 9.8
def force(m): return m * G * units.SCALE
def unused(): return 1
"""
MODULES = {"physics.py": PHYSICS, "units.py": "SCALE = 1.5\nG = 7"}


@pytest.fixture
def parts(tmp_path, monkeypatch):
    """The fingerprint of `task`, as a new start sees it after `old` is replaced in every file."""
    monkeypatch.syspath_prepend(tmp_path)

    def read(source, old="", new=""):
        files = MODULES | {"study.py": textwrap.dedent(source)}
        assert any(old in text for text in files.values())
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace(old, new))
        sys.path_importer_cache.pop(str(tmp_path), None)
        frozen = FrozenSources()
        frozen.install()
        try:
            task = __import__("study").task
            return CodeWalk(Sources(frozen), Roots([]), ["study"]).walk([task])
        finally:
            sys.meta_path.remove(frozen)
            for name in files:
                sys.modules.pop(name.removesuffix(".py"), None)

    return read


CLOSURES = "def make(k): return lambda: k\nA, B = make(1), make(2)\ndef task(): return A() - B()"
CLASS = """
class Base:
    rate = 11
    def run(self): return 12
class Model(Base):
    "A model."
    @property
    def size(self): return 13
    @staticmethod
    def make(): return 14
    def __call__(self): return 15
def task(): return Model()
"""
DECORATED = """
import functools
K = 11
def scaled(k):
    def wrap(f):
        @functools.wraps(f)
        def inner(): return f() * k + 12
        return inner
    return wrap
@scaled(K)
def task(): return 13
"""
DECORATING_CLASS = """
import functools
K = 11
class Scaled:
    def __init__(self, f): self.k = K; functools.update_wrapper(self, f)
    def __call__(self): return self.k
@Scaled
def helper(): return 12
def task(): return helper()
"""
DISPATCHED = """
import functools
@functools.singledispatch
def size(x): return 11
@size.register
def _(x: int): return 12
def task(): return size(1)
"""
DATA = """
import dataclasses, enum, typing, msgspec
N = 15
@dataclasses.dataclass
class Grid:
    n: int = 11
    tags: list = dataclasses.field(default_factory=lambda: [12])
class Mode(enum.Enum):
    FAST = 13
class Row(typing.NamedTuple):
    x: int = 14
class Setup(msgspec.Struct):
    n: int = N
    m: int = 16
def task(): return Grid(), Mode.FAST, Row(), Setup()
"""
IMPORTING = "import physics\ndef task(): return physics.force(1)"

# The source, the text to replace, its replacement, and the part that is then named.
CHANGES = [
    ("def task(): return 1", "return 1", "return 1.0", "function task"),
    ("def task(x=11): return x", "11", "0", "function task"),
    ("N = 11\ndef task(x=N): return x", "11", "0", "function task"),
    ("N = 11\ndef task(*, x=N): return x", "11", "0", "function task"),
    ("N = 11\ndef task(): return [N for _ in 'a']", "11", "0", "constant N"),
    ("N = {}\nN['a'] = 11\ndef task(): return N", "11", "0", "constant N"),
    ("def a(): return 11\ndef b(): return a()\ndef task(): return b()", "11", "0", "function a"),
    ("def a(n): return task(n - 11)\ndef task(n): return a(n)", "11", "0", "function a"),
    ("def a(): return 11\nT = {'a': [a]}\ndef task(): return T", "11", "0", "function a"),
    (
        "import functools\n@functools.cache\ndef a(): return 11\ndef task(): a()",
        "11",
        "0",
        "function a",
    ),
    ("import functools\nP = functools.partial(pow, 11)\ndef task(): P(2)", "11", "0", "constant P"),
    ("import numpy\nA = numpy.arange(11)\ndef task(): return A", "11", "12", "constant A"),
    ("import math as m\ndef task(): return m.sqrt(1)", "math", "cmath", "import m"),
    ("from math import sqrt\ndef task(): return sqrt(1)", "math", "cmath", "constant sqrt"),
    ("A, B = lambda: 11, lambda: 12\ndef task(): A()", "11", "0", "function <lambda>"),
    (
        "T = {'a': lambda: 1, 'b': lambda: 2}\ndef task(): return T",
        "'a': lambda: 1, 'b'",
        "'b': lambda: 1, 'a'",
        "function <lambda>",
    ),
    (CLOSURES, "make(1)", "make(3)", "variable k"),
    (CLOSURES, "make(1), make(2)", "make(2), make(1)", "variable k"),
    (CLASS, "11", "0", "class Base"),
    (CLASS, "12", "0", "function Base.run"),
    (CLASS, "13", "0", "function Model.size"),
    (CLASS, "14", "0", "function Model.make"),
    (CLASS, "15", "0", "function Model.__call__"),
    (DECORATED, "11", "0", "variable k"),
    (DECORATED, "12", "0", "function task"),
    (DECORATED, "13", "0", "function task"),
    (DECORATING_CLASS, "11", "0", "constant helper"),
    (DECORATING_CLASS, "12", "0", "function helper"),
    (DISPATCHED, "11", "0", "function size"),
    (DISPATCHED, "12", "0", "function _"),
    (DATA, "11", "0", "class Grid"),
    (DATA, "12", "0", "class Grid"),
    (DATA, "13", "0", "class Mode"),
    (DATA, "14", "0", "class Row"),
    (DATA, "15", "0", "constant N"),
    (DATA, "16", "0", "class Setup"),
    (IMPORTING, "m * G", "m + G", "function force"),
    (IMPORTING, "9.8", "9.9", "constant G"),
    (IMPORTING, "1.5", "2.5", "constant SCALE"),
    ("from physics import force\ndef task(): force(1)", "1.5", "2.5", "constant SCALE"),
    ("def task():\n import physics", "1.5", "2.5", "module units.py"),
    ("import physics\ndef task(): getattr(physics, 'G')", "9.8", "9.9", "module physics.py"),
    ("exec('def task(): return 11')", "11", "0", "function task"),
]
NO_CHANGES = [
    ("def task(): return 1", "def task", "# remark\n\n\ndef task"),
    ("def task():\n  return 1", "  return 1", "  'Doc.'\n  return (\n1  # one\n)"),
    ("def task(): return 'a', 16", "'a', 16", '"a", 0x10'),
    ("def other(): return 11\nN = 11\ndef task(): return 1", "11", "0"),
    ("A, B = lambda: 11, lambda: 12\ndef task(): A()", "12", "0"),
    ("N = 2 * 8\ndef task(): return N", "2 * 8", "16"),
    ("T = {'a': 1, 'b': 2}\ndef task(): return T", "'a': 1, 'b': 2", "'b': 2, 'a': 1"),
    ("def a(): 1\ndef b(): 2\nS = {a, b}\ndef task(): return S", "a, b", "b, a"),
    ("import logging\nlog = logging.getLogger('x')\ndef task(): log.info(1)", "def", "\ndef"),
    ("import re\nP = re.compile('a')\ndef task(): return P", "def", "\ndef"),
    ("import numpy\nX = 1\ndef task(): numpy.polynomial", "X = 1", "import numpy.polynomial"),
    (CLASS, "A model.", "The model."),
    (CLASS, "class Base", "\n\n# remark\nclass Base"),
    (DECORATED, "K = 11", "\n\nK = 11  # remark"),
    (DISPATCHED, "import", "\n\nimport"),
    (DATA, "class Row(typing.NamedTuple):", "\n\nclass Row(typing.NamedTuple):\n    'Doc.'"),
    (IMPORTING, "def unused(): return 1", "def unused(): return 2"),
    (IMPORTING, "G = 7", "G = 8"),
    ("def task():\n import physics", "G = 9.8", "# gravity\nG = 9.8"),
]


@pytest.mark.parametrize(("source", "old", "new", "part"), CHANGES, ids=range(len(CHANGES)))
def test_an_edit_to_what_a_function_uses_is_seen_and_named(parts, source, old, new, part):
    before, after = parts(source), parts(source, old, new)
    assert before[part] != after[part]


@pytest.mark.parametrize(("source", "old", "new"), NO_CHANGES, ids=range(len(NO_CHANGES)))
def test_comments_layout_and_unused_code_change_nothing(parts, source, old, new):
    assert parts(source) == parts(source, old, new)


CHANGING = """
    TABLE = bytearray(1 << 20)

    def first(number):
        return TABLE[0]

    async def main(node, *, count: int, at: int):
        calls = []
        for number in range(count):
            if number == at:
                TABLE[0] = 1
            calls.append(node.add(first, number))
        print([await it for it in calls].count(0))
"""


@pytest.mark.parametrize(("count", "at"), [(9, 3), (9, 6), (300, 300)])
def test_a_task_sees_a_large_global_as_it_was_when_it_was_added(project, count, at):
    project.write("flow.py", CHANGING)
    assert project.run("--set", f"count={count}", "--set", f"at={at}").stdout == f"{at}\n"


@pytest.mark.parametrize("count", [110, 300])
def test_a_change_that_cannot_be_placed_among_very_many_tasks_starts_none(project, count):
    project.write("flow.py", CHANGING)
    said = project.run("--set", f"count={count}", "--set", "at=100", expect=2)
    assert "A flow changed TABLE while adding" in said.stderr
    assert said.stdout == ""
