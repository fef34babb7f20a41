"""Transfers and `status` over SSH, against plain rsync and ssh. Run it under `testbed/run`.

Sending is timed as `run --detach --send`, less the same command with nothing to send. Fetching is
the whole of `pull`. The plain programs are timed as they are usually run, with a login each time,
and also over a connection that is already open, as Sennit's is.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

FLOW = """
async def main(node, *, copy: bool = False):
    if copy:
        node.add("cp -r data out", outputs="out")
"""


def timed(*command, cwd):
    began = time.perf_counter()
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)
    return time.perf_counter() - began


def fill(folder, count, size):
    for number in range(count):
        file = folder / f"{number // 1000}/{number}.dat"
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as opened:
            for start in range(0, size, 1 << 24):
                opened.write(os.urandom(min(size - start, 1 << 24)))


def trial(top, ssh, shared):
    def sennit(*arguments):
        return timed("sennit", *arguments, cwd=top)

    def remove_there():
        timed(*shared, "host", "rm -rf benchmark", cwd=top)
        timed("sync", cwd=top)

    times = {}
    for label, shell in (("rsync", ssh), ("rsync, open", shared)):
        remove_there()
        rsync = ["rsync", "-a", "-e", " ".join(shell)]
        times["send", label] = timed(*rsync, "data/", "host:benchmark", cwd=top)
        timed("sync", cwd=top)
        times["fetch", label] = timed(*rsync, "host:benchmark/", "back", cwd=top)
        shutil.rmtree(top / "back")
    remove_there()
    start = ["run", "flow.py", "--on", "host", "--detach"]
    bare = sennit(*start)
    sennit("wait")
    whole = sennit(*start, "--send", "data")
    times["send", "sennit"], times["send", "sennit, with the start"] = whole - bare, whole
    sennit("wait")
    sennit(*start, "--set", "copy=true")
    while "running" in subprocess.getoutput(f"sennit status -C {top}").partition("\n")[0]:
        time.sleep(0.2)
    timed("sync", cwd=top)
    times["fetch", "sennit"] = sennit("pull")
    subprocess.run(["diff", "-r", "data", "out"], cwd=top, check=True)
    times["status", "sennit"] = statistics.median(sennit("status") for _ in range(9))
    for label, shell in (("ssh true", ssh), ("ssh true, open", shared)):
        runs = (timed(*shell, "host", "true", cwd=top) for _ in range(9))
        times["status", label] = statistics.median(runs)
    remove_there()
    for folder in ("out", ".sennit"):
        shutil.rmtree(top / folder)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=int)
    parser.add_argument("bytes", type=int)
    parser.add_argument("--trials", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        ssh = ["ssh", "-F", os.environ["TESTBED_SSH_CONFIG"]]
        shared = [*ssh, "-oControlMaster=auto", f"-oControlPath={top}/s", "-oControlPersist=60"]
        host = {"ssh_options": ssh[1:], "sennit": shutil.which("sennit"), "dir": "benchmark"}
        lines = (f"{key} = {json.dumps(value)}" for key, value in host.items())
        (top / "sennit.toml").write_text("\n".join(["[hosts.host]", *lines]))
        (top / "flow.py").write_text(FLOW)
        fill(top / "data", given.files, given.bytes)
        found = defaultdict(list)
        for _ in range(given.trials):
            for key, seconds in trial(top, ssh, shared).items():
                found[key].append(seconds)
        for (what, label), seconds in sorted(found.items()):
            spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
            print(f"{what:7}{label:24}{statistics.median(seconds):7.3f} s  ({spread})")


if __name__ == "__main__":
    main()
