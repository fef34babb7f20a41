"""Time the resuming of finished tasks that each have a declared output, beside Snakemake.

Whole processes are timed, on two cores. Snakemake gets one wildcard rule, its greedy scheduler and
no progress output. Its first run is slow, so by default its outputs are made for it. It then has
no metadata to compare, which favours it; --first-run lets it make them itself.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 0.1  # of Snakemake's time

FLOW = """\
async def main(node):
    for i in range({count}):
        node.add(f"echo {{i}} > out/{{i}}", name=f"t{{i}}", outputs=[f"out/{{i}}"])
"""
SNAKEFILE = """\
rule all:
    input: [f"out/{{i}}" for i in range({count})]

rule task:
    output: "out/{{i}}"
    shell: "echo {{wildcards.i}} > {{output}}"
"""


def timed(command, folder):
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return time.monotonic() - began


class Contender:
    def __init__(self, folder, file, text, command):
        self.folder, self.command, self.times = folder, command, []
        (folder / "out").mkdir(parents=True)
        (folder / file).write_text(text)

    def outputs(self):
        return {file.name: file.stat().st_ctime_ns for file in (self.folder / "out").iterdir()}

    def resume(self, count):
        before = self.outputs()
        self.times.append(timed(self.command, self.folder))
        if len(before) != count or self.outputs() != before:
            sys.exit(f"{self.folder.name} did not resume {count} finished tasks untouched.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snakemake", type=os.path.abspath, help="the path of its command")
    parser.add_argument("-n", "--count", type=int, default=10_000, help="tasks; default: 10000")
    parser.add_argument("--repeat", type=int, default=5, help="resumes of each; default: 5")
    parser.add_argument("--first-run", action="store_true", help="let Snakemake make its outputs")
    options = parser.parse_args()
    count = options.count

    with tempfile.TemporaryDirectory() as top:
        command = [sys.executable, "-m", "sennit", "run", "flow.py", "-j", "2"]
        ours = Contender(Path(top, "Sennit"), "flow.py", FLOW.format(count=count), command)
        command = [options.snakemake, "--cores", "2", "--scheduler", "greedy", "--quiet", "all"]
        peer = Contender(
            Path(top, "Snakemake"), "Snakefile", SNAKEFILE.format(count=count), command
        )
        timed(ours.command, ours.folder)
        if options.first_run:
            timed(peer.command, peer.folder)
        else:
            for i in range(count):
                (peer.folder / f"out/{i}").write_text(f"{i}\n")
        for _ in range(options.repeat):  # in turns, so that a change of load hits both
            ours.resume(count)
            peer.resume(count)

    print("| system | tasks | median s | each resume, in order |\n| --- | --: | --: | --- |")
    for it in (ours, peer):
        each = ", ".join(f"{seconds:.3f}" for seconds in it.times)
        print(f"| {it.folder.name} | {count} | {statistics.median(it.times):.3f} | {each} |")
    ratio = statistics.median(ours.times) / statistics.median(peer.times)
    print(f"\nSennit takes {ratio:.3f} of Snakemake's time. The target is {TARGET} at 10,000.")


if __name__ == "__main__":
    main()
