"""Real Apptainer, with a BusyBox image."""

import os
import shutil
import sys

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


def lend_the_hosts_programs(project):
    """So that the image has a Python, with none of our packages, and MPI's libraries."""
    project.env["APPTAINER_BIND"] = f"/usr,/lib,/lib64,/etc/alternatives,{sys.base_prefix}"
    project.env["APPTAINERENV_PREPEND_PATH"] = f"{sys.base_prefix}/bin"


def test_a_function_runs_in_the_images_python_with_the_users_modules(project):
    lend_the_hosts_programs(project)
    project.write("code/helper.py", "def double(x): return 2 * x")
    project.write(
        "code/flow.py",
        f"""
        import importlib.util, os, sennit

        def work(x):
            import helper
            is_inside = not os.path.exists("/etc/debian_version")
            hosts_own = importlib.util.find_spec("xdist")
            return helper.double(x), is_inside, hosts_own, sennit.current().path

        async def main(node):
            print(await node.add(work, node.add(abs, -2), name="t", container={IMAGE!r}))
            try:
                await node.add(divmod, 1, 0, container={IMAGE!r})
            except sennit.TaskFailed as error:
                print(type(error.__cause__).__name__)
        """,
    )
    said = project.sennit("run", "code/flow.py", "--dir", "out").stdout
    assert said == "(4, True, None, 't')\nZeroDivisionError\n"


def test_ranks_in_containers_form_one_world(project):
    lend_the_hosts_programs(project)
    project.env["UCX_POSIX_USE_PROC_LINK"] = "n"  # each container has its own user namespace
    project.env["UCX_TLS"] = "self,posix"
    program = shutil.which("mpi-hello")
    add = f"node.add('{program} | sort > said', mpi=2, inputs={program!r}, container={IMAGE!r})"
    project.write("flow.py", f"async def main(node): {add}")
    project.run("-j", 2)
    assert project.read("said") == "0 2 1\n1 2 1\n"
