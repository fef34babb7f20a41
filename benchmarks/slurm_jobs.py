"""Time one-job tasks on Slurm, beside a hand-written `sbatch --array` of the same commands.

Each is timed from its start until its last job has left the queue. Run it on an idle cluster, as in
`testbed/run python benchmarks/slurm_jobs.py`. The CPU time of a job's wrapper is measured apart, by
running real job scripts here, one at a time.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SENNIT = [sys.executable, "-m", "sennit", "run", "flow.py", "--site", "slurm"]
FLOW = """\
async def main(node):
    for i in range({count}):
        node.add(["touch", f"out/{{i}}"])
"""
SNAKEFILE = """\
rule all:
    input: [f"out/{{i}}" for i in range({count})]

rule task:
    output: "out/{{i}}"
    resources: mem_mb=100, runtime=5
    shell: "touch {{output}}"
"""


def prepare(folder, count, flags=""):
    """The environment for a run there. Its `sbatch` notes each call."""
    (folder / "out").mkdir(parents=True)
    (folder / "flow.py").write_text(FLOW.format(count=count))
    (folder / "Snakefile").write_text(SNAKEFILE.format(count=count))
    # Snakemake's plug-in drops SLURM_CONF, without which the test bed's programs find no cluster.
    conf = os.environ.get("SLURM_CONF")
    keep = f"export SLURM_CONF={conf}" if conf else ""
    for name, line in {
        "sbatch": f'echo >> {folder}/calls; set -- {flags} "$@"',
        "srun": "",
    }.items():
        (folder / name).write_text(f'#!/bin/sh\n{keep}\n{line}\nexec {shutil.which(name)} "$@"\n')
        (folder / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def by_hand(count):
    # `sbatch --wait` looks ever less often, which would flatter the others.
    task = "touch out/$SLURM_ARRAY_TASK_ID"
    submit = f"sbatch --parsable --array=0-{count - 1} --output=/dev/null --wrap '{task}'"
    return ["sh", "-c", f'id=$({submit}); while [ "$(squeue -h -j $id)" ]; do sleep 0.5; done']


def timed(command, folder, count):
    env, began = prepare(folder, count), time.monotonic()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    seconds = time.monotonic() - began
    if done.returncode or len(os.listdir(folder / "out")) != count:
        sys.exit(f"{folder.name} did not make {count} files:\n{done.stderr[-3000:]}")
    return seconds, (folder / "calls").read_text().count("\n")


def wrapper_cpu(folder, count=50):
    """Seconds for each job, its `touch` included. Slurm holds the jobs while we run them."""
    env = prepare(folder, count, "--hold")
    with subprocess.Popen(SENNIT, cwd=folder, env=env, stderr=subprocess.DEVNULL) as engine:
        while not (folder / "calls").exists():
            time.sleep(0.1)
        [script] = folder.glob(".sennit/flow/jobs/*/job.sh")
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for index in range(count):
            job = {"SLURM_ARRAY_JOB_ID": "1", "SLURM_ARRAY_TASK_ID": str(index)}
            subprocess.run([script], env=env | job, check=True)
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        engine.terminate()
    subprocess.run(["scancel", f"--name={script.parent.name}"], check=True)
    if len(os.listdir(folder / "out")) != count:
        sys.exit("The job scripts did not run their tasks.")
    return used / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--count", type=int, default=1000, help="tasks; default: 1000")
    parser.add_argument("--repeat", type=int, default=5, help="runs of each; default: 5")
    parser.add_argument("--snakemake", help="its command, with the Slurm plug-in installed")
    options = parser.parse_args()
    count = options.count
    contenders = {"sbatch --array": by_hand(count), "Sennit": SENNIT}
    if options.snakemake:
        flags = ["--executor", "slurm", "--jobs", str(count), "--scheduler", "greedy"]
        contenders["Snakemake"] = [options.snakemake, *flags]

    with tempfile.TemporaryDirectory(dir=Path.home()) as top:
        print(f"A job's wrapper takes {wrapper_cpu(Path(top, 'wrapper')) * 1000:.0f} ms of CPU.\n")
        times, calls = {name: [] for name in contenders}, {}
        for turn in range(options.repeat):
            for name, command in contenders.items():
                seconds, calls[name] = timed(command, Path(top, f"{name.split()[0]}{turn}"), count)
                times[name].append(seconds)
    print("| system | tasks | median s | times the array | sbatch calls | each run |")
    print("| --- | --: | --: | --: | --: | --- |")
    for name, each in times.items():
        median, runs = statistics.median(each), ", ".join(f"{it:.1f}" for it in each)
        ratio = median / statistics.median(times["sbatch --array"])
        print(f"| {name} | {count} | {median:.1f} | {ratio:.2f} | {calls[name]} | {runs} |")


if __name__ == "__main__":
    main()
