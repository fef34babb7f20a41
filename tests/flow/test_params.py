"""A run's parameters."""

import datetime
import enum
import re
from pathlib import Path
from typing import Literal

import pytest

import sennit
from sennit.flow.params import Parameters, as_param
from sennit.model.records import Param


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


async def typed(
    node,
    count: int = 1,
    *,
    step: float = 0.5,
    fast: bool = True,
    label: str = "",
    note: str | None = None,
    seed: int | None = 1,
    names: list[str] = (),
    shape: tuple[int, int] = (1, 1),
    table: dict[str, float] | None = None,
    file: Path = Path("a"),
    mode: Literal["fit", "test"] = "fit",
    colour: Colour = Colour.BLUE,
    day: datetime.date | None = None,
    quoted: list[int] = (),
    unknown: OnlyForTypeCheckers = 1.0,  # noqa: F821
    plain=2,
    rates=(0.1, 0.2),
    anything=None,
):
    pass


def read(name, param):
    return Parameters(typed).check({name: param})[name]


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("count=007", 7),
        ("count=1e3", 1000),
        ("step=1", 1.0),
        ("step=.5", 0.5),
        ("fast=False", False),
        ("fast=no", False),
        ("fast=0", False),
        ("label=007", "007"),
        ("label=a=b, c", "a=b, c"),
        ("note=1.50", "1.50"),
        ('note="quoted"', '"quoted"'),
        ("note=no", "no"),
        ("seed=none", None),
        ("names=a, b", ["a", "b"]),
        ("names=1", ["1"]),
        ("names=", []),
        ('names=["a,b"]', ["a,b"]),
        ("names=['a', 'b']", ["a", "b"]),
        ("shape=2,3", (2, 3)),
        ("shape=(2, 3)", (2, 3)),
        ('table={"a": 1}', {"a": 1.0}),
        ("file=/data/x", Path("/data/x")),
        ("mode=test", "test"),
        ("colour=red", Colour.RED),
        ("colour=RED", Colour.RED),
        ("day=2024-01-02", datetime.date(2024, 1, 2)),
        ("quoted=1,2", [1, 2]),
        ("unknown=2", 2.0),
        ("plain=3", 3),
        ("rates=1,0.5", (1.0, 0.5)),
        ("anything=False", False),
        ("anything=3", 3),
        ("anything=a,b", "a,b"),
    ],
)
def test_text_from_the_command_line_is_read_by_the_parameters_type(setting, value):
    name, _, text = setting.partition("=")
    assert repr(read(name, Param(text))) == repr(value)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("count=1.5", "count must be of type int, not '1.5'"),
        ("count=", "count must be of type int, not ''"),
        ("step=1,5", "step must be of type float, not '1,5'"),
        ("fast=maybe", "fast must be of type bool"),
        ("names=[a, b", "names must be of type list[str]"),
        ("shape=1,2,3", "shape must be of type tuple[int, int]"),
        ("mode=tset", "mode must be one of fit, test, not 'tset'"),
        ("colour=green", "colour must be one of red, blue"),
        ("plain=many", "plain must be of type int"),
        ("cuont=1", "no parameter 'cuont'. Did you mean 'count'?"),
    ],
)
def test_text_that_does_not_suit_is_refused_with_what_would(setting, message):
    name, _, text = setting.partition("=")
    with pytest.raises(sennit.UsageError, match=re.escape(message)):
        read(name, Param(text))


def test_values_from_files_and_python_are_converted_only_where_nothing_is_lost():
    given = {"count": 3.0, "step": 1, "file": "x", "shape": [1, 2], "label": Path("p")}
    assert repr([read(name, as_param(value)) for name, value in given.items()]) == repr(
        [3, 1.0, Path("x"), (1, 2), "p"]
    )
    for name, value in [("count", 1.5), ("count", True), ("label", 7), ("step", None)]:
        with pytest.raises(sennit.UsageError, match=f"{name} must be of type"):
            read(name, as_param(value))


FLOW = """
    async def main(node, *, size: int, label: str = "default", step: float = 0.5):
        print(size, label, step)
"""


def test_set_and_params_files_are_remembered_and_set_wins(project):
    project.write("flow.py", FLOW)
    project.write("a.toml", 'size = 1\nlabel = "größe"')
    project.write("b.json", '{"step": 2}')
    assert project.run("--params", "a.toml", "--set", "size=2").stdout == "2 größe 0.5\n"
    project.write("c.toml", "step = 9\nsize = 2")
    assert project.run("--params", "c.toml", "--params", "b.json").stdout == "2 größe 2.0\n"
    assert "must be of type int" in project.run("--set", "size=x", expect=2).stderr
    project.edit("flow.py", ", step: float = 0.5", ", step=None, extra=1")
    assert project.run().stdout == "2 größe 2\n"


def test_a_default_that_was_never_set_follows_the_file(project):
    project.write("flow.py", FLOW)
    assert "Add --set size=VALUE" in project.run(expect=2).stderr
    assert not (project / ".sennit").exists()
    project.run("--set", "size=1")
    project.edit("flow.py", '"default"', '"edited"')
    assert project.run().stdout == "1 edited 0.5\n"


def test_setting_a_parameter_to_its_default_reruns_nothing(project):
    project.write(
        "flow.py",
        """
        async def main(node, *, rate: float = 1, costs: tuple[float, ...] = (0.1, 1)):
            node.add(f"echo {rate},{costs[1]} >> $WITNESS")
        """,
    )
    project.run()
    project.run("--set", "rate=1", "--set", "costs=0.1,1")
    assert project.ran() == ["1.0,1.0"]
