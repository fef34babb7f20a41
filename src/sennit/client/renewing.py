"""What the job of `submit` runs, with the arguments ROOT NAME TOKEN INDEX JOB HOST FILE_WAIT.

It runs the engine in a child, so that it can ask for the next allocation however that ends.
"""

import multiprocessing
import os
import pickle
import shlex
import signal
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal

import psutil
from msgspec.structs import replace

from sennit.client import starting
from sennit.client.detached import Logging, log_to_file
from sennit.client.submitted import Chain, Submitted
from sennit.client.submitting import Errand
from sennit.core.history import success
from sennit.engine.inspection import read_history
from sennit.model.errors import SennitError, UsageError
from sennit.model.layout import Layout
from sennit.model.sites import ALLOCATION, AT_SITE, site_of
from sennit.model.states import RunState
from sennit.store import lease
from sennit.system import allocation, spawning
from sennit.worker.single import ENDING

RESERVE = 60.0  # seconds of each allocation, or a tenth, in which to leave and submit the next
Outcome = tuple[Literal["over", "refused", "spent", "failed"], str]


def main(root: str, name: str, token: str, _: str, job: str, *__: str) -> None:
    chain = Chain(Layout(root, name), token)
    if chain.is_stopped or (record := chain.read()).ending:
        return
    assert record.site.pilot
    length = record.site.pilot.time
    left = allocation.seconds_left(allocation.current())
    end = min(psutil.Process().create_time() + length, time.time() + left)
    reserve = min(RESERVE, length / 10)
    os.environ[allocation.DEADLINE_VARIABLE] = str(end - reserve)
    if record.site.launcher:
        os.environ[spawning.LAUNCHER_VARIABLE] = shlex.join(record.site.launcher)
    errand: Errand = pickle.loads(Path(chain.folder, "errand").read_bytes())
    log_to_file(chain.layout)
    say = Logging(chain.layout).notice
    say(f"Job {job} has begun.")

    before = _latest_success(chain.layout)
    outcome, message = _run(errand, end - reserve / 2)
    if chain.is_stopped:
        return
    record = chain.read()
    record.jobs = record.jobs if job in record.jobs else [*record.jobs, job]
    record.ending = _ending(record, outcome, message, _has_progressed(chain.layout, before))
    record.has_failed = outcome == "failed"
    try:
        if not record.ending:
            chain.send(record, end)
            say(f"Job {record.jobs[-1]} goes on from here.")
    except SennitError as error:
        record.ending = "failed", f"The next allocation could not be had. {error}"
    if record.ending:
        chain.write(record)
        say(record.ending[1] or "That was the last job.")


def _ending(
    record: Submitted, outcome: str, message: str, has_progressed: bool
) -> tuple[RunState, str] | None:
    if outcome == "over":
        return "stopped", ""
    if outcome == "refused" or (outcome == "failed" and record.has_failed):
        return "failed", message
    if outcome == "spent" and not has_progressed:
        return "failed", (
            "A whole allocation finished no task, so no other was asked for. "
            "Submit again with more --time, or make the tasks shorter."
        )
    return None


def _latest_success(layout: Layout) -> int:
    entries = read_history(layout)[0].entries.values()
    return max((it.ticket for it in map(success, entries) if it), default=0)


def _has_progressed(layout: Layout, before: int) -> bool:
    """Jobs at other sites may take longer than any of our allocations."""
    workers = {it.worker for it in read_history(layout)[0].live.values()}
    elsewhere = any(it.startswith(AT_SITE) and site_of(it) != ALLOCATION for it in workers)
    return elsewhere or _latest_success(layout) > before


def _run(errand: Errand, kill_at: float) -> Outcome:
    answers, answer = multiprocessing.Pipe(duplex=False)
    engine = multiprocessing.get_context("fork").Process(target=_serve, args=(errand, answer))
    engine.start()
    signalled = []

    def pass_on(number: int, _: object) -> None:
        signalled.append(number)
        engine.terminate()

    for number in ENDING:
        signal.signal(number, pass_on)
    engine.join(max(0, kill_at - time.time()))
    is_overdue = engine.is_alive()  # a flow is blocking it
    engine.kill()
    engine.join()
    if answers.poll():
        outcome: Outcome = answers.recv()
    else:
        outcome = ("spent" if is_overdue else "failed"), f"Its engine died ({engine.exitcode})."
        lease.Lease(errand.launch.layout.state, print).release()  # or the next would wait it out
    if signalled:  # by `scancel`, or by a preemption after which this very job may start again
        sys.exit(1)
    return outcome


def _serve(errand: Errand, answer: Connection) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.path[:] = errand.search_path
    launch = replace(errand.launch, submitted=errand.texts)
    try:
        result = starting.execute(errand.source, launch, Logging(launch.layout))
        outcome = "spent" if result.is_spent else "failed" if result.failure else "over"
        answer.send((outcome, ""))
    except KeyboardInterrupt:
        answer.send(("over", ""))
    except SennitError as error:
        answer.send(("refused" if isinstance(error, UsageError) else "failed", str(error)[:10_000]))


main(*sys.argv[1:])
