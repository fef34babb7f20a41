"""The program that runs one atom. It outlives its agent, which reads its reports from a file."""

import os
import signal
import sys
import time
import zlib

import msgspec

from sennit.agent import ordering, reports
from sennit.agent.facts import Order, Progress
from sennit.agent.home import Home, load, save
from sennit.agent.launching import plain
from sennit.agent.reports import Brief, Report
from sennit.agent.repository import Repository
from sennit.client import detached, starting
from sennit.client.board import graph
from sennit.client.board.tree import Tree
from sennit.client.run import Run
from sennit.model.errors import SennitError
from sennit.model.layout import Layout
from sennit.store.summary import Summary
from sennit.system import files

LARGEST_RESULT = 8000  # bytes
LARGEST_GRAPHS = 8000  # compressed
MOST_GRAPHS = 30
PERIOD = 2.0  # seconds between reports, at least
SHARE = 0.02  # of the time, at most, goes to drawing graphs


def progress_of(layout: Layout) -> Progress:
    history = Run(layout).history()
    tree, graphs, paths = Tree(history), {}, [""]
    packed = zlib.compress(b"{}")
    for path in paths:
        graphs[path] = view = graph.folded(history, tree, path)
        if len(more := zlib.compress(msgspec.json.encode(graphs))) > LARGEST_GRAPHS:
            break
        packed = more
        paths += [it.path for it in view.nodes if it.is_folder and it.path][
            : MOST_GRAPHS - len(paths)
        ]
    return Progress(history.counts, packed)


class Reporting(detached.Logging):
    def __init__(self, layout: Layout, report: Report, file: str) -> None:
        super().__init__(layout)
        self._report, self._file = report, file
        self._next = 0.0
        self._counts: object = None

    def progress(self, summary: Summary) -> None:
        began = time.monotonic()
        if summary.ended or (began >= self._next and summary.counts != self._counts):
            self._counts, self._report.progress = dict(summary.counts), progress_of(self._layout)
            self._next = began + max(PERIOD, (time.monotonic() - began) / SHARE)
            files.once_there_is_room(lambda: save(self._file, self._report))


def prepare(home: Home, brief: Brief) -> Order:
    """A folder goes on with the order that it was made for."""
    folder, repository = home.folder_of(brief.order.atom), Repository(home)
    if order := reports.origin_of(folder):
        return order
    order = next((it for it in (brief.order, brief.otherwise) if repository.find(it.commit)), None)
    if not order:
        raise SennitError(f"This agent cannot fetch the commit {brief.order.commit[:10]}.")
    repository.export(order.commit, folder)
    files.make_folder(os.path.dirname(file := f"{folder}/{reports.ORIGIN}"))
    files.replace(file, msgspec.json.format(msgspec.json.encode(order)))
    return order


def run(home: Home, brief: Brief, report: Report, file: str) -> None:
    order = report.order = prepare(home, brief)
    os.chdir(folder := home.folder_of(order.atom))
    options = starting.Options(site=brief.site, jobs=brief.jobs)
    source, launch = ordering.launch_of(home, folder, order, brief.agent, options)
    detached.log_to_file(launch.layout)
    result = starting.execute(source, launch, Reporting(launch.layout, report, file))
    if result.failure or result.state != "done":
        report.state = "stopped" if result.interrupted else "failed"
        report.message = str(result.failure or "Its run was stopped.")
        return
    report.state = "done"
    try:
        if len(msgspec.msgpack.encode(value := plain(result.value))) > LARGEST_RESULT:
            raise ValueError("it is over 8 KB")
        report.result = value
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        report.message = f"Its result is not passed on: {error}."


def main(root: str, atom: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    home = Home(root)
    if not sys.stdin.read():  # the agent died before it had noted this process
        return
    brief, file = (
        load(reports.file_of(home, atom, "brief"), Brief),
        reports.file_of(home, atom, "report"),
    )
    assert brief
    report = Report("running", brief.order)
    try:
        run(home, brief, report, file)
    except (SennitError, OSError) as error:
        report.state, report.message = "failed", str(error)
    except KeyboardInterrupt:
        report.state, report.message = "stopped", "Its run was stopped."
    report.message = report.message[:1000].encode(errors="replace").decode()
    files.once_there_is_room(lambda: save(file, report))


main(*sys.argv[1:])
