"""A Monte Carlo production: many seeded jobs, merged in two steps into one histogram."""

import json
import sys
from pathlib import Path
from typing import Annotated

import sennit

GENERATE = Path(__file__).with_name("generate.py")


def merge(files, output):
    parts = [json.loads(Path(it).read_text()) for it in files]
    counts = [sum(column) for column in zip(*(it["counts"] for it in parts), strict=True)]
    Path(output).write_text(json.dumps({"low": parts[0]["low"], "counts": counts}))
    return parts[0]["low"], counts


def drawn(low, counts):
    """With the peak, from a parabola through the three highest bins."""
    top = counts.index(max(counts))
    left, middle, right = counts[top - 1 : top + 2]
    peak = low + top + 0.5 + (left - right) / (2 * (left - 2 * middle + right))
    rows = [f"{low + i:4} GeV {n:8} {'#' * round(50 * n / middle)}" for i, n in enumerate(counts)]
    return "\n".join([*rows, f"The peak is at {peak:.2f} GeV.", ""])


async def main(
    node: sennit.Node,
    *,
    jobs: int = 100,
    events: Annotated[int, "In each job"] = 20_000,
    faults: Annotated[float, "The share of attempts that fail on purpose"] = 0.2,
):
    files = [f"events/{job:05}.json" for job in range(jobs)]
    for job, file in enumerate(files):
        command = [sys.executable, GENERATE, events, faults, file]
        node.add(command, name=f"generate/{job}", outputs=file, scratch=True)

    parts = []
    for number, share in enumerate(sennit.split(files, max_files=25)):
        parts.append(f"merged/{number}.json")
        node.add(merge, share, parts[-1], name=f"merge/{number}", inputs=share, outputs=parts[-1])
    whole = node.add(merge, parts, "mass.json", name="merge/all", inputs=parts, outputs="mass.json")
    print(text := drawn(*await whole), end="")
    await node.write("mass.txt", text)
