"""File systems that lock nothing, list in any order or have quotas. Patched calls play them."""

import errno
import fcntl
import os

import pytest

import sennit
from sennit.model.errors import StorageError

FLOW = """
    async def main(node):
        files = await node.glob("data/*")
        node.add("echo folder >> $WITNESS", inputs="data")
        for file in files:
            node.add("echo each >> $WITNESS", inputs=file)
        node.add(f"echo all >> $WITNESS; cat {' '.join(files)}", inputs=files)
"""
ALL = ["all", "each", "each", "each", "folder"]


@pytest.fixture
def run(project, monkeypatch):
    for name in ("WITNESS", "GATES", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, project.env[name])
    for name in "abc":
        project.write(f"data/{name}", name)
    file = project.write("flow.py", FLOW)
    return lambda: sennit.run(file, dir=project.dir)


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_folder_that_lists_its_files_in_another_order_reruns_nothing(project, run, monkeypatch):
    class Backwards(list):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    def backwards(folder):
        asked.append(str(folder))
        return Backwards(reversed(list(scandir(folder))))

    run()
    assert project.ran() == ALL
    asked, scandir = [], os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", backwards)
        run()
    assert sum(it.rstrip("/").endswith("data") for it in asked) >= 2
    assert project.ran() == []


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_run_is_owned_and_resumed_although_locking_fails(project, run, monkeypatch, number):
    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, failing(number))
    run()
    run()
    assert project.ran() == ALL


def test_a_quota_stops_the_run_which_resumes_once_there_is_room(project, run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing(errno.EDQUOT))  # which is where NFS reports it
        with pytest.raises(StorageError, match=os.strerror(errno.EDQUOT)):
            run()
    run()
    assert project.ran() == ALL
