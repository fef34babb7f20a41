"""Starting a command with its folder, variables and streams."""

import errno
import os
import re
import signal
lazy import tempfile

from sennit.model.frames import Hosts, Start
from sennit.model.layout import Layout
lazy from sennit.worker import containers, mpi
lazy from sennit.worker.confinement import confined

_THREAD_COUNTS = (b"OMP_NUM_THREADS", b"OPENBLAS_NUM_THREADS", b"MKL_NUM_THREADS")
_DEFAULT_PATH = os.defpath.encode()
_BASH = ("bash", "-e", "-o", "pipefail")
_PLAIN_WORDS = re.compile(r"[\w./+-]+(?: +[\w./+,:@%=-]+)* *", re.ASCII)
# Bash has its own, which differ from the programs of the same name.
_BASH_WORDS = frozenset("time kill pwd printf test cd command read type ulimit umask wait".split())
_LONGEST_ARGUMENT = 30_000  # characters; Linux takes 128 KiB
# Python ignores two. Naming all spares the child a call for each, to ask how it stands.
_SIGNALS = tuple(map(int, signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}))
_WRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC

Environment = dict[bytes, bytes]


def open_streams(root: str, order: Start) -> dict[int, int]:
    """The files that the task asked for in place of its standard streams, by stream."""
    streams = order.files.streams if order.files else (None, None, None)
    opened: dict[int, int] = {}
    try:
        for number, name in enumerate(streams):
            if name is not None and number == 2 and name == streams[1]:
                opened[2] = os.dup(opened[1])
            elif name is not None:
                flags = _WRITE if number else os.O_RDONLY
                opened[number] = os.open(os.path.join(root, name), flags, 0o666)
    except OSError:
        for fd in opened.values():
            os.close(fd)
        raise
    return opened


def make_folders(root: str, order: Start) -> None:
    if order.cwd:
        os.makedirs(os.path.join(root, order.cwd), exist_ok=True)
    if order.files:
        for file in filter(None, (*order.files.outputs, *order.files.streams[1:])):
            os.makedirs(os.path.dirname(os.path.join(root, file)), exist_ok=True)
        for folder in order.files.folders:
            os.makedirs(os.path.join(root, folder), exist_ok=True)


def granted_names(variables: Environment) -> list[str]:
    """Those that Sennit sets, which must reach a task in a container or on another node."""
    return [
        os.fsdecode(it) for it in variables if it.startswith(b"SENNIT_") or it in _THREAD_COUNTS
    ]


class Launcher:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._root = layout, layout.root
        self.host = ""  # its name in a pilot, whose tasks must each keep to their own share
        self._inherited = dict(os.environb) | {b"SENNIT_DIR": os.fsencode(layout.root)}
        self._by_cpus: dict[int, Environment] = {}
        self._containers: dict[int, tuple[tuple[str, ...], Environment]] = {}
        self._search_path = self._inherited.get(b"PATH", _DEFAULT_PATH)
        self._top, self._is_at_top = os.fsencode(layout.root), False
        self._nothing = os.open(os.devnull, os.O_RDONLY)

    def environment(self, order: Start) -> Environment:
        """All but the variables that name the attempt. Thread counts follow the grant."""
        cpus = order.mpi.cpus if order.mpi else order.cpus
        if order.mpi:
            variables = self._granting(cpus, order.mpi.hosts or ((self.host, order.mpi.ranks),))
            variables[b"SENNIT_RANKS"] = b"%d" % order.mpi.ranks
        else:
            if cpus not in self._by_cpus:
                self._by_cpus[cpus] = self._granting(cpus, ((self.host, 1),) if self.host else ())
            variables = self._by_cpus[cpus].copy()
        if order.env:
            variables.update({name.encode(): text.encode() for name, text in order.env.items()})
        return variables

    def _granting(self, cpus: int, hosts: Hosts) -> Environment:
        variables = self._inherited | dict.fromkeys((*_THREAD_COUNTS, b"SENNIT_CPUS"), b"%d" % cpus)
        variables[b"SENNIT_GPU_ENABLED"] = b"false"
        for name in (b"SENNIT_RANKS", b"SENNIT_GPUS"):  # of a task that this run is in
            variables.pop(name, None)
        if hosts:
            return confined(variables, hosts, cpus)
        return variables

    def spawn(self, order: Start, stdout: int, stderr: int) -> int:
        """Start the command as the leader of a new process group."""
        variables = self.environment(order)
        variables[b"SENNIT_TASK"] = order.path.encode()
        variables[b"SENNIT_ATTEMPT"] = b"%d" % order.attempt
        variables[b"SENNIT_SEED"] = b"%d" % order.seed
        # posix_spawn takes the folder and the search path from the parent.
        folder = os.path.join(self._top, os.fsencode(order.cwd)) if order.cwd else self._top
        if order.cwd or not self._is_at_top:  # any other folder may since have been made anew
            os.chdir(folder)
            self._is_at_top = not order.cwd
        variables[b"PWD"] = folder
        if (search_path := variables.get(b"PATH", _DEFAULT_PATH)) != self._search_path:
            os.putenv(b"PATH", search_path)
            self._search_path = search_path
        command = order.command
        if order.mpi or order.container:
            command = self._wrapped(order, variables)
        opened = open_streams(self._root, order) if order.files else {}
        try:
            streams = {0: self._nothing, 1: stdout, 2: stderr} | opened
            if isinstance(command, str):
                return _spawn_text(command, variables, streams)
            assert command
            return _spawn(command, variables, streams)
        finally:
            for fd in opened.values():
                os.close(fd)

    def _wrapped(self, order: Start, variables: Environment) -> str | tuple[str, ...]:
        """The launcher is outermost, so each rank has a container of its own."""
        assert order.command
        each, once = order.command, ""
        if order.mpi and isinstance(each, str):
            each, once = mpi.split(each)
        if order.container:
            each = containers.command(self._layout, order, each, variables)
            self._containers[order.ticket] = each, variables
        each = (*_BASH, "-c", "--", each) if isinstance(each, str) else each
        return mpi.command(order, each, once, variables) if order.mpi else each

    def end_container(self, order: Start, was_cut_short: bool) -> None:
        if (started := self._containers.pop(order.ticket, None)) and was_cut_short:
            containers.end(self._root, order, *started)


def _spawn_text(text: str, variables: Environment, streams: dict[int, int]) -> int:
    if _PLAIN_WORDS.fullmatch(text):  # bash would triple the cost of starting it
        words = tuple(text.split())
        redefined = b"BASH_ENV" in variables or f"BASH_FUNC_{words[0]}%%".encode() in variables
        if words[0] not in _BASH_WORDS and not redefined:
            try:
                return _spawn(words, variables, streams)
            except OSError:
                pass  # a builtin, a script without "#!", or an error for bash to word
    if len(text) <= _LONGEST_ARGUMENT:
        return _spawn((*_BASH, "-c", "--", text), variables, streams)
    with tempfile.TemporaryFile() as script:
        script.write(text.encode())
        script.seek(0)
        return _spawn((*_BASH, "/dev/fd/9"), variables, streams | {9: script.fileno()})


def _spawn(argv: tuple[str, ...], variables: Environment, streams: dict[int, int]) -> int:
    return os.posix_spawnp(
        argv[0],
        argv,
        variables,
        file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in streams.items()],
        setpgroup=0,
        setsigdef=_SIGNALS,
    )


def explain(error: OSError | ValueError, order: Start) -> tuple[int, str]:
    """Why a task could not start, with the exit status that a shell would give."""
    if isinstance(error, ValueError):
        return 126, f"it could not start: {error}"
    is_program = isinstance(order.command, tuple) and error.filename == order.command[0]
    cures = {
        errno.ENOENT: "Check its spelling, and that it is installed and on PATH",
        errno.EACCES: "Make it executable with chmod +x",
        errno.ENOEXEC: "A script needs a first line such as #!/bin/sh",
        errno.E2BIG: "Pass the arguments in a file",
    }
    cure = f". {cures[error.errno]}" if is_program and error.errno in cures else ""
    status = 127 if error.errno == errno.ENOENT else 126
    place = f"{error.filename}: " if error.filename else ""
    return status, f"it could not start: {place}{error.strerror}{cure}"
