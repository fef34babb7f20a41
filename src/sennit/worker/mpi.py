"""The command that starts a task's ranks, in the words of each launcher."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys

from msgspec.structs import replace

from sennit.model.frames import Mpi, Start
from sennit.system import allocation
from sennit.system.spawning import LAUNCHER_VARIABLE
from sennit.worker.current import RANK_VARIABLES
from sennit.worker.launch import Environment, granted_names

_WORDS = r"""(?:[^;&|<>()`#'"\\\n]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+?"""
_SIMPLE = re.compile(rf"({_WORDS})((?:(?:(?<=\s)\d)?(?:>>|>&|&>|[<>|]){_WORDS})*)", re.DOTALL)
_NAME_THE_RANK = "export SENNIT_RANK=" + functools.reduce(
    lambda rest, name: f"${{{name}:-{rest}}}", reversed(RANK_VARIABLES), ""
)


def over_this_job(mpi: Mpi) -> Mpi:
    """Each node gets the ranks that fit on it, and then any that a scheduler's split left over."""
    found = allocation.current()
    turns = [
        (max(0, (turn + 1) * mpi.cpus - cores), host)
        for host, cores in found.nodes.items()
        for turn in range(min(mpi.ranks, cores // mpi.cpus + -(-mpi.ranks // len(found.nodes))))
    ]
    chosen = [host for _, host in sorted(turns, key=lambda it: it[0])[: mpi.ranks]]
    return replace(mpi, hosts=tuple((it, chosen.count(it)) for it in found.nodes if it in chosen))


def command(
    order: Start, each: tuple[str, ...], once: str, variables: Environment
) -> str | tuple[str, ...]:
    assert order.mpi
    launcher = order.mpi.launcher or _choose(variables, bool(order.code) and not order.container)
    if any("{ranks}" in word for word in launcher):
        argv = (*(_filled(word, order.mpi) for word in launcher), *each)
    else:
        argv = (*launcher, *_placed(launcher, order.mpi, each, variables, order.env or {}))
    return f"{shlex.join(argv)} {once}" if once else argv


def split(text: str) -> tuple[str, str]:
    """What each rank runs, and what happens once: in `solve > log`, no rank empties the log."""
    found = _SIMPLE.fullmatch(text.strip())
    is_shared = found and not re.search(r"\$\{?\w*(RANK|PROCID)|\$\$", found[2])
    each, once = found.groups() if found and is_shared else (text, "")
    return f"{_NAME_THE_RANK}; {each}", once


def _choose(variables: Environment, is_python: bool) -> tuple[str, ...]:
    """`mpiexec` comes with the MPI in use. `srun` fits only if the site has set it up for that."""
    if given := variables.get(LAUNCHER_VARIABLE.encode()):
        return tuple(shlex.split(os.fsdecode(given)))
    folders = [os.fsdecode(variables.get(b"PATH", b"")), os.path.dirname(sys.executable)]
    path = os.pathsep.join(reversed(folders) if is_python else folders)
    in_lsf, in_slurm = b"LSB_JOBID" in variables, b"SLURM_JOB_ID" in variables
    for name in [*["jsrun"] * in_lsf, "mpiexec", "mpirun", *["srun"] * in_slurm]:
        if program := shutil.which(name, path=path):
            return (program,)
    raise ValueError(
        "there is no mpiexec on PATH. Install an MPI, load it in the site's `setup`, "
        "or name the site's `launcher`"
    )


def _filled(word: str, mpi: Mpi) -> str:
    values = {"ranks": mpi.ranks, "cpus": mpi.cpus, "hosts": ",".join(_by_rank(mpi))}
    return re.sub(r"\{(ranks|cpus|hosts)\}", lambda found: str(values[found[1]]), word)


def _by_rank(mpi: Mpi) -> list[str]:
    hosts = mpi.hosts or ((os.uname().nodename, mpi.ranks),)
    return [host for host, ranks in hosts for _ in range(ranks)]


def _placed(
    launcher: tuple[str, ...],
    mpi: Mpi,
    program: tuple[str, ...],
    variables: Environment,
    own: dict[str, str],
) -> list[str]:
    """What follows the launcher."""
    ranks, cpus, names = str(mpi.ranks), str(mpi.cpus), [os.path.basename(it) for it in launcher]
    if "srun" in names:
        for name in (b"SLURM_NNODES", b"SLURM_JOB_NUM_NODES"):  # the list of nodes says it all
            variables.pop(name, None)
        where = ["--distribution=arbitrary", f"--nodelist={','.join(_by_rank(mpi))}"]
        flags = ["--overlap", "--whole", "--cpu-bind=none", "--kill-on-bad-exit=1", "--export=ALL"]
        sizes = [f"--ntasks={ranks}", f"--cpus-per-task={cpus}"]
        return [*flags, *sizes, *(where if mpi.hosts else []), *program]
    if "jsrun" in names:  # it keeps its own book of free cores
        return ["-n", ranks, "-a", "1", "-c", cpus, "-b", "rs", *program]
    if "blaunch" in names:
        return ["-z", " ".join(_by_rank(mpi)), shlex.join(program)]
    is_spread, hosts = len(mpi.hosts) > 1, ",".join(f"{host}:{n}" for host, n in mpi.hosts)
    version = _version(launcher[0], frozenset(_for_loading(variables).items()))
    if re.search(r"Open ?(MPI|RTE)|Spectrum", version):
        variables |= {b"OMPI_ALLOW_RUN_AS_ROOT": b"1", b"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": b"1"}
        sent = [*granted_names(variables), *map(os.fsdecode, _for_loading(variables)), *own]
        where = ["--host", ",".join(_by_rank(mpi)), "--map-by", "seq"]
        where += [word for name in sent for word in ("-x", name)]
        flags = ["--oversubscribe", "--bind-to", "none"]
        return [*flags, *(where if is_spread else []), "-n", ranks, *program]
    if re.search(r"HYDRA|Intel", version):
        variables[b"I_MPI_PIN"] = b"0"
        return [*(["-hosts", hosts] if is_spread else []), "-n", ranks, *program]
    if is_spread:
        raise ValueError(
            f"Sennit does not know how {names[0]} places ranks. Write that in the site's "
            f'`launcher`, as in "{names[0]} -n {{ranks}} --hosts {{hosts}}"'
        )
    return ["-n", ranks, *program]


def _for_loading(variables: Environment) -> Environment:
    return {name: variables[name] for name in (b"PATH", b"LD_LIBRARY_PATH") if name in variables}


@functools.cache
def _version(program: str, variables: frozenset[tuple[bytes, bytes]]) -> str:
    try:
        env = {**os.environb, **dict(variables)}
        argv = [program, "--version"]
        done = subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ValueError(f"the launcher {program} does not work ({error})") from None
    return (done.stdout + done.stderr).decode(errors="replace")
