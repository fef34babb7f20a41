"""HyperQueue's own Rust server and worker, as embedded in its Python package (LocalCluster).
That offers no journal, task array or output streaming. Variant "fast": no stdout/stderr files,
and a last task that wakes this client, because wait_for_jobs() polls only once a second.
The server listens on every interface and has no option for it: compare.py confines it."""

import os
import socket
import sys
from pathlib import Path

from common import SLOTS, arguments, result, tasks
from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig
from hyperqueue.task.function import PythonEnv

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("run this through compare.py, which gives it a loopback-only network")
workload, n, variant = arguments()
stdio = {"stdout": None, "stderr": None} if variant == "fast" else {}


def inc(i):  # HyperQueue does not hand back return values, so they go through files
    with open(f"value.{i}", "w") as f:
        f.write(str(i + 1))


with LocalCluster(server_dir=os.path.abspath("server")) as cluster:
    if workload != "scale":
        cluster.start_worker(WorkerConfig(cores=SLOTS))
    client = cluster.client(python_env=PythonEnv(python_bin=sys.executable))
    job = Job(default_workdir=".")
    if workload == "pyfunc":
        for i in range(n):
            job.function(inc, args=(i,), **stdio)
    else:
        if workload == "echo":
            stdio.pop("stdout", None)
        for _, argv, deps in tasks(workload, n):
            job.program(argv, deps=[job.tasks[d] for d in deps], **stdio)
    wake = variant == "fast" and workload != "scale"
    if wake:
        os.mkfifo("wake")
        needed = {d.task_id for task in job.tasks for d in task.dependencies}
        job.program(
            ["/bin/sh", "-c", ": > wake"],
            stdout=None,
            stderr=None,
            deps=[task for task in job.tasks if task.task_id not in needed],
        )
    submitted = client.submit(job)
    if workload == "scale":
        result(len(job.tasks), leave=True)
    if wake:
        Path("wake").read_text()  # that task starts only once all the others have succeeded
    else:
        assert client.wait_for_jobs([submitted])
result(sum(int(Path(f"value.{i}").read_text()) for i in range(n)) if workload == "pyfunc" else n)
