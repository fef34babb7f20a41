"""Time pilots on the test bed's Slurm, in one allocation of its four nodes of four cores.

Short commands are timed as whole processes, the wait in the queue included, beside Parsl's Slurm
provider. A mixed load of serial and MPI sleeps shows how much of the allocation is kept booked.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import sennit

NODES, CPUS = 4, 4
SETTINGS = f'[sites.slurm]\npilot = {{ nodes = {NODES}, cpus = {CPUS}, time = "30m" }}\n'
SHORT = "async def main(node):\n    for i in range({count}): node.add(['/bin/true', i])\n"
PARSL = """\
import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider

@parsl.python_app
def command(i):
    import subprocess
    return subprocess.run(["/bin/true", str(i)]).returncode

provider = SlurmProvider(
    nodes_per_block={nodes}, cores_per_node={cpus}, walltime="00:30:00", launcher=SrunLauncher()
)
executor = HighThroughputExecutor(
    provider=provider, address="127.0.0.1", max_workers_per_node={cpus}, cores_per_worker=0.01,
    prefetch_capacity=64,
)
with parsl.load(parsl.Config([executor], initialize_logging=False, usage_tracking=0)):
    assert not any([it.result() for it in [command(i) for i in range({count})]])
"""


def timed(command, folder, **options):
    while subprocess.getoutput("squeue --me --noheader"):
        time.sleep(0.5)
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return time.monotonic() - began


def run_sennit(top, flow):
    folder = Path(tempfile.mkdtemp(dir=top))
    (folder / "sennit.toml").write_text(SETTINGS)
    (folder / "flow.py").write_text(flow)
    command = [sys.executable, "-m", "sennit", "run", "flow.py", "--site", "slurm"]
    return timed(command, folder), folder


def run_parsl(top, python, count):
    folder = Path(tempfile.mkdtemp(dir=top))
    (folder / "flow.py").write_text(PARSL.format(nodes=NODES, cpus=CPUS, count=count))
    path = f"{os.path.dirname(python)}:{os.environ['PATH']}"
    return timed([python, "flow.py"], folder, env=os.environ | {"PATH": path})


def booked_share(top):
    """Of the pilot's cores, from its start to its end as Slurm has them."""
    rng = random.Random(1)
    tasks = [(rng.uniform(1, 6), rng.choice([0] * 12 + [2, 4, 6, 8])) for _ in range(260)]
    lines = (
        f"    node.add(['sleep', {seconds:.2f}], name='t{n}', "
        f"mpi={ranks or None}, time={seconds + 2:.2f})"
        for n, (seconds, ranks) in enumerate(tasks)
    )
    _, folder = run_sennit(top, "\n".join(["async def main(node):", *lines]))
    ran = sennit.attach(folder).tasks()
    booked = sum(task.seconds * (ranks or 1) for task, (_, ranks) in zip(ran, tasks, strict=True))
    times = subprocess.getoutput(f"squeue -h -t all -o '%S %e' -j {ran[0].job_id}").split()
    start, end = map(datetime.fromisoformat, times)
    return booked / (NODES * CPUS * (end - start).total_seconds()), (end - start).total_seconds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--count", type=int, default=10_000, help="default: 10000")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; default: 3")
    parser.add_argument("--parsl", metavar="PYTHON", help="an interpreter that has Parsl")
    options = parser.parse_args()
    count, times = options.count, {"Sennit": [], "Parsl": []}
    with tempfile.TemporaryDirectory(dir=Path.home()) as top:
        for _ in range(options.repeat):
            times["Sennit"].append(run_sennit(top, SHORT.format(count=count))[0])
            times["Parsl"] += [run_parsl(top, options.parsl, count)] if options.parsl else []
        print(
            "| system | tasks | median s | tasks a second | each run |\n"
            "| --- | --: | --: | --: | --- |"
        )
        for name, each in filter(lambda it: it[1], times.items()):
            median, runs = statistics.median(each), ", ".join(f"{it:.1f}" for it in each)
            print(
                f"| {name} | {count} | {median:.1f} | {count / median:.0f} | {runs} |", flush=True
            )
        share, seconds = booked_share(top)
        print(f"\nA mixed load kept {share:.1%} of the cores booked for {seconds:.0f} s.")


if __name__ == "__main__":
    main()
