"""What the plug-ins have in common: units, flags, long lists of ids and the sorting of errors."""

import math
import os
import pwd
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
    Unfamiliar,
)

NUMBER = "[0-9]{1,18}"  # in a job's id
_LAST_INDEX = 100_000  # above every `largest_array`
_LONGEST_LINE = 100_000  # characters; Linux allows 128 KiB for one argument


def megabytes(size: float) -> int:
    return math.ceil(size / 2**20)


def minutes(seconds: float) -> int:
    return math.ceil(seconds / 60)


def clock(seconds: float) -> str:
    """HH:MM:SS, rounded up. A bare number means minutes to some and seconds to others."""
    whole = math.ceil(seconds)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"


def user() -> str:
    return pwd.getpwuid(os.getuid()).pw_name  # $USER can be wrong after su


def option_flags(request: Request, defaults: Mapping[str, str], *names: str) -> list[str]:
    """The flags in options such as `--mem={mb}M`, which a site may write in its own way."""
    values = {
        "cpus": request.cpus,
        "gpus": request.gpus,
        "chunks": request.chunks,
        "slots": request.chunks * request.cpus,
        "mb": megabytes(request.memory),
        "mb_total": megabytes(request.memory * request.chunks),
        "mb_per_cpu": megabytes(request.memory / request.cpus),
        "time": clock(request.seconds),
        "minutes": minutes(request.seconds),
        "queue": shlex.quote(request.queue),
        "account": shlex.quote(request.account),
    }
    template = "".join(request.options.get(name, defaults[name]) for name in names)
    try:
        return shlex.split(template.format(**values))
    except LookupError, ValueError, AttributeError, TypeError:
        raise Rejected(
            f"{template!r} in the setting {' or '.join(names)} cannot be read. Write flags as for "
            f"a shell, with any of {', '.join(f'{{{name}}}' for name in values)}."
        ) from None


def cores_option(request: Request) -> str:
    return "mpi_flags" if request.chunks > 1 else "cpus_flags"


def resource_flags(request: Request, defaults: Mapping[str, str]) -> Iterator[str]:
    """For a scheduler that takes cores, memory and GPUs in separate flags."""
    if request.cpus * request.chunks > 1:
        yield from option_flags(request, defaults, cores_option(request))
    if request.memory:
        yield from option_flags(request, defaults, "memory_flags")
    if request.gpus:
        yield from option_flags(request, defaults, "gpu_flags")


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
    """The numbers in `3-9:2,12`, as far as one of our arrays could have them."""
    spans = re.findall(rf"({NUMBER})(?:-({NUMBER})(?::(?!0)({NUMBER}))?)?", ranges)
    return [
        number
        for first, last, step in spans
        for number in range(int(first), min(int(last or first), _LAST_INDEX) + 1, int(step or 1))
    ]


def in_ranges(ids: Iterable[str], separator: str) -> tuple[list[str], dict[str, list[str]]]:
    """The jobs that are in no array, and each array's elements as ranges such as `3-5` and `9`."""
    singles = []
    arrays: dict[str, list[list[int]]] = {}
    parts = (id.rstrip("]").partition(separator) for id in set(ids))
    for number, index in sorted((number, int(index or -1)) for number, _, index in parts):
        if index < 0:
            singles.append(number)
        elif number in arrays and arrays[number][-1][1] == index - 1:
            arrays[number][-1][1] = index
        else:
            arrays.setdefault(number, []).append([index, index])
    return singles, {
        number: [f"{first}-{last}" if last > first else str(first) for first, last in spans]
        for number, spans in arrays.items()
    }


def only_match(pattern: str, reply: Reply) -> str | None:
    """The pattern's group, if the lines that match agree on it. Anything else is a banner."""
    found = set(re.findall(pattern, reply.stdout, re.MULTILINE | re.ASCII))
    return found.pop() if len(found) == 1 else None


def listed_ids(jobs: Iterable[Job], request: Request, reply: Reply) -> list[str]:
    """The ids of a submission whose answer could not be read, from the scheduler's own list."""
    found = {job.index: job.id for job in jobs if job.token == request.token}
    if sorted(found) != list(range(request.count)):
        raise NoAnswer(f"the answer to a submission names no job: {reply.words}")
    return [found[index] for index in range(request.count)]


def array_ids(number: str, request: Request, form: str, first: int) -> list[str]:
    """The ids by index, where `form` makes an element's id from the number and its own index."""
    if request.count == 1:
        return [number]
    return [form.format(number, first + index) for index in range(request.count)]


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
        raise Unfamiliar(reply.words)  # a site's wrapper may have failed after submitting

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
