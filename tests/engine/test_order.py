"""Which ready task goes first. Two slots, so the first two to start show the choice."""

import pytest

STEP = 'f"echo {name} >> $WITNESS; until [ $(wc -l < $WITNESS) -ge 2 ]; do sleep 0.01; done"'


def first_two(project, *options):
    project.witness.write_text("")
    project.run("-j", 2, *options)
    return sorted(project.witnessed()[:2])


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({}, ["a", "b"]),
        ({"c": "time='1h'", "later": "time='2h'"}, ["c", "d"]),
        ({"a": "priority=1", "c": "time='1h'", "later": "time='2h'"}, ["a", "d"]),
    ],
)
def test_the_longest_path_by_time_goes_first_after_priority(project, options, first):
    adds = [f"{it} = node.add(step('{it}'), {options.get(it, '')})" for it in "abcd"]
    project.write(
        "flow.py",
        f"""
        def step(name): return {STEP}
        async def main(node):
            {"; ".join(adds)}
            node.add("true", after=d, {options.get("later", "")})
        """,
    )
    assert first_two(project) == first


def test_a_rerun_knows_what_a_flow_will_only_add_later(project):
    project.write(
        "flow.py",
        f"""
        async def branch(node, name, *, version):
            await node.add({STEP}, env={{"VERSION": str(version)}})
            await node.add("sleep 2" if name == "d" else "true")
        async def main(node, *, version=1):
            for name in "abcd":
                node.add(branch, name, name=name)
        """,
    )
    assert first_two(project) == ["a", "b"]
    assert "d" in first_two(project, "--set", "version=2")


@pytest.mark.parametrize(("jobs", "limit"), [(1, 9), (2, 1)])
def test_tasks_that_go_one_at_a_time_keep_their_order(project, jobs, limit):
    project.write(
        "flow.py",
        f"""
        async def some(node):
            for n in range(1, 5): node.add(f"echo {{n}} >> $WITNESS", time=100 * n)
        async def main(node): node.add(some, limit={limit})
        """,
    )
    project.run("-j", jobs)
    assert project.witnessed() == list("1234")
