"""One owner for each run. Another host is played by a process that gives another host name."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import psutil
import pytest
from support import eventually

import sennit
from sennit.model.errors import RunBusy
from sennit.sites import local
from sennit.store import lease
from sennit.system import files, processes

GATED = """
    async def main(node):
        await node.add("echo a >> $WITNESS; until [ -e $GATES/go ]; do sleep 0.02; done")
        await node.add("echo b >> $WITNESS")
"""
ELSEWHERE = """
from sennit.system import processes
processes.host = lambda: "elsewhere"
from sennit.cli.main import main
main()
"""


def start_elsewhere(project):
    project.write("flow.py", GATED)
    command = [sys.executable, "-c", ELSEWHERE, "run", "flow.py"]
    engine = subprocess.Popen(
        command, cwd=project.dir, env=project.env, stderr=subprocess.PIPE, text=True
    )
    eventually(project.ran)
    return engine


@pytest.fixture
def run_here(project, monkeypatch):
    for name in ("WITNESS", "GATES", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, project.env[name])
    return lambda: sennit.run(project / "flow.py", dir=project.dir)


def test_of_engines_that_start_together_one_proceeds_and_the_others_name_it(project):
    project.write("flow.py", GATED)
    engines = [project.start("run", "flow.py") for _ in range(4)]
    eventually(lambda: sum(it.poll() is None for it in engines) == 1)
    (owner,) = [it for it in engines if it.poll() is None]
    project.open_gate()
    assert owner.wait() == 0
    for engine in set(engines) - {owner}:
        assert engine.returncode == 2
        assert f"process {owner.pid} on {os.uname().nodename}" in engine.stderr.read()
    assert project.ran() == ["a", "b"]


def test_a_lease_never_has_two_holders(tmp_path):
    holders, most = [], []

    def contend():
        for _ in range(100):
            try:
                held = lease.Lease(str(tmp_path), print)
            except RunBusy:
                continue
            holders.append(held)
            held.beat()
            most.append(len(holders) if held.is_held() else "deposed")
            holders.remove(held)
            held.release()

    threads = [threading.Thread(target=contend) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(most) == {1}


def test_a_dead_owners_process_id_may_now_belong_to_something_else(tmp_path):
    lease.Lease(str(tmp_path), print)
    with pytest.raises(RunBusy):
        lease.Lease(str(tmp_path), print)
    number, owner = lease.latest(str(tmp_path))
    owner.process.born -= 60
    (tmp_path / f"owners/{number}/owner.json").write_bytes(msgspec.json.encode(owner))
    assert lease.Lease(str(tmp_path), print).is_held()


def test_an_owners_record_that_a_power_cut_emptied_holds_nobody_up(tmp_path):
    lease.Lease(str(tmp_path), print)
    (tmp_path / "owners/1/owner.json").write_bytes(b"")
    assert lease.Lease(str(tmp_path), print).is_held()


def test_a_process_that_lives_on_can_let_go_of_a_run_on_a_full_disk(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    held = lease.Lease(str(tmp_path), print)
    with monkeypatch.context() as patch:
        patch.setattr(files, "replace", full)
        held.release()
    assert lease.Lease(str(tmp_path), print).is_held()


def test_waiting_for_a_silent_host_is_explained(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(processes, "host", lambda: "elsewhere")
        gone = lease.Lease(str(tmp_path), print)
    notices = []

    def notify(text):
        notices.append(text)
        monkeypatch.setattr(lease, "EXPIRY", 0)

    monkeypatch.setattr(lease, "BEAT", 0.01)
    assert lease.Lease(str(tmp_path), notify).is_held()
    assert "on elsewhere, shows no sign of life" in notices[0]
    assert not gone.is_held()


def test_a_living_owner_on_another_host_is_named(project):
    with start_elsewhere(project) as engine:
        assert f"process {engine.pid} on elsewhere" in project.run(expect=2).stderr
        project.open_gate()
        engine.communicate()
    assert engine.returncode == 0


def test_the_claim_and_the_tasks_of_a_host_that_is_gone_expire(project, run_here, monkeypatch):
    with start_elsewhere(project) as engine:
        engine.kill()
        while living := project.processes():
            for process in living:
                with contextlib.suppress(psutil.Error):
                    process.kill()
    project.open_gate()
    monkeypatch.setattr(lease, "EXPIRY", 0.1)
    monkeypatch.setattr(local, "SILENCE", 0.1)
    run_here()
    assert project.ran() == ["a", "b"]


def test_a_paused_owner_loses_its_run_and_does_nothing_on_waking(project, run_here, monkeypatch):
    def state():
        found = (project / ".sennit").rglob("*")
        return {it: it.read_bytes() for it in found if it.is_file() and it.suffix != ".spool"}

    def let_it_end_once_its_worker_has_changed_sides():
        (spool,) = project.dir.glob(".sennit/flow/workers/*.spool")
        try:
            eventually(lambda: "closed" in spool.read_text())
        finally:
            project.open_gate()

    engine = start_elsewhere(project)
    engine.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(lease, "EXPIRY", 0.1)
    with ThreadPoolExecutor() as pool:
        watching = pool.submit(let_it_end_once_its_worker_has_changed_sides)
        run_here()
        watching.result()
    assert project.ran() == ["b"]

    before = state()
    engine.send_signal(signal.SIGCONT)
    assert f"taken over by process {os.getpid()}" in engine.communicate()[1]
    assert engine.returncode == 1
    assert state() == before
    assert project.ran() == []
    assert project.json("status")["state"] == "done"


def test_a_live_run_relies_on_no_file_lock_and_no_shared_memory(project):
    """Only Linux lists locks. Elsewhere the rest of the test still holds."""
    project.write("flow.py", GATED)
    engine = project.start("run", "flow.py")
    eventually(project.ran)
    assert not list(project.dir.rglob("*-shm"))
    if sys.platform == "linux":
        with open("/proc/locks") as locks:
            holders = {word for line in locks for word in line.split()[4:6]}
        assert not holders & {str(it.pid) for it in project.processes()}
    project.open_gate()
    assert engine.wait() == 0
