import gzip
import json
import runpy
import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY

SCRIPT = REPOSITORY / "benchmarks/replay_wfformat.py"
BENCHMARK = runpy.run_path(SCRIPT)
Task = BENCHMARK["Task"]
TASKS = {"a": Task(1, []), "b": Task(1, []), "c": Task(1, []), "d": Task(3, ["c"])}


def test_the_ideal_schedule_takes_tasks_in_order_unless_they_have_priorities():
    ideal = BENCHMARK["ideal"]
    assert [ideal(TASKS, slots) for slots in (1, 2, 3)] == [6, 5, 4]
    assert ideal(BENCHMARK["by_critical_path"](TASKS), 2) == 4


def test_a_broken_dependency_a_repeated_task_and_an_overfull_machine_are_noticed():
    def violations(slots, *spans):
        return list(BENCHMARK["violations"](TASKS, slots, [("a", 0, 1), ("b", 0, 1), *spans]))

    assert violations(2, ("c", 1, 2), ("d", 2, 5)) == []
    assert violations(2, ("c", 1, 2), ("d", 1, 4)) == ["d started before c ended"]
    assert violations(1, ("c", 1, 2), ("d", 2, 5)) == ["2 tasks ran at once on 1 slots"]
    assert violations(2, ("c", 1, 2), ("c", 2, 3)) == ["not every task ran exactly once"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_record_is_replayed_through_the_command_line(project):
    tasks = [
        {"id": name, "parents": task.parents, "runtimeInSeconds": task.seconds}
        for name, task in reversed(TASKS.items())
    ]
    record = {"workflow": {"specification": {"tasks": tasks}, "execution": {"tasks": tasks}}}
    (project / "four.json.gz").write_bytes(gzip.compress(json.dumps(record).encode()))
    command = [sys.executable, SCRIPT, project.dir, "--slots", "2", "--seconds", "0.1"]
    row = subprocess.check_output(command, env=project.env, text=True).splitlines()[-1]
    assert row.startswith("| four | 4 |")
