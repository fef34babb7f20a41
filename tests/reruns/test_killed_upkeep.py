"""`clean` and `scan` are killed at each of their writes in turn."""

import itertools
import shutil

import pytest
from reruns.studies import INVERSION, finished
from reruns.test_killed import is_killed

import sennit

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def copies_after_kills(project, top, command):
    for fatal in itertools.count():
        shutil.copytree(project.dir, copy := top / str(fatal))
        was_killed = is_killed(command, copy, fatal)
        yield copy
        if not was_killed:
            return


def test_a_clean_that_is_killed_costs_no_rerun_and_the_next_finishes_it(project, tmp_path):
    finished(project, INVERSION, "--set", "count=2")
    left = set()
    for copy in copies_after_kills(project, tmp_path, lambda it: sennit.attach(it).clean()):
        assert sennit.plan(copy / "flow.py", dir=copy) == []
        left.add(len(sennit.attach(copy).clean().files))
        assert sennit.attach(copy).clean().files == []
    assert min(left) == 0 < max(left)


def test_a_scan_that_is_killed_fails_all_of_its_tasks_or_none(project, tmp_path):
    finished(project, "async def main(node): [node.add('echo crash', name=it) for it in 'abc']")
    project.write("sennit.toml", '[[scan]]\npattern = "crash"\nverdict = "fail"')
    copies = copies_after_kills(project, tmp_path, lambda it: sennit.attach(it).scan())
    assert {len(sennit.attach(it).tasks(state="failed")) for it in copies} == {0, 3}
