"""What reaches a scheduler and its nodes, and what they may lack. PBS is the stand-in."""

import pytest
from support import eventually

GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"
# For every Python on a node: it notes its start, and fails if it uses the network or SQLite.
CUT_OFF = """
    import os, socket, sys

    def forbid(event, arguments):
        is_network = event == "socket.__new__" and arguments[1] in (socket.AF_INET, socket.AF_INET6)
        if is_network or event == "sqlite3.connect":
            open(os.environ["GATES"] + "/broken", "w").close()
            raise OSError(event)

    open(os.environ["GATES"] + "/guarded", "w").close()
    sys.addaudithook(forbid)
"""


@pytest.fixture
def cluster(project, start_cluster):
    project.write("sennit.toml", '[sites.pbs]\npoll = 0.1\nqueue = "main"\n')
    return start_cluster("pbs")


@pytest.mark.parametrize("pilot", ["", 'pilot = { cpus = 1, time = "30m" }'])
def test_nodes_need_no_network_no_scheduler_commands_and_no_database(project, cluster, pilot):
    guard = project.write("guard/sitecustomize.py", CUT_OFF).parent
    setup = f'setup = "export PYTHONPATH={guard} PATH=/usr/bin:/bin; qsub() {{ exit 9; }}"'
    project.edit("sennit.toml", "poll", f"{pilot}\n{setup}\npoll")
    project.write(
        "flow.py",
        f"""
        async def main(node):
            await node.add("[[ $PATH != *{cluster.folder}* ]]")
            print(await node.add(abs, -2))
        """,
    )
    assert project.run("--site", "pbs").stdout == "2\n"
    assert [it.name for it in project.gates.iterdir()] == ["guarded"]


def test_another_queue_reruns_nothing_and_no_job_bears_a_tasks_name(project, cluster):
    add = "node.add('echo ran >> $WITNESS', name='chr1/part%j|x')"
    project.write("flow.py", f"async def main(node): {add}")
    project.run("--site", "pbs")
    [job] = cluster.jobs().values()
    assert job["name"].isalnum()
    assert "chr1" not in str(job)
    project.edit("sennit.toml", "main", "short")
    project.run("--site", "pbs")
    assert (project.ran(), len(cluster.jobs())) == (["ran"], 1)


def test_a_job_that_starts_after_an_edit_runs_the_code_that_it_was_submitted_with(project, cluster):
    project.edit("sennit.toml", "poll", f'setup = "{GATE}"\npoll')
    project.write("physics.py", "WORD = 'old'")
    project.write(
        "flow.py",
        """
        import os

        def say():
            import physics
            os.system(f"echo {physics.WORD}1 >> $WITNESS")

        async def main(node):
            await node.add("echo before >> $WITNESS", site="local")
            node.add(say)
        """,
    )
    engine = project.start("run", "flow.py", "--site", "pbs")
    eventually(cluster.jobs)
    project.edit("physics.py", "old", "new")
    project.edit("flow.py", "}1", "}2")
    project.edit("flow.py", "before", "again")
    project.open_gate()
    assert engine.wait() == 0
    assert project.witnessed() == ["before", "old1"]
