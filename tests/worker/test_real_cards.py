"""On a real NVIDIA card that nobody else is using. Tasks call the CUDA driver itself."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from support import eventually

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.xdist_group("the card"),
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA card here"),
]

DRIVER = """
    import ctypes, os, sys, time

    def seen():
        cuda, count, uuid = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_buffer(16)
        if cuda.cuInit(0):
            return "none"
        cuda.cuDeviceGetCount(ctypes.byref(count)), cuda.cuDeviceGetUuid_v2(uuid, 0)
        return f"{count.value}:{uuid.raw.hex()}"

    def allocate(size=1 << 30):
        cuda, context, at = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
        assert not cuda.cuInit(0)
        assert not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        assert not cuda.cuCtxSetCurrent(context)
        assert not cuda.cuMemAlloc_v2(ctypes.byref(at), ctypes.c_size_t(size))

    def say(word):
        with open(os.environ["WITNESS"], "a") as witness:
            print(word, file=witness)

    def hold(name, size=1 << 30):
        allocate(size)
        say(name)
        while not any(os.path.exists(f"{os.environ['GATES']}/{it}") for it in (name, "go")):
            time.sleep(0.02)

    class OnCard:
        "As a tensor, which goes back to the card wherever it is unpickled."
        def __reduce__(self):
            return allocate, ()

    if __name__ == "__main__":
        hold(sys.argv[1]) if sys.argv[1:] else say(seen())
"""


def ask(query):
    argv = ["nvidia-smi", "--id=0", f"--query-{query}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(argv, text=True).split()


def users():
    return ask("compute-apps=pid")


@pytest.fixture(autouse=True)
def card(project):
    [uuid] = ask("gpu=uuid")
    project.env |= {"CUDA_VISIBLE_DEVICES": uuid, "SENNIT_GPU_LEDGER": str(project / "ledger")}
    project.write("driver.py", DRIVER)
    eventually(lambda: not users())
    return uuid


def flow(project, *lines, file="flow.py"):
    head = ["import sys", "from driver import *", "async def main(node):"]
    project.write(file, "\n".join([*head, *(f"    {it}" for it in lines)]))


def test_cuda_sees_exactly_the_assigned_card_and_none_without_one(project, card):
    flow(
        project,
        "await node.add([sys.executable, 'driver.py'], name='t', gpus=1)",
        "say(await node.add(seen, gpu_memory='1G'))",
        "say(await node.add(seen, gpus=0))",
        "say(await node.add(seen, gpu_memory='100T', cpu_fallback=True))",
    )
    project.run()
    assert project.witnessed() == [f"1:{card[4:].replace('-', '')}"] * 2 + ["none"] * 2
    assert project.json("show", "t")["history"][0]["gpus"] == [card]


def test_tasks_of_two_runs_have_the_card_in_turn_and_leave_it_empty(project):
    for name in "ab":
        flow(project, f"node.add(hold, {name!r}, gpus=1)", file=f"{name}.py")
    first = project.start("run", "a.py")
    eventually(project.witnessed)
    second = project.start("run", "b.py")
    eventually(lambda: "1 queued" in project.sennit("status", "--name", "b", expect=None).stdout)
    assert len(users()) == 1
    project.open_gate("a")
    eventually(lambda: project.witnessed() == ["a", "b"])
    assert len(users()) == 1
    project.open_gate("b")
    assert (first.wait(), second.wait(), users()) == (0, 0, [])


def test_tasks_share_the_card_as_far_as_its_memory_goes(project):
    size = int(int(ask("gpu=memory.total")[0]) * 0.4) << 20
    flow(project, f"for it in 'abc': node.add(hold, it, {size - 2**30}, gpu_memory={size})")
    engine = project.start("run", "flow.py", "-j", 4)
    eventually(lambda: len(users()) == len(project.witnessed()) == 2)
    assert sorted(project.witnessed()) == ["a", "b"]
    project.open_gate("a")
    eventually(lambda: "c" in project.witnessed())
    project.open_gate()
    assert engine.wait() == 0


def test_a_strangers_process_keeps_the_card_until_it_ends(project):
    command = [sys.executable, "driver.py", "stranger"]
    with subprocess.Popen(command, cwd=project.dir, env=project.env):
        try:
            eventually(project.witnessed)
            flow(
                project,
                "patient = node.add(seen, gpus=1)",
                "say(await node.add(seen, cpu_fallback=True, gpu_wait=2))",
                "say(await patient)",
            )
            engine = project.start("run", "flow.py", "-j", 4)
            eventually(lambda: len(project.witnessed()) > 1)
            assert project.witnessed() == ["stranger", "none"]
        finally:
            project.open_gate()
    assert engine.wait() == 0
    assert project.witnessed()[2].startswith("1:")


def test_a_killed_worker_leaves_nothing_on_the_card_and_its_task_runs_again(project):
    flow(project, "node.add(hold, 'a', gpus=1)")
    engine = project.start("run", "flow.py")
    eventually(project.witnessed)
    [worker] = [it for it in project.processes() if it.ppid() == engine.pid]
    os.kill(worker.pid, signal.SIGKILL)
    eventually(lambda: project.witnessed() == ["a", "a"])
    assert len(users()) == 1
    project.open_gate()
    assert engine.wait() == 0


@pytest.mark.parametrize(
    "line",
    ["await node.add(OnCard, gpus=1)", "allocate()", "await node.add(allocate)"],
    ids=["a result", "a flow", "a task that asked for no card"],
)
def test_a_run_never_waits_for_what_it_has_itself_left_on_the_card(project, line):
    flow(project, line, "say(await node.add(seen, cpus=2, cpu_fallback=True, gpu_wait=15))")
    project.run("-j", 2)
    assert project.witnessed()[0].startswith("1:")
