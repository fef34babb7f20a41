"""Docker and Podman are stand-ins that note their arguments, as their manuals give them, and run
the command here. `tests/real/test_containers.py` has Apptainer itself."""

import os

import pytest
from cards import install
from support import eventually

RUNTIME = """#!/bin/bash
printf '%s\\n' "$*" | tr '\\n' ' ' >> "$0.calls"; echo >> "$0.calls"
[ $1 = run ] || exit 0
while [ "$1" != -- ]; do shift; done; shift 2; exec "$@"
"""


def run(project, runtime, options, command="true"):
    install(project, {}, {})
    project.write(f"bin/{runtime}", RUNTIME)
    add = f"node.add({command!r}, name='t', container='{runtime}://image:1', {options})"
    project.write("flow.py", f"async def main(node): {add}")


def calls(project, runtime):
    return project.read(f"bin/{runtime}.calls").splitlines()


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        ("docker", [f"--user {os.getuid()}:{os.getgid()}", '--gpus "device=GPU-0,GPU-1"']),
        ("podman", ["--userns=keep-id", "--device=nvidia.com/gpu=GPU-1"]),
    ],
)
def test_folders_identity_and_cards_are_passed_and_values_are_not(project, runtime, expected):
    (data := project.gates / "a,b").touch()
    run(project, runtime, f"gpus=2, inputs={str(data)!r}, cwd='in', env={{'KEY': 's3cret'}}")
    project.run()
    removal, call = calls(project, runtime)
    assert removal.split() == ["rm", "--force", call.split("--name ")[1].split()[0]]
    expected += [f"--mount type=bind,src={project.dir},dst={project.dir} ", "--env KEY"]
    expected += [f'"src={data}","dst={data}",readonly', f"--workdir {project / 'in'}"]
    assert [words for words in expected if words not in call] == []
    assert "s3cret" not in call
    assert "CUDA_VISIBLE_DEVICES" not in call


def test_a_container_without_cards_gets_none_and_is_removed_with_its_task(project):
    run(project, "docker", "", "echo x >> $WITNESS; sleep 600")
    engine = project.start("run", "flow.py")
    eventually(project.witnessed)
    project.sennit("stop")
    engine.wait()
    before, call, after = calls(project, "docker")
    assert before == after
    assert "--gpus" not in call
    assert "NVIDIA_VISIBLE_DEVICES=void" in call


def test_another_image_reruns_the_task(project):
    run(project, "docker", "")
    project.run()
    project.edit("flow.py", "image:1", "image:2")
    assert "its container changed" in project.run("--dry-run").stdout


@pytest.mark.parametrize(
    ("add", "status", "message"),
    [
        ("'true', mpi=1, container='podman://a'", 1, "only in Apptainer"),
        ("'true', container='docker://--privileged'", 2, "must be"),
        ("'true', container='podman://a', env={'PATH': '/none'}", 1, "needs podman on PATH"),
        ("'true', container='absent.sif'", 1, "absent.sif"),
    ],
)
def test_what_cannot_work_says_why(project, add, status, message):
    project.write("flow.py", f"async def main(node): node.add({add})")
    assert message in project.run(expect=status).stderr
