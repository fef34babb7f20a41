"""Attending a run on a host: sending what it wants, and fetching what it makes, until it ends."""

import concurrent.futures
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from sennit.client.remote import belongings
from sennit.client.remote.courier import Courier, Pulled, private
from sennit.client.remote.link import Link
from sennit.client.remote.rsync import CopyFailed
from sennit.client.views import View
from sennit.model.errors import SennitError
from sennit.model.hosts import MIRROR, Wanted
from sennit.model.units import some
from sennit.system import content

if TYPE_CHECKING:
    from sennit.client.observers import Quiet
    from sennit.client.remote.run import RemoteRun

SMALL = 32 << 20  # bytes; such inputs do not wait behind larger ones
TRIES = 3  # of a transfer that fails although the link is up
SILENCE = 120.0  # seconds


def transfer[T](link: Link, courier: Courier, observer: Quiet, work: Callable[[], T]) -> T:
    """Show a transfer's progress until it ends. If the link is lost, that is what is raised."""
    for left in reversed(range(TRIES)):
        with ThreadPoolExecutor(1) as thread:
            future = thread.submit(work)
            try:
                while concurrent.futures.wait([future], 0.1).not_done:
                    observer.transferring(courier.doing)
            except BaseException:
                courier.end()
                raise
        observer.transferring("")
        if not isinstance(future.exception(), CopyFailed) or not left:
            break
        link.call("hello", patience=SILENCE)
    return future.result()


def kept_notice(names: list[str], host: str) -> str:
    return (
        f"Kept your own {some([it.removeprefix(MIRROR) for it in names], 5)}, which {host} has in "
        "another version. To get that, move yours away and use `sennit pull`."
    )


class Attendance:
    def __init__(self, run: RemoteRun, observer: Quiet, offsets: tuple[int, int] | None) -> None:
        self._run, self._link, self._observer = run, run.link, observer
        self._courier = run.courier()
        self._offsets = offsets  # in the engine's output and log, if they are to be shown
        self._lanes: dict[str, tuple[Future[Any], list[str]]] = {}
        self._answered: dict[str, float] = {}  # and when; the engine may not have heard yet
        self._failures: dict[str, int] = {}
        self._told: set[str] = set()

    def until_it_ends(self, deadline: float) -> View | None:
        """None if the deadline comes first."""
        with ThreadPoolExecutor(3) as self._threads:
            try:
                while not (news := self._link.persist(self._turn, deadline)).is_over:
                    if time.monotonic() > deadline:
                        return None
            finally:
                self._courier.end()
        self._tell(self._run.fetch([], False, self._observer))
        return news.status  # type: ignore[no-any-return]

    def _turn(self) -> View:
        running = [future for future, _ in self._lanes.values()]
        concurrent.futures.wait(running, 0.2, concurrent.futures.FIRST_COMPLETED)
        for lane, (future, names) in list(self._lanes.items()):
            if future.done():
                self._conclude(lane, future, names)
        wants_outputs = "pull" not in self._lanes
        news: View = self._run.call(
            "news", self._offsets, wants_outputs, not running, patience=SILENCE
        )
        self._show(news)
        if news.is_over:
            news["is_over"] = wants_outputs
        else:
            self._serve(Wanted(*news.wanted))
            if news.offers or news.gone:
                self._start(
                    "pull", [], self._courier.pull, news.offers, news.gone, Pulled({}, [], [])
                )
        return news

    def _show(self, news: View) -> None:
        self._run.remember(news.status)
        self._observer.transferring(self._courier.doing)
        self._observer.progress(news.status)
        if self._offsets:
            self._offsets = news.offsets
            sys.stdout.write(news.output)
            sys.stdout.flush()
            if news.log:
                self._observer.notice(news.log.rstrip("\n"))

    def _start(self, lane: str, names: list[str], work: Callable[..., Any], *given: Any) -> None:
        self._lanes[lane] = self._threads.submit(work, *given), names

    def _serve(self, wanted: Wanted) -> None:
        courier, now = self._courier, time.monotonic()
        self._answered = {name: when for name, when in self._answered.items() if now - when < 2}
        taken = {*self._answered, *(it for _, names in self._lanes.values() for it in names)}
        hoped = [it for it in wanted.hoped if it[0] != "/" and courier.signature(it)]
        new = [it for it in (*wanted.names, *wanted.unlisted, *hoped) if it not in taken]
        if not new or {"small", "large"} <= self._lanes.keys():
            return
        for name in new:
            belongings.check_name(name)
        allowed, whole = courier.exchanges.mirrored(), {*wanted.unlisted, *hoped}
        for name in [it for it in new if belongings.is_private(it, allowed)]:
            self._answer([name], private(name))
        lanes: dict[str, list[str]] = {}
        for name in (it for it in new if it not in self._answered):
            signature = courier.signature(name)
            is_small = content.size_in(signature) < SMALL and (
                " " in signature or name not in whole
            )
            lanes.setdefault("small" if is_small else "large", []).append(name)
        for lane in lanes.keys() - self._lanes.keys():
            names = lanes[lane]
            if suspects := [it for it in names if it in self._failures]:
                names = suspects[: (len(suspects) + 1) // 2]  # one bad file fails no others
            self._start(lane, names, self._send, names, whole.intersection(names), lane)

    def _send(self, names: list[str], whole: set[str], lane: str) -> None:
        courier = self._courier
        inside = {name: belongings.expanded(name, courier.place.root) for name in whole}
        courier.exchanges.mirror(name for name in whole if inside[name])
        every = [file for name in names for file in inside.get(name, [name])]
        known, asked = courier.exchanges.copies(every), set(names)
        courier.send(
            [it for it in every if it in asked or not courier.is_as_noted(it, known.get(it))], lane
        )

    def _conclude(self, lane: str, future: Future[Any], names: list[str]) -> None:
        error = future.exception()
        if error and not isinstance(error, SennitError | OSError):
            raise error
        if error or lane == "pull":
            del self._lanes[lane]
        if error:
            self._link.call("hello", patience=SILENCE)  # which raises if the link is to blame
            self._on_failure(names, error)
        elif lane == "pull":
            self._tell(future.result())
        else:
            self._answer(names)
            del self._lanes[lane]

    def _on_failure(self, names: list[str], error: BaseException) -> None:
        """Outputs that have not come are fetched when the run ends."""
        for name in names:
            self._failures[name] = self._failures.get(name, 0) + (len(names) == 1)
        if spent := [name for name in names if self._failures[name] >= TRIES]:
            self._answer(spent, str(error))

    def _answer(self, names: list[str], problem: str = "") -> None:
        self._run.call("arrived", names, problem)
        self._answered.update(dict.fromkeys(names, time.monotonic()))

    def _tell(self, pulled: Pulled) -> None:
        if new := [it for it in pulled.kept if it not in self._told]:
            self._told.update(new)
            self._observer.notice(kept_notice(new, self._link.host.name))
