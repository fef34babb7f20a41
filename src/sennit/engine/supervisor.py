"""Running an engine to its end. It gets a thread of its own, so that the caller's stays free for
Ctrl-C, requests and progress, even while a flow blocks or the caller has an event loop."""

import contextlib
import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from sennit.engine import execution, merging
from sennit.engine.engine import Engine, Result
from sennit.engine.inspection import summarise
from sennit.engine.ownership import Ownership, own
from sennit.flow.params import Parameters
from sennit.flow.workflow import Workflow
from sennit.model.errors import Paused, SennitError
from sennit.model.hosts import MIRROR
from sennit.model.launch import Launch
from sennit.model.sites import ALLOCATION, LOCAL
from sennit.model.units import printable, some
from sennit.store import journal, lease, mailbox
from sennit.store.summary import Summary
from sennit.system import files
lazy from sennit.engine.notifying import notify
lazy from sennit.engine.preview import preview
lazy from sennit.sites import choosing

TICK = 0.1  # seconds
PATIENCE = 8.0  # for a stopped engine whose flow is blocking; tasks are killed within it
ECHO = 0.5  # wrappers such as `timeout` deliver one signal twice


class Observer(execution.Observer, Protocol):
    def progress(self, summary: Summary) -> None:
        """Called on the caller's thread, once the run is under way."""


def supervise(launch: Launch, workflow: Workflow, observer: Observer) -> Result:
    if not journal.current_file(launch.layout.state):
        merging.claim_unnamed(launch.layout)
    if not journal.current_file(launch.layout.state):  # so that bad input leaves nothing behind
        Parameters(workflow.main).values({}, launch.params)
    if launch.site != LOCAL:
        choosing.find(launch.site, launch.sites)
    if launch.only or launch.until:  # a mistyped path must not run everything in search of it
        in_thread(lambda: preview(launch, workflow))
    with contextlib.ExitStack() as holding, contextlib.ExitStack() as stack:
        holding.enter_context(_holding_interrupt(launch.layout.state))
        stack.enter_context(fewer_collections())
        owner = stack.enter_context(own(launch.layout, observer.notice, launch))
        is_local = launch.site == LOCAL and ALLOCATION not in launch.sites
        if is_local and not owner.history.entries and not launch.is_tick:
            owner.sites.local.worker()  # it starts while the flows do

        def tell(event: str, summary: Summary) -> None:
            if (launch.notify.command or launch.notify.webhook) and not launch.is_tick:
                notify(launch.notify, launch.layout, event, summary, observer.notice)

        engine = Engine(owner, launch, workflow, observer)
        try:
            result = _watch(engine, owner, observer, holding, tell)
        except SennitError as error:
            if engine.is_under_way:
                tell("failed", Summary("failed", owner.history.counts, message=str(error)))
            raise
        with journal.reporting(launch.layout.state):
            owner.publish(result.state, engine.ran)
        observer.progress(last := _summary(engine, owner, result))
        if not result.is_spent and (result.state != "stopped" or result.interrupted):
            tell("paused" if isinstance(result.failure, Paused) else result.state, last)
        if not owner.history.live and os.path.exists(launch.layout.at("shipped")):
            files.remove_trees([launch.layout.at("shipped")])
        return result


@contextlib.contextmanager
def _holding_interrupt(state: str) -> Iterator[None]:
    """Once the run is ours, a first Ctrl-C waits until we can end the tasks that we adopt."""
    held: list[int] = []

    def hold(number: int, _: object) -> None:
        owner = lease.living_owner(state)
        if held or not (owner and owner.is_here and owner.process.pid == os.getpid()):
            raise KeyboardInterrupt
        held.append(number)

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and signal.getsignal(number) is signal.default_int_handler:
                stack.callback(signal.signal, number, signal.signal(number, hold))
        yield
    if held:
        raise KeyboardInterrupt


def _watch(
    engine: Engine,
    owner: Ownership,
    observer: Observer,
    holding: contextlib.ExitStack,
    tell: Callable[[str, Summary], None],
) -> Result:
    job, told = _Job(engine.run), ""
    published, stopped_at, give_up = None, float("inf"), float("inf")
    while True:
        try:
            holding.close()
            if job.finished.wait(TICK if published else TICK / 10):
                return job.result()  # type: ignore[no-any-return]
            for request in mailbox.collect(owner.layout, owner.lease.generation):
                engine.request(request)
            if engine.is_under_way and (summary := _summary(engine, owner)) != published:
                published = summary
                with contextlib.suppress(OSError):  # the heartbeat reports a full disk
                    owner.publish(
                        summary.state, summary.ran, summary.message, summary.client_needed
                    )
            if published:
                observer.progress(published)
            if published and published.state == "paused" and told != engine.why_paused:
                told = engine.why_paused
                if told and engine.stays_paused:
                    tell("paused", published)
        except KeyboardInterrupt:
            if time.monotonic() > stopped_at + ECHO:  # a second Ctrl-C
                owner.sites.local.interrupt(grace=False)
                give_up = min(give_up, time.monotonic() + 1)
            engine.request(mailbox.Request("stop"))
        if engine.stopping:
            stopped_at = min(stopped_at, now := time.monotonic())
            if now > give_up or (now > stopped_at + PATIENCE and not engine.is_ending_tasks):
                owner.abandon()
                raise KeyboardInterrupt


def _summary(engine: Engine, owner: Ownership, result: Result | None = None) -> Summary:
    summary = summarise(owner.history, result.state if result else engine.state)
    summary.ran = engine.ran
    troubles = () if result else (engine.why_paused, engine.triage.trouble, owner.sites.trouble)
    summary.message = summary.message or " ".join(filter(None, troubles))
    if engine.arrivals and not result and (wanted := engine.arrivals.names):
        shown = printable(some([it.removeprefix(MIRROR) for it in wanted]))
        note = f"The client is needed to send {shown}. `sennit wait` does that."
        summary.client_needed, summary.message = True, f"{summary.message} {note}".strip()
    return summary


class _Job:
    def __init__(self, work: Callable[[], object]) -> None:
        self.finished = threading.Event()
        self._work = work
        self._value: object = None
        self._error: BaseException | None = None
        threading.Thread(target=self._run, name="sennit-engine", daemon=True).start()

    def _run(self) -> None:
        try:
            self._value = self._work()
        except BaseException as error:
            self._error = error
        self.finished.set()

    def result(self) -> Any:
        self.finished.wait()
        if self._error:
            raise self._error
        return self._value


def in_thread[T](work: Callable[[], T]) -> T:
    """The caller's thread may have an event loop running, as a notebook's does."""
    with fewer_collections():
        return _Job(work).result()  # type: ignore[no-any-return]


@contextlib.contextmanager
def fewer_collections() -> Iterator[None]:
    """Nodes live as long as the run, so looking among them for garbage is time wasted."""
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
