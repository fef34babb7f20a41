"""Torque.

    [sites.cluster]
    scheduler = "torque"
    queue = "batch"
    native = ["-l", "feature=avx2"]         # flags of qsub
    memory_flags = ",pmem={mb_per_cpu}mb"   # continues cpus_flags

A job's id is shown without its server: `123`, or `123[4]`. To use another server, set PBS_DEFAULT.
Why a job was killed is known only for as long as the site's `keep_completed` says.
"""

import html
import re
from collections.abc import Iterator, Mapping, Sequence

from sennit.model.states import Cause
from sennit.sites.schedulers.base import Call, Job, NoAnswer
from sennit.sites.schedulers.pbs import Attributes, Pbs


class Torque(Pbs):
    options: Mapping[str, str] = {
        "cpus_flags": "-l nodes=1:ppn={cpus}",
        "gpu_flags": ":gpus={gpus}",
        "mpi_flags": "-l nodes={chunks}:ppn={cpus}",
        "memory_flags": ",mem={mb_total}mb",
    }
    job_index = "${PBS_ARRAYID:-0}"

    _array = ("-t",)
    _show = ("qstat", "-t", "-x")  # here -x means XML
    # PBS gives these numbers other meanings.
    _causes: Mapping[str, Cause] = {"-10": "memory", "-11": "timeout", "-12": "timeout"}

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        return []  # there is no history beyond what `poll` lists

    def _records(self, text: str) -> Iterator[tuple[str, Attributes]]:
        # No XML parser: there is a document for each id, and variables can make one ill-formed.
        for part in text.split("<Job>")[1:]:
            if "</Job>" not in part:
                raise NoAnswer("the answer from qstat was cut short")
            pairs = re.findall(r"<(\w+)>([^<]*)</\1>", part)
            attributes = {name: html.unescape(value.strip()) for name, value in pairs}
            yield attributes.get("Job_Id", ""), attributes

    def _token(self, name: str, id: str) -> str:
        return re.sub(r"-\d+$", "", name) if "[" in id else name  # an element is "name-4"
