"""Starting a run on a host: first its code and all that has changed, then its engine."""

import inspect
import os
import time
from typing import Any

import msgspec
from msgspec.structs import replace

from sennit import formats
from sennit.client.observers import CURE_OF_GUARD, Quiet
from sennit.client.remote import belongings, rsync, wire
from sennit.client.remote.attending import transfer
from sennit.client.remote.courier import Courier
from sennit.client.remote.link import Link
from sennit.client.remote.place import Place, Visit
from sennit.client.remote.run import RemoteRun
from sennit.engine.engine import Result
from sennit.engine.preview import Plan
from sennit.formats import python
from sennit.formats.settings import Settings
from sennit.model.errors import CostlyRerun, Disconnected, RunBusy, TaskFailed, UsageError
from sennit.model.frames import ABSENT, FOLDER
from sennit.model.hosts import Client, Listing, name_on_host
from sennit.model.launch import Launch
from sennit.model.units import some
from sennit.system import content


def execute(source: formats.Source, launch: Launch, observer: Quiet) -> Result:
    """Attend it to its end. If this very run is under way there already, it is joined."""
    try:
        run = _Departure(source, launch, observer).start("start", may_join=True)
    except CostlyRerun as question:
        answer = observer.confirm(str(question).removesuffix(CURE_OF_GUARD))
        return execute(source, replace(launch, **{answer: True}), observer)
    try:
        status = run.attend(None, observer, run.visit.offsets)
    except KeyboardInterrupt:
        observer.notice(
            f"The run goes on, on {run.host}. `sennit wait` comes back to it, and `sennit stop` "
            "ends it."
        )
        raise
    outcome = run.link.persist(lambda: run.call("outcome"))
    error = wire.revive(*outcome.error) if outcome.error else None
    if not isinstance(error, TaskFailed | None):
        raise error
    return Result(status.state, run.result, error, outcome.is_interrupted)


def start(source: formats.Source, launch: Launch, observer: Quiet) -> RemoteRun:
    return _Departure(source, launch, observer).start("start")


def submit(
    source: formats.Source, launch: Launch, shape: dict[str, Any], observer: Quiet
) -> RemoteRun:
    return _Departure(source, launch, observer).start("submit", shape)


def preview(source: formats.Source, launch: Launch, observer: Quiet) -> Plan:
    departure = _Departure(source, launch, observer)
    return msgspec.convert(departure.link.persist(departure.rehearse), Plan)


def _as_file(source: formats.Source) -> tuple[str, str]:
    if not callable(source):
        return formats.split(source)
    file, name = python.file_of(source), getattr(source, "__name__", "")
    if not file or inspect.unwrap(source).__globals__.get(name) is not source:
        raise UsageError(
            "Only a flow at the top level of a file can run on a host. Put it in one, and pass "
            "FILE or FILE:flow."
        )
    return file, name


class _Departure:
    def __init__(self, source: formats.Source, launch: Launch, observer: Quiet) -> None:
        root, self._observer = launch.layout.root, observer
        file, entry = _as_file(source)
        self._sends = [self._checked(it, root) for it in launch.send]
        place, settings = Place(root, launch.on), Settings(file, root)
        place.refuse_if_copied()
        self._before = place.visits().get(launch.layout.name)
        self._source = f"{name_on_host(file, root)}:{entry}"
        source = f"{launch.layout.relative(file)}:{entry}"
        if not (self._before and self._before.source == source):  # the run may have kept a copy
            formats.check_file(file)
        earlier = place.twin
        host = (
            earlier.host
            if earlier and launch.on not in settings.hosts
            else settings.host(launch.on)
        )
        rsync.require()
        self.link = Link(host, observer.notice)
        try:
            there = self.link.call(
                "settle", host.dir, earlier.root if earlier else place.twin_name()
            )
        except Disconnected as error:
            problem = str(error).replace("Disconnected from", "Cannot reach", 1)
            raise UsageError(f"{problem}\nNothing was started.") from None
        code, search = belongings.code_of(file, root)
        self._code, self._search = (
            [name_on_host(it, root) for it in part] for part in (code, search)
        )
        self._launch = replace(
            launch, on="", send=(), client=Client(root, os.path.expanduser("~"), host.paths)
        )
        key = content.digest_of(
            wire.encode([self._source, self._launch, *map(content.signature, code)])
        )
        visit = Visit(source, time.time(), launch.jobs, launch.site, key)
        self._run = RemoteRun(
            place, place.settle(host, there), launch.layout.name, visit, {place.name: self.link}
        )
        self._courier = Courier(place, self.link.ssh, there)
        self._has_asked = False

    @staticmethod
    def _checked(path: str, root: str) -> str:
        if not os.path.exists(path):
            raise UsageError(f"There is no {path} to send. Correct --send.")
        return "" if path == root else name_on_host(path, root)

    def start(self, action: str, *more: Any, may_join: bool = False) -> RemoteRun:
        run = self._run
        try:
            self.link.persist(lambda: self._start(action, more, may_join))
        except UsageError:
            if self._has_asked:
                run.place.note_visit(run.name, self._before)
            raise
        return run

    def _start(self, action: str, more: tuple[Any, ...], may_join: bool) -> None:
        run, (changed, gone, unchanged) = self._run, self._compare()
        engine = run.call("engine")
        if engine.is_live and self._has_asked:  # the link dropped as it started
            return
        if engine.is_live:
            self._join(may_join and not changed and not gone)
            return
        listing = self._bring_up_to_date(changed, gone, unchanged)
        run.visit.offsets = engine.offsets
        run.place.note_visit(run.name, run.visit)
        self._has_asked = True
        run.call(action, self._source, self._launch, self._search, listing, *more)
        run.status()

    def _join(self, is_unchanged: bool) -> None:
        run, before = self._run, self._before
        if not (is_unchanged and before and before.key == run.visit.key):
            raise RunBusy(
                f"This run already has an engine, on {run.host}. Follow it with `sennit wait`, end "
                "it with `sennit stop`, or start another run with --name or --dir."
            )
        run.visit = before
        self._observer.notice(f"This run is under way on {run.host} already, so it is followed.")

    def rehearse(self) -> Any:
        listing = self._bring_up_to_date(*self._compare())
        return self._run.call("preview", self._source, self._launch, self._search, listing)

    def _compare(self) -> tuple[list[str], list[str], list[str]]:
        """Of all that the host must have as it is here: what has changed, has gone, and has not."""
        courier, root = self._courier, self._run.dir
        mirrored = {*courier.exchanges.mirrored(), *self._sends}
        needed = dict.fromkeys(
            [*self._code, *(it for top in mirrored for it in belongings.expanded(top, root))]
        )
        known = courier.exchanges.copies()
        changed, gone, unchanged = [], [], []
        for name in needed | known:
            copy, signature = known.get(name), courier.signature(name)
            if copy and copy.way == "pulled":
                changed += [name] if copy.is_freed and courier.is_as_noted(name, copy) else []
            elif signature == ABSENT:
                gone += [name] if copy else []
            elif signature != FOLDER and not (
                copy and copy.signature == signature and not copy.is_freed
            ):
                changed += [name] if name in needed or (copy and copy.signature) else []
            elif name in needed:
                unchanged.append(name)
        return changed, gone, unchanged

    def _bring_up_to_date(
        self, changed: list[str], gone: list[str], unchanged: list[str]
    ) -> Listing:
        run, courier = self._run, self._courier
        found = run.call("compare", unchanged, gone)
        courier.exchanges.forget(gone)
        if found.set_aside:
            self._observer.notice(
                f"{some(found.set_aside)} is no longer here, so its copy on {run.host} was moved "
                f"to {found.folder}."
            )
        courier.exchanges.mirror(self._sends)
        transfer(self.link, courier, self._observer, lambda: courier.send(changed + found.lacking))
        edited = [
            name
            for name, copy in courier.exchanges.copies().items()
            if courier.signature(name) and not courier.is_as_noted(name, copy)
        ]
        mirrored = [it for it in courier.exchanges.mirrored() if courier.signature(it)]
        return Listing(*belongings.listing(run.dir), mirrored, edited)
