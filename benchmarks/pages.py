"""The pages of a large run in Chromium, and what an open page costs a run."""

import argparse
import contextlib
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

SENNIT = [sys.executable, "-m", "sennit"]
FLOW = """
def work(number):
    return number + 1

async def batch(node):
    for number in range(1000):
        node.add(work, number, name=f"work_{number}")

async def main(node, *, tasks: int):
    for number in range(tasks // 1000):
        await node.add(batch, name=f"batch_{number}")
"""
VIEWS = "tree? timeline? graph? failures? places? resources? success? task?path=batch_7/work_7"
NARROWED = "tree?path=batch_7 tree?search=work_77 tree?state=done graph?path=batch_7"


@contextlib.contextmanager
def serving(top):
    """Gives a function for the address of a view."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*SENNIT, "ui"], cwd=top, text=True, **pipes) as server:
        try:
            home, _, token = server.stdout.readline().strip().partition("?")
            yield lambda view: f"{home}runs/flow@local/{view}&{token}"
        finally:
            server.terminate()


def seconds_of(call, *given):
    began = time.perf_counter()
    call(*given)
    return time.perf_counter() - began


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(top, tasks, page=None):
    """The run's seconds, and the CPU seconds of the server if a page is open on it."""
    shutil.rmtree(top / ".sennit", ignore_errors=True)
    with serving(top) if page else contextlib.nullcontext() as address:
        began = time.perf_counter()
        command = [*SENNIT, "run", "flow.py", "--set", f"tasks={tasks}"]
        engine = subprocess.Popen(command, cwd=top, stderr=subprocess.DEVNULL)
        while page and not page.goto(address("tree?")).ok:
            time.sleep(0.5)
        while page and engine.poll() is None:
            page.wait_for_timeout(200)
        assert engine.wait() == 0
        took, before = time.perf_counter() - began, children_cpu()
        if page:
            page.goto("about:blank")
    return took, children_cpu() - before


def time_pages(top, page):
    def show(view):
        page.goto(address(view))
        page.wait_for_selector("#view:not(:has-text('being read'))", timeout=0)

    with serving(top) as address:
        print(f"{'a new server: state and controls':40}", end="")
        print(f"{seconds_of(page.goto, address('tree?')):7.2f} s")
        print(f"{'then, until it has the tree':40}{seconds_of(show, 'tree?'):7.2f} s")
        print(f"{'then, until it has the last view':40}{seconds_of(show, 'success?'):7.2f} s")
        for view in f"{VIEWS} {NARROWED}".split():
            print(f"{view:40}{max(seconds_of(show, view) for _ in range(3)):7.2f} s at worst")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--trials", type=int, default=3)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        top = Path(folder)
        (top / "flow.py").write_text(FLOW)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        ratios = []
        for _ in range(asked.trials):
            (alone, _), (watched, cpu) = run(top, asked.tasks), run(top, asked.tasks, page)
            print(f"alone {alone:.1f} s, watched {watched:.1f} s; server's CPU {cpu:.1f} s")
            ratios.append(watched / alone)
        print(f"watched against alone: {statistics.median(ratios):.3f}")
        time_pages(top, page)
