"""What each MPI launcher is told. The launchers here are stand-ins that print their arguments;
`tests/real/test_mpi.py` has MPICH, Open MPI and srun themselves."""

import pytest

import sennit
from sennit.model.frames import Mpi, Start
from sennit.system import allocation
from sennit.worker import mpi

HOSTS = (("a", 2), ("b", 1))


def command(launcher, program=("solve", "a b"), hosts=HOSTS):
    order = Start(1, "task", 1, 1, program, mpi=Mpi(3, 4, tuple(launcher.split()), hosts))
    return mpi.command(order, program, "", {})


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("jsrun", ("jsrun", "-n", "3", "-a", "1", "-c", "4", "-b", "rs", "solve", "a b")),
        ("blaunch", ("blaunch", "-z", "a a b", "solve 'a b'")),
        ("own -n {ranks} -d{cpus} {hosts}", ("own", "-n", "3", "-d4", "a,a,b", "solve", "a b")),
    ],
)
def test_placement_is_added_in_the_launchers_own_words(launcher, expected):
    assert command(launcher) == expected


def test_srun_is_told_the_cores_of_each_rank():
    assert "--cpus-per-task=4" in command("env A=1 srun --mpi=pmi2")


def test_an_unknown_launcher_is_not_left_to_place_ranks_as_it_likes():
    assert command("true", hosts=()) == ("true", "-n", "3", "solve", "a b")
    with pytest.raises(ValueError, match=r"true -n \{ranks\}"):
        command("true")


@pytest.mark.parametrize(
    ("text", "once"),
    [
        ("solve > log", "> log"),
        ("solve -n 2 2>&1 <in | tee '$a;b'", "2>&1 <in | tee '$a;b'"),
        ("solve '>' \"|\" \\> x2>$OUT/log", ">$OUT/log"),
        ("solve > log.$SENNIT_RANK", ""),
        ("cd there && solve > log", ""),
        ("solve || echo no > log", ""),
        ("solve <<END\n>\nEND", ""),
    ],
)
def test_the_redirections_of_a_simple_command_happen_once(text, once):
    each, shared = mpi.split(text)
    assert shared == once
    assert (each + shared).endswith(text)


def test_a_missing_launcher_fails_the_task_with_the_cure(project):
    project.write("flow.py", "async def main(node): node.add('true', mpi=1, env={'PATH': '/none'})")
    assert "there is no mpiexec on PATH. Install" in project.run(expect=1).stderr


@pytest.mark.parametrize(("count", "ranks"), [(0, 2), (2, 3), (7, 3), (9, 3)])
def test_shares_are_even_and_join_to_the_whole(monkeypatch, count, ranks):
    for name in ("TASK", "ATTEMPT", "SEED", "CPUS", "RANKS"):
        monkeypatch.setenv(f"SENNIT_{name}", str(ranks))
    shares = []
    for rank in range(ranks):
        monkeypatch.setenv("SENNIT_RANK", str(rank))
        shares.append(sennit.deal(range(count)))
    assert [item for share in shares for item in share] == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    with pytest.raises(sennit.UsageError, match="sorted"):
        sennit.deal({1, 2})


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [({"a": 4, "b": 2}, HOSTS), ({"a": 8, "b": 8}, (("a", 3),)), ({"a": 3, "b": 3}, HOSTS)],
)
def test_a_plain_jobs_ranks_go_where_its_cores_are(monkeypatch, nodes, expected):
    monkeypatch.setattr(allocation, "current", lambda: allocation.Allocation("", "", nodes, "a"))
    assert mpi.over_this_job(Mpi(3, 2)).hosts == expected


def test_a_task_of_an_mpi_task_is_not_taken_for_a_rank(project):
    project.env |= {"SENNIT_RANKS": "4", "SENNIT_RANK": "3"}
    project.write(
        "flow.py",
        "import sennit\nasync def main(node): print(await node.add(sennit.deal, [1, 2]))",
    )
    assert project.run().stdout == "[1, 2]\n"
