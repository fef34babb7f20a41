"""Real agents in network namespaces, with the default gossip settings. It needs root.

takeover  seconds from `kill -9` of an agent until another has started the atom's task
steady    takeovers in --minutes, with every core busy and 5% of the packets lost
idle      the share of a core that an agent and its children take at the default tick
catch-up  seconds for two agents to launch and finish --atoms atoms at one tick
"""

import argparse
import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from agents import HELD, LAUNCH_ONE, Network, Suite
from support import Project, eventually

QUICK = "async def main(node): await node.add('echo ran >> $WITNESS')"
SIX_HOURLY = """
    import sennit

    async def main(node):
        for cycle in sennit.cycles("0 */6 * * *", window="12h"):
            await node.launch("flow.py", atom=cycle.id)
"""


@contextlib.contextmanager
def fleet(size, main, flow, every, loss=0):
    with tempfile.TemporaryDirectory() as top:
        suite = Suite(Project(Path(top)), Network())
        try:
            suite.commit(main=main, flow=flow)
            names = [f"a{n}" for n in range(size)]
            for name in names:
                suite.address(name)
            if loss:
                suite.network.lose_packets(loss)
            for n, name in enumerate(names):
                suite.start(name, "--priority", -n, peers=names[n - 1 : n], every=every)
            yield suite
        finally:
            with contextlib.redirect_stdout(None):
                suite.close()
            suite.network.close()


def takeover(options):
    times = []
    for _ in range(options.trials):
        with fleet(options.agents, LAUNCH_ONE, HELD, "1s") as suite:
            suite.held_task("a0")
            time.sleep(random.uniform(3, 4))
            began = time.monotonic()
            suite.kill("a0")
            eventually(lambda: len(suite.project.witnessed()) == 2)
            times.append(time.monotonic() - began)
    print(f"takeover: median {statistics.median(times):.2f} s, worst {max(times):.2f} s")


def steady(options):
    with fleet(options.agents, LAUNCH_ONE, HELD, "1s", loss=5) as suite:
        spin = [sys.executable, "-c", "while True: pass"]
        hogs = [subprocess.Popen(spin) for _ in range(2 * os.cpu_count())]
        try:
            suite.held_task("a0")
            time.sleep(options.minutes * 60)
        finally:
            for hog in hogs:
                hog.kill()
                hog.wait()
        lost = sum(suite.log(name).count("is lost") for name in suite.agents)
        print(f"steady: {len(suite.project.witnessed()) - 1} takeovers, {lost} convictions")


def idle(options):
    with fleet(options.agents, SIX_HOURLY, QUICK, "10s") as suite:
        agent = psutil.Process(suite.agents["a0"].pid)
        time.sleep(15)
        before = agent.cpu_times()
        time.sleep(120)
        used = [(b - a) / 120 for a, b in zip(before, agent.cpu_times(), strict=True)]
        size = agent.memory_info().rss >> 20
        print(f"idle: {sum(used[:4]):.2%} of a core, {sum(used[2:4]):.2%} in children; {size} MB")


def catch_up(options):
    main = f"""
        async def main(node):
            for n in range({options.atoms}):
                await node.launch("flow.py", atom=str(n))
    """
    with fleet(options.agents, main, QUICK, "1s") as suite:
        eventually(suite.project.witnessed)
        began = time.monotonic()
        eventually(lambda: len(suite.project.witnessed()) >= options.atoms, 3000)
        seconds = time.monotonic() - began
        time.sleep(5)
        print(f"catch-up: {seconds:.1f} s, {len(suite.project.witnessed())} runs")


if __name__ == "__main__":
    trials = {"takeover": takeover, "steady": steady, "idle": idle, "catch-up": catch_up}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--agents", type=int, default=2)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--atoms", type=int, default=100)
    chosen = parser.parse_args()
    trials[chosen.trial](chosen)
