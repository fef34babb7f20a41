"""Moving a run's files between this machine and a host, and keeping track of which."""

import errno
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sennit.client.remote import belongings
from sennit.client.remote.exchanges import Copy, Exchanges
from sennit.client.remote.place import Place
from sennit.client.remote.rsync import CopyFailed, Progress, Rsync
from sennit.client.remote.ssh import Ssh
from sennit.model.frames import ABSENT, FOLDER
from sennit.model.hosts import MIRROR, Offers, path_on_client, rough_mark
from sennit.model.layout import within
from sennit.model.units import format_size, plural, some
from sennit.system import content, files

SHARE = 2500  # files for one rsync to fetch
BATCH = 4 << 30  # bytes; what has been moved is noted after each


class Pulled(NamedTuple):
    files: dict[str, int]
    kept: list[str]  # changed here, so the host's version was not fetched
    removed: list[str]


class Courier:
    """Each transfer may have a thread of its own."""

    def __init__(self, place: Place, ssh: Ssh, there: str) -> None:
        self.place, self.exchanges = place, Exchanges(place)
        self._rsync, self._there = Rsync(ssh), there
        self._doing: dict[str, str] = {}
        self._incoming = f"{place.folder}/incoming"
        self._naming = threading.Lock()  # two threads at it would only wait for each other
        self._note_arrivals()

    def _note_arrivals(self) -> None:
        """After a kill or on a full disk, a fetched file may have its name and no note. It would
        pass for an edit made here, and never be replaced."""
        arriving = self.exchanges.arriving()
        found = {name: content.read_content(self.here(name)) for name in arriving}
        arrived = {name: it for name, it in found.items() if it.digest == arriving[name]}
        self.exchanges.note(
            {name: Copy("pulled", it.signature, it.digest) for name, it in arrived.items()}
        )

    @property
    def doing(self) -> str:
        return ", ".join(list(self._doing.values()))

    def end(self) -> None:
        self._rsync.end()

    def here(self, name: str) -> str:
        return path_on_client(name, self.place.root)

    def signature(self, name: str) -> str:
        return content.signature(self.here(name))

    def sent_marks(self) -> dict[str, str]:
        copies = self.exchanges.copies().items()
        return {name: rough_mark(it.signature) for name, it in copies if it.way == "sent"}

    def is_as_noted(self, name: str, copy: Copy | None) -> bool:
        if not copy or not copy.signature:
            return False
        return self.signature(name) == copy.signature or (
            bool(copy.digest) and content.read_content(self.here(name)).digest == copy.digest
        )

    def _batches(
        self, lane: str, verb: str, sizes: dict[str, int]
    ) -> Iterator[tuple[list[str], Progress]]:
        total, before, names, size = sum(sizes.values()), 0, list[str](), 0
        what = (
            next(iter(sizes)).removeprefix(MIRROR)
            if len(sizes) == 1
            else plural(len(sizes), "file")
        )

        def progress(moved: int) -> None:
            done = format_size(min(before + moved, total))
            self._doing[lane] = f"{verb} {what}: {done} of {format_size(total)}"

        try:
            for number, name in enumerate(sizes, 1):
                names.append(name)
                size += sizes[name]
                if size >= BATCH or number == len(sizes):
                    progress(0)
                    yield names, progress
                    before, names, size = before + size, [], 0
        finally:
            self._doing.pop(lane, None)

    def send(self, names: list[str], lane: str = "send") -> None:
        """Those that are no longer here are passed over."""
        with self.place.turn(lane):
            signatures = {name: self.signature(name) for name in names if name}
            sizes = {
                name: content.size_in(it)
                for name, it in signatures.items()
                if it == FOLDER or " " in it
            }
            known = self.exchanges.copies(names)
            for batch, progress in self._batches(lane, "sending", sizes):
                plain = [it for it in batch if signatures[it] != FOLDER]
                self.exchanges.note({it: Copy("sent", "") for it in plain if it not in known})
                if inside := [it for it in batch if not within(it, MIRROR)]:
                    self._rsync.send(inside, self.place.root, self._there, progress)
                if outside := [self.here(it)[1:] for it in batch if within(it, MIRROR)]:
                    self._rsync.send(outside, "", f"{self._there}/{MIRROR}", progress)
                self.exchanges.note({it: _as_sent(known.get(it), signatures[it]) for it in plain})

    def pull(self, offers: Offers, gone: list[str], pulled: Pulled) -> Pulled:
        """Nothing is overwritten or removed here unless it is as it was when it was exchanged."""
        allowed = self.exchanges.mirrored()
        pulled.kept.clear()
        for name in (*offers, *gone):
            belongings.check_name(name)
        with self.place.turn("pull"):
            self._note_arrivals()
            known = self.exchanges.copies([*offers, *gone])
            for name in (it for it in gone if self._was_pulled(it, known.get(it))):
                files.remove(self.here(name))
                pulled.removed.append(name)
            self.exchanges.forget(pulled.removed)
            due, same = {}, {}
            for name, (digest, size) in offers.items():
                copy, signature = known.get(name), self.signature(name)
                if belongings.is_private(name, allowed):
                    raise CopyFailed(private(name))
                if digest == FOLDER and signature in (ABSENT, FOLDER):
                    os.makedirs(self.here(name), exist_ok=True)
                elif copy and copy.digest == digest and signature != ABSENT:
                    continue
                elif signature == ABSENT or (digest != FOLDER and self.is_as_noted(name, copy)):
                    due[name] = size
                elif content.read_content(self.here(name)).digest == digest:
                    same[name] = Copy("pulled", signature, digest)
                else:
                    pulled.kept.append(name)
            self.exchanges.note(same)
            for batch, progress in self._batches("pull", "fetching", due):
                self._fetch_side_by_side({it: offers[it] for it in batch}, known, pulled, progress)
        return pulled

    def _was_pulled(self, name: str, copy: Copy | None) -> bool:
        return bool(copy and copy.way == "pulled" and self.is_as_noted(name, copy))

    def _fetch_side_by_side(
        self, offers: Offers, known: dict[str, Copy], pulled: Pulled, progress: Progress
    ) -> None:
        """Small files cost more to create and check than to carry, so two cores share that."""
        items = sorted(offers.items())
        shares = [dict(items[at : at + SHARE]) for at in range(0, len(items), SHARE)]
        moved = [0] * len(shares)

        def fetch(number: int) -> None:
            def count(size: int) -> None:
                moved[number] = size
                progress(sum(moved))

            self._fetch(shares[number], known, pulled, count)

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(fetch, range(len(shares))))

    def _fetch(
        self, offers: Offers, known: dict[str, Copy], pulled: Pulled, progress: Progress
    ) -> None:
        failure = None
        try:
            self._rsync.fetch(offers, self._there, self._incoming, progress)
        except CopyFailed as error:  # what has come whole is kept all the same
            failure = error
        with self._naming:
            wrong = self._name(offers, known, pulled)
        if wrong and failure:  # the next try goes on from their drafts
            raise failure
        for name in wrong:
            files.remove(f"{self._incoming}/{name}")
        if wrong:
            raise CopyFailed(f"{some(wrong)} came with another checksum than was recorded")

    def _name(self, offers: Offers, known: dict[str, Copy], pulled: Pulled) -> list[str]:
        """A draft gets its name if it has the digest that was offered. Returns the others."""
        noted, wrong = {}, []
        self.exchanges.expect({name: digest for name, (digest, _) in offers.items()})
        try:
            for name, (digest, size) in offers.items():
                draft, path = f"{self._incoming}/{name}", self.here(name)
                if content.read_content(draft).digest != digest:
                    wrong.append(name)
                elif os.access(path, os.F_OK) and not self.is_as_noted(name, known.get(name)):
                    files.remove(draft)
                    pulled.kept.append(name)
                else:
                    _move(draft, path)
                    noted[name] = Copy("pulled", content.signature(path), digest)
                    pulled.files[name] = size
        finally:
            self.exchanges.note(noted)
        return wrong


def _as_sent(before: Copy | None, signature: str) -> Copy:
    """An output that goes back after `clean` is still an output."""
    if before and before.way == "pulled" and before.is_freed:
        return before._replace(is_freed=False)
    return Copy("sent", signature)


def _move(draft: str, path: str) -> None:
    try:
        os.rename(draft, path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EXDEV):
            raise
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if error.errno == errno.ENOENT:
            return _move(draft, path)
        files.copy(draft, path)
        os.unlink(draft)


def private(name: str) -> str:
    path = name.removeprefix(MIRROR)
    return (
        f"{path} is hidden and outside the run directory, so it is not exchanged at a host's "
        "request. To allow it, name it or its hidden folder with --send"
    )
