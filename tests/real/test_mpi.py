"""Real MPICH and Open MPI: on one machine, as plain jobs, and in pilots."""

import subprocess

import pytest
from support import eventually, is_alive

PILOT = 'pilot = { nodes = 2, cpus = 3, time = "5m" }'
NODE = "${SLURMD_NODENAME:-here}"


def use(project, flavour, site=""):
    """Returns the arguments of `run`. The site is Slurm's unless it says otherwise."""
    listed = subprocess.check_output([f"with-{flavour}", "env", "-0"], text=True, env=project.env)
    project.env |= dict(it.split("=", 1) for it in listed.split("\0")[:-1])
    if site == "local":
        return "-j", 6
    scheduler = "" if "scheduler" in site else 'scheduler = "slurm"'
    project.write("sennit.toml", f"[sites.cluster]\npoll = 0.3\n{scheduler}\n{site}\n")
    return "--site", "cluster"


@pytest.mark.parametrize(
    ("flavour", "site"),
    [
        *((flavour, site) for flavour in ("mpich", "openmpi") for site in ("local", "", PILOT)),
        ("mpich", 'launcher = "srun --mpi=pmi2"'),
        ("mpich", f'launcher = "srun --mpi=pmi2"\n{PILOT}'),
        ("openmpi", f'launcher = "srun --mpi=pmix"\n{PILOT}'),
        ("mpich", 'scheduler = "sge"'),
        ("openmpi", 'scheduler = "sge"\npilot = { nodes = 2, cpus = 3, time = "5m" }'),
        ("openmpi", 'scheduler = "htcondor"'),
    ],
)
def test_commands_and_functions_run_as_one_world(project, flavour, site):
    project.write(
        "flow.py",
        """
        import os, sennit

        def work(items):
            task = sennit.current()
            assert (task.rank, task.ranks) == (task.comm.rank, task.comm.size)
            share = sennit.deal(items)
            print("rank", task.rank)
            return share, task.comm.allreduce(sum(share)), os.environ["OWN"]

        async def main(node):
            node.add("mpi-hello | sort > said", mpi=5, outputs="said", cwd="in")
            node.add(["mpi-hello"], mpi=2, stdout="listed")
            node.add("echo $OMP_NUM_THREADS $SENNIT_CPUS > of.$SENNIT_RANK", mpi=2, cpus=2)
            print(await node.add(work, range(7), name="work", mpi=5, env={"OWN": "a b"}))
        """,
    )
    shares = [[0, 1], [2], [3, 4], [5], [6]]
    retries = 3 if flavour == "openmpi" else 0  # see testbed/README.md
    said = project.run(*use(project, flavour, site), "--retries", retries).stdout
    assert said == f"{[(share, 21, 'a b') for share in shares]}\n"
    assert project.read("in/said") == "".join(f"{rank} 5 10\n" for rank in range(5))
    assert sorted(project.read("listed").splitlines()) == ["0 2 1", "1 2 1"]
    assert [project.read(f"of.{rank}") for rank in range(2)] == ["2 2\n"] * 2
    assert project.sennit("logs", "work").stdout.count("rank") == 5


@pytest.mark.whole_cluster
@pytest.mark.parametrize(
    ("flavour", "launcher"),
    [("mpich", ""), ("openmpi", ""), ("mpich", 'launcher = "srun --mpi=pmi2"')],
)
def test_tasks_share_a_pilot_with_no_core_booked_twice_and_stop_with_it(project, flavour, launcher):
    hold = f"echo $SENNIT_TASK@{NODE}@$$ >> $WITNESS; sleep 600"
    project.write(
        "flow.py",
        f"""
        async def branch(node, ranks):
            node.add({hold!r}, name="hold", mpi=ranks)

        async def main(node):
            for number, ranks in enumerate((2, 2, 5, 3)):
                node.add(branch, ranks, name=str(number))
        """,
    )
    site = f'{launcher}\npilot = {{ nodes = 4, cpus = 3, time = "5m" }}'
    engine = project.start("run", "flow.py", *use(project, flavour, site))
    eventually(lambda: len(project.witnessed()) == 12)
    tasks, nodes, pids = zip(*(it.split("@") for it in project.witnessed()), strict=True)
    assert [tasks.count(f"{number}/hold") for number in range(4)] == [2, 2, 5, 3]
    assert [nodes.count(node) for node in set(nodes)] == [3] * 4
    assert len({task["job_id"] for task in project.json("tasks")}) == 1
    project.sennit("stop")
    assert engine.wait() == 130
    eventually(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize("flavour", ["mpich", "openmpi"])
def test_one_failing_rank_ends_the_others_and_gives_the_reason(project, flavour):
    project.write(
        "flow.py",
        """
        import os, sennit

        def fail(how):
            task = sennit.current()
            if task.rank == 1:
                {"exit": lambda: os._exit(0), "crash": os.abort}[how]()
            task.comm.barrier()

        async def main(node):
            for how in ("raise", "exit", "crash"):
                try:
                    await node.add(fail, how, name=how, mpi=2, time="20s")
                except sennit.TaskFailed as error:
                    print(error.cause, repr(error.__cause__), "(in rank 1)" in error.message)
            node.add("mpi-hello; exit $SENNIT_RANK", name="command", mpi=2)
        """,
    )
    said = project.run(*use(project, flavour, "local"), expect=1).stdout.splitlines()
    assert said[0] == "exception KeyError('raise') True"
    assert set(project.states().values()) == {"failed"}
    assert "timeout" not in {task["cause"] for task in project.json("tasks")}


@pytest.mark.parametrize("site", ["", PILOT])
def test_doctor_catches_a_launcher_that_starts_worlds_of_one(project, site):
    at = use(project, "mpich", f'launcher = "srun --mpi=none"\n{site}')
    assert "ranks in worlds of size 1" in project.sennit("doctor", *at, expect=1).stderr
    project.edit("sennit.toml", "none", "pmi2")
    assert "MPI ranks formed one world, with MPICH" in project.sennit("doctor", *at).stdout


@pytest.mark.parametrize("flavour", ["mpich", "openmpi"])
def test_a_task_that_calls_a_launcher_itself_gets_its_own_share_of_the_pilot(project, flavour):
    both = "echo $SENNIT_TASK >> $WITNESS; until [ $(wc -l < $WITNESS) = 2 ]; do sleep 0.1; done"
    command = f"""{both}
        srun sh -c 'echo {NODE} $SLURM_NTASKS'
        mpiexec -n 2 sh -c 'mpi-hello >/dev/null; echo {NODE}'
        mpi-hello"""
    project.write(
        "flow.py",
        f"""
        async def main(node):
            for name in "ab":
                node.add({command!r}, name=name, cpus=2, stdout=name)
        """,
    )
    project.run(*use(project, flavour, PILOT))
    hosts = {task["path"]: task["host"] for task in project.json("tasks")}
    assert len(set(hosts.values())) == 2
    for name, host in hosts.items():
        assert project.read(name).splitlines() == [f"{host} 1", host, host, "0 1 0"]
