"""Real Apptainer, with a BusyBox image."""

import os

import pytest
from cards import install
from support import eventually

IMAGE = os.environ.get("TESTBED_IMAGE")


@pytest.mark.parametrize("site", ["local", "slurm"])
def test_a_command_sees_its_files_its_variables_and_its_user_and_no_more(project, site):
    project.dir = project.dir / "a, b"
    (data := project.gates / "data").write_text("read ")
    (project.gates / "other").touch()
    project.env["HOSTS_OWN"] = "leak"
    command = (
        f'[ ! -e /etc/debian_version ]; ! touch {data}; {{ cat - {data}; echo "$OWN|$HOSTS_OWN"; '
        f"id -u; echo $SENNIT_TASK; }} > {project.witness}.d/out"
    )
    project.write("in/given", "given ")
    project.write(
        "flow.py",
        f"""
        async def inner(node):
            files = {{"inputs": {str(data)!r}, "outputs": "{project.witness}.d/out"}}
            node.add({command!r}, name="t", stdin="given", env={{"OWN": "$(id) 'a'"}}, **files)
            node.add(["pwd"], stdout="where")

        async def main(node):
            node.add(inner, cwd="in", container={IMAGE!r})
        """,
    )
    project.run("--site", site)
    said = project.read(f"{project.witness}.d/out")
    assert said == f"given read $(id) 'a'|\n{os.getuid()}\nin/t\n"
    assert project.read("in/where") == f"{project / 'in'}\n"
    assert "Read-only" in project.sennit("logs", "in/t", "--stderr").stdout
    assert "Nothing would run" in project.run("--dry-run").stdout


def test_it_is_told_its_card_and_ends_with_its_task(project):
    install(project, {}, {})
    command = "echo $CUDA_VISIBLE_DEVICES > card; setsid sleep 98765 & wait"
    add = f"node.add({command!r}, prefer_gpu=1, container={IMAGE!r})"
    project.write("flow.py", f"async def main(node): {add}")
    engine = project.start("run", "flow.py")
    eventually(lambda: not os.system("pgrep -xf 'sleep 98765' >/dev/null"))
    assert project.read("card") == "GPU-1\n"
    project.sennit("stop")
    engine.wait()
    eventually(lambda: os.system("pgrep -xf 'sleep 98765' >/dev/null"))
