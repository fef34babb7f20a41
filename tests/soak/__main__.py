"""Real workflows under faults, with no recovery but repeating `sennit run`. It needs the test bed.

The seed fixes each round's order of faults and their delays. What they meet depends on timing too.
"""

import argparse
import collections
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from soak.faults import FAULTS
from soak.places import PLACES

PRIVATE_MOUNTS = ["unshare", "--map-current-user", "--keep-caps", "--mount"]
FAULTS_PER_ITERATION = 12


def parse():
    parser = argparse.ArgumentParser("soak", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="that of each place's first round")
    add("--faults", type=int, default=1001, help="rounds begin until so many have hit")
    add("--minutes", type=float, default=20, help="no round begins later, and the soak fails")
    add("--places", nargs="+", choices=PLACES, default=list(PLACES))
    add("--lanes", type=int, default=4, help="rounds at once, in each place")
    add("--iterations", type=int, default=4, help="the length of the workflow")
    return parser.parse_args()


class Soak:
    def __init__(self, options):
        self._options, self._deadline = options, time.monotonic() + 60 * options.minutes
        self._seeds = {place: itertools.count(options.seed) for place in options.places}
        self.rounds, self.failures = [], []
        self._expected = self._play("local", 0, faults=0)
        if not self._expected["files"] or self._expected["violations"]:
            sys.exit(f"It fails without any fault: {self._expected}")
        shutil.rmtree(self._expected["folder"])

    @property
    def hits(self):
        return sum(self.rounds, collections.Counter())

    def _play(self, place, seed, faults):
        folder = tempfile.mkdtemp(prefix=f"soak-{place}-{seed}-", dir=Path.home())
        arguments = map(str, (place, seed, folder, self._options.iterations, faults))
        command = PRIVATE_MOUNTS * PLACES[place].has_own_disk + [sys.executable, "-m", "soak.round"]
        printed = subprocess.run([*command, *arguments], stdout=subprocess.PIPE).stdout
        broken = {"hits": {}, "violations": ["the round itself broke"], "tasks": [], "files": {}}
        return (json.loads(printed) if printed else broken) | {"folder": folder}

    def _differences(self, outcome):
        tasks, files = self._expected["tasks"], self._expected["files"]
        if missing := sorted(set(tasks) - set(outcome["tasks"])):
            yield f"lost: {' '.join(missing)} never ran to the end"
        if wrong := sorted({file for file, _ in files.items() ^ outcome["files"].items()}):
            yield f"wrong result: {' '.join(wrong)}"

    def lane(self, place):
        while True:
            seed = next(self._seeds[place])
            outcome = self._play(place, seed, FAULTS_PER_ITERATION * self._options.iterations)
            hits = collections.Counter({(kind, place): n for kind, n in outcome["hits"].items()})
            self.rounds.append(hits)
            print(f"{place}, seed {seed}: {hits.total()} faults, {self.hits.total()} so far")
            if found := [*outcome["violations"], *self._differences(outcome)]:
                heading = f"--places {place} --seed {seed} (its files: {outcome['folder']})"
                self.failures.append("\n  ".join([heading, *found]))
                print(self.failures[-1])
            else:
                shutil.rmtree(outcome["folder"])
            if self.hits.total() >= self._options.faults or time.monotonic() > self._deadline:
                return


def print_table(hits, places):
    def row(title, cells):
        print(f"{title:12}", *(f"{cell:>7}" for cell in cells))

    row("", [*places, "all"])
    for kind in sorted({kind for place in places for kind in FAULTS[place]}):
        cells = [hits[kind, place] if kind in FAULTS[place] else "-" for place in places]
        row(kind, [*cells, sum(hits[kind, place] for place in places)])
    row("all", [*(sum(hits[kind, it] for kind in FAULTS[it]) for it in places), hits.total()])


def main():
    sys.stdout.reconfigure(line_buffering=True)
    options, began = parse(), time.monotonic()
    soak, lanes = Soak(options), options.places * options.lanes
    with ThreadPoolExecutor(len(lanes)) as pool:
        list(pool.map(soak.lane, lanes))
    print_table(soak.hits, options.places)
    seconds = time.monotonic() - began
    print(f"{len(soak.rounds)} rounds in {seconds:.0f} s, {len(soak.failures)} with violations")
    if soak.hits.total() < options.faults:
        soak.failures.append(f"Fewer than {options.faults} faults hit in the time given.")
    sys.exit("\n".join(soak.failures) or 0)


main()
