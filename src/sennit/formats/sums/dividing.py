"""From a description's files to its jobs."""

from collections.abc import Callable, Mapping

from sennit.core import splitting
from sennit.formats.sums import catalogue
from sennit.formats.sums.catalogue import Row
from sennit.formats.sums.description import Description
from sennit.formats.sums.inputs import File
from sennit.model.errors import UsageError


def divide(
    files: list[File], job: Description, fields: Mapping[str, Row], warn: Callable[[str], None]
) -> list[list[File]]:
    def field(name: str, attribute: str) -> Callable[[File], str]:
        def value(file: File) -> str:
            row = fields.get(file.path) or {
                "path": file.path,
                "filename": file.path.rpartition("/")[2],
            }
            if name not in row:
                raise UsageError(
                    f"{attribute} is {name!r}, and no catalogue gives that for {file.path}."
                )
            return row[name]

        return value

    def events(file: File) -> int:
        if file.events is None:
            raise UsageError(
                f"maxEvents needs event counts, and {file.path} has none. Give the catalogue a "
                "column events, or put the count after each name in the list."
            )
        return file.events

    def group(file: File) -> tuple[str, str]:
        return file.host, part(file) if job.split_by else ""

    def shares(some: list[File]) -> list[list[File]]:
        by = group if job.split_by or any(it.host for it in some) else None
        most, least = job.max_files, job.min_files
        if job.processes and not (most or least or job.max_events):
            if not by:
                return splitting.evenly(some, min(job.processes, len(some)))
            most = -(-len(some) // job.processes)
        return splitting.split(
            some, max_files=most, min_files=least, max_events=job.max_events, events=events, by=by
        )

    part, key = field(job.split_by, "splitBy"), field(job.order, "inputOrder")
    if job.order:
        files = sorted(files, key=lambda it: catalogue.ranked(key(it)))
    found, least = shares(files), job.min_files or 0
    if job.syntax != "paths" and not (job.split_by or job.max_events):  # any node can read them
        found = _pooled(found, job)
    if small := sum(len(it) < least for it in found):
        warn(f"{small:,} of {len(found):,} jobs have fewer than {least} files: no split has more.")
    return found


def _pooled(shares: list[list[File]], job: Description) -> list[list[File]]:
    """Shares that are too small for one node are made up from several, the smallest first."""
    least, most = job.min_files or 0, job.max_files
    rest, pool = sorted(shares, key=len, reverse=True), list[File]()
    while rest and (
        len(rest[-1]) < least or (pool and len(pool) < least * -(-len(pool) // (most or len(pool))))
    ):
        pool += rest.pop()
    if not pool or not any(it.host for it in pool):
        return shares
    whole = set(map(id, rest))
    return [
        *(it for it in shares if id(it) in whole),
        *splitting.split(pool, max_files=most, min_files=least),
    ]
