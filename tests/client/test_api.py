"""`sennit.run`, `start` and `attach`, from a script, a prompt and a notebook."""

import asyncio
import subprocess
import sys
import textwrap

import pytest
from support import eventually

import sennit

DEFINITIONS = """\
import dataclasses, os, sennit

@dataclasses.dataclass
class Square:
    area: int

def square(side):
    with open(os.environ["WITNESS"], "a") as witness:
        print(side, file=witness)
    return Square(side * side)

async def main(node, *, side: int = 2):
    return await node.add(square, side, name="square")

"""
CALLS = """\
assert sennit.run(main, dir="here", params={"side": 3}) == Square(9)
assert sennit.start(main, dir="away", params={"side": 4}).wait().state == "done"
assert sennit.attach("away").tasks()[0].path == "square"
print("area", sennit.run(main, dir="away").area)
"""


@pytest.mark.parametrize("arguments", [["script.py"], ["-i"]], ids=["script", "prompt"])
def test_run_and_start_share_their_work(project, arguments):
    guarded = f'if __name__ == "__main__":\n{textwrap.indent(CALLS, "    ")}\n'
    source = project.write("script.py", DEFINITIONS + guarded).read_text()
    options = {"cwd": project.dir, "env": project.env, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, *arguments], input=source, **options)
    assert done.stdout == "area 16\n", done.stderr
    assert project.ran() == ["3", "4"]


def test_a_notebook_runs_flows_and_an_edited_cell_reruns_its_task(project, tmp_path, monkeypatch):
    import nbclient
    import nbformat
    from jupyter_client import KernelManager

    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    again = 'print("area", sennit.run(main, dir="here").area)'
    edited = DEFINITIONS.replace("side * side", "side * side + 1")
    cells = [DEFINITIONS, CALLS, "# run again\n" + DEFINITIONS + again, edited + again]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    manager = KernelManager(kernel_name="python3", ip="127.0.0.1")
    env = {**project.env, "IPYTHONDIR": str(tmp_path / "jupyter")}
    client = nbclient.NotebookClient(notebook, km=manager, startup_timeout=100)
    client.execute(cwd=str(project.dir), env=env, cleanup_kc=True)
    printed = ["".join(it.text for it in cell.outputs) for cell in notebook.cells]
    assert printed == ["", "area 16\n", "area 9\n", "area 10\n"]
    assert project.witnessed() == ["3", "4", "3"]


@pytest.fixture
def gated(project, monkeypatch):
    for name in ("WITNESS", "GATES", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, project.env[name])
    return project.write(
        "flow.py",
        """
        async def main(node):
            node.add("echo oops >&2; exit 2", name="bad")
            await node.add("echo hello; until [ -e $GATES/go ]; do sleep 0.02; done", name="slow")
        """,
    )


def test_a_started_run_can_be_found_read_and_stopped(project, gated):
    sennit.start(gated, dir=project / "out", jobs=2)
    run = sennit.attach(project / "out")
    eventually(lambda: run.logs("slow") == "hello\n" and run.tasks(state="failed"))
    assert (run.status()["state"], run.status().counts["running"]) == ("running", 1)
    assert [it["path"] for it in run.tasks(state="failed")] == ["bad"]
    assert run.logs("bad", stderr=True) == "oops\n"
    with pytest.raises(TimeoutError):
        run.wait(timeout=0)
    with pytest.raises(sennit.RunBusy):
        sennit.run(gated, dir=project / "out")
    with pytest.raises(sennit.UsageError, match="Did you mean 'failed'"):
        run.tasks(state="fail")
    assert run.stop().state == run.wait().state == "stopped"


def test_run_raises_the_failure_with_its_log_even_inside_an_event_loop(project, gated):
    async def caller():
        sennit.run(gated, dir=project.dir)

    project.open_gate()
    with pytest.raises(sennit.TaskFailed, match="bad failed") as raised:
        asyncio.run(caller())
    assert "oops" in raised.value.__notes__[0]


async def nothing(node, *, size: int = 1):
    pass


@pytest.mark.parametrize(
    ("workflow", "options", "message"),
    [
        (nothing, {"param": {}}, "Did you mean 'params'"),
        (nothing, {"size": 1}, "go in params="),
        (nothing, {"params": [1]}, "params takes a dict"),
        (nothing, {"params": {"size": "many"}}, "size must be of type int"),
        (nothing, {"params": {"size": lambda: 1}}, "cannot be pickled"),
        (nothing, {"jobs": "2"}, "must be 1 or more"),
        (print, {}, "must be a flow"),
        (None, {}, "A workflow is a flow or a file"),
    ],
)
def test_a_mistaken_call_is_explained_and_leaves_nothing(tmp_path, workflow, options, message):
    with pytest.raises(sennit.UsageError, match=message):
        sennit.run(workflow, dir=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["resume", "retry"])
def test_the_guard_can_be_answered_as_its_message_says(project, command):
    flow = "async def main(node): node.add('echo {} >> $WITNESS', name='good'); node.add('false')"
    project.write("sennit.toml", "ask_above = 0")
    project.write("flow.py", flow.format("old"))
    project.run(expect=1)
    project.write("flow.py", flow.format("newer"))
    assert "--keep" in project.sennit(command, expect=2).stderr
    project.sennit(command, "--keep", expect=1)
    assert project.witnessed() == ["old"]
