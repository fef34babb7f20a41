"""What a flow can add, and how it waits for it."""

import asyncio
import dataclasses
import functools
import os
import re
from pathlib import Path

import pytest

import sennit

GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"


def same(value):
    return value


def following(number):
    return number + 1


@dataclasses.dataclass
class Pair:
    left: object
    right: object


def test_the_four_kinds_of_node_run_and_give_their_results(run, project):
    script = project.write("hello.sh", "#!/bin/sh\necho script >> $WITNESS\n")

    async def doubled(node, number):
        return 2 * await node.add(following, number)

    async def main(node):
        return [
            await node.add("echo shell >> $WITNESS"),
            await node.add(["sh", "-c", 'echo "$@" >> $WITNESS', "sh", Path("a/b"), 2, 0.5]),
            await node.add(script),
            await node.add(os.getpid) != os.getpid(),
            await node.add(functools.partial(pow, 2), 5),
            await node.add(doubled, 3),
        ]

    assert run(main) == [None, None, None, True, 32, 8]
    assert project.witnessed() == ["shell", "a/b", "2", "0.5", "script"]


def test_a_shell_command_fails_at_any_step_or_stage_of_a_pipe(run, project):
    async def main(node):
        commands = ["false | true", "false; echo reached >> $WITNESS", "[[ a == a ]]"]
        return await asyncio.gather(*map(node.add, commands), return_exceptions=True)

    pipe, sequence, bashism = run(main)
    assert (pipe.exit_code, sequence.exit_code, bashism) == (1, 1, None)
    assert project.ran() == []


def test_a_list_passes_through_no_shell(run, project):
    words = ["$HOME", "a b", "*", "", "; touch x", "it's", "-n"]

    async def main(node):
        await node.add(["printf", r"[%s]", *words], stdout="out")

    run(main)
    assert project.read("out") == "".join(f"[{word}]" for word in words)


def test_children_run_together_unless_they_are_put_in_order(run, project):
    async def main(node):
        first = node.add(f"{GATE}; echo first >> $WITNESS")
        node.add("echo last >> $WITNESS", after=[None, [first]])
        node.add("echo opener >> $WITNESS; touch $GATES/go")

    run(main)
    assert project.witnessed() == ["opener", "first", "last"]


def test_a_flow_ends_only_when_its_children_have(run, project):
    async def inner(node):
        node.add(f"{GATE}; echo child >> $WITNESS")
        project.open_gate()

    async def main(node):
        node.add("echo next >> $WITNESS", after=node.add(inner))

    run(main)
    assert project.witnessed() == ["child", "next"]


def test_nodes_in_arguments_become_results_however_they_are_nested(run):
    async def echo(node, value, *, extra):
        return value, extra

    async def main(node):
        one, two = node.add(following, 0), node.add(following, 1)
        assert await node.add(sum, {"a": one, "b": two}.values()) == 3
        nested = {"list": [one, (two, [one])], two: {one}, "pair": Pair(one, two)}
        return await node.add(repr, nested), await node.add(echo, nested, props={"extra": [two]})

    expected = {"list": [1, (2, [1])], 2: {1}, "pair": Pair(1, 2)}
    assert run(main) == (repr(expected), (expected, [2]))


def test_a_command_takes_results_as_items_and_a_flow_may_return_nodes(run, project):
    async def inner(node):
        return [node.add(following, 1), node.add(following, 2)]

    async def main(node):
        await node.add(["echo", node.add(following, 0), node.add(inner)], stdout="out")

    run(main)
    assert project.read("out") == "1 2 3\n"


def test_the_tools_of_asyncio_work_on_nodes(run):
    async def twice(node, number):
        return await node.add(following, await node.add(following, number))

    async def main(node):
        shared = node.add(following, 0)
        assert await asyncio.gather(shared, shared, twice(node, 10)) == [1, 1, 12]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(node.add(following, 20)), group.create_task(twice(node, 30))]
        assert [task.result() for task in tasks] == [21, 32]
        arriving = asyncio.as_completed([node.add(following, it) for it in (40, 50)])
        assert {await it for it in arriving} == {41, 51}
        done, _ = await asyncio.wait([asyncio.create_task(node.add(following, 60))])
        assert done.pop().result() == 61
        return await asyncio.wait_for(node.add(following, 70), 60)

    assert run(main) == 71
    assert run(main) == 71


def test_loops_and_fan_out_are_decided_by_results(run, project):
    async def main(node):
        width, rounds = 1, 0
        while width < 5:
            width = sum(await asyncio.gather(*(node.add(same, 2) for _ in range(width))))
            rounds += 1
        return width, rounds

    assert run(main) == (8, 3)
    assert list(project.states().values()) == ["done"] * 7


def test_empty_flows_and_fan_outs_end_with_the_right_result(run):
    async def nothing(node):
        pass

    async def main(node):
        return await node.add(sum, [], after=[]), await asyncio.gather(), await node.add(nothing)

    assert run(nothing, name="empty") is None
    assert run(main) == (0, [], None)


def test_graphs_that_are_very_long_deep_wide_or_dense_end_with_the_right_result(run):
    async def deep(node, depth):
        return await node.add(deep, depth - 1, name="d") + 1 if depth else 0

    async def main(node):
        chain = node.add(same, 0)
        for _ in range(1200):
            chain = node.add(following, chain)
        wide = node.add(sum, [node.add(same, it) for it in range(2000)])
        layer = [node.add(same, 1)]
        for _ in range(8):
            layer = [node.add(sum, layer) for _ in range(10)]
        return await asyncio.gather(chain, node.add(deep, 400), wide, layer[0])

    assert run(main) == [1200, 400, 1999000, 10**7]


def test_cancelling_an_await_leaves_the_task_running(run, project):
    async def main(node):
        task = node.add(f"{GATE}; echo finished >> $WITNESS")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(task, 0.01)
        project.open_gate()

    run(main)
    assert project.ran() == ["finished"]


def test_cancel_stops_a_task_or_a_whole_flow_and_fails_nothing(run, project):
    async def inner(node):
        await node.add(f"touch started; {GATE}", name="task")
        node.add("echo never >> $WITNESS")

    async def main(node):
        flow, task = node.add(inner, name="flow"), node.add(GATE, name="task")
        node.add("echo never >> $WITNESS", name="dependant", after=task)
        await node.wait_for("started", settle=0)
        assert task.cancel()
        assert flow.cancel()
        for cancelled in (task, flow):
            with pytest.raises(sennit.TaskFailed, match="cancelled"):
                await cancelled
        last = node.add("true", name="last")
        await last
        assert not last.cancel()

    for _ in range(2):
        run(main)
        assert project.states() == {
            "flow/task": "stopped",
            "task": "stopped",
            "dependant": "blocked",
            "last": "done",
        }
    assert project.ran() == []


def test_a_task_that_is_cancelled_while_it_lacks_an_input_stays_stopped(run, project):
    async def main(node):
        task = node.add("true", name="task", inputs="never")
        await node.add("true", name="other")
        task.cancel()

    for _ in range(2):
        run(main)
        assert project.states() == {"task": "stopped", "other": "done"}


def test_paths_come_from_names_folders_and_what_is_run(run):
    async def inner(node):
        return node.add("true", name="mesh").path

    async def main(node):
        assert await node.add(inner, cwd="iter_03") == "iter_03/mesh"
        assert await node.add(inner, cwd="a/b", name="given") == "given/mesh"
        twins = [node.add(same, 1).path for _ in range(3)]
        assert twins[1:] == [f"{twins[0]}~2", f"{twins[0]}~3"]
        return [twins[0], node.add(same, 2).path, node.add("A=1 /bin/echo x").path]

    paths = run(main)
    assert [re.fullmatch(r"(\w+)-[0-9a-f]{8}", it)[1] for it in paths] == ["same", "same", "echo"]
    assert len(set(paths)) == 3


def test_inserting_a_sibling_renames_and_reruns_nothing(run, project):
    async def main(node, *, words: list[str]):
        return {word: node.add(f"echo {word} >> $WITNESS").path for word in words}

    before = run(main, params={"words": ["a", "c"]})
    assert project.ran() == ["a", "c"]
    assert before.items() < run(main, params={"words": ["a", "b", "c"]}).items()
    assert project.ran() == ["b"]


async def any_flow(node):
    pass


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda node: node.add("true", cpu=2), "Unknown option 'cpu'. Did you mean 'cpus'?"),
        (lambda node: node.add(same, value=2), "Pass same its arguments by position"),
        (lambda node: node.add("true", cpus="two"), "cpus must be a whole number"),
        (lambda node: node.add("true", memory=4), "a size with its unit"),
        (lambda node: node.add("true", cpus=3), "needs 3 cpus, and this run has 2"),
        (lambda node: node.add("true", memory="900T"), "needs 900 TB of memory"),
        (lambda node: node.add("true", limit=1), "A task has no limit"),
        (lambda node: node.add(any_flow, outputs="x"), "A flow has no outputs"),
        (lambda node: node.add("true", after="first"), "takes the nodes that `add` returns"),
        (lambda node: node.add("true", after=node), "That is a cycle"),
        (lambda node: node.add("true", name="first"), "already a node 'first'"),
        (lambda node: node.add("true", name="../x"), "cannot be a name"),
        (lambda node: node.add("echo", "x"), "Only functions take arguments"),
        (lambda node: node.add(["echo", None]), "not None"),
        (lambda node: node.add(""), "Cannot add ''"),
        (lambda node: node.add(same), "same takes value, but `add` gave it 0"),
        (lambda node: node.add(lambda *, step: 0), "needs the property 'step'"),
        (lambda node: node.add(f"echo {node.add(same, 1)}"), "not its result"),
        (lambda node: node.add("true").add("true"), "is a task"),
        (lambda node: node.add("cat", stdin="x", stdout="x"), "emptied before it is read"),
        (lambda node: node.add("true", outputs="."), "run directory cannot be an output"),
        (lambda node: node.add("true", outputs=".."), "run directory cannot be an output"),
        (lambda node: node.add("true", outputs=".sennit/x"), "Sennit's own"),
    ],
)
def test_a_mistaken_add_names_its_line_and_starts_nothing(run, project, mistake, message):
    async def main(node):
        node.add("echo first >> $WITNESS", name="first")
        mistake(node)

    with pytest.raises(sennit.UsageError, match=re.escape(message)) as raised:
        run(main)
    assert f"test_adding.py:{mistake.__code__.co_firstlineno}: " in str(raised.value)
    assert project.ran() == []
