"""Python tasks, whatever they return, raise or do to their process."""

import pickle
import subprocess
import sys

import pytest

import sennit
from sennit.worker.functions import Functions, Library


def test_classes_of_the_script_and_its_neighbours_work_from_any_directory(project):
    project.write("code/shapes.py", "class Square:\n    side = 2")
    script = project.write(
        "code/study.py",
        """
        import dataclasses, os, sennit, shapes

        with open(os.environ["WITNESS"], "a") as witness:
            print("loaded", file=witness)

        @dataclasses.dataclass
        class Fit:
            shape: shapes.Square

        def make():
            return Fit(shapes.Square())

        def area(fit):
            assert isinstance(fit, Fit)
            return fit.shape.side**2

        async def main(node):
            made = node.add(make, cwd="deep/down")
            assert type(await made) is Fit
            return await node.add(area, made)

        print(sennit.run(main, dir="out"))
        """,
    )
    for _ in range(2):
        output = subprocess.check_output([sys.executable, script], cwd=project.dir, env=project.env)
        assert output == b"4\n"
        assert project.ran() == ["loaded"]


def test_a_task_that_cannot_report_fails_readably_and_alone(project):
    project.write(
        "flow.py",
        """
        import ctypes, os, resource, sys, threading

        class Odd(Exception):
            def __init__(self, a, b):
                super().__init__(f"odd {a} {b}")

        def unpicklable_result(): return threading.Lock()
        def unloadable_result(): return Odd(1, 2)
        def large_unloadable_result(): return [Odd(1, 2), bytes(500_000)]
        def unpicklable_error(): raise ValueError("held", threading.Lock())
        def unloadable_error(): raise Odd(1, 2)
        def hard_exit(): os._exit(0)
        def soft_exit(): sys.exit(3)
        def interrupt(): raise KeyboardInterrupt
        def killed(): os.kill(os.getpid(), 9)
        def closer(): os.closerange(0, 256)
        def crash():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        def fine(number): return number

        async def main(node):
            children = {}
            for task in (unpicklable_result, unloadable_result, large_unloadable_result,
                         unpicklable_error, unloadable_error, hard_exit, soft_exit, interrupt,
                         killed, closer, crash):
                children[task.__name__] = node.add(task, name=task.__name__)
                for number in range(20):
                    node.add(fine, number)
            for name, child in children.items():
                try:
                    await child
                except Exception as error:
                    print(name, "->", str(error).replace("\\n", " "))
        """,
    )
    said = dict(line.split(" -> ") for line in project.run().stdout.splitlines() if "->" in line)
    expected = {
        "unpicklable_result": "its result, a lock, cannot be recorded",
        "unloadable_result": "its result, a Odd, cannot be recorded",
        "large_unloadable_result": "missing 1 required positional argument",
        "unpicklable_error": "ValueError: ('held'",
        "unloadable_error": "odd 1 2",
        "hard_exit": "exited with status 0 before it returned",
        "soft_exit": "SystemExit: 3",
        "interrupt": "KeyboardInterrupt",
        "killed": "killed by signal 9",
        "closer": "before it returned",
        "crash": "killed by signal 11",
    }
    for name, words in expected.items():
        assert words in said[name]
    assert " in crash" in project.sennit("logs", "crash", "--stderr").stdout
    assert "sennit/worker" not in said["crash"]
    others = [task for task in project.json("tasks") if task["path"] not in expected]
    assert [(it["state"], it["attempts"]) for it in others] == [("done", 1)] * 220


def test_what_quick_tasks_print_reaches_each_ones_own_log(project):
    project.write(
        "flow.py",
        """
        import ctypes

        def speak(number):
            if number % 100 == 50:
                print(number, end="")
            if number % 100 == 70:
                ctypes.CDLL(None).printf(b"%d", number)

        async def main(node):
            for number in range(600):
                node.add(speak, number, name=str(number))
        """,
    )
    project.env.pop("PYTHONUNBUFFERED", None)
    project.run()
    run = sennit.attach(project.dir)
    for number in (49, 50, 51, 70, 71, 349, 350, 351, 369, 370, 371, 550, 570):
        assert run.logs(str(number)) == (str(number) if number % 100 in (50, 70) else "")


def test_one_tasks_changes_to_its_process_do_not_reach_the_next(project):
    project.write(
        "flow.py",
        """
        import os, sys

        def spoil():
            os.environ["LEFT"] = "over"
            os.chdir("/")
            sys.stdout.close()

        def check():
            assert "LEFT" not in os.environ and os.path.exists("flow.py")
            print("heard")

        async def main(node):
            await node.add(spoil)
            await node.add(check, name="check")
        """,
    )
    project.run("-j", 1)
    assert project.sennit("logs", "check").stdout == "heard\n"


def test_a_task_may_start_processes_of_its_own(project):
    project.write(
        "flow.py",
        """
        import multiprocessing, os, sys

        def square(number):
            return number**2

        def pooled(method):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.map(square, [2, 3]) == [4, 9]

        def forked():
            if not (pid := os.fork()):
                sys.exit(3)
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 3

        async def main(node):
            for method in ("fork", "spawn"):
                await node.add(pooled, method)
            await node.add(forked)
        """,
    )
    project.run()


def test_code_from_another_python_version_is_refused_naming_both(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    library = pickle.dumps(Library("3.99", "/", [], {}, {}, {}))
    with pytest.raises(RuntimeError, match=r"3\.99.*Python {}\.{}".format(*sys.version_info)):
        Functions(str(tmp_path)).load(pickle.dumps((library, b"")))


def test_a_large_argument_is_shipped_once_and_each_task_gets_it_as_it_was(project):
    project.write(
        "flow.py",
        """
        import functools, pathlib, numpy

        def pick(name, table): table[1] += 1; return int(table[0] + table[1])
        async def main(node):
            table, nodes = numpy.zeros(2**17), []
            for n in range(20):
                table[0] = n // 10
                nodes.append(node.add(pick, "x" * n, table))
            assert [await it for it in nodes] == [1] * 10 + [2] * 10
            shipped = pathlib.Path(".sennit/flow/shipped").rglob("*")
            assert 2 < sum(it.stat().st_size for it in shipped) / table.nbytes < 2.5

            bound = functools.partial(sum, numbers := [1])
            before = node.add(bound)
            numbers.append(2)
            assert [await before, await node.add(bound)] == [1, 3]
        """,
    )
    project.run()
