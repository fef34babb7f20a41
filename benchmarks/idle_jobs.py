"""Measure what an engine costs while it waits for many jobs.

The engine and its Slurm plug-in are real. `sbatch`, `squeue` and `scancel` are stand-ins, whose
jobs stay queued for ever. The CPU time is the engine's own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

PROGRAMS = {
    "sbatch": """
        for flag; do case $flag in
            --job-name=*) name=${flag#*=};; --array=*) last=${flag#*0-};;
        esac; done
        seq -f "$$_%.0f|PENDING|Priority|$name" 0 "$last" >> "$TOP/queue"; echo $$""",
    "squeue": 'cat "$TOP/queue"',
    "scancel": ': > "$TOP/queue"',
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--count", type=int, default=10_000, help="jobs; default: 10000")
    parser.add_argument("--seconds", type=float, default=120, help="to watch; default: 120")
    options = parser.parse_args()
    count = options.count

    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        for name, body in PROGRAMS.items():
            (top / name).write_text(f'#!/bin/sh\necho {name} >> "$TOP/calls"\n{body}\n')
            (top / name).chmod(0o755)
        (top / "queue").touch()
        (top / "jobs.txt").write_text("".join(f"echo {i}\n" for i in range(count)))
        limits = f"max_queued = {count}\nmax_running = {count}"
        (top / "sennit.toml").write_text(f"[sites.slurm]\n{limits}\n")
        env = os.environ | {"PATH": f"{top}:{os.environ['PATH']}", "TOP": folder}
        command = [sys.executable, "-m", "sennit", "run", "jobs.txt", "--site", "slurm"]
        with subprocess.Popen(command, cwd=top, env=env, stderr=subprocess.DEVNULL) as engine:
            while (top / "queue").read_text().count("\n") < count:
                if engine.poll() is not None:
                    sys.exit("The engine ended before it had submitted its jobs.")
                time.sleep(0.1)
            process = psutil.Process(engine.pid)
            before = sum(process.cpu_times()[:2])
            time.sleep(options.seconds)
            used, memory = sum(process.cpu_times()[:2]) - before, process.memory_info().rss
            engine.terminate()
        calls = (top / "calls").read_text().split()

    print(
        f"{count:,} jobs for {options.seconds:g} s: {used / options.seconds:.2%} of a core,",
        end=" ",
    )
    print(f"{memory >> 20} MB, and these calls: { {it: calls.count(it) for it in PROGRAMS} }")


if __name__ == "__main__":
    main()
