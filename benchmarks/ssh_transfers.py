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


def measure(top, ssh, shared, trials):
    """Yields each timing. The contenders take turns, so that they meet the same disk cache."""
    shells = {"rsync": " ".join(ssh), "rsync, open": " ".join(shared)}
    start = ["run", "flow.py", "--on", "host", "--detach"]

    def sennit(*arguments):
        return timed("sennit", *arguments, cwd=top)

    def status():
        return json.loads(subprocess.check_output(["sennit", "status", "--json"], cwd=top))

    def empty(here, there=""):
        timed(*shared, "host", f"rm -rf {there}", cwd=top)
        timed("sh", "-c", f"rm -rf {here}; sync", cwd=top)

    for _ in range(trials):
        for label, shell in shells.items():
            empty(".sennit", "benchmark")
            yield "send", label, timed("rsync", "-ae", shell, "data/", "host:benchmark", cwd=top)
        empty(".sennit", "benchmark")
        bare = sennit(*start)
        sennit("wait")
        whole = sennit(*start, "--send", "data")
        yield from [("send", "sennit", whole - bare), ("send", "sennit, with the start", whole)]
        sennit("wait")
    sennit(*start, "--set", "copy=true")
    while status()["state"] == "running":
        time.sleep(0.2)
    for _ in range(trials):
        for label, shell in shells.items():
            empty("out")
            source = f"host:{status()['dir']}/out/"
            yield "fetch", label, timed("rsync", "-ae", shell, source, "out", cwd=top)
        empty("out")
        yield "fetch", "sennit", sennit("pull")
    subprocess.run(["diff", "-r", "data", "out"], cwd=top, check=True)
    for _ in range(15):
        yield "status", "sennit", sennit("status")
        yield "status", "ssh true", timed(*ssh, "host", "true", cwd=top)
        yield "status", "ssh true, open", timed(*shared, "host", "true", cwd=top)
    empty("out", "benchmark")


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
        for what, label, seconds in measure(top, ssh, shared, given.trials):
            found[what, label].append(seconds)
        for (what, label), seconds in sorted(found.items()):
            spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
            print(f"{what:7}{label:24}{statistics.median(seconds):7.3f} s  ({spread})")


if __name__ == "__main__":
    main()
