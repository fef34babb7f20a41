"""Parsl, HighThroughputExecutor. Variant "fast": no parsl.log, no encryption, prefetching, and
no 5 s wait for the first scaling round. Variant "ckpt": defaults, and a checkpoint per task."""

from concurrent.futures import Future

import parsl
from common import SLOTS, arguments, result, shell, tasks
from parsl.dataflow.memoization import BasicMemoizer
from parsl.executors import HighThroughputExecutor
from parsl.providers import LocalProvider

workload, n, variant = arguments()
fast, ckpt = variant == "fast", variant == "ckpt"


@parsl.bash_app(cache=ckpt)
def run(line, index, inputs=(), stdout=None):
    return line


@parsl.python_app(cache=ckpt)
def inc(i):
    return i + 1


tuning = {"encrypted": False, "prefetch_capacity": 64, "poll_period": 1} if fast else {}
executor = HighThroughputExecutor(
    address="127.0.0.1",
    max_workers_per_node=SLOTS,
    provider=LocalProvider(init_blocks=1, min_blocks=1, max_blocks=1),
    **tuning,
)
config = parsl.Config(
    executors=[executor],
    usage_tracking=0,
    initialize_logging=not fast,
    strategy_period=0.1 if fast else 5,
    memoizer=BasicMemoizer(checkpoint_mode="task_exit") if ckpt else None,
)
with parsl.load(config):
    if workload == "pyfunc":
        result(sum(f.result() for f in [inc(i) for i in range(n)]))
    else:
        gate = [Future()] if workload == "scale" else []  # never resolved, so nothing runs
        futures = []
        for i, argv, deps in tasks(workload, n):
            keep = {"stdout": f"out/{i}"} if workload == "echo" else {}
            futures.append(run(shell(argv), i, inputs=[futures[d] for d in deps] or gate, **keep))
        if workload == "scale":
            result(len(futures), leave=True)
        result(sum(f.result() == 0 for f in futures))
