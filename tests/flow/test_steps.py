"""A flow's recorded file steps, and `wait_for`."""

import os

import pytest

import sennit

GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"


def test_each_step_does_its_job_in_the_flows_folder(run, project):
    async def inner(node):
        await node.write("new/a.txt", "größe\n")
        await node.write("bytes", b"\xff")
        await node.copy("new/a.txt", "b.txt")
        await node.copy("b.txt", "into/")
        await node.copy("new", "twin")
        await node.move("b.txt", "deep/c.txt")
        await node.link("deep/c.txt", "links/d.txt")
        await node.remove("new")
        await node.remove("was-never-there")
        return await node.glob("**/*.txt"), await node.read("links/d.txt")

    async def main(node):
        return await node.add(inner, cwd="sub")

    assert run(main) == (["deep/c.txt", "into/b.txt", "links/d.txt", "twin/a.txt"], "größe\n")
    assert os.readlink(project / "sub/links/d.txt") == "../deep/c.txt"
    assert (project / "sub/bytes").read_bytes() == b"\xff"
    assert project.states() == {}


def test_a_replay_repeats_no_step(run, project):
    project.write("source", "text")

    async def main(node):
        await node.move("source", "moved")
        await node.remove("junk")
        await node.write("log", "begun\n")
        await node.add("echo more >> log; touch junk; echo task >> $WITNESS")

    run(main)
    run(main)
    assert project.ran() == ["task"]
    assert (project.read("log"), project.read("moved")) == ("begun\nmore\n", "text")
    assert (project / "junk").exists()


def test_steps_and_tasks_are_put_in_order_by_their_files(run, project):
    async def main(node):
        node.copy("loud", "final")
        node.add("tr a-z A-Z", stdin="quiet", stdout="loud")
        node.write("quiet", "word")

    run(main)
    assert project.read("final") == "WORD"


def test_reading_looks_afresh_unless_a_task_that_precedes_it_stands(run, project):
    async def main(node, *, version: int = 1):
        before = await node.read("a.txt"), await node.glob("*.txt")
        await node.add(f"echo {version} >> $WITNESS", name="task")
        return before, (await node.read("a.txt"), await node.glob("*.txt"))

    old, new = ("old", ["a.txt"]), ("new", ["a.txt", "b.txt"])
    project.write("a.txt", "old")
    assert run(main) == (old, old)
    project.write("a.txt", "new")
    project.write("b.txt", "")
    assert run(main) == (new, old)
    assert project.ran() == ["1"]
    assert run(main, params={"version": 2}) == (new, new)


def test_a_step_that_cannot_be_done_raises_in_the_flow(run, project):
    project.write("folder/file", "text")
    (project / "binary").write_bytes(b"\xff")

    async def main(node):
        for step in (node.read("absent"), node.copy("absent", "x"), node.move("absent", "y")):
            with pytest.raises(FileNotFoundError, match="absent"):
                await step
        with pytest.raises(sennit.TaskFailed, match="not UTF-8"):
            await node.read("binary")
        with pytest.raises(sennit.TaskFailed, match="it is a folder"):
            await node.copy("binary", "folder")

    run(main)
    assert project.read("folder/file") == "text"


@pytest.mark.parametrize(
    "call",
    [
        ("link", "data/file", "data/file"),
        ("link", "data/file", "./data/"),
        ("move", "data/file", "data"),
        ("copy", "data", "data/backup"),
        ("remove", "."),
        ("remove", ".."),
        ("remove", ".sennit"),
    ],
)
def test_a_step_that_would_destroy_its_source_or_the_run_is_refused(run, project, call):
    project.write("data/file", "precious")

    async def main(node):
        await getattr(node, call[0])(*call[1:])

    with pytest.raises(sennit.UsageError):
        run(main)
    assert os.listdir(project / "data") == ["file"]
    assert project.read("data/file") == "precious"


def test_wait_for_returns_once_a_file_has_settled_while_its_producer_goes_on(run, project):
    async def main(node):
        producer = node.add(f"echo early > draft; mv draft part; {GATE}")
        await node.wait_for("part", producer=producer, settle="50ms")
        assert not producer.done()
        await node.add("cat part >> $WITNESS; touch $GATES/go")

    run(main)
    assert project.ran() == ["early"]


def test_wait_for_ends_with_its_producer_or_its_timeout(run):
    async def main(node):
        await node.wait_for("a", producer=node.add("touch a"), settle="1h")
        with pytest.raises(sennit.TaskFailed, match="bad failed"):
            await node.wait_for("b", producer=node.add("touch b; exit 1", name="bad"), settle="1h")
        with pytest.raises(TimeoutError, match="c did not appear within 50ms"):
            await node.wait_for("c", timeout=0.05)
        return "all three"

    assert run(main) == "all three"
    assert run(main) == "all three"


def test_wait_for_ignores_the_file_of_an_earlier_attempt(run, project):
    script = f"""
        if [ ! -e tried ]; then echo stale > part; sleep 0.1; touch tried; exit 1; fi
        touch second; {GATE}; echo fresh > draft; mv draft part
    """

    async def main(node, *, watch: bool):
        producer = node.add(script, name="producer")
        if watch:
            await node.wait_for("second", settle=0)
            with pytest.raises(TimeoutError):
                await node.wait_for("part", producer=producer, settle=0, timeout=0.2)
            project.open_gate()
            await node.wait_for("part", producer=producer, settle=0)
            return await node.read("part")
        return None

    with pytest.raises(sennit.TaskFailed):
        run(main, params={"watch": False})
    assert run(main, params={"watch": True}) == "fresh\n"
