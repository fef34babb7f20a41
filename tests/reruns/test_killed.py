"""Commands that change a run are killed at each of their writes in turn."""

import itertools
import os
import shutil
import signal
import sys

import pytest
from reruns.studies import INVERSION, finished

import sennit
from sennit.store.journal import Journal

WRITES = {"os.rename", "os.remove", "os.symlink", "shutil.copystat"}
COMMANDS = {
    "rewind": lambda top: sennit.attach(top / "old").rewind("it1", {"step": 2}),
    "mark": lambda top: sennit.attach(top / "old").mark("it*/look", "pending"),
    "fork": lambda top: sennit.attach(top / "old").fork(top / "new", "it1", {"step": 2}),
    "merge": lambda top: sennit.attach(top / "new", create=True).merge(top / "old"),
}


def is_killed(command, top, fatal):
    """Runs it in a copy of this process, which dies just before that write."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    writes, commit = itertools.count(), Journal.commit

    def count(event, _=None):
        if event in WRITES and next(writes) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        Journal.commit = lambda *arguments: (count("os.rename"), commit(*arguments))
        sys.addaudithook(count)
        command(top)
        os._exit(0)
    finally:
        os._exit(1)


def seen(project, top):
    """What would run in each directory, and its files once a command has owned it again."""
    found = []
    for folder in (top / "old", top / "new"):
        planned = [it.path for it in sennit.plan(project / "flow.py", dir=folder)]
        if folder.exists():
            sennit.attach(folder, create=True).clean()
        found.append((planned, {it.name: it.read_text() for it in folder.glob("*.txt")}))
    return found


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_that_is_killed_takes_effect_wholly_or_not_at_all(project, tmp_path, name):
    finished(project, INVERSION, "--set", "count=2")
    outcomes = []
    for fatal in itertools.count():
        top = tmp_path / str(fatal)
        shutil.copytree(project.dir, top / "old")
        was_killed = is_killed(COMMANDS[name], top, fatal)
        outcomes.append(seen(project, top))
        if not was_killed:
            break
    before, after = outcomes[0], outcomes[-1]
    assert before != after
    assert [fatal for fatal, it in enumerate(outcomes) if it not in (before, after)] == []


def test_a_fork_that_was_killed_can_be_made_again_and_leaves_no_draft(project, tmp_path):
    finished(project, INVERSION)
    top = tmp_path / "top"
    shutil.copytree(project.dir, top / "old")
    assert is_killed(COMMANDS["fork"], top, 3)
    assert len(os.listdir(top)) == 2
    COMMANDS["fork"](top)
    assert sorted(os.listdir(top)) == ["new", "old"]
