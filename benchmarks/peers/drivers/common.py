"""The workloads, shared by every driver. A driver is run as
`python DRIVER WORKLOAD N [VARIANT]` in an empty folder and ends by calling result()."""

import os
import sys

SLOTS = 2
SEED = 1


def arguments():
    return sys.argv[1], int(sys.argv[2]), sys.argv[3] if len(sys.argv) > 3 else ""


def command(workload, i):
    """argv of task i. With $WITNESS set, the task instead records that it ran in that file."""
    log = os.environ.get("WITNESS")
    if log:
        return ["/bin/sh", "-c", f"echo {i} >> {log}"]
    if workload == "echo":
        return ["/bin/echo", "kept", str(i)]
    if workload == "scale":
        return ["/bin/true", str(i)]
    return ["/bin/true"]


def dependencies(workload, n):
    """For each task in order, the indices of the (earlier) tasks that it waits for."""
    if workload == "chain":
        yield from ((i - 1,) if i else () for i in range(n))
    elif workload in ("layered", "scale"):
        from random import Random

        r = Random(SEED).random
        width = 100 if workload == "layered" else max(4, n // 100)
        half = width // 2
        for i in range(n):
            base = (i // width - 1) * width
            if base < 0:
                yield ()
                continue
            a = int(r() * width)  # three distinct tasks of the previous layer
            b = (a + 1 + int(r() * (half - 1))) % width
            c = (a + half + int(r() * (width - half))) % width
            yield base + a, base + b, base + c
    else:
        yield from (() for _ in range(n))


def tasks(workload, n):
    for i, deps in enumerate(dependencies(workload, n)):
        yield i, command(workload, i), deps


def shell(argv):
    import shlex

    return shlex.join(argv)


def result(value, leave=False):
    """Report the number of tasks that succeeded (pyfunc: the sum). `leave` skips teardown."""
    print(f"\nRESULT {value}", file=sys.stderr, flush=True)
    if leave:
        os._exit(0)
