"""Sennit JSON and its schema."""

import json
import re

import jsonschema
import pytest
from support import REPOSITORY

import sennit
from sennit.formats import graph

PUBLISHED = REPOSITORY / "docs" / "sennit.schema.json"
GRAPH = {
    "$schema": "sennit.schema.json",
    "tasks": [
        {"name": "last", "command": "cat sub/loud >> $WITNESS", "after": ["loud", "quiet"]},
        {
            "name": "loud",
            "command": ["tr", "a-z", "A-Z"],
            "cwd": "sub",
            "stdin": "../quiet",
            "stdout": "loud",
            "cpus": 1.0,
            "memory": ["10M", "20M"],
            "time": 60,
            "retries": 1,
            "priority": -1,
        },
        {
            "name": "quiet",
            "command": "echo $WORD > quiet",
            "env": {"WORD": "a"},
            "outputs": "quiet",
        },
        {"command": ["sleep", 0], "after": "last"},
    ],
}


def validator():
    schema = json.loads(PUBLISHED.read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_published_schema_is_the_one_that_the_command_prints(project):
    cure = "Update it: sennit schema > docs/sennit.schema.json"
    assert project.sennit("schema").stdout == PUBLISHED.read_text(), cure


def test_a_graph_that_fits_the_schema_runs_in_the_order_of_its_edges(project):
    validator().validate(GRAPH)
    project.write("graph.json", json.dumps(GRAPH))
    project.sennit("run", "graph.json")
    assert project.ran() == ["A"]
    project.sennit("run", "graph.json")
    assert project.ran() == []
    project.edit("graph.json", '"WORD": "a"', '"WORD": true')
    project.sennit("run", "graph.json")
    assert (project.ran(), project.read("quiet")) == (["TRUE"], "true\n")


def refusal(tmp_path, text):
    (tmp_path / "graph.json").write_text(text)
    with pytest.raises(sennit.UsageError) as raised:
        sennit.plan(tmp_path / "graph.json", dir=tmp_path)
    assert "graph.json" in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"name": "a", "comand": "true"}, "task 'a': .*Should \"command\" replace 'comand'"),
        ({"command": "true", "cpu": 1}, "task 1: Unknown option 'cpu'. Did you mean 'cpus'"),
        ({"command": "true", "cpus": 0}, "cpus must be a whole number, 1 or more"),
        ({"command": "true", "retries": "2"}, "retries must be a whole number"),
        ({"command": "true", "name": 1}, "name must be a string"),
        ({"command": "true", "outputs": [1]}, "outputs must be a path or a list of paths"),
        ({"command": "true", "env": {"A": []}}, "env must be a dict of names and texts"),
        ({"command": "true", "limit": 1}, "A task has no limit"),
        ({"command": []}, "Cannot add"),
        ({"command": ["echo", None]}, "not None"),
        ("true", 'must be an object with a "command"'),
    ],
)
def test_the_schema_and_the_reader_refuse_the_same_mistakes(tmp_path, task, message):
    assert not validator().is_valid({"tasks": [task]})
    assert re.search(message, refusal(tmp_path, json.dumps({"tasks": [task]})))


def named(**after):
    tasks = [{"name": name, "command": "true", "after": it} for name, it in after.items()]
    return json.dumps({"tasks": tasks})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (named(a=["b"], b=["a"], c=[]), "form a cycle: 'a' -> 'b' -> 'a'"),
        (named(a=["a"]), "form a cycle: 'a' -> 'a'"),
        (named(mesh=[], solve=["mseh"]), "'mseh', which names no task. Did you mean 'mesh'?"),
        (named(a=[], b=[]).replace('"b"', '"a"'), "already a task of that name"),
        ('{"tasks": [{"command": "a", "command": "b"}]}', "the key 'command' twice"),
        ('{"tasks": [\n{"command": "true"},\n]}', "this is not valid JSON"),
        ('{"task": []}', "has no list of \"tasks\". Is it 'task'?"),
        ('{"tasks": [], "cpus": 2}', "unknown key 'cpus'"),
        ("[]", 'has no list of "tasks"'),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda it: it[:30],
)
def test_a_graph_that_makes_no_sense_is_refused_with_the_reason(tmp_path, text, message):
    assert message in refusal(tmp_path, text)


def test_a_long_chain_written_backwards_is_put_in_order():
    tasks = [{"name": f"{n}", "command": f"{n}", "after": [f"{n + 1}"]} for n in range(5000)]
    tasks[-1]["after"] = []
    added = []

    class Recorder:  # stands in for a node
        def add(self, command, **options):
            added.append(int(command))

    with pytest.raises(StopIteration):
        graph.read("graph.json", {"tasks": tasks})(Recorder()).send(None)
    assert added == list(range(4999, -1, -1))
