"""`scan` and `verify` against grep and sha256sum on the same bytes, and splitting a long list."""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SENNIT = [sys.executable, "-m", "sennit"]
RULES = {
    "segmentation violation": "retry",
    "std::bad_alloc|No space left": "fail",
    r"reached (?P<stage>\w+)": "stage",
    r"accepted (?P<accepted>[0-9]+) events": "note",
}
FLOW = """
import os, shutil

def job(number):
    shutil.copy("sample.log", f"logs/{number}.log")
    with open(f"out/{number}.dat", "wb") as file:
        file.write(os.urandom(1000) * 1000)

async def main(node, *, jobs: int):
    for number in range(jobs):
        node.add(job, number, outputs=f"out/{number}.dat", stderr=f"logs/{number}.log")
"""
JOB = """<job maxFilesPerProcess="{}" minFilesPerProcess="10"><command>true</command>
<input URL="filelist:files.list"/><stdout URL="file:./log/$JOBID.out"/></job>"""


def timed(command, cwd, status=0):
    began = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, capture_output=True, shell=isinstance(command, str))
    assert done.returncode == status, done.stderr
    return time.perf_counter() - began


def sample_log(rng):
    words = "track vertex cluster hit event chain maker done info sector pad energy".split()
    lines = [f"{rng.random():.6f} {' '.join(rng.choices(words, k=8))}" for _ in range(1700)]
    lines[5], lines[900], lines[-1] = "reached start", "reached middle", "accepted 42 events"
    return "\n".join(lines)[-100_000:] + "\n"


def scan_and_verify(top, jobs, trials):
    (top / "sample.log").write_text(sample_log(random.Random(1)))
    (top / "flow.py").write_text(FLOW)
    timed([*SENNIT, "run", "flow.py", "--set", f"jobs={jobs}"], top)
    rules = (f"[[scan]]\npattern = '{it}'\nverdict = '{RULES[it]}'\n" for it in RULES)
    (top / "sennit.toml").write_text("".join(rules))
    either = "segmentation violation|std::bad_alloc|No space left|reached \\w+|accepted [0-9]+ ev"
    commands = {
        "sennit scan": [*SENNIT, "scan"],
        "grep": ["env", "LC_ALL=C", "grep", "-rE", either, "logs"],
        "sennit verify": [*SENNIT, "verify"],
        "sha256sum": "find out -type f -exec sha256sum {} +",
        "openssl sha256": "find out -type f -exec openssl sha256 {} +",
    }
    found = [{name: timed(it, top) for name, it in commands.items()} for _ in range(trials)]
    for name in commands:
        print(f"{name:40}{statistics.median(it[name] for it in found):7.2f} s")


def split(top, lines):
    names = (f"/star/data{it % 90}/reco/st_physics_{it:08}_raw.MuDst.root\n" for it in range(lines))
    (top / "files.list").write_text("".join(names))
    for most in (1000, 100):
        (top / "job.xml").write_text(JOB.format(most))
        seconds = timed([*SENNIT, "run", "job.xml", "--dry-run"], top)
        print(f"{f'dry run of {lines:,} files, {most} a job':40}{seconds:7.2f} s")
    (top / "job.xml").write_text(JOB.format(100).replace("<job", '<job simulateSubmission="true"'))
    seconds = timed([*SENNIT, "run", "job.xml"], top)
    print(f"{'recording that, and writing its scripts':40}{seconds:7.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--trials", type=int, default=3)
    given = parser.parse_args()
    if given.lines:
        with tempfile.TemporaryDirectory() as folder:
            split(Path(folder), given.lines)
    if given.jobs:
        with tempfile.TemporaryDirectory() as folder:
            scan_and_verify(Path(folder), given.jobs, given.trials)


if __name__ == "__main__":
    main()
