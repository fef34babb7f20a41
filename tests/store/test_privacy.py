"""What others may do with a run's state. `tests/real/test_accounts.py` has a second account."""

import pytest

import sennit
from sennit.engine import keeping

FLOW = """
    async def main(node):
        await node.add(bytes, 500_000, name="large")
        await node.add("echo ran >> $WITNESS; seq 100000", name="loud")
"""


@pytest.mark.parametrize("umask", [0o000, 0o002])
def test_nobody_else_may_write_in_the_state_whatever_the_umask(project, umask):
    project.write("flow.py", FLOW)
    project.run("--dir", "new/run", umask=umask)
    project.sennit("fork", "other/copy", "--dir", "new/run", "--at", "loud", umask=umask)
    project.run("--dir", "other/copy", umask=umask)
    assert project.ran() == ["ran", "ran"]
    made = [it for it in project.dir.rglob("*") if it.name != "flow.py"]
    assert [it for it in made if it.stat().st_mode & 0o022] == []


@pytest.mark.parametrize("folder", [".", ".sennit", ".sennit/flow"])
def test_state_that_anyone_may_write_to_is_read_but_not_acted_on(project, folder):
    project.write("flow.py", FLOW)
    project.run()
    (project / folder).chmod(0o777)
    assert project.states() == {"large": "done", "loud": "done"}
    for command in ("run flow.py", "run flow.py -n", "fork copy --at loud", "rewind loud"):
        said = project.sennit(*command.split(), expect=2).stderr
        assert f"Anyone may write to {project / folder}," in said
    (project / folder).chmod(0o775)
    project.run()
    assert project.ran() == ["ran"]


@pytest.mark.parametrize(("mode", "is_kept"), [(0o644, True), (0o600, False)])
def test_a_private_workflow_is_not_copied_into_a_journal_that_others_can_read(
    project, mode, is_kept
):
    flow = "async def main(node): node.add('true', env={'TOKEN': 'hunter2'})"
    project.write("flow.py", flow).chmod(mode)
    project.run("--paused", "--detach", umask=0o022)
    project.sennit("stop")
    run = sennit.attach(project.dir)
    assert ("hunter2" in str(keeping.texts(run.layout, run.history()))) == is_kept
