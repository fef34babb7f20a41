"""The soak's workflow. Each result depends on all before it, and each file is written in halves."""

import asyncio
import hashlib
import os
import random
import time
from pathlib import Path

import sennit

# A task notes who runs it. It lasts for ever once that keeper is doomed, as a long one would.
BEGIN = """
keeper=${SLURM_ARRAY_JOB_ID:-${SLURM_JOB_ID:-$SENNIT_WORKER}}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
echo began $SENNIT_TASK $$ $PPID $keeper >> $WITNESS
work() { sleep $((RANDOM % 3)).1; while [ -e $GATES/doomed.$keeper ]; do sleep 0.2; done; }
"""
END = "\necho ended $SENNIT_TASK $$ >> $WITNESS"


def note(*words):
    with open(os.environ["WITNESS"], "a") as witness:
        witness.write(" ".join(map(str, words)) + "\n")


def digest(*values, output=None):
    path, get = sennit.current().path, os.environ.get
    keeper = get("SLURM_ARRAY_JOB_ID") or get("SLURM_JOB_ID") or get("SENNIT_WORKER")
    keeper += f"_{get('SLURM_ARRAY_TASK_ID')}" if get("SLURM_ARRAY_TASK_ID") else ""
    note("began", path, os.getpid(), os.getppid(), keeper)
    found = hashlib.sha256(repr(values).encode()).hexdigest()
    if output:
        Path(output).write_text(found[:32])
    time.sleep(random.choice([0, 1, 2]))
    while Path(get("GATES"), f"doomed.{keeper}").exists():
        time.sleep(0.2)
    if output:
        Path(output).write_text(found)
    note("ended", path, os.getpid())
    return found * 200  # too large to travel inside a report


async def task(node, name, what, *arguments, **options):
    what = BEGIN + what + END if isinstance(what, str) else what
    child = node.add(what, *arguments, name=name, **options)
    result = await child
    note("finished", child.path)
    return result


def keep(output, *values):
    return digest(*values, output=output)


async def measure(node, name):
    output = f"{node.path}/{name}.txt"
    command = f"echo {name} | tee {output}; work; cksum < model.txt >> {output}"
    await task(node, name, command, inputs="model.txt", outputs=output)
    return await node.read(output)


async def iteration(node, last):
    found = await asyncio.gather(
        measure(node, "north"), measure(node, "south"), task(node, "prior", digest, last)
    )
    step = f"{node.path}/step.txt"
    misfit = await task(node, "step", keep, step, found, outputs=step)
    command = f"echo {misfit[:8]} >> model.txt; work; cksum < {step} >> model.txt"
    await task(node, "update", command, inputs=["model.txt", step], outputs="model.txt")
    return misfit


async def main(node, *, iterations: int):
    note("engine", os.getpid())
    command = "cksum < survey.dat > model.txt; work; echo start >> model.txt"
    await task(node, "start", command, inputs="survey.dat", outputs="model.txt")
    misfit = None
    for number in range(iterations):
        misfit = await node.add(iteration, misfit, name=f"it{number}")
    await task(node, "result", keep, "result.txt", misfit, outputs="result.txt")
