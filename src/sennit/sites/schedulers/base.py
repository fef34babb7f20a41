"""What a scheduler's plug-in is. It only translates: time-outs, back-off, adoption and the truth
about how a task ended are shared code."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from sennit.model.states import Cause


class Request(NamedTuple):
    """One submission: `count` like jobs, as an array if there are several."""

    token: str  # the jobs' name: 13 lower-case letters and digits, a letter first
    script: str  # an executable bash script in the current folder, by a plain name
    count: int = 1  # type: ignore[assignment]
    cpus: int = 1  # for each chunk
    memory: int = 0  # bytes for each chunk; 0 leaves it to the site
    seconds: float = 0  # 0 leaves it to the site
    queue: str = ""
    account: str = ""
    native: Sequence[str] = ()  # the user's own flags, which go last so that they win
    options: Mapping[str, str] = {}  # the site's settings that the plug-in names in `options`
    nodes: int = 1  # of a pilot, or of a command that starts its own ranks
    ranks: int = 0  # of an MPI task, on as many nodes as it takes
    gpus: int = 0  # for each chunk
    # A plug-in may leave these out. If it makes a demand of `near`, that is lifted after a while.
    near: str = ""  # a node to prefer
    avoid: Sequence[str] = ()  # nodes

    @property
    def chunks(self) -> int:
        """The parts of each job, none of which may be split between nodes."""
        return self.ranks or self.nodes


class Job(NamedTuple):
    """A job, or an element of an array, as the scheduler sees it.

    "stuck" is still queued, for a reason that will not clear by itself. "broken" is in an error
    state or a hold that nobody asked for, and will be cancelled. An unknown word is "running".
    """

    id: str  # exactly as `submit` returns it
    state: Literal["queued", "stuck", "running", "broken", "ended"]
    token: str = ""  # its name; empty only if the scheduler cannot say
    index: int = 0  # type: ignore[assignment]  # in its array, from 0
    reason: str = ""  # the scheduler's own words for why it waits, or how it ended
    cause: Cause | None = None  # "timeout", "memory", "preempted" or "lost", if it killed the job
    host: str = ""  # its node, if the scheduler says


class Reply(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def words(self) -> str:
        """What it said, for a message."""
        return self.stderr.strip() or self.stdout.strip() or f"exit status {self.status}"


class NoAnswer(Exception):
    """The call failed, hung or made no sense. A submission may still have been accepted."""


class Unfamiliar(NoAnswer):
    """The submission failed in words that the plug-in does not know, such as a site's wrapper's."""


class Busy(Exception):
    """The submission was not accepted, but may be later: a limit was hit, or the server is down."""


class Rejected(Exception):
    """The submission will never be accepted. The text is the scheduler's."""


class TooMany(Rejected):
    """The array is larger than the site allows. Smaller ones will be tried."""


class Call(Protocol):
    def __call__(
        self, argv: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None
    ) -> Reply:
        """Run a program with a time-out, in a cleaned environment to which `env` is added.

        It raises `NoAnswer` on a time-out. A program that is not installed has status 127.
        During `submit`, it runs in the script's folder.
        """


class Scheduler(Protocol):
    """Each method makes a number of calls that does not grow with the number of jobs, beyond what
    the length of a command line forces."""

    programs: Sequence[str]  # those that must be installed
    largest_array: int
    options: Mapping[str, str]  # settings of its own, with their defaults
    # Bash expressions, evaluated inside a job:
    job_index: str  # its index in its array, from 0, and 0 outside an array
    job_id: str  # its id, exactly as `submit` returns it
    job_host: str  # the scheduler's name for its node

    def submit(self, request: Request, call: Call) -> list[str]:
        """The ids, by index. The script sets its own folder, environment and output, so the
        scheduler's output files go to /dev/null. Raises `Rejected`, `Busy` or `NoAnswer`."""

    def poll(self, ids: Sequence[str], call: Call) -> list[Job]:
        """All the user's jobs that the scheduler lists, so that one can be found by its token.
        `ids` are those that we know, for a scheduler that cannot list. Raises `NoAnswer`."""

    def explain(self, ids: Sequence[str], call: Call) -> list[Job]:
        """How these jobs ended, which `poll` no longer lists. Leave out what is not known."""

    def cancel(self, ids: Sequence[str], call: Call) -> None:
        """A job that has already ended is no error. Raises `NoAnswer`."""
