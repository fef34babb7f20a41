"""The options of `node.add`, and what descendants inherit."""

import asyncio
import os
import sys

import pytest

import sennit
from sennit.system import machine


def surroundings(*, size, colour="none"):
    variables = {name: os.environ.get(name) for name in ("OUTER", "INNER")}
    return os.getcwd(), variables, size, colour, sennit.current().cpus


def most_at_once(words):
    running = [0]
    for word in words:
        running.append(running[-1] + (1 if word == "in" else -1))
    return max(running)


def test_descendants_inherit_folders_variables_properties_and_cpus(run, project):
    async def inner(node, *, size):
        assert (size, node.props["colour"], node.cwd) == (2, "red", project / "a" / "b")
        own = {"cwd": "../c", "env": {"OUTER": 3}, "props": {"colour": "blue"}, "cpus": 1}
        return [await node.add(surroundings), await node.add(surroundings, **own)]

    async def outer(node):
        return await node.add(inner, cwd="b", env={"INNER": "i"}, props={"colour": "red"})

    async def main(node, *, size: int = 1):
        inside = await node.add(outer, cwd="a", env={"OUTER": "o"}, props={"size": 2}, cpus=2)
        return [*inside, await node.add(surroundings)]

    assert run(main) == [
        (str(project / "a/b"), {"OUTER": "o", "INNER": "i"}, 2, "red", 2),
        (str(project / "a/c"), {"OUTER": "3", "INNER": "i"}, 2, "blue", 1),
        (str(project.dir), {"OUTER": None, "INNER": None}, 1, "none", 1),
    ]


def test_a_tilde_is_the_home_folder_as_in_the_shell(run, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project / "home"))

    async def main(node):
        return await node.add(os.getcwd, cwd="~/work")

    assert run(main) == str(project / "home/work")


def test_only_keyword_only_parameters_are_filled_from_properties(run):
    async def main(node, *, size: int = 5):
        return await node.add(lambda size=0: size), await node.add(lambda *, size=0: size)

    assert run(main) == (0, 5)


def test_a_task_knows_its_path_attempt_seed_and_cores(run, project):
    report = "echo $SENNIT_TASK $SENNIT_ATTEMPT $SENNIT_SEED $SENNIT_CPUS $SENNIT_GPU_ENABLED"

    async def main(node):
        with pytest.raises(sennit.UsageError, match="only works in a task"):
            sennit.current()
        node.add(f"{report} >> seen; [ $SENNIT_ATTEMPT = 2 ]", name="a/b", cpus=2, retries=1)
        return await asyncio.gather(*(node.add(sennit.current, name=f"t{n}") for n in range(200)))

    tasks = run(main)
    first, second = (line.split() for line in project.read("seen").splitlines())
    assert first == ["a/b", "1", second[2], "2", "false"]
    assert second[1] == "2"
    assert [(it.path, it.attempt, it.cpus, it.gpus) for it in tasks] == [
        (f"t{n}", 1, 1, ()) for n in range(200)
    ]
    seeds = {int(first[2]), *(it.seed for it in tasks)}
    assert len(seeds) == 201
    assert all(1 <= seed < 2**31 for seed in seeds)


@pytest.mark.parametrize(
    "options", [{"limit": 2}, {"cpus": 3}, {"memory": machine.memory() * 2 // 5}]
)
def test_a_limit_or_the_room_for_cores_or_memory_caps_what_runs_at_once(run, project, options):
    # No task ends before two have begun, so the cap is also shown to be reached.
    both = "until [ $(grep -c in $WITNESS) -ge 2 ]; do sleep 0.02; done"

    async def half(node):
        for _ in range(3):
            node.add(f"echo in >> $WITNESS; {both}; sleep 0.03; echo out >> $WITNESS")

    async def capped(node):
        node.add(half)
        node.add(half)

    async def main(node):
        node.add(capped, **options)

    run(main, jobs=8)
    assert (most_at_once(project.witnessed()), len(project.witnessed())) == (2, 12)


def test_higher_priority_goes_first_and_is_inherited(run, project):
    async def urgent(node):
        node.add("echo inherited >> $WITNESS")

    async def main(node):
        node.add("echo low >> $WITNESS", priority=-1)
        node.add("echo plain >> $WITNESS")
        node.add(urgent, priority=5)
        node.add("echo high >> $WITNESS", priority=9)

    run(main, jobs=1)
    assert project.witnessed() == ["high", "inherited", "plain", "low"]


def test_retries_give_so_many_further_attempts(run, project):
    async def inner(node):
        node.add("exit 1", name="inherits")
        node.add("exit 1", name="overrides", retries=0)
        node.add("[ $SENNIT_ATTEMPT = 2 ]", name="recovers")

    async def main(node):
        node.add(inner, name="f", retries=2)
        node.add("exit 1", name="from-the-run")

    with pytest.raises(sennit.TaskFailed):
        run(main, retries=1)
    assert {it["path"]: (it["state"], it["attempts"]) for it in project.json("tasks")} == {
        "f/inherits": ("failed", 3),
        "f/overrides": ("failed", 1),
        "f/recovers": ("done", 2),
        "from-the-run": ("failed", 2),
    }


def test_time_is_enforced_and_a_list_gives_the_next_attempt_more(run, project):
    async def main(node):
        with pytest.raises(sennit.TaskFailed) as raised:
            await node.add("sleep 100", time="50ms")
        assert raised.value.cause == "timeout"
        await node.add("[ $SENNIT_ATTEMPT = 2 ] || sleep 100", name="grows", time=[0.05, "1h"])

    run(main)
    assert [it["cause"] for it in project.json("show", "grows")["history"]] == ["timeout", None]


def shout():
    print(sys.stdin.read().upper(), end="")
    print("python", file=sys.stderr)


def test_the_three_streams_can_be_files(run, project):
    both = "echo out; echo err >&2; echo again"

    async def main(node):
        node.add(shout, stdin="../out", stdout="new/loud", stderr="err", cwd="sub")
        node.add(both, stdout="out", stderr="err")
        node.add(both, stdout="both", stderr="both")
        node.add("cat", stdout="nothing")

    run(main)
    assert (project.read("out"), project.read("err")) == ("out\nagain\n", "err\n")
    assert (project.read("sub/new/loud"), project.read("sub/err")) == ("OUT\nAGAIN\n", "python\n")
    assert (project.read("both"), project.read("nothing")) == ("out\nerr\nagain\n", "")


def test_a_task_waits_for_the_producers_of_its_files_and_folders(run, project):
    async def main(node):
        node.add("cat parts/* > all", inputs="parts", outputs="all")
        node.add("cat ../b > x", inputs=["../b"], outputs=["x"], cwd="parts")
        node.add("cp a b", inputs="a", outputs="b")
        node.add("echo first > a", outputs="a")

    run(main)
    assert project.read("all") == "first\n"


def test_a_missing_input_or_output_fails_the_task_and_names_the_file(run, project):
    async def main(node):
        tasks = [
            node.add("true", outputs="unwritten.txt"),
            node.add("echo ran >> $WITNESS", inputs="absent.txt"),
            node.add("echo ran >> $WITNESS", inputs="late.txt", wait="20ms"),
        ]
        return await asyncio.gather(*tasks, return_exceptions=True)

    failures = run(main)
    assert [it.cause for it in failures] == ["missing-output", "missing-input", "missing-input"]
    for failure, file in zip(failures, ("unwritten.txt", "absent.txt", "late.txt"), strict=True):
        assert file in str(failure)
    assert project.ran() == []


def test_wait_holds_a_task_until_someone_else_supplies_its_input(project):
    project.write(
        "flow.py",
        """
        async def main(node):
            node.add("cat late >> $WITNESS", name="reader", inputs="late", wait="1h")
        """,
    )
    project.run("--detach")
    assert project.json("show", "reader")["why"] == "its input late is not there yet"
    project.write("draft", "supplied").rename(project / "late")
    project.sennit("wait")
    assert project.ran() == ["supplied"]
