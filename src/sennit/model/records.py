"""What the journal holds. A run's history is these records applied in order.

They are a stored format: see "Changing the format" in docs/architecture.md before editing one.
"""

from typing import Literal

from sennit.model.frames import Content, Data, Ended, Released, Rule, Started
from sennit.model.states import Cause, Kind, RunState, State

EPOCH = 2**32  # tickets and stamps are EPOCH * (the number of the pass) + a count


class Recipe(Data):
    """A task's fingerprint, in parts, so that a difference can be named."""

    what: str | tuple[str, ...]  # the command, or the function's name
    cwd: str = ""
    arguments: tuple[str, ...] = ()
    code: str = ""  # the key of a `Code` record
    props: dict[str, str] | None = None
    env: dict[str, str] | None = None  # digests, because values may be secret
    streams: tuple[str | None, str | None] | None = None
    mpi: int = 0
    container: str = ""
    cpu_form: str = ""


class Spec(Data):
    """A node as its flow last added it."""

    kind: Kind
    parent: str
    position: int
    recipe: Recipe
    after: tuple[str, ...] = ()  # by `after` or as arguments
    follows: str | None = None  # by an earlier await
    cpus: int = 1
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    producers: tuple[str, ...] = ()  # of its inputs
    memory: tuple[int, ...] = ()
    time: tuple[float, ...] = ()
    limit: int = 0
    site: str = ""
    gpus: int = 0
    scan: tuple[Rule, ...] | None = None  # its own rules; empty if it is not to be scanned
    logs: tuple[str, ...] = ()  # the files that its streams go to
    has_scratch: bool = False

    @property
    def cores(self) -> int:
        """Of all its ranks."""
        return self.cpus * (self.recipe.mpi or 1)


class Added(Data, tag="added"):
    path: str
    spec: Spec
    state: State


Purpose = Literal["run", "retry", "rebuild"]


class Attempt(Data, tag="attempt"):
    """Journalled before it is sent. The history fills in the fields from `recipe` on."""

    ticket: int
    path: str
    worker: str
    since: int  # the latest stamp when it was assigned: later completions are new to it
    seed: int
    reason: str = ""  # empty for a new task
    purpose: Purpose = "run"
    inputs: dict[str, str] | None = None
    scripts: dict[str, str] | None = None
    recipe: Recipe | None = None
    began: float = 0
    ended: Ended | None = None
    outputs: dict[str, str] | None = None
    stamp: int = 0
    kept: bool = False  # accepted as it was, although something had changed
    job: str = ""  # its id in a scheduler
    host: str = ""  # ... and its node there
    original: Attempt | None = None  # then, the recipe, inputs and scripts that it really had
    pilot: str = ""  # the token of the pilot that it was handed to
    nodes: dict[int, int] | None = None  # ... and its ranks on each node there
    excused: bool = False  # its failure was its host's


class Param(Data):
    """A parameter's value: pickled, or else text that is still to be read by its type."""

    text: str
    pickled: bytes | None = None


# What the next pass overlooks, once: dependencies that are new to a merged task, what new
# parameters do to a pinned one, or any change to one that was marked done.
Leeway = Literal["", "merged", "pinned", "marked"]


class Entry(Data, tag="entry"):
    """All that is known of a path. As a record, it replaces what was known."""

    path: str
    spec: Spec
    state: State
    attempts: tuple[Attempt, ...] = ()  # those that ended, since it last had to start over
    live: Attempt | None = None
    seed: int = 0
    note: str = ""  # why it waits or failed, where the rest does not say
    cause: Cause | None = None  # of a failure before any attempt, which discards no result
    caught: bool = False  # its flow went on from its failure
    leeway: Leeway = ""
    pins: dict[str, Param] | None = None
    shelved: bool = False  # no longer added, but kept on request
    displaced_by: str = ""  # an unnamed sibling that has since run in its place
    forgotten: str = ""  # why it must run again, whatever it has done
    discarded: bool = False  # the guard has let its result go, and does not count it again
    frozen: bool = False  # it is pinned, but its flow now hands it the new values

    @property
    def all_attempts(self) -> tuple[Attempt, ...]:
        return (*self.attempts, self.live) if self.live else self.attempts


class Moved(Data, tag="moved"):
    state: State
    paths: list[str]
    note: str = ""
    cause: Cause | None = None


class Retired(Data, tag="retired"):
    paths: list[str]


class Discarded(Data, tag="discarded"):
    paths: list[str]


class Code(Data, tag="code"):
    key: str
    parts: dict[str, str]  # a digest for each function, class, constant and module


class Hashed(Data, tag="hashed"):
    file: str
    content: Content


class Placed(Data, tag="placed"):
    """What the run last put in a file, and what was there before it first did."""

    file: str
    digest: str
    source: str


class Began(Data, tag="began"):
    """A pass: one replay of the workflow from the top."""

    epoch: int
    time: float
    root: str
    workflow: str  # its file; empty for a function that has none
    entry: str  # the flow's name there; empty if the file cannot be loaded to get at it
    version: str  # a digest of the workflow's own source
    params: dict[str, Param]
    folder: str = ""  # where the file was
    cwd: str = ""
    cpus: int = 0
    site: str = "local"
    merge: int = 0  # for a pass of another run: the number of the merge that brought it
    home: str = ""  # and the folder that stands for that run's directory here


class Finished(Data, tag="finished"):
    state: RunState
    time: float
    message: str = ""


class Remembered(Data, tag="remembered"):
    """The parameters that were set, as opposed to left at their defaults."""

    params: dict[str, Param]


class Aliased(Data, tag="aliased"):
    """A pinned, unnamed node keeps its path although its arguments now hash to another."""

    path: str
    pinned: str


class Merged(Data, tag="merged"):
    under: str
    number: int
    folder: str
    params: dict[str, Param]
    # Until the flow shows which folder it works in, the files that may have to follow it there,
    # each with whether it was copied here and so may be moved.
    files: dict[str, bool] | None


class Arriving(Data, tag="arriving"):
    """Merged files, each with where it is waiting. Whoever owns the run next moves them."""

    files: dict[str, str]


class Forked(Data, tag="forked"):
    parent: str


class Restoring(Data, tag="restoring"):
    """Versions that files are about to get. Whoever owns the run next finishes the job."""

    wanted: dict[str, str]


class Process(Data):
    """A process, told apart from a later one with the same id."""

    host: str
    pid: int
    born: float
    booted: float


class Hired(Data, tag="hired"):
    worker: str
    process: Process
    gone: bool = False


class Submitted(Data, tag="submitted"):
    """An array of batch jobs. It is journalled before it is submitted, and again with its ids.

    A pilot is no attempt, and has a ticket below zero.
    """

    token: str
    site: str
    scheduler: str
    tickets: list[int]
    jobs: list[str] = []


class Handed(Data, tag="handed"):
    """Attempts are about to go to the worker on a pilot's node."""

    tickets: list[int]
    token: str
    nodes: dict[int, int]  # the ranks of each, by its number in the pilot; the first starts them
    job: str
    host: str


class Settled(Data, tag="settled"):
    """Every job of a submission has been accounted for."""

    token: str


class Requeued(Data, tag="requeued"):
    """A job has started again under its ticket. Its earlier start counts as an attempt."""

    ended: Ended


class Excused(Data, tag="excused"):
    path: str
    tickets: list[int]


class Kept(Data, tag="kept"):
    """What a run must not lose with the files that it came from, such as a plan of jobs."""

    key: str
    data: bytes


class Clock(Data, tag="clock"):
    stamp: int


Record = (
    Added
    | Attempt
    | Started
    | Ended
    | Released
    | Entry
    | Moved
    | Retired
    | Discarded
    | Code
    | Hashed
    | Placed
    | Began
    | Finished
    | Remembered
    | Aliased
    | Merged
    | Arriving
    | Forked
    | Restoring
    | Hired
    | Submitted
    | Handed
    | Settled
    | Requeued
    | Excused
    | Kept
    | Clock
)
