"""A task's private folder: putting its inputs there, and bringing its outputs back verified."""

import contextlib
import errno
import glob
import os
import shutil
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sennit.model.errors import UsageError
from sennit.model.frames import ABSENT, FOLDER, UNKNOWN, Content, Ended, Files, Start
from sennit.model.layout import Layout, within
from sennit.system import content, files, trust

PAUSES = (0.5, 1, 2, 4, 8)  # seconds before each further try of a copy
LONGEST_SAVED = 1 << 20  # bytes, of the end of each log that a failed task had in its folder
MOST_SAVED = 10
_MANIFEST = "manifest.json"
_LOGS = (".log", ".err", ".out")


class Parcel(msgspec.Struct):
    source: str
    name: str  # as the run knows it
    digest: str = UNKNOWN
    is_declared: bool = True


class Clash(OSError):
    """Trying again would not help."""


class Scratch:
    """It holds `work`, which stands for the run directory, and a file in which the task may name
    further outputs: pairs of a pattern and a destination, each ended by a NUL."""

    def __init__(self, layout: Layout, order: Start) -> None:
        self._layout, self._files = layout, order.files or Files({})
        self._key = content.digest_of(f"{layout.state}/{order.path}")[:16]
        self._refuge = layout.at("kept", self._key)
        self._top = self._cwd = ""
        self._outside = order.cwd if order.cwd.startswith("/") else ""
        self.is_reopened = False
        self.parcels: list[Parcel] = []

    def reopen(self, folder: str) -> bool:
        """Take up the outputs that an earlier attempt kept, if they are within reach."""
        try:
            if os.lstat(folder).st_uid == os.getuid():
                manifest = Path(folder, _MANIFEST).read_bytes()
                self._top, self.parcels = folder, msgspec.json.decode(manifest, type=list[Parcel])
        except OSError, msgspec.DecodeError:
            return False
        self.is_reopened = bool(self._top) and all(os.path.exists(it.source) for it in self.parcels)
        return self.is_reopened

    def enter(self, order: Start) -> Start:
        """Returns the order as it is to run."""
        self.remove()
        files.remove_trees([self._refuge])
        base = os.path.expandvars(os.path.expanduser(order.scratch or ""))
        if "$" in base:
            raise ValueError(f"its scratch folder {base} names a variable that is not set")
        if base:
            files.make_folder(base := self._layout.on_disk(base))
        try:
            trust.check_folder(base or tempfile.gettempdir())
        except UsageError as refusal:
            raise ValueError(refusal) from None
        self._top = os.path.realpath(tempfile.mkdtemp(prefix="sennit-", dir=base or None))
        own, self._cwd = self._files, self._place(order.cwd)
        os.makedirs(self._cwd)
        for name in sorted(filter(self._is_mirrored, (*own.watched, *own.outputs))):
            self._furnish(name)
        stdin, *written = own.streams
        stdout, stderr = (self._place(it) if it and it in own.outputs else it for it in written)
        env = {"SENNIT_SCRATCH": self._cwd, "SENNIT_OUTPUTS": f"{self._top}/outputs"}
        return replace(
            order,
            cwd=self._cwd,
            files=replace(own, streams=(stdin, stdout, stderr), outputs=()),
            env=order.env if order.code else (order.env or {}) | env,  # or a runner would serve one
        )

    def _is_mirrored(self, name: str) -> bool:
        is_near = within(name, self._outside) if self._outside else name[:1] != "/"
        return is_near or name == self._files.streams[1] in self._files.outputs

    def _place(self, name: str) -> str:
        return os.path.normpath(f"{self._top}/work/{name}")

    def _furnish(self, name: str) -> None:
        source, target = self._layout.on_disk(name), self._place(name)
        if os.path.lexists(target):  # it came with its folder
            return
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if name in self._files.rewritten and os.path.isdir(source):
            ours = shutil.ignore_patterns(".sennit*")
            shutil.copytree(source, target, ignore=ours, copy_function=files.copy)
        elif name in self._files.rewritten and os.path.exists(source):
            files.copy(source, target)
        elif name in self._files.watched and name not in self._files.outputs:
            os.symlink(source, target)

    # After the task

    def gather(self) -> list[str]:
        """Finds its outputs. Returns those that are declared and are not in the folder."""
        outputs, self.parcels = self._files.outputs, []
        if not self._cwd:  # it could not be made
            return list(outputs)
        here = [it for it in outputs if self._is_mirrored(it) and os.path.exists(self._place(it))]
        for name in here:
            self._add(self._place(name), name, is_declared=True)
        with contextlib.suppress(FileNotFoundError):
            words = map(os.fsdecode, Path(self._top, "outputs").read_bytes().split(b"\0"))
            for pattern, destination in zip(words, words, strict=False):
                self._add_matches(pattern, destination)
        return [it for it in outputs if it not in here]

    def _add_matches(self, pattern: str, destination: str) -> None:
        """As with `cp`, the destination is a folder if it could not be a file."""
        matches = sorted(glob.glob(pattern, root_dir=self._cwd))
        is_folder = destination.endswith("/") or glob.has_magic(pattern)
        is_folder = is_folder or os.path.isdir(self._layout.on_disk(destination))
        lent = set(map(self._place, self._files.watched))
        for match in (os.path.normpath(os.path.join(self._cwd, it)) for it in matches):
            if match in lent:
                continue
            target = f"{destination}/{os.path.basename(match)}" if is_folder else destination
            self._add(match, self._layout.relative(target), is_declared=False)

    def _add(self, source: str, name: str, is_declared: bool) -> None:
        inside = content.walk(source, "", follow_links=True) if os.path.isdir(source) else ()
        pairs = [(source, name), *((f"{source}/{it}", f"{name}/{it}") for it in inside)]
        self.parcels += (
            Parcel(*pair, is_declared=is_declared)
            for pair in pairs
            if os.path.isfile(pair[0]) or os.path.isdir(pair[0])
        )

    def deliver(self, ended: Ended) -> dict[str, Content]:
        """Returns what it has named. If it cannot, the task has failed and its outputs are kept."""
        began, named = time.monotonic(), dict[str, Content]()
        for parcel in self.parcels:
            if parcel.digest == UNKNOWN:
                parcel.digest = content.read_content(parcel.source).digest
        for pause in (*PAUSES, None):
            try:
                self._send(named)
                self.remove()
                break
            except OSError as error:
                if pause is None or isinstance(error, Clash):
                    self._keep(ended, error)
                    break
                time.sleep(pause)
        ended.transfer = time.monotonic() - began
        return named

    def _send(self, named: dict[str, Content]) -> None:
        """No file gets its name until all have been copied and checked."""
        drafts: dict[str, tuple[Parcel, str]] = {}
        try:
            for parcel in self.parcels:
                path = self._layout.on_disk(parcel.name)
                if parcel.name in named or parcel.name in drafts:
                    continue
                os.makedirs(os.path.dirname(path), exist_ok=True)
                drafts[parcel.name] = parcel, "" if parcel.digest == FOLDER else files.beside(path)
                if parcel.digest == FOLDER:
                    os.makedirs(path, exist_ok=True)
                else:
                    _copy_checked(parcel, drafts[parcel.name][1])
            self._claim([it for it, draft in drafts.values() if draft and not it.is_declared])
            for name, (parcel, draft) in drafts.items():
                path = self._layout.on_disk(name)
                if draft:
                    self._name(parcel, draft, path)
                if draft or parcel.is_declared:
                    named[name] = Content(parcel.digest, content.signature(path))
            for name in self._files.rewritten:  # what the task removed from its copy
                self._prune(name, named)
        finally:
            for _, draft in drafts.values():
                if draft:
                    files.remove(draft)

    def _prune(self, name: str, named: dict[str, Content]) -> None:
        if name in self._files.outputs and name in named:
            for file in list(content.walk(self._layout.root, name, follow_links=False)):
                if file not in named and os.path.isfile(self._layout.on_disk(file)):
                    files.remove(self._layout.on_disk(file))

    def _claim(self, parcels: list[Parcel]) -> None:
        """An output that no flow declared may replace only what this same task once put there."""
        if not parcels:
            return
        file = self._layout.at("delivered", self._key[:2], self._key)
        own = Path(file).read_bytes().split() if os.path.exists(file) else []
        for parcel in parcels:
            found = content.read_content(self._layout.on_disk(parcel.name)).digest
            if found == parcel.digest or found.encode() in own:
                parcel.is_declared = True
            elif found != ABSENT:
                raise _clash(parcel)
        fd = files.open_to_append(file)
        files.write_all(fd, "".join(f"{it.digest}\n" for it in parcels).encode())
        os.close(fd)

    def _name(self, parcel: Parcel, draft: str, path: str) -> None:
        if not parcel.is_declared:
            try:
                return os.link(draft, path)
            except FileExistsError:
                raise _clash(parcel) from None
            except OSError:  # a file system without links
                pass
        return os.replace(draft, path)

    def _keep(self, ended: Ended, error: OSError) -> None:
        """With the run if that can be, since a scheduler may empty the node's disk."""
        if self._top != self._refuge:
            with contextlib.suppress(OSError):
                moved = [
                    replace(it, source=f"{self._refuge}/{n}") for n, it in enumerate(self.parcels)
                ]
                files.make_folder(self._refuge)
                for parcel, copy in zip(self.parcels, moved, strict=True):
                    if parcel.digest == FOLDER:
                        os.mkdir(copy.source)
                    else:
                        _copy_checked(parcel, copy.source)
                self.remove()
                self._top, self.parcels = self._refuge, moved
        with contextlib.suppress(OSError, ValueError):
            files.replace(f"{self._top}/{_MANIFEST}", msgspec.json.encode(self.parcels))
        place = self._layout.relative(error.filename) if isinstance(error.filename, str) else ""
        place = os.path.dirname(place) if os.path.basename(place).startswith(".sennit-") else place
        ended.cause, ended.kept = "transfer", self._top
        ended.message = (
            f"its outputs could not be brought back: {place or '.'}: {error.strerror}. They are "
            f"kept in {self._layout.relative(self._top)}, and its next attempt only copies them"
        )

    def abandon(self, ended: Ended) -> None:
        """Of a failed task, only the logs are worth having."""
        if not self._cwd:
            return
        if (stdout := self._files.streams[1]) and os.path.isfile(self._place(stdout)):
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(self._layout.on_disk(stdout)), exist_ok=True)
                files.copy(self._place(stdout), self._layout.on_disk(stdout))
        found = (f"{self._cwd}/{it}" for it in files.listing(self._cwd) if it.endswith(_LOGS))
        logs = [it for it in found if os.path.isfile(it) and not os.path.islink(it)][:MOST_SAVED]
        with contextlib.suppress(OSError):
            for log in logs:
                files.make_folder(self._refuge)
                with open(log, "rb") as file:
                    file.seek(max(0, os.path.getsize(log) - LONGEST_SAVED))
                    files.replace(f"{self._refuge}/{os.path.basename(log)}", file.read())
            ended.kept = self._refuge if logs else ""
        self.remove()

    def remove(self) -> None:
        if self._top:
            for folder, _, _ in os.walk(self._top):  # a task may have copied one that is read-only
                with contextlib.suppress(OSError):
                    os.chmod(folder, 0o700)
            files.remove_trees([self._top])


def _copy_checked(parcel: Parcel, target: str) -> None:
    """The copy is read back from its disk, and not from this machine's memory."""
    shutil.copy2(parcel.source, target)
    fd = os.open(target, os.O_RDONLY)
    try:
        os.fsync(fd)
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(fd)
    if parcel.digest == UNKNOWN or content.read_content(target).digest != parcel.digest:
        raise OSError(errno.EIO, "the copy has another checksum than the original", parcel.name)


def _clash(parcel: Parcel) -> Clash:
    why = "another file has that name. Move it away, or give each task's outputs their own names"
    return Clash(errno.EEXIST, why, parcel.name)
