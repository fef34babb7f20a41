"""One round, with the arguments PLACE SEED FOLDER ITERATIONS FAULTS. It prints what came of it."""

import collections
import json
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from soak.faults import FAULTS
from soak.places import PLACES

PATIENCE = 150  # seconds in which an undisturbed run must begin a task, or end
GRACE = 30  # seconds for processes and jobs to go; less than an idle pilot would take by itself
REPEATS = 3  # the run under way may fail, and the next may learn of a task that was killed


def inject(place, faults, chance, most):
    """Each kind comes once before any comes again."""
    hits, kinds = collections.Counter(), []
    for _ in range(2 * most):
        if place.is_done or hits.total() == most:
            break
        kinds = kinds or chance.sample(sorted(faults), len(faults))
        place.note("fault", kinds[-1])
        if faults[kinds[-1]](place, chance):
            hits[kinds[-1]] += 1
        kinds.pop()
    return hits


def finishes(place, repeats):
    for _ in range(repeats):
        if place.command.poll():
            place.start()
        while place.command.poll() is None:
            before = len(place.testimony().attempts)
            try:
                place.command.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                if len(place.testimony().attempts) == before:
                    return False
    return place.is_done


def orphans(place):
    deadline = time.monotonic() + GRACE
    while (left := place.processes() + place.jobs()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return left


def violations(place):
    if not finishes(place, REPEATS):
        yield "manual step: the same command does not finish the run"
    else:
        yield from (f"orphan: {it}" for it in orphans(place))
        place.start()  # whatever the run has forgotten shows now, as a repeat
        if not finishes(place, 1):
            yield "lost: the finished run is not finished"
    yield from (f"repeated: {it}" for it in place.testimony().repeats)
    if "sennit/cli/main.py" in place.log.read_text(errors="replace"):
        yield "crash: a traceback in place of a message"


def main(name, seed, folder, iterations, most):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    place = PLACES[name](Path(folder), iterations)
    try:
        place.start()
        hits = inject(place, FAULTS[name], random.Random(seed), int(most))
        found = list(violations(place))
        tasks, files = place.testimony().completed, place.results()
        print(json.dumps({"hits": hits, "violations": found, "tasks": tasks, "files": files}))
    finally:
        shutil.copy(place.project.witness, Path(folder, "events"))
        place.close()


main(*sys.argv[1:])
