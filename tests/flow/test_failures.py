"""What a failure reaches, and what a flow can do about it."""

import asyncio

import pytest

import sennit


def refuse(text):
    raise ValueError(text)


def test_a_failure_blocks_only_what_depends_on_it(run, project):
    async def holder(node, value):
        node.add("echo never >> $WITNESS")

    async def main(node):
        bad = node.add("exit 7", name="bad", outputs="file")
        by_after = node.add("true", name="by-after", after=bad)
        node.add("true", name="further", after=by_after)
        node.add(print, [bad], name="by-argument")
        node.add("true", name="by-file", inputs="file")
        node.add(holder, bad)
        node.add("true", name="later", after=node.add("true", name="other"))

    with pytest.raises(sennit.TaskFailed) as raised:
        run(main, jobs=1)
    assert (raised.value.path, raised.value.cause, raised.value.exit_code) == ("bad", "exit", 7)
    assert project.states() == {
        "bad": "failed",
        **dict.fromkeys(["by-after", "further", "by-argument", "by-file"], "blocked"),
        **dict.fromkeys(["other", "later"], "done"),
    }
    assert project.ran() == []


def test_each_way_of_failing_has_its_cause(run):
    async def main(node):
        tasks = [node.add("exit 3"), node.add("kill -SEGV $$"), node.add(refuse, "no good")]
        return await asyncio.gather(*tasks, node.add(["no-such-program"]), return_exceptions=True)

    exited, killed, raised, unknown = run(main)
    assert [it.cause for it in (exited, killed, raised)] == ["exit", "signal", "exception"]
    assert repr(raised.__cause__) == "ValueError('no good')"
    assert "no-such-program" in str(unknown)


def test_a_failure_that_nobody_awaits_still_fails_the_flows_above_it(run):
    async def inner(node):
        node.add("exit 1", name="bad")
        return "fine"

    async def main(node):
        with pytest.raises(sennit.TaskFailed) as raised:
            await node.add(inner, name="caught")
        assert raised.value.path == "caught/bad"
        node.add(inner, name="uncaught")

    with pytest.raises(sennit.TaskFailed, match="uncaught/bad failed"):
        run(main)


def test_an_uncaught_failure_is_tried_again_by_the_next_run(run, project):
    async def main(node):
        await node.add("echo good >> $WITNESS")
        await node.add("echo flaky >> $WITNESS; [ -e $GATES/go ]")
        await node.add("echo last >> $WITNESS")

    with pytest.raises(sennit.TaskFailed):
        run(main)
    assert project.ran() == ["flaky", "good"]
    project.open_gate()
    run(main)
    assert project.ran() == ["flaky", "last"]


@pytest.mark.parametrize("style", ["await", "gather", "group", "flow"])
def test_a_caught_failure_replays_as_it_was_until_it_is_retried(run, project, style):
    flaky = "echo flaky >> $WITNESS; [ -e $GATES/go ]"

    async def inner(node):
        await node.add(flaky)

    async def main(node):
        way = "direct"
        try:
            if style == "group":
                async with asyncio.TaskGroup() as group:
                    group.create_task(node.add(flaky))
            elif style == "gather":
                await asyncio.gather(node.add(flaky), node.add("true"))
            else:
                await node.add(inner if style == "flow" else flaky)
        except* sennit.TaskFailed:
            way = "fallback"
        await node.add(f"echo {way} >> $WITNESS")
        return way

    assert (run(main), project.ran()) == ("fallback", ["fallback", "flaky"])
    project.open_gate()
    assert (run(main), project.ran()) == ("fallback", [])
    assert (run(main, retry=True), project.ran()) == ("direct", ["direct", "flaky"])


def test_a_failure_that_is_caught_and_raised_again_is_not_history(run, project):
    async def main(node):
        try:
            await node.add("echo flaky >> $WITNESS; [ -e $GATES/go ]")
        except sennit.TaskFailed:
            await node.add("true", name="tidy")
            raise

    with pytest.raises(sennit.TaskFailed):
        run(main)
    project.open_gate()
    run(main)
    assert project.ran() == ["flaky", "flaky"]


def test_a_flows_own_error_fails_it_with_its_line_and_spares_its_siblings(run, project):
    async def broken(node):
        node.add("echo child >> $WITNESS")
        return {}["key"]

    async def main(node):
        node.add(broken, name="broken")
        node.add("echo sibling >> $WITNESS")

    place = f"test_failures.py:{broken.__code__.co_firstlineno + 2}: KeyError: 'key'"
    with pytest.raises(sennit.TaskFailed, match=place):
        run(main)
    assert project.ran() == ["child", "sibling"]
    assert project.json("show", "broken")["why"].endswith(place)


def test_an_error_in_a_coroutine_that_nobody_awaits_fails_its_flow(run):
    async def helper():
        raise RuntimeError("dropped")

    async def main(node):
        forgotten = asyncio.create_task(helper())
        await node.add("true")
        assert forgotten.done()

    with pytest.raises(sennit.TaskFailed, match="RuntimeError: dropped"):
        run(main)


def test_a_failure_brings_the_end_of_a_log_that_went_to_a_file(run):
    async def main(node):
        node.add("echo the reason >&2; false", stderr="errors.txt")

    with pytest.raises(sennit.TaskFailed) as raised:
        run(main)
    assert "the reason" in raised.value.__notes__[0]


def test_exiting_from_a_coroutine_only_fails_its_flow(run):
    async def helper():
        raise SystemExit(3)

    async def main(node):
        await asyncio.gather(helper())

    with pytest.raises(sennit.TaskFailed, match="SystemExit: 3"):
        run(main)


@pytest.mark.parametrize("by", ["await", "after"])
def test_flows_that_wait_for_each_other_are_named_as_a_cycle(run, by):
    flows = {}

    async def waiter(node, other):
        await (flows[other] if by == "await" else node.add("true", after=flows[other]))

    async def main(node):
        flows.update(a=node.add(waiter, "b", name="a"), b=node.add(waiter, "a", name="b"))

    with pytest.raises(sennit.UsageError, match="cycle: a -> "):
        run(main)
