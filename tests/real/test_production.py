"""Bad nodes and preferred nodes on real schedulers. A node is bad because tasks fail on it."""

import contextlib
import json

import pytest
from support import eventually

from sennit.sites import schedulers
from sennit.sites.schedulers.base import Rejected, Request
from sennit.sites.schedulers.calling import Caller
from sennit.sites.submitting import new_token

SITES = """
    [sites.jobs]
    scheduler = "slurm"
    # setup

    [sites.pilots]
    scheduler = "slurm"
    pilot = { nodes = 4, cpus = 1, time = "10m" }
"""


@pytest.mark.whole_cluster
@pytest.mark.parametrize(
    ("site", "fault"), [("jobs", "task"), ("jobs", "setup"), ("pilots", "task")]
)
def test_one_bad_node_in_four_fails_no_task_and_costs_few_attempts(project, site, fault):
    bad = "[ $SLURMD_NODENAME != n1 ]"
    project.write("sennit.toml", SITES.replace("# setup", f'setup = "{bad}"' * (fault == "setup")))
    command = f"{bad} && sleep 0.5" if fault == "task" else "sleep 0.5"
    project.write(
        "flow.json",
        json.dumps({"tasks": [{"name": f"t{it}", "command": command} for it in range(60)]}),
    )
    errors = project.sennit("run", "flow.json", "--site", site).stderr
    tasks = project.json("tasks")
    assert {it["state"] for it in tasks} == {"done"}
    assert f"n1 of {site} is set aside" in errors
    assert " failed:" not in errors
    lost = sum(it["attempts"] - 1 for it in tasks)
    print(f"{site}, {fault}: {lost} attempts were lost")
    assert 3 <= lost <= 20


def test_one_buggy_task_condemns_no_node(project):
    tasks = [{"name": f"t{it}", "command": f"[ {it} != 2 ]", "retries": 3} for it in range(12)]
    project.write("flow.json", json.dumps({"tasks": tasks}))
    assert "set aside" not in project.sennit("run", "flow.json", "--site", "slurm", expect=1).stderr
    assert [(it["path"], it["attempts"]) for it in project.json("tasks", "--state", "failed")] == [
        ("t2", 4)
    ]


@pytest.mark.whole_cluster
def test_jobs_go_to_the_nodes_that_hold_their_files(project):
    project.write("files.list", "file://n3/a\nfile://n2/b\nfile://n3/c\nfile://retired/d")
    project.write(
        "job.xml",
        """
        <job maxFilesPerProcess="5">
          <command>echo $SLURMD_NODENAME `cat $FILELIST` > $JOBINDEX.txt</command>
          <input URL="filelist:files.list"/>
          <output fromScratch="*.txt" toURL="file:./out/"/>
          <ResourceUsage><Times><MaxWallTime>0.1</MaxWallTime></Times></ResourceUsage>
        </job>
        """,
    )
    project.sennit("run", "job.xml", "--site", "slurm")
    assert [project.read(f"out/{it}.txt") for it in range(2)] == ["n3 /a /c\n", "n2 /b\n"]
    assert project.read("out/2.txt").endswith(" /d\n")


@pytest.mark.parametrize("name", ["sge", "htcondor"])
def test_other_schedulers_take_nodes_to_prefer_and_to_avoid(project, name):
    project.write(
        "flow.py", "async def main(node): node.add('true', name='a', prefer_host='localhost')"
    )
    project.run("--site", name)
    (task,) = project.json("tasks")
    scheduler, call = schedulers.load(name), Caller(60, str(project.dir))

    def start(token, avoid):
        project.write(f"{token}.sh", f"#!/bin/bash\ntouch {project / token}")
        return scheduler.submit(Request(token, f"{token}.sh", avoid=avoid), call)

    first, second = new_token(), new_token()
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(Rejected):
            stack.callback(scheduler.cancel, start(first, ["elsewhere", task["host"]]), call)
        start(second, ["elsewhere"])
        eventually((project / second).exists)
        assert not (project / first).exists()


def test_a_production_on_a_host_is_scanned_and_verified_from_the_client(laptop):
    laptop.write(
        "flow.py",
        "async def main(node): node.add('echo crash; echo 1 > a', name='a', outputs='a')",
    )
    laptop.run()
    laptop.sennit("clean")
    assert "1 of 1 output" in laptop.sennit("verify").stdout
    assert laptop.json("catalog")[0]["size"] == 2
    laptop.write("sennit.toml", '[[scan]]\npattern = "crash"')
    assert "sennit retry --cause scan" in laptop.sennit("scan", expect=1).stdout
    laptop.edit("flow.py", "crash", "fine")
    laptop.sennit("retry", "a")
    assert laptop.states() == {"a": "done"}
