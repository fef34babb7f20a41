"""Workflows that use what recent versions of Python have added or changed."""


def test_what_is_imported_lazily_reaches_the_task_and_an_edit_to_it_reruns(project):
    project.write("physics.py", "def force(): return 1\ndef mass(): return 10\n")
    project.write(
        "flow.py",
        """
        lazy import physics
        lazy import not_installed
        lazy from physics import mass

        def total(): return physics.force() + mass()

        async def main(node): print(await node.add(total))
        """,
    )
    assert project.run().stdout == "11\n"
    project.edit("physics.py", "return 1\n", "return 2\n")
    assert project.run().stdout == "12\n"
    project.edit("physics.py", "return 10", "return 20")
    assert project.run().stdout == "22\n"
    project.edit("flow.py", "+ mass()", "+ not_installed.mass()")
    assert "uses not_installed, which cannot be imported" in project.run(expect=2).stderr


def test_annotations_may_name_what_only_a_type_checker_imports(project):
    project.write(
        "flow.py",
        """
        import dataclasses

        @dataclasses.dataclass
        class Fit:
            slope: Unknown

        class Model:
            data: Unknown
            def fit(self, x: Unknown) -> Fit: return Fit(x)

        def fit(x: Unknown) -> Fit: return Model().fit(x)

        async def main(node: Node, *, x: int = 1, other: Unknown = 2) -> Unknown:
            print(await node.add(fit, x + other))
        """,
    )
    assert project.run("--set", "x=3").stdout == "Fit(slope=5)\n"
    assert "must be of type int" in project.run("--set", "x=a", expect=2).stderr


def test_a_pool_in_a_task_runs_the_code_that_the_run_started_with(project):
    project.write(
        "flow.py",
        """
        import multiprocessing, pathlib
        from concurrent.futures import ProcessPoolExecutor

        def double(x): return 2 * x

        def spread():
            file = pathlib.Path("flow.py")
            file.write_text(file.read_text().replace("2 " + "* x", "0"))
            with multiprocessing.Pool(1) as pool, ProcessPoolExecutor(1) as other:
                return [*pool.map(double, [1]), *other.map(double, [2])]

        def choose():
            multiprocessing.set_start_method("spawn")

        async def main(node):
            print(await node.add(spread))
            node.add(choose, env={"IN": "another process"})
        """,
    )
    assert project.run().stdout == "[2, 4]\n"


def test_frozen_dicts_hold_nodes_and_eager_tasks_add_them(project):
    project.write(
        "flow.py",
        """
        import asyncio

        def one(): return 1
        def take(given): return given["a"] + 1
        async def part(node, given): return await node.add(take, given)

        async def main(node):
            given = frozendict(a=node.add(one))
            async def both(): return await node.add(take, given), await node.add(part, given)
            print(await asyncio.create_task(both(), eager_start=True))
        """,
    )
    assert project.run().stdout == "(2, 2)\n"
