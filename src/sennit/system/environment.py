"""The variables that go from here to a new job, or to another node."""

import os
import re
import shlex

from sennit.system import spawning

_FUNCTION = re.compile(r"BASH_FUNC_([\w-]+)%%")
# What the job or session that we are in was given. A new job would mistake it for its own.
_INHERITED = re.compile(
    r"(SLURM|SLURMD|SRUN|PBS|LSB|SGE_TASK|SGE_O|SGE_STD[A-Z]+|_CONDOR|PMI|PMIX|OMPI_COMM)_.*"
    r"|SENNIT_(TASK|ATTEMPT|SEED|CPUS|GPU_ENABLED|GPUS|WORKER|DEADLINE|WITHIN|PILOT|RANKS?)|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
    r"|ZE_AFFINITY_MASK|PE_HOSTFILE|TMPDIR|HOSTNAME|XDG_RUNTIME_DIR|DISPLAY|PWD|OLDPWD|SHLVL|_"
    # And the user's habits that would hide jobs from a query, or change what a submission is.
    r"|(SQUEUE|SACCT|SCANCEL)_.*|SBATCH_(ARRAY_INX|WAIT)"
)
_FINDS_THE_SCHEDULER = re.compile(
    r"SLURM_(CONF|CONF_SERVER|JWT|CLUSTERS)|PBS_(CONF_FILE|SERVER|DEFAULT|EXEC)|LSB_DEFAULT.*"
)
# Outside a job, these are the user's own.
_OF_A_JOB = re.compile(
    r"(OMP|OPENBLAS|MKL)_NUM_THREADS|JOB_(ID|NAME|SCRIPT)|NSLOTS|NHOSTS|NCPUS|PE|QUEUE|TMP|TEMP"
)


def cleaned() -> dict[str, str]:
    in_a_job = spawning.is_in_a_job() or spawning.TASK_VARIABLE in os.environ
    return {
        name: value
        for name, value in os.environ.items()
        if _FINDS_THE_SCHEDULER.fullmatch(name)
        or not (_INHERITED.fullmatch(name) or (in_a_job and _OF_A_JOB.fullmatch(name)))
    }


def as_script() -> bytes:
    """It travels in a file, because schedulers pass it on in different ways, or mangle it."""
    lines = []
    for name, value in cleaned().items():
        if name.isascii() and name.isidentifier():
            lines.append(f"export {name}={shlex.quote(value)}")
        elif function := _FUNCTION.fullmatch(name):
            lines.append(f"eval {shlex.quote(f'{function[1]} {value}')}; export -f {function[1]}")
    return "\n".join([*lines, ""]).encode(errors="surrogateescape")
