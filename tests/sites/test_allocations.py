"""Running inside an allocation of PBS, Torque, LSF or Grid Engine. Their variables are written by
hand, and their programs for reaching a node are stand-ins that run here, with no environment."""

import pytest
from support import eventually

from sennit.system.allocation import expand_hosts

REMOTE = {
    "pbsdsh": '[ "$1 $2 $3" = "-n 2 --" ] || exit 9; shift 3; exec env -i "$@"',
    "blaunch": '[ "$1 $2" = "-z two" ] || exit 9; exec env -i /bin/sh -c "$3"',
    "qrsh": '[ "$1 $3" = "-inherit two" ] || exit 9; exec env -i /bin/sh -c "$4"',
}


@pytest.mark.parametrize(
    ("variables", "hosts"),
    [
        ({"PBS_JOBID": "7.head", "PBS_NODEFILE": "hosts"}, "one\none\ntwo\n"),
        ({"LSB_JOBID": "7", "LSB_MCPU_HOSTS": "one 2 two 1 "}, ""),
        (
            {"JOB_ID": "7", "SGE_JOB_SPOOL_DIR": "/", "PE_HOSTFILE": "hosts"},
            "one 1 a.q@one UNDEFINED\none 1 b.q@one UNDEFINED\ntwo 1 a.q@two UNDEFINED\n",
        ),
    ],
)
def test_all_the_nodes_are_used(project, variables, hosts):
    project.dir = project.dir / "a b"
    project.write("hosts", hosts)
    for name, body in REMOTE.items():
        project.write(f"bin/{name}", f"#!/bin/sh\n{body}\n")
    project.env |= {
        name: it.replace("hosts", str(project / "hosts")) for name, it in variables.items()
    }
    project.env["PATH"] = f"{project / 'bin'}:{project.env['PATH']}"
    project.write(
        "jobs.txt", "echo x >> $WITNESS; until [ -e $GATES/go ]; do sleep 0.1; done\n" * 3
    )
    engine = project.start("run", "jobs.txt")
    eventually(lambda: len(project.witnessed()) == 3)
    project.open_gate()
    assert engine.wait() == 0
    where = sorted((task["job_id"], task["host"]) for task in project.json("tasks"))
    assert where == [("7", "one"), ("7", "one"), ("7", "two")]
    eventually(lambda: not project.processes())


def test_slurms_lists_of_hosts():
    expected = "gpu7 r1n09 r1n10 r1n12 r2n09 r2n10 r2n12 a-1.x".split()
    assert expand_hosts("gpu7,r[1-2]n[09-10,12],a-[1].x") == expected
