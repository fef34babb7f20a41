"""A real Slurm, with wrappers that take `sacct` and `sacctmgr` away."""

import subprocess

import pytest
from support import eventually

REPLIES = {
    "missing": "exit 127",
    "disabled": "echo 'Slurm accounting storage is disabled' >&2; exit 1",
    "empty": "exit 0",
}


@pytest.mark.parametrize("sacct", REPLIES)
def test_running_status_and_cancelling_all_work(project, sacct):
    project.write("sennit.toml", "[sites.slurm]\npoll = 0.3\n")
    project.write("bin/sacct", f"#!/bin/sh\n{REPLIES[sacct]}")
    project.write("bin/sacctmgr", "#!/bin/sh\necho sacctmgr >> $WITNESS; exit 1")
    project.env["PATH"] = f"{project / 'bin'}:{project.env['PATH']}"
    project.write(
        "flow.py",
        """
        async def main(node):
            await node.add("true", name="quick")
            node.add("echo held >> $WITNESS; sleep 600", name="held")
        """,
    )
    engine = project.start("run", "flow.py", "--site", "slurm")
    eventually(project.witnessed)
    eventually(lambda: project.states() == {"quick": "done", "held": "running"})
    assert project.json("status")["state"] == "running"
    job = project.json("show", "held")["job_id"]
    project.sennit("stop")
    assert engine.wait() == 130
    assert project.states() == {"quick": "done", "held": "stopped"}
    assert subprocess.getoutput(f"squeue -h -t R,PD -o %T -j {job}") == ""
    assert project.witnessed() == ["held"]
