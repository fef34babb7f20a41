"""One job: Z bosons decay into two muons, and their mass is measured and histogrammed.

    generate.py EVENTS FAULT_RATE OUTPUT

Its seed is $SENNIT_SEED. It fails now and then on purpose, in two ways that real jobs do.
"""

import json
import math
import os
import random
import sys

MASS, WIDTH = 91.1876, 2.4952  # of the Z boson, in GeV
RESOLUTION = 0.02  # of a muon's momentum
LOW, HIGH = 80, 102  # of the histogram, whose bins are 1 GeV wide


def measured_mass(rng):
    """None if a muon misses the detector."""
    mass = MASS + WIDTH / 2 * math.tan(math.pi * (rng.random() - 0.5))  # Breit-Wigner
    while (cosine := rng.uniform(-1, 1)) ** 2 + 1 < rng.uniform(0, 2):  # 1 + cos²θ
        pass
    if abs(cosine) > 0.98 or mass <= 0:
        return None
    first, second = (mass / 2 * rng.gauss(1, RESOLUTION) for _ in range(2))
    return 2 * math.sqrt(first * second)


def main(events, fault_rate, output):
    seed, attempt = int(os.environ["SENNIT_SEED"]), os.environ["SENNIT_ATTEMPT"]
    rng, luck = random.Random(seed), random.Random(f"{seed} {attempt}").random()
    print("reached calibration")
    if luck < fault_rate / 2:
        sys.exit("error: the conditions database timed out")
    crashes = luck < fault_rate
    print("reached generation")
    counts, accepted = [0] * (HIGH - LOW), 0
    for _ in range(events // 2 if crashes else events):
        if mass := measured_mass(rng):
            accepted += 1
            if LOW <= mass < HIGH:
                counts[int(mass) - LOW] += 1
    with open(output, "w") as file:
        json.dump({"seed": seed, "low": LOW, "counts": counts}, file)
    if crashes:  # it leaves a plausible file and exits with 0, so only its log tells
        print(" *** Break *** segmentation violation", file=sys.stderr)
    else:
        print(f"reached output\naccepted {accepted} of {events} events")


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
