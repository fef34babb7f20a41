"""Input past a limit is refused. The long inputs would take hours in quadratic time."""

import json

import pytest
import samples

from sennit.formats import text
from sennit.model.errors import UsageError

MANY = 300_000


def job(inside):
    return f"<job><command>true</command>{inside}</job>"


def tool(inputs):
    return f'<tool id="t"><command>true</command><inputs>{inputs}</inputs></tool>'


def bomb(letter):
    steps = "".join(f'<!ENTITY {letter}{n + 1} "{f"&{letter}{n};" * 10}">' for n in range(12))
    return f'<!DOCTYPE a [<!ENTITY {letter}0 "ha">{steps}]>'


def graph(**options):
    return json.dumps({"tasks": [{"command": "true", **options}]})


DEEP = "nested too deeply. The limit is 100"
CASES = {
    "deep lists": ("graph.json", '{"tasks": ' + "[" * 900 + "]" * 900 + "}", DEEP),
    "deeper lists": ("params.json", "[" * MANY, DEEP),
    "deep arrays": ("params.toml", "a = " + "[" * MANY, DEEP),
    "dotted key": ("sennit.toml", "a . 'b'." * MANY + "a = 1", DEEP),
    "deep elements": ("job.xml", job("<a>" * MANY), DEEP),
    "deep sections": ("tool.xml", tool("<section>" * MANY), "Excessive depth"),
    "accented entities": ("job.xml", bomb("é") + job("&é12;"), "past the limit of 16 MB"),
    "a tool's entities": ("tool.xml", bomb("e") + tool("&e12;"), "(?i)as a tool: .*entity"),
    "large description": ("job.xml", job(" " * (16 << 20)), "over the limit of 16 MB"),
    "repeats": ("tool.xml", tool('<repeat name="a" min="999999999"/>'), "limit of 10,000"),
    "repeats of repeats": (
        "tool.xml",
        tool('<repeat name="a" min="5000"><repeat name="b" min="5000"/></repeat>'),
        "limit of 10,000",
    ),
    "long cell": ("files.csv", "path\n" + "a" * MANY, "files.csv:2: field larger"),
    "many cores": ("graph.json", graph(cpus=2**31), "cpus must be a whole number"),
    "huge size": ("graph.json", graph(memory="9" * 400 + "G"), "must be a size"),
    "huge number": ("graph.json", graph(memory=10**400), "must be a size"),
    "endless time": ("graph.json", graph(time="9" * 400 + "h"), "must be a duration"),
    "endless clock": ("graph.json", graph(time="9" * 400 + ":00:00"), "must be a duration"),
    "long size": ("graph.json", graph(memory="1" * MANY), "must be a size"),
    "long time": ("graph.json", graph(time="1" * MANY), "must be a duration"),
    "late repeat": (
        "params.json",
        json.dumps(dict.fromkeys(range(MANY), 0))[:-1] + f', "{MANY - 1}": 1}}',
        f"the key '{MANY - 1}' twice",
    ),
    "open comments": ("job.xml", "<!--" * MANY, "neither <tool> nor <job>"),
    "open entities": ("job.xml", "<!ENTITY" * MANY, "neither <tool> nor <job>"),
    "open comments within": ("job.xml", job("<!--" * MANY), "not well-formed"),
    "open sections": ("job.xml", job("<![CDATA[" * MANY), "not well-formed"),
    "spaced name": ("files.list", "/a" + " " * MANY + "b1", "needs event counts"),
    "open parameters": (
        "soma.json",
        json.dumps({"serialized_jobs": {1: {"command": ["%(" * MANY, "\0"]}}}),
        "has a NUL",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused(tmp_path, case):
    name, content, words = CASES[case]
    samples.lay_out(tmp_path)
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(UsageError, match=words):
        samples.reading(tmp_path, name)


def test_the_deepest_nesting_that_is_allowed():
    assert text.parse_json("a", "[" * 100 + "1" + "]" * 100)
    with pytest.raises(UsageError, match=DEEP):
        text.parse_json("a", "[" * 101 + "1" + "]" * 101)


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "a.txt", "wb") as file:
        file.truncate(2**30 + 1)  # a hole, which takes no room
    with pytest.raises(UsageError, match="over the limit of 1 GB"):
        text.read(str(tmp_path / "a.txt"))
