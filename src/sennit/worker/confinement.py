"""The variables by which a launcher in a task sees that task's share as the whole allocation."""

import os
import re

from sennit.model.frames import Hosts

# What the step or launcher that started the worker was given.
_NOT_THE_TASKS = re.compile(
    rb"SLURM_(STEP.*|PROCID|LOCALID|NODEID|GTIDS|TASK_PID|NTASKS_.*|TRES_PER_TASK|CPU_BIND.*"
    rb"|DISTRIBUTION|LAUNCH_NODE_IPADDR|SRUN_COMM_.*|MEM_PER_.*|KILL_BAD_EXIT|STDINMODE|PMI.*)"
    rb"|(SRUN|PMI|OMPI_COMM)_.*|PMIX_(RANK|NAMESPACE|SERVER.*)|SENNIT_RANK"
)
_SCHEDULERS = "^slurm,tm,pbs,lsf,gridengine"


def confined(variables: dict[bytes, bytes], hosts: Hosts, cpus: int) -> dict[bytes, bytes]:
    """Job ids stay, since people build the names of scratch folders from them."""
    ranks = sum(count for _, count in hosts)
    # Bound to cores, launches that do not know of each other would all take the first ones.
    view = {
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
    }
    if len(hosts) == 1:  # so `mpiexec` need not ask the scheduler for anything
        view |= {"HYDRA_RMK": "user", "HYDRA_LAUNCHER": "fork", "I_MPI_HYDRA_BOOTSTRAP": "fork"}
        view |= {"OMPI_MCA_ras": _SCHEDULERS, "PRTE_MCA_ras": _SCHEDULERS}
        slots = ("OMPI_MCA_orte_set_default_slots", "PRTE_MCA_prte_set_default_slots")
        view |= dict.fromkeys(slots, str(ranks * cpus))
    if b"SLURM_JOB_ID" in variables and hosts[0][0]:
        for names, value in {
            "JOB_NODELIST NODELIST": ",".join(host for host, _ in hosts),
            "JOB_NUM_NODES NNODES": len(hosts),
            "NTASKS NPROCS": ranks,
            "TASKS_PER_NODE": ",".join(str(count) for _, count in hosts),
            "JOB_CPUS_PER_NODE": ",".join(str(count * cpus) for _, count in hosts),
            "CPUS_ON_NODE": hosts[0][1] * cpus,
            "CPUS_PER_TASK": cpus,
            "OVERLAP WHOLE": 1,  # we do the packing, and the pilot's own step holds every core
            "CPU_BIND": "none",
        }.items():
            view |= {f"SLURM_{name}": str(value) for name in names.split()}
    kept = {name: it for name, it in variables.items() if not _NOT_THE_TASKS.fullmatch(name)}
    return kept | {name.encode(): os.fsencode(value) for name, value in view.items()}
