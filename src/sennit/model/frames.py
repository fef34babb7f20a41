"""What an engine and a worker say to each other, one JSON array to a line.

Orders go to the worker. Reports go into the worker's spool, and from there into the journal.
"""

from typing import Any, Literal

import msgspec

from sennit.model.states import Cause

ABSENT = ""  # in place of a digest: there is no such file
FOLDER = "folder"  # ... it is a folder, whose files have digests of their own
UNKNOWN = "unknown"  # ... it was being written, or changed while it was read


class Data(msgspec.Struct, array_like=True, gc=False):
    """Stored by position, so a new field goes last and has a default."""


class Ref(Data, frozen=True):  # type: ignore[misc]
    """Bytes in a file of the run's state folder."""

    file: str
    offset: int
    size: int


Blob = bytes | Ref


class Content(Data):
    """A file's digest, and the metadata under which that digest may be trusted."""

    digest: str
    signature: str


class Files(Data):
    """A task's files, relative to the run directory unless they lie outside it."""

    watched: dict[str, str]  # inputs and scripts, with the marks that the engine saw
    outputs: tuple[str, ...] = ()
    rewritten: tuple[str, ...] = ()  # outputs that are also inputs
    streams: tuple[str | None, str | None, str | None] = (None, None, None)
    strict: bool = True  # give the task back if a watched file changes before it starts
    folders: tuple[str, ...] = ()  # to make first


Hosts = tuple[tuple[str, int], ...]  # each with its number of ranks


class Mpi(Data, frozen=True):  # type: ignore[misc]
    ranks: int
    cpus: int  # for each rank
    launcher: tuple[str, ...] = ()  # the site's
    hosts: Hosts = ()  # by default, the worker's own


ALL = -1  # in place of a number of cards


class Form(Data, frozen=True):  # type: ignore[misc]
    """What a task runs if it gets no card."""

    command: str | tuple[str, ...] | None
    code: Ref | None = None
    arguments: Blob = b""
    pieces: list[Blob] | None = None


class Gpu(Data, frozen=True):  # type: ignore[misc]
    count: int
    memory: int = 0  # on each card
    prefer: str = ""
    wait: float | None = None  # for a busy card, before the CPU form runs
    policy: str = ""
    timeout: float = 30.0  # for `nvidia-smi`
    form: Form | None = None
    why_none: str = ""  # once it is known to get no card
    cards: tuple[str, ...] = ()  # once it has them


Verdict = Literal["retry", "fail", "stage", "note"]


class Rule(Data, frozen=True):  # type: ignore[misc]
    pattern: str
    verdict: Verdict = "fail"
    name: str = ""
    files: str = ""  # a pattern for the outputs to scan, in place of the streams
    retries: int = 3


class Findings(Data):
    """What the rules found in an attempt's logs."""

    verdict: str = ""  # "retry" or "fail", with the rule and the line that gave it
    rule: str = ""
    line: str = ""
    retries: int = 0
    stages: list[str] = []
    fields: dict[str, str] = {}


class Start(Data, tag="start"):
    ticket: int  # names this attempt; never reused in a run
    path: str
    attempt: int
    seed: int
    command: str | tuple[str, ...] | None
    code: Ref | None = None
    arguments: Blob = b""
    cwd: str = ""
    cpus: int = 1
    memory: int = 0
    priority: int = 0
    seconds: float = 0
    env: dict[str, str] | None = None
    results: list[Blob] | None = None  # of the nodes among the arguments
    files: Files | None = None
    native: dict[str, tuple[str, ...]] | None = None  # by site or scheduler, or under "" for any
    mpi: Mpi | None = None  # `cpus` and `memory` are then what its ranks book with this worker
    nodes: int = 1  # of a pilot
    gpu: Gpu | None = None
    container: str = ""
    cards: int = 0  # on each node of a pilot
    spread: int = 1  # nodes among which a batch job's cpus are divided
    scan: tuple[Rule, ...] = ()
    scratch: str | None = None  # the folder in which to make its own; empty for the usual one
    kept: Ended | None = None  # an attempt that only failed to bring its outputs back
    near: str = ""  # a host that it prefers
    anywhere: bool = False  # also on a host that is set aside
    pieces: list[Blob] | None = None  # large arguments, which tasks may share
    ahead: float = 0  # seconds of work on the longest path from here


class Cancel(Data, tag="cancel"):
    tickets: list[int]


class Recall(Data, tag="recall"):
    """Give back all that has not started."""


class Leave(Data, tag="leave"):
    """For a pilot's node, which a scheduler's signal may reach late or never."""


class Capacity(Data, tag="capacity"):
    cpus: int
    memory: int


class Started(Data, tag="started"):
    ticket: int
    time: float
    job: str = ""  # these two are for a batch job
    host: str = ""


class Ended(Data, tag="ended"):
    ticket: int
    began: float = 0
    seconds: float = 0
    cpu: float = 0
    memory: int = 0
    result: Blob = b""  # pickled: the value, or else the exception
    exit_code: int | None = None
    cause: Cause | None = None
    stdout: Ref | None = None
    stderr: Ref | None = None
    outputs: dict[str, Content] | None = None
    message: str = ""
    stopped: bool = False
    changed: tuple[str, ...] = ()  # watched files that changed while it ran
    cards: tuple[str, ...] = ()
    why_cpu: str = ""  # if it was the CPU form that ran
    findings: Findings | None = None
    transfer: float = 0  # seconds to bring its outputs back from a scratch folder
    kept: str = ""  # a folder with the outputs that could not be, or else with its logs
    host: str = ""  # of a job that never started its task

    @property
    def succeeded(self) -> bool:
        return self.cause is None and not self.stopped


class Released(Data, tag="released"):
    """These never started, and this worker will not start them."""

    tickets: list[int]
    outdated: bool = False  # because a watched file changed


class Closed(Data, tag="closed"):
    """The worker has lost its engine and starts nothing more. It repeats this as a heartbeat."""

    running: list[int]


class Handover(Data):
    """The last ending of a runner's batch, to which the worker adds logs and outputs."""

    ended: Ended
    reusable: bool


class Hello(Data, tag="hello"):
    """From a pilot's node, when it starts and after each `Recall`."""

    host: str
    job: str
    cpus: int
    memory: int
    seconds: float  # that are left for tasks
    cards: int = 0  # 0 if it is not known


Order = Start | Cancel | Recall | Leave | Capacity
Report = Started | Ended | Released | Closed
NodeReport = Report | Hello

_encoder = msgspec.json.Encoder()
encode = _encoder.encode
encode_lines = _encoder.encode_lines


class LineDecoder[T]:
    """Decodes a stream as it arrives. A torn or damaged line is counted and passed over."""

    def __init__(self, kinds: Any) -> None:
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(kinds)
        self._unfinished: list[bytes] = []
        self.damaged = 0

    @property
    def is_cut(self) -> bool:
        return any(self._unfinished)

    def feed(self, data: bytes) -> list[T]:
        whole, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._unfinished.append(rest)
            return []
        lines = b"".join([*self._unfinished, whole])
        self._unfinished = [rest]
        try:
            return self._decoder.decode_lines(lines)
        except msgspec.DecodeError, UnicodeDecodeError:
            return self._salvage(lines)

    def _salvage(self, lines: bytes) -> list[T]:
        intact = []
        for line in filter(None, lines.split(b"\n")):
            try:
                intact.append(self._decoder.decode(line))
            except msgspec.DecodeError, UnicodeDecodeError:
                self.damaged += 1
        return intact
