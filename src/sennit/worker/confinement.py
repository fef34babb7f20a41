"""The variables by which a launcher in a task sees that task's share as the whole allocation."""

import os
import re

from sennit.model.frames import Hosts

# What the step or launcher that started the worker was given.
_NOT_THE_TASKS = re.compile(
    rb"SLURM_(STEP.*|PROCID|LOCALID|NODEID|GTIDS|TASK_PID|NTASKS.*|NPROCS|(CPUS|TRES)_PER_TASK"
    rb"|CPU_BIND.*|DISTRIBUTION|LAUNCH_NODE_IPADDR|SRUN_COMM_.*|MEM_PER_.*"
    rb"|KILL_BAD_EXIT|STDINMODE|PMI.*)"
    rb"|(SRUN|PMI|OMPI_COMM)_.*|PMIX_(RANK|NAMESPACE|SERVER.*)|SENNIT_RANK"
)
_OF_THIS_NODE = (b"SLURM_HOSTFILE", b"SLURMD_NODENAME", b"HOSTNAME")
_SCHEDULERS = "^slurm,tm,pbs,lsf,gridengine"


def confined(variables: dict[bytes, bytes], hosts: Hosts, cpus: int) -> dict[bytes, bytes]:
    """Job ids stay, since people build the names of scratch folders from them."""
    kept = {name: it for name, it in variables.items() if not _NOT_THE_TASKS.fullmatch(name)}
    # Bound to cores, launches that do not know of each other would all take the first ones.
    view: dict[str, object] = {
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
    }
    # We do the packing, and the pilot's own step holds every core.
    slurm: dict[str, object] = {"OVERLAP": 1, "WHOLE": 1, "CPU_BIND": "none"}
    if len(hosts) > 1:  # the launcher is told its nodes, and must know the others to avoid them
        kept = {name: it for name, it in kept.items() if name not in _OF_THIS_NODE}
    else:  # `mpiexec` then need not ask the scheduler for anything
        [(host, ranks)] = hosts
        view |= {"HYDRA_RMK": "user", "HYDRA_LAUNCHER": "fork", "I_MPI_HYDRA_BOOTSTRAP": "fork"}
        view |= {"OMPI_MCA_ras": _SCHEDULERS, "PRTE_MCA_ras": _SCHEDULERS}
        slots = ("OMPI_MCA_orte_set_default_slots", "PRTE_MCA_prte_set_default_slots")
        view |= dict.fromkeys(slots, ranks * cpus)
        slurm |= dict.fromkeys(["JOB_NODELIST", "NODELIST"] if host else [], host)
        slurm |= dict.fromkeys(["NTASKS", "NPROCS", "TASKS_PER_NODE"], ranks)
        slurm |= dict.fromkeys(["JOB_CPUS_PER_NODE", "CPUS_ON_NODE"], ranks * cpus)
        slurm |= {"JOB_NUM_NODES": 1, "NNODES": 1, "CPUS_PER_TASK": cpus}
    if b"SLURM_JOB_ID" in variables:
        view |= {f"SLURM_{name}": value for name, value in slurm.items()}
    return kept | {name.encode(): os.fsencode(str(value)) for name, value in view.items()}
