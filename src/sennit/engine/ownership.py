"""Owning a run: its lease, its journal, and what its last owner left unfinished."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

from sennit.core.history import History
from sennit.engine.inspection import summarise
from sennit.engine.ledger import Ledger
from sennit.model.errors import StorageError
from sennit.model.frames import Capacity, Released
from sennit.model.launch import Launch
from sennit.model.layout import STATE_FOLDER, Layout
from sennit.model.records import Attempt, Hashed, Placed, Restoring
from sennit.model.sites import ALLOCATION, AT_SITE, LOCAL, site_of
from sennit.model.states import RunState
from sennit.sites.base import Books
from sennit.sites.group import Sites
from sennit.store import journal, lease, summary
from sennit.store.batches import Part
from sennit.store.versions import Change, Versions
from sennit.system import machine, trust

COMPACT_ABOVE = 10_000  # records, and only if most of them are superseded
RECHECK = 0.02  # seconds; a lease is lost only by a pause that is thousands of times longer


class Ownership:
    def __init__(self, launch: Launch, held: lease.Lease, notify: Callable[[str], None]) -> None:
        self.layout, self.lease, self._notify = launch.layout, held, notify
        self.history, self._checked = History(), 0.0
        self.journal = self._open_journal()
        self.ledger = Ledger(self.history, self._write)
        self.last_heard = self.history.clock  # no engine has seen a later ending
        size, ledger = Capacity(launch.jobs or machine.cpus(), machine.memory()), self.ledger
        books = Books(
            self.layout,
            self.history,
            ledger.record,
            ledger.commit,
            self._persist,
            lambda: ledger.is_committed,
            notify,
            held.check,
        )
        self.sites = Sites(books, size, launch.sites)
        self.trouble: StorageError | None = None  # found by the heartbeat

    def _open_journal(self) -> journal.Journal:
        state, history, opened = self.layout.state, self.history, None
        file = journal.current_file(state)
        if file is None or self.lease.expired or not journal.check_header(file):
            contents = journal.read(state, history.apply)
        else:
            opened = journal.Journal(file)
            contents = opened.read(history.apply)
        brief = summary.read(self.layout)
        name, batches = brief.stored if brief else ("", 0)
        if file == self.layout.at(name) and contents.batches < batches and not contents.damage:
            contents.damage.append("its end is gone")  # of which SQLite says nothing
        size = len(history.entries) + len(history.placed) + len(history.hashes)
        bloated = contents.count > COMPACT_ABOVE + 10 * size
        if opened and not contents.damage and contents.format == journal.FORMAT and not bloated:
            return opened
        if opened:
            opened.close()
        fresh = journal.Journal.create(state, history.snapshot())
        if file and contents.damage:
            for suffix in ("", "-wal"):
                with contextlib.suppress(FileNotFoundError):
                    os.rename(file + suffix, f"{file}.damaged{suffix}")
            self._notify(
                f"The journal was damaged ({'; '.join(contents.damage)}). Its {contents.count:,} "
                f"intact records are kept, and what the others held will run again. "
                f"The damaged file is now {file}.damaged."
            )
        fresh.remove_predecessors()
        return fresh

    def check(self) -> None:
        """Raises if this engine may no longer act."""
        if self.trouble:
            raise self.trouble
        if not 0 <= time.time() - self._checked < RECHECK:
            self.lease.check()
            self._checked = time.time()

    def _write(self, parts: list[Part]) -> None:
        self.check()
        self.journal.commit(parts)

    def _persist(self) -> None:
        self.ledger.commit()
        with journal.reporting(self.layout.state):
            self.journal.sync()

    def recover(self) -> None:
        """Take in what happened while there was no engine."""
        workers = {name for name, hired in self.history.workers.items() if not hired.gone}
        local = [it for it in self.history.live.values() if not it.worker.startswith(AT_SITE)]
        if unheld := [it.ticket for it in local if it.worker not in workers]:
            self.ledger.record(Released(unheld))  # file steps, or the journal was damaged
        self.sites.adopt()
        while (records := self.sites.collect()) or self.sites.is_calling:
            self.ledger.record_all(records)
            time.sleep(0 if records else 0.005)
        self.ledger.commit()
        self.restore()

    def restore(self) -> None:
        """Give files the versions that the journal says they are about to get."""
        if wanted := self.history.restoring:
            changes = [Change(*item) for item in wanted.items()]
            for file, now in Versions(self.layout).apply(changes, self.history.hashes).items():
                placed = Placed(file, now.digest, self.history.placed[file].source)
                self.ledger.record_all([Hashed(file, now), placed])
            self.ledger.record(Restoring({}))
            self.ledger.commit()

    def end_all_tasks(self, only_here: bool = False) -> None:
        """Returns only when they are gone. Raises if some jobs cannot be cancelled."""

        def doomed() -> list[Attempt]:
            live = self.history.live.values()
            return [it for it in live if not only_here or site_of(it.worker) in (LOCAL, ALLOCATION)]

        self.sites.cancel(doomed())
        self.sites.local.interrupt()
        while doomed():
            self.sites.check_cancels()
            time.sleep(0.005)
            self.ledger.record_all(self.sites.collect())
            self.ledger.commit()

    def abandon(self) -> None:
        """A flow is blocking the engine's thread, which must write nothing if it ever goes on."""
        self.trouble = StorageError("The run was stopped.")

    def publish(
        self, state: RunState, ran: int = 0, message: str = "", client_needed: bool = False
    ) -> None:
        brief = summarise(self.history, state)
        brief.generation, brief.ran = self.lease.generation, ran
        brief.message, brief.client_needed = brief.message or message, client_needed
        brief.stored = os.path.basename(self.journal.file), self.journal.batches
        if self.lease.is_held():
            summary.write(self.layout, brief)

    def keep_alive(self, leaving: threading.Event) -> None:
        while not leaving.wait(lease.BEAT):
            try:
                self.lease.beat()
                self.journal.sync()
            except OSError as error:
                self.trouble = journal.storage_error(self.layout.state, error)

    def close(self) -> None:
        if self.lease.is_held():
            self.journal.close()  # which puts it on disk
            if self.ledger.is_committed:
                self.sites.sweep()


@contextlib.contextmanager
def own(
    layout: Layout, notify: Callable[[str], None], launch: Launch | None = None
) -> Iterator[Ownership]:
    with contextlib.ExitStack() as stack:
        with journal.reporting(layout.state):
            trust.make_below(layout.root, STATE_FOLDER, layout.name)
        with contextlib.suppress(FileNotFoundError):  # a newer Sennit's run is not even claimed
            journal.check_header(journal.current_file(layout.state) or "")
        with journal.reporting(layout.state):
            held = lease.Lease(layout.state, notify)
        stack.callback(held.release)
        ownership = Ownership(launch or Launch(layout), held, notify)
        stack.callback(ownership.close)
        leaving = threading.Event()
        heart = threading.Thread(target=ownership.keep_alive, args=(leaving,), daemon=True)
        heart.start()
        stack.callback(heart.join)
        stack.callback(leaving.set)
        ownership.recover()
        yield ownership
