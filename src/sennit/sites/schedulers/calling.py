"""Calling a scheduler's programs."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence

from sennit.sites.schedulers.base import NoAnswer, Reply
from sennit.system import spawning

# What the job or session that we are in was given. A new job would mistake it for its own.
_INHERITED = re.compile(
    r"(SLURM|SLURMD|SRUN|PBS|LSB|SGE_TASK|SGE_O|SGE_STD[A-Z]+|_CONDOR|PMI|PMIX|OMPI_COMM)_.*"
    r"|SENNIT_(TASK|ATTEMPT|SEED|CPUS|GPU_ENABLED|WORKER|DEADLINE|WITHIN)|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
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


def cleaned_environment() -> dict[str, str]:
    in_a_job = spawning.is_in_a_job() or spawning.TASK_VARIABLE in os.environ
    return {
        name: value
        for name, value in os.environ.items()
        if _FINDS_THE_SCHEDULER.fullmatch(name)
        or not (_INHERITED.fullmatch(name) or (in_a_job and _OF_A_JOB.fullmatch(name)))
    }


class Caller:
    def __init__(self, timeout: float, folder: str = "/") -> None:
        self._timeout, self._folder = timeout, folder

    def __call__(
        self, argv: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None
    ) -> Reply:
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._folder,
                env={**cleaned_environment(), "PWD": self._folder, **(env or {})},
                errors="replace",
                start_new_session=True,  # Ctrl-C must not cut a submission or a cancel short
            )
        except OSError as error:
            return Reply(127, "", f"{argv[0]}: {error.strerror}")
        with process:
            try:
                stdout, stderr = process.communicate(stdin, self._timeout)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise NoAnswer(f"{argv[0]} did not answer in {self._timeout:g} seconds") from None
        return Reply(process.returncode, stdout, stderr)
