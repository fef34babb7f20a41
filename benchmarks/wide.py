"""Time every feature as a whole process, at a usual size and at ten times that.

Growth is the ratio of the two times, so 10 is linear. With `strace`, a further run at the usual
size counts the system calls that Sennit's own processes make on files in the run directory.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from cases import CASES

SENNIT = [sys.executable, "-P", "-m", "sennit"]
# These reach a file server. Reads and writes of an open file are mostly served from the cache.
METADATA = "trace=%file,fsync,fdatasync,close,getdents64,%process"


def timed(step, top, prefix=()):
    """Seconds, and the peak memory in MB of the largest process."""
    began = time.perf_counter()
    if callable(step):
        step()
        return time.perf_counter() - began, None
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen(
            [*prefix, *SENNIT, *step], cwd=top, stdout=subprocess.DEVNULL, stderr=said
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            said.seek(0)
            sys.exit(f"sennit {' '.join(step)} failed:\n{said.read()[-2000:].decode()}")
    return time.perf_counter() - began, usage.ru_maxrss >> 10


def operations(step, top):
    if callable(step) or step[0] != "run":
        return None
    log = top.parent / "trace"
    timed(step, top, ["strace", "--seccomp-bpf", "-fyqq", "-e", METADATA, "-o", log])
    parents, is_ours, counts = {}, {}, Counter()
    with log.open(errors="replace") as lines:
        for pid, call in (it.split(maxsplit=1) for it in lines):
            if call.startswith("execve("):
                is_ours[pid] = "sennit" in call and "python" in call
            elif born := re.match(r"(<\.\.\. )?(clone|v?fork).* = (\d+)$", call):
                parents[born[3]] = pid
            elif not call.startswith("<"):
                is_absolute = re.match(r'\w+\((AT_FDCWD<[^>]*>, )?"/', call)
                counts[pid] += str(top) in (call.partition('"')[2] if is_absolute else call)

    def counts_as_ours(pid):
        return is_ours[pid] if pid in is_ours else counts_as_ours(parents[pid])

    return sum(count for pid, count in counts.items() if counts_as_ours(pid))


def each_step(case, size, measure):
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        (top := Path(folder, "run").resolve()).mkdir()
        return {name: measure(step, top) for name, step in case.prepare(top, size)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all that can run: {', '.join(CASES)}")
    parser.add_argument("--quick", action="store_true", help="count no operations")
    options = parser.parse_args()
    may_trace = shutil.which("strace") and not options.quick
    print(
        "| Case | Size | Step | Seconds | At ten times | Growth | MB there | File operations each |"
    )
    print("| --- | --: | --- | --: | --: | --: | --: | --: |")
    for name in options.cases or [it for it in CASES if CASES[it].needs in ("", *os.environ)]:
        case = CASES[name]
        usual, large = (each_step(case, case.size * it, timed) for it in (1, 10))
        counts = {}
        if may_trace and not case.needs:
            counts = each_step(case, case.size, operations)
        for number, (step, (seconds, _)) in enumerate(usual.items()):
            longer, memory = large[step]
            label = [name, f"{case.size:,} {case.unit}"] if number == 0 else ["", ""]
            each = f"{counts[step] / case.size:.2f}" if counts.get(step) else ""
            cells = [*label, step, f"{seconds:.2f}", f"{longer:.2f}", f"{longer / seconds:.1f}"]
            print("|", " | ".join([*cells, str(memory or ""), each]), "|", flush=True)


if __name__ == "__main__":
    main()
