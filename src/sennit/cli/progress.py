"""Showing a run as it goes: one live line on a terminal, and plain lines anywhere else."""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import click
lazy from rich.console import Console as Terminal
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table
lazy from rich.text import Text

from sennit.cli.common import describe_counts, describe_state
from sennit.client.observers import Quiet
from sennit.model.errors import TaskFailed
from sennit.model.units import format_duration, plural, printable
from sennit.store.summary import Summary

MOST_FAILURES = 10  # shown with their logs
WINDOW = 600  # samples over which the rate is taken, a second or more apart
ENOUGH = 20  # endings, to take the rate over the later half of the samples


class Sample(NamedTuple):
    time: float
    ran: int
    known: int  # tasks that the flows have added so far
    left: int


def forecast(earlier: Sequence[Sample], now: Sample) -> list[str]:
    """The rate and the time left, once there is something to go by."""
    then = earlier[len(earlier) // 2]  # a slow start says little about the rest
    if now.ran - then.ran < ENOUGH:
        then = earlier[0]
    if now.ran - then.ran < 2 or now.time <= then.time:
        return []
    rate = (now.ran - then.ran) / (now.time - then.time)
    pace = f"{rate:,.1f} tasks/s" if rate >= 0.1 else f"{rate * 3600:,.1f} tasks/h"
    bound = "at least" if now.known > then.known else "about"
    left = f"{bound} {format_duration(max(1, round(now.left / rate)))} left"
    return [pace, left] if now.left else [pace]


class Progress:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._samples: deque[Sample] = deque(maxlen=WINDOW)
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._live: Any = None
        self._printed = (self._began, "")
        self.lock = threading.RLock()
        self.transfers = ""

    def update(self, state: str, counts: Mapping[Any, int], ran: int) -> None:
        now = time.monotonic()
        left = counts["waiting"] + counts["queued"] + counts["running"]
        sample = Sample(now, ran, sum(counts.values()), left)
        if state == "paused":
            self._samples.clear()
        if not self._samples or now - self._samples[-1].time >= 1:
            self._samples.append(sample)
        text = ("paused: " if state == "paused" else "") + describe_counts(counts)
        text += f"; {self.transfers}" if self.transfers else ""
        self.show(text, ", ".join([text, *forecast(self._samples, sample)]), counts)

    def show(self, text: str, line: str, counts: Mapping[Any, int]) -> None:
        """`text` is the part of the line whose change is worth printing."""
        now = time.monotonic()
        if self._is_terminal:
            if now - self._began > 0.3 and self.lock.acquire(blocking=False):
                self._draw(line, counts)
                self.lock.release()
        # Plain lines grow rarer, so that a month's log stays short.
        elif text != self._printed[1] and now - self._printed[0] >= min(
            600, max(2, (now - self._began) / 10)
        ):
            self._printed = now, text
            self.say(f"[{format_duration(now - self._began)}] {line}")

    def _draw(self, line: str, counts: Mapping[Any, int]) -> None:
        if self._live is None:
            self._live = Live(
                console=Terminal(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._live.start()
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(max(1, sum(counts.values())), counts.get("done", 0), width=20)
        row.add_row(*([bar] if counts else []), Text(line, no_wrap=True))
        self._live.update(row, refresh=True)

    def say(self, text: str) -> None:
        with self.lock, contextlib.suppress(OSError):  # a closed pipe or terminal ends no run
            self.clear()
            click.echo(text, err=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    @property
    def elapsed(self) -> str:
        return format_duration(time.monotonic() - self._began)


class Console(Quiet):
    """The observer of a run in the foreground."""

    def __init__(self) -> None:
        self.display = Progress()
        self.summary: Summary | None = None
        self.shown: list[TaskFailed] = []
        self._said: deque[str] = deque(maxlen=100)

    def notice(self, text: str) -> None:
        self._said.append(text)
        self.display.say(text)

    def failed(self, failure: TaskFailed) -> None:
        if len(self.shown) <= MOST_FAILURES:
            self.shown.append(failure)
            more = "More have failed. `sennit failures` groups them, and `sennit tasks` lists them."
            self.notice(describe_failure(failure) if len(self.shown) <= MOST_FAILURES else more)

    def progress(self, summary: Summary) -> None:
        self.summary = summary
        if summary.state in ("running", "paused"):
            self.display.update(summary.state, summary.counts, summary.ran)

    def transferring(self, text: str) -> None:
        self.display.transfers = text
        if text and not (self.summary and self.summary.state in ("running", "paused")):
            self.display.show(text, text, {})

    def confirm(self, question: str) -> str:
        if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
            with self.display.lock:
                self.notice(question)
                click.echo(
                    "[r]edo that work, [k]eep the old results, or [Q]uit? ", nl=False, err=True
                )
                answer = os.read(0, 1000).strip().lower()
            if answer in (b"r", b"redo", b"k", b"keep"):
                return "redo" if answer.startswith(b"r") else "keep"
            question = "Quit."
        return super().confirm(question)

    def conclude(self, failure: TaskFailed | None) -> None:
        assert self.summary
        is_told = failure and (
            failure.message in self._said or any(str(failure) in it for it in self._said)
        )
        if failure and failure not in self.shown and not is_told:
            self.notice(describe_failure(failure))
        ran = f"{plural(self.summary.ran, 'task')} ran in {self.display.elapsed}"
        self.notice(f"{describe_state(self.summary)} {ran}.")


@contextlib.contextmanager
def showing() -> Iterator[Console]:
    console = Console()
    try:
        yield console
    finally:
        console.display.clear()


def describe_failure(failure: TaskFailed) -> str:
    return printable("\n".join([str(failure), *failure.notes]))
