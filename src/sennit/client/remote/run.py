"""A run on a host, with the interface of a local one."""

import base64
import os
import pickle
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from sennit.client.naming import Folder, layout_of
from sennit.client.observers import warn
from sennit.client.remote.link import Link
from sennit.client.remote.place import Place, Twin, Visit
from sennit.client.run import Run
from sennit.client.views import View
from sennit.formats.settings import Settings
from sennit.model.errors import Disconnected, SennitError, UsageError
from sennit.model.hosts import MIRROR, name_on_host, path_on_client, rough_mark
from sennit.model.layout import Layout
from sennit.model.states import STATES
from sennit.model.units import format_duration, some
lazy from sennit.client import starting
lazy from sennit.client.observers import Quiet
lazy from sennit.client.remote import branching, rsync
lazy from sennit.client.remote.attending import Attendance, transfer
lazy from sennit.client.remote.courier import Courier, Pulled
lazy from sennit.system import content


def runs(root: str) -> list[RemoteRun]:
    """Those of one host share a link, so that a host that is down is waited for once."""
    links: dict[str, Link] = {}
    return [
        RemoteRun(place, twin, name, visit, links)
        for place in Place.all(root)
        if (twin := place.twin)
        for name, visit in place.visits().items()
    ]


class RemoteRun(Run):
    def __init__(
        self, place: Place, twin: Twin, name: str, visit: Visit, links: dict[str, Link]
    ) -> None:
        super().__init__(Layout(place.root, name))
        self._links = links
        self.place, self.twin, self.visit, self.host = place, twin, visit, place.name

    def __repr__(self) -> str:
        return f"<Run {self.name!r} in {self.dir}, on {self.host}>"

    @property
    def link(self) -> Link:
        if (name := self.place.name) not in self._links:
            hosts = Settings(self.layout.on_disk(self.visit.source), self.dir).hosts
            self._links[name] = Link(hosts.get(name, self.twin.host), warn)
        return self._links[name]

    def call(self, action: str, *arguments: Any, patience: float | None = None) -> Any:
        return self.link.call(action, self.twin.root, self.name, *arguments, patience=patience)

    def courier(self) -> Courier:
        rsync.require()
        return Courier(self.place, self.link.ssh, self.twin.root)

    def _do(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """The method of that name, of the run as the host sees it."""
        return self.call("do", method, arguments, keywords)

    # Reading

    def status(self) -> View:
        """If the host cannot be reached, it is the last that was heard, and not `connected`."""
        try:
            return self.remember(self._do("status"))
        except Disconnected as error:
            last = self.place.last_status(self.name) or {}
            age = format_duration(max(1, round(time.time() - last.pop("heard", self.visit.began))))
            unheard = View(state="running", counts=dict.fromkeys(STATES, 0), name=self.name)
            unheard.update(workflow="", began=self.visit.began, ended=None, owner=None, ran=0)
            message = f"{error} The run is not affected. This is how it stood {age} ago."
            return View(unheard | last, host=self.host, connected=False, message=message)

    def remember(self, status: View) -> View:
        status.update(host=self.host, dir=self.twin.root)
        status["workflow"] = status.workflow.removeprefix(MIRROR)
        self.place.note_status(self.name, status | {"heard": time.time()})
        return status

    def history(self, about: str = "") -> Any:
        raise UsageError(f"The journal of the run {self.name} is on {self.host}.")

    def tasks(self, path: str | None = None, state: str | None = None) -> list[View]:
        return self._do("tasks", path, state)  # type: ignore[no-any-return]

    def show(self, path: Folder) -> View:
        try:
            return self._do("show", os.fspath(path))  # type: ignore[no-any-return]
        except UsageError:
            if not os.path.exists(path):
                raise
            return self._do("show", name_on_host(os.path.abspath(path), self.dir))  # type: ignore[no-any-return]

    def read_log(
        self, path: str, *, stderr: bool = False, attempt: int | None = None, follow: bool = False
    ) -> Iterator[bytes]:
        link, had = Link(self.link.host, self.link.say), 0  # the caller may ask more meanwhile
        while True:
            asked = self.twin.root, self.name, path, stderr, attempt, follow, had
            try:
                for piece in map(base64.b64decode, link.stream("read_log", *asked)):
                    had += len(piece)
                    yield piece
                return
            except Disconnected:
                if not follow:
                    raise
                link.persist(lambda: link.call("hello"))

    def graph(self) -> View:
        return self._do("graph")  # type: ignore[no-any-return]

    def view(self, name: str, *, waits: bool = False, **asked: Any) -> View | None:
        return self._do("view", name, waits=waits, **asked)  # type: ignore[no-any-return]

    def _production(self, query: str) -> Any:
        return self._do("_production", query)

    def verify(self) -> View:
        """What the host no longer has, as after `clean`, is sound if the copy here is."""

        def is_sound_here(it: View) -> bool:
            path = path_on_client(it.path, self.dir)
            return bool(it.problem == "missing" and content.read_content(path).digest == it.sha256)

        found = super().verify()
        return View(found, problems=[it for it in found.problems if not is_sound_here(it)])

    # Controlling a live run

    def wait(self, timeout: float | None = None, observer: Quiet | None = None) -> View:
        """Meanwhile, the inputs that it wants are sent and its outputs are fetched."""
        return self.attend(timeout, observer, None)

    def attend(
        self, timeout: float | None, observer: Quiet | None, offsets: tuple[int, int] | None
    ) -> View:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        status = Attendance(self, self._telling(observer), offsets).until_it_ends(deadline)
        if not status:
            raise TimeoutError(f"The run {self.name} has not ended after {timeout:g} seconds.")
        return status

    def _telling(self, observer: Quiet | None) -> Quiet:
        observer = observer or Quiet()
        self.link.say = observer.notice
        return observer

    def stop(self) -> View:
        return self.remember(self._do("stop"))

    def pause(self) -> View:
        return self.remember(self._do("pause"))

    def _unpause(self) -> View:
        return self.remember(self._do("_unpause"))

    def limit(self, site: str | None = None, **limits: int | None) -> View:
        return self.remember(self._do("limit", site, **limits))

    def retarget(self, site: str) -> View:
        return self.remember(self._do("retarget", site))

    def _ask_to_retry(self, cause: str | None, paths: Iterable[str] | None) -> bool:
        return bool(self._do("_ask_to_retry", cause, paths))

    def last_start(self) -> tuple[str, int | None, str]:
        return (
            os.path.normpath(self.layout.on_disk(self.visit.source)),
            self.visit.jobs,
            self.visit.site,
        )

    def result(self) -> Any:
        """What the flow returned. It is the one thing of a host's that is ever unpickled here."""
        pickled = self.call("result")
        try:
            return pickle.loads(base64.b64decode(pickled)) if pickled else None
        except Exception as error:
            raise SennitError(
                f"The run is done, but its result cannot be loaded here ({error}). "
                "Return plain data, or write it to a declared output."
            ) from None

    # Files

    def pull(self, *paths: Folder, everything: bool = False, observer: Quiet | None = None) -> View:
        names = [
            name_on_host(os.path.normpath(self.layout.on_disk(os.fspath(it))), self.dir)
            for it in paths
        ]
        self.link.call("hello")  # a host that is out of reach from the start is not waited for
        pulled = self.fetch(names, everything, self._telling(observer))
        files, kept, removed = ([it.removeprefix(MIRROR) for it in part] for part in pulled)
        return View(files=files, bytes=sum(pulled.files.values()), kept=kept, removed=removed)

    def fetch(self, names: list[str], everything: bool, observer: Quiet) -> Pulled:
        courier, pulled = self.courier(), Pulled({}, [], [])

        def once() -> None:
            offers, gone = self.call("offers", names, everything, courier.sent_marks())
            transfer(self.link, courier, observer, lambda: courier.pull(offers, gone, pulled))

        self.link.persist(once)
        return pulled

    def clean(self, *, intermediates: bool = False, dry_run: bool = False) -> View:
        """Also frees the host's copies of the files that this machine has."""
        courier = self.courier()
        known = courier.exchanges.copies()
        safe = {name: copy for name, copy in known.items() if courier.is_as_noted(name, copy)}
        versions = {name: it.digest or rough_mark(it.signature) for name, it in safe.items()}
        if lacking := self.call("unpulled", versions, intermediates):
            raise UsageError(
                f"Only {self.host} has {some([it.removeprefix(MIRROR) for it in lacking], 5)}, so "
                "nothing was freed. Use `sennit pull` first, after moving away any version that "
                "you have changed here."
            )
        if not dry_run:  # noted first, since a file that is sent again needlessly does no harm
            courier.exchanges.note({name: it._replace(is_freed=True) for name, it in safe.items()})
        return self.call("free", versions, intermediates, dry_run)  # type: ignore[no-any-return]

    # Changing what counts as done

    def _rescan(self) -> View:
        """The project's settings go there first, since they hold the rules."""
        folders = {self.dir, os.path.dirname(self.last_start()[0])}
        self.courier().send([name_on_host(f"{it}/sennit.toml", self.dir) for it in folders])
        return self._do("_rescan")  # type: ignore[no-any-return]

    def rewind(
        self, path: str, params: Mapping[str, Any] | None = None, *, dry_run: bool = False
    ) -> View:
        return self.call("rewind", path, self._before_an_edit(params), dry_run)  # type: ignore[no-any-return]

    def mark(self, path: str, state: Literal["pending", "done"]) -> View:
        self._before_an_edit(None)
        return self._do("mark", path, state)  # type: ignore[no-any-return]

    def fork(self, dir: Folder, at: str, params: Mapping[str, Any] | None = None) -> Run:
        return branching.fork(
            self, layout_of(dir, self.name).root, at, self._before_an_edit(params)
        )

    def merge(self, other: Folder | Run, under: str = "") -> View:
        self._before_an_edit(None)
        return branching.merge(self, other, under)

    def _before_an_edit(self, params: Mapping[str, Any] | None) -> Mapping[str, Any]:
        """An edit goes by the run's files, so those that `clean` freed go back first."""
        courier = self.courier()
        known = courier.exchanges.copies().items()
        freed = [name for name, it in known if it.is_freed and courier.is_as_noted(name, it)]
        transfer(self.link, courier, self._telling(None), lambda: courier.send(freed))
        return starting.as_params(params or {})
