"""What the plug-ins have in common: units, flags, long lists of ids and the sorting of errors."""

import math
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sennit.sites.schedulers.base import (
    Busy,
    Call,
    Job,
    NoAnswer,
    Rejected,
    Reply,
    Request,
    TooMany,
)

_LONGEST_LINE = 100_000  # characters; Linux allows 128 KiB for one argument


def megabytes(size: float) -> int:
    return math.ceil(size / 2**20)


def minutes(seconds: float) -> int:
    return math.ceil(seconds / 60)


def clock(seconds: float) -> str:
    """HH:MM:SS, rounded up. A bare number means minutes to some and seconds to others."""
    whole = math.ceil(seconds)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def option_flags(name: str, request: Request, defaults: Mapping[str, str]) -> list[str]:
    """The flags in an option such as `--mem={mb}M`, which a site may write in its own way."""
    template = request.options.get(name, defaults[name])
    values = {
        "cpus": request.cpus,
        "mb": megabytes(request.memory),
        "mb_per_cpu": megabytes(request.memory / request.cpus),
    }
    try:
        return shlex.split(template.format(**values))
    except (LookupError, ValueError, AttributeError, TypeError):
        raise Rejected(
            f"The setting {name} = {template!r} cannot be read. Write flags as for a shell, "
            "with {cpus}, {mb} or {mb_per_cpu} where a number goes."
        ) from None


def batches(words: Iterable[str]) -> Iterator[list[str]]:
    """As few lists as fit on command lines."""
    batch: list[str] = []
    length = 0
    for word in words:
        if batch and length + len(word) > _LONGEST_LINE:
            yield batch
            batch, length = [], 0
        batch.append(word)
        length += len(word) + 1
    if batch:
        yield batch


def expand(ranges: str) -> list[int]:
    """The numbers in `3-9:2,12`."""
    return [
        number
        for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?", ranges)
        for number in range(int(first), int(last or first) + 1, int(step or 1))
    ]


def runs(numbers: Iterable[int]) -> list[str]:
    """The reverse of `expand`: `3-5` and `9` for 3, 4, 5 and 9."""
    spans: list[list[int]] = []
    for number in sorted(set(numbers)):
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return [f"{first}-{last}" if last > first else str(first) for first, last in spans]


def only_match(pattern: str, reply: Reply) -> str | None:
    """The pattern's group, if the lines that match agree on it. Anything else is a banner."""
    found = set(re.findall(pattern, reply.stdout, re.MULTILINE))
    return found.pop() if len(found) == 1 else None


def listed_ids(jobs: Iterable[Job], request: Request, reply: Reply) -> list[str]:
    """The ids of a submission whose answer could not be read, from the scheduler's own list."""
    found = {job.index: job.id for job in jobs if job.token == request.token}
    if sorted(found) != list(range(request.count)):
        raise NoAnswer(f"the answer to a submission names no job: {reply.words}")
    return [found[index] for index in range(request.count)]


def output(reply: Reply) -> str:
    if reply.status:
        raise NoAnswer(reply.words)
    return reply.stdout


class Complaints(NamedTuple):
    """Patterns for what a scheduler says when a call fails, tried in this order."""

    unsure: str  # the connection broke, perhaps after the server had acted
    down: str  # the server was never reached
    too_many: str  # the array is too large
    full: str  # a limit on jobs, which clears as they end
    refused: str  # any other refusal that is known to come from the scheduler
    gone: str  # the job to cancel or show has ended already

    def check_submission(self, reply: Reply, request: Request) -> None:
        if not reply.status:
            return
        if reply.status < 0 or _says(reply, self.unsure):
            raise NoAnswer(reply.words)
        if request.count > 1 and _says(reply, self.too_many):
            raise TooMany(reply.words)
        if _says(reply, self.down) or _says(reply, self.full):
            raise Busy(reply.words)
        if reply.status == 127 or _says(reply, self.refused):
            raise Rejected(reply.words)
        raise NoAnswer(reply.words)  # a site's wrapper may have failed after submitting

    def about_jobs(self, argv: Sequence[str], ids: Iterable[str], call: Call) -> str:
        """The output of a program that takes ids, some of which may be gone."""
        replies = [call([*argv, *batch]) for batch in batches(ids)]
        for reply in replies:
            broke = reply.status < 0 or _says(reply, self.unsure) or _says(reply, self.down)
            if reply.status and (broke or not _says(reply, self.gone)):
                raise NoAnswer(reply.words)
        return "\n".join(reply.stdout for reply in replies)


def _says(reply: Reply, pattern: str) -> bool:
    return bool(re.search(pattern, f"{reply.stderr}\n{reply.stdout}", re.IGNORECASE | re.MULTILINE))
