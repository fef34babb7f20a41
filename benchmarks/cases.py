"""What `wide.py` times. Each case prepares a folder for a size, and gives its steps in order.

A step is a name, with the arguments of `sennit` or a function.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import textwrap
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import NamedTuple

RUN = ["run", "flow.py", "-j", "2"]
HELPERS = """
import asyncio
import time

def add(*numbers): return sum(numbers)
def say(n): print("step", n)
"""


class Case(NamedTuple):
    prepare: Callable
    size: int
    unit: str
    needs: str  # a variable that `testbed/run` sets


CASES: dict[str, Case] = {}


def case(size, unit="tasks", needs=""):
    def register(prepare):
        CASES[prepare.__name__.replace("_", "-")] = Case(prepare, size, unit, needs)
        return prepare

    return register


def flow(top, n, body, more=""):
    main = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    text = f"{HELPERS}{textwrap.dedent(more)}\nn = {n}\nasync def main(node):\n{main}\n"
    (top / "flow.py").write_text(text)
    return [("run", RUN), ("resume", RUN)]


# Shapes of workflow


@case(1000)
def shell_strings(top, n):
    return flow(top, n, "for i in range(n): node.add(f'echo {i} | tr 0-9 a-j > /dev/null')")


@case(1000)
def own_script(top, n):
    (top / "step.sh").write_text("#!/bin/sh\n")
    (top / "step.sh").chmod(0o755)
    return flow(top, n, "for i in range(n): node.add(['./step.sh', i], cwd='.')")


@case(1000)
def declared_files(top, n):
    (top / "in").mkdir()
    for i in range(n // 2):
        (top / f"in/{i}").write_text(str(i))
    body = """
        for i in range(n // 2):
            for a, b in ((f"in/{i}", f"mid/{i}"), (f"mid/{i}", f"out/{i}")):
                node.add(["cp", a, b], inputs=a, outputs=b)
    """
    later = [(it, [it]) for it in ("verify", "catalog", "clean")]
    fork = ("fork", ["fork", "../copy", "--at", "cp-0*"])
    return [*flow(top, n, body), ("show a file", ["show", "out/1"]), fork, *later]


@case(100)
def rewritten_file(top, n):
    (top / "model").write_text("0")
    body = (
        "for i in range(n): await node.add(f'echo {i} >> model', inputs='model', outputs='model')"
    )
    return flow(top, n, body)


@case(40, "levels")
def deep_nest(top, n):
    more = """
        async def level(node, depth):
            await asyncio.gather(*(node.add(add, i) for i in range(25)))
            if depth: await node.add(level, depth - 1, name="l")
    """
    return flow(top, n, "await node.add(level, n)", more)


@case(4000)
def many_flows(top, n):
    more = """
        async def half(node, size):
            if size == 1: return await node.add(add, 1)
            parts = size // 2, size - size // 2
            return sum(await asyncio.gather(*(node.add(half, it) for it in parts)))
    """
    return flow(top, n, "assert await node.add(half, n) == n", more)


@case(2000)
def await_loop(top, n):
    return flow(top, n, "x = 0\nfor i in range(n): x = await node.add(add, x, 1)\nassert x == n")


@case(5000)
def coroutines(top, n):
    body = """
        async def two(i): return await node.add(add, await node.add(add, i), 1)
        await asyncio.gather(*map(two, range(n // 2)))
    """
    return flow(top, n, body)


@case(1000)
def partials_and_closures(top, n):
    body = """
        for i in range(n // 2):
            node.add(functools.partial(add, i), 1)
            node.add(lambda i=i: add(i, 1))
    """
    return flow(top, n, body, "import functools")


@case(10)
def array_loop(top, n):
    more = "import numpy\ndef step(array): return array + 1"
    return flow(
        top, n, "it = numpy.zeros(2**20)\nfor i in range(n): it = await node.add(step, it)", more
    )


@case(10_000)
def fan_in(top, n):
    return flow(top, n, "assert await node.add(len, [node.add(add, i) for i in range(n)]) == n")


@case(10_000, "files")
def fan_in_of_files(top, n):
    (top / "in").mkdir()
    for i in range(n):
        (top / f"in/{i}").write_text(str(i))
    return flow(top, n, "node.add('true', inputs=await node.glob('in/*'))")


@case(10, "MB")
def large_arrays(top, n):
    more = """
        import numpy
        def make(n): return numpy.arange(n * 2**17)
        def double(array): return array * 2
    """
    body = "back = await node.add(double, node.add(make, n))\nawait node.add(len, back)"
    return flow(top, n, body, more)


@case(50)
def shared_array(top, n):
    more = "import numpy\ndef pick(array, i): return int(array[i])"
    body = "table = numpy.arange(2**19)\nfor i in range(n): node.add(pick, table, i)"
    return flow(top, n, body, more)


@case(20, "MB")
def chatty_command(top, n):
    steps = flow(top, n, "node.add(f'seq {n * 130_000}', name='t')")
    return [steps[0], ("logs", ["logs", "t"])]


@case(2000)
def chatty_functions(top, n):
    return flow(top, n, "for i in range(n): node.add(say, i)")


@case(2000)
def uneven(top, n):
    """The sleeps alone take n / 4000 seconds on the two slots."""
    return flow(top, n, "for i in range(n): node.add(time.sleep, 0.1 * (i % 200 == 7))")[:1]


@case(1000)
def retries(top, n):
    more = "import sennit\ndef flaky(i): assert i % 3 or sennit.current().attempt > 1"
    return flow(top, n, "for i in range(n): node.add(flaky, i, retries=1)", more)


@case(500, "steps")
def file_steps(top, n):
    body = "for i in range(n // 2):\n    await node.write(f'{i}', 'x'); await node.read(f'{i}')"
    return flow(top, n, body)


# Commands on a finished run


@case(10_000)
def finished_run(top, n):
    more = """
        async def round(node, size):
            first = [node.add(add, i, name=f"t{i}") for i in range(size - 2)]
            await node.add(say, await node.add(add, *first), name="report")
    """
    flow(top, n, "for i in range(n // 100): await node.add(round, 100, name=f'r{i}')", more)
    middle = f"r{n // 200}"
    return [
        ("run", RUN),
        ("resume", RUN),
        ("dry run", [*RUN, "--dry-run"]),
        *((it, [it]) for it in ("status", "tasks", "graph", "figures", "report")),
        *((it, [it, f"{middle}/report"]) for it in ("show", "logs")),
        ("first web page", lambda: first_page(top)),
        ("fork", ["fork", "../copy", "--at", middle]),
        ("merge", ["merge", ".", "--dir", "../merged", "--under", "old"]),
        ("rewind", ["rewind", middle]),
    ]


def first_page(top):
    command = [sys.executable, "-m", "sennit", "ui"]
    with subprocess.Popen(command, cwd=top, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as ui:
        address = ui.stdout.readline().decode().strip()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            while True:
                try:
                    return opener.open(address.replace("/?", "/api/runs/flow@local/tree?")).read()
                except urllib.error.HTTPError as error:
                    if error.code != 503:
                        raise
                    time.sleep(0.05)
        finally:
            ui.kill()


# Interfaces


@case(10_000)
def python_api(top, n):
    flow(top, n, "for i in range(n): node.add(add, i)")

    def call(code):
        command = [sys.executable, "-c", f"import sennit, flow; {code}"]
        return lambda: subprocess.run(command, cwd=top, check=True)

    return [
        ("run", call("sennit.run(flow.main, jobs=2)")),
        ("start", call("sennit.start('flow.py', dir='detached', jobs=2).wait()")),
        ("tasks", call("sennit.attach().tasks()")),
    ]


def in_format(top, name, text, *options):
    (top / name).write_text(text)
    run = ["run", name, "-j", "2", *options]
    return [("dry run", [*run, "--dry-run"]), ("run", run), ("resume", run)]


def parents(n):
    chance = random.Random(0)
    return [chance.sample(range(i), min(i, 2)) for i in range(n)]


@case(1000)
def command_list(top, n):
    return in_format(top, "list.txt", "".join(f"true {i}\n" for i in range(n)))


@case(1000)
def sennit_json(top, n):
    tasks = [
        {"name": f"t{i}", "command": ["true"], "after": [f"t{it}" for it in before]}
        for i, before in enumerate(parents(n))
    ]
    return in_format(top, "graph.json", json.dumps({"tasks": tasks}))


@case(1000)
def soma_json(top, n):
    jobs = {i: {"name": f"t{i}", "command": ["true"]} for i in range(n)}
    edges = [[it, i] for i, before in enumerate(parents(n)) for it in before]
    return in_format(top, "soma.json", json.dumps({"serialized_jobs": jobs, "dependencies": edges}))


@case(100)
def sums_job(top, n):
    job = f"""<job nProcesses="{n}"><command>true</command>
        <stdout URL="file:./log/$JOBID.out"/></job>"""
    return in_format(top, "job.xml", job)


@case(100)
def galaxy_tool(top, n):
    (top / "echo.xml").write_text(
        """<tool id="echo" name="Echo" version="1" profile="23.1">
        <command>echo $word > '$said'</command>
        <inputs><param name="word" type="integer" value="0"/></inputs>
        <outputs><data name="said" format="txt"/></outputs></tool>"""
    )
    more = "import sennit\necho = sennit.galaxy.tool('echo.xml')"
    return flow(top, n, "for i in range(n): node.add(echo, {'word': i}, cwd=str(i))", more)


def elsewhere(top, n, settings, *options):
    (top / "sennit.toml").write_text(settings)
    flow(top, n, "for i in range(n): node.add(['touch', i], outputs=str(i))")
    return [(it, ["run", "flow.py", *options]) for it in ("run", "resume")]


@case(16, needs="SLURM_CONF")
def batch_jobs(top, n):
    return elsewhere(top, n, "", "--site", "slurm")


@case(1000, needs="SLURM_CONF")
def pilots(top, n):
    site = '[sites.slurm]\npilot = { nodes = 2, cpus = 4, time = "20m", max = 1 }'
    return elsewhere(top, n, site, "--site", "slurm")


@case(1000, needs="TESTBED_SSH_CONFIG")
def ssh(top, n):
    host = {"ssh_options": ["-F", os.environ["TESTBED_SSH_CONFIG"]], "dir": "benchmark"}
    lines = [
        f"{key} = {json.dumps(it)}"
        for key, it in (host | {"sennit": shutil.which("sennit")}).items()
    ]
    steps = elsewhere(top, n, "\n".join(["[hosts.host]", *lines]), "--on", "host")
    return [*steps, *((it, [it]) for it in ("pull", "status", "tasks"))]
