"""What a coordinator asks of a run: why tasks failed, how many came through, and what they made."""

import re
import statistics
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from sennit.client import views
from sennit.client.views import View
from sennit.core.history import History, outcome
from sennit.engine import logs
from sennit.model.frames import ABSENT, UNKNOWN
from sennit.model.layout import Layout
from sennit.model.records import Attempt, Entry
from sennit.model.sites import site_of
from sennit.store.versions import is_version
from sennit.system import content, machine

# What differs between two sightings of one fault: paths, ids and numbers.
_INCIDENTAL = re.compile(r"""(?:[\w.~-]*/)+[\w.+-]+|\b(?:0x)?[0-9a-fA-F]{8,}\w*|\d+(?:\.\d+)?""")


def failures(layout: Layout, history: History) -> list[View]:
    """The failed tasks by cause, host and signature, the largest group first."""
    groups: dict[tuple[str, str | None, str], View] = {}
    for entry in (it for it in views.only_tasks(history.entries.values()) if it.state == "failed"):
        task, last = views.task(history, entry), None if entry.cause else outcome(entry)
        signature, example = _signature(layout, entry, last)
        cause, host = key = task.cause, task.host if last else None
        group = groups.setdefault(
            (*key, signature),
            View(cause=cause, host=host, signature=signature, example=example, tasks=[]),
        )
        group["id"] = f"{zlib.crc32(signature.encode(errors='replace')):08x}"
        group.tasks.append(entry.path)
    return sorted(groups.values(), key=lambda it: -len(it.tasks))


def _signature(layout: Layout, entry: Entry, last: Attempt | None) -> tuple[str, str]:
    """And the words that it was made from."""
    if not last or not last.ended:
        return _INCIDENTAL.sub("*", entry.note), entry.note
    ended = last.ended
    if ended.findings and ended.findings.verdict and ended.cause != "transfer":
        return ended.findings.rule, ended.findings.line
    if ended.cause not in ("exit", "signal") or not ended.began:
        said = ended.message.partition("\n")[0][:200]
        return _INCIDENTAL.sub("*", said), said
    status, said = ended.message.removeprefix("it "), logs.last_line(layout, last, entry.spec.logs)
    return f"{status}: {_INCIDENTAL.sub('*', said)}".rstrip(": "), said or ended.message


def figures(layout: Layout, history: History) -> View:
    """Only the tasks that have had an attempt count. A task's nth attempt is in pass n."""
    tried = [it for it in views.only_tasks(history.entries.values()) if it.attempts]
    stages: Counter[str] = Counter()
    passes: dict[int, Counter[str]] = defaultdict(Counter)
    sites: dict[str, Counter[str]] = defaultdict(Counter)
    copies: dict[str, list[float]] = defaultdict(list)
    for entry in tried:
        for number, attempt in enumerate(entry.attempts, 1):
            if (ended := attempt.ended) and not ended.stopped:
                for tally in (passes[number], sites[site := site_of(attempt.worker)]):
                    tally.update(attempts=1, succeeded=ended.succeeded)
                copies[site] += [ended.transfer] if ended.transfer else []
        stages.update(ended.findings.stages if ended and ended.findings else ())
    total, done, by_pass = len(tried), 0, []
    for number, tally in sorted(passes.items()):
        done += tally["succeeded"]
        by_pass.append(View({"pass": number, **tally}, share=done / total))
    return View(
        tasks=total,
        stages=[View(stage=name, reached=n, share=n / total) for name, n in stages.most_common()],
        passes=by_pass,
        sites=[
            View(site=name, **it, share=it["succeeded"] / it["attempts"])
            for name, it in sites.items()
        ],
        transfers=[
            View(
                site=name,
                count=len(it),
                median=statistics.median(it),
                longest=max(it),
                seconds=sum(it),
            )
            for name, it in copies.items()
            if it
        ],
    )


def _outputs(history: History) -> Iterator[tuple[str, str, Attempt]]:
    """The last version of each, with its digest and the attempt that wrote it."""
    for name in sorted(history.placed):
        writer = history.last_writer(name)
        if writer and writer.outputs and is_version(digest := writer.outputs[name]):
            yield name, digest, writer


def catalog(layout: Layout, history: History) -> list[View]:
    rows = []
    for name, digest, attempt in _outputs(history):
        known, ended, entry = history.hashes.get(name), attempt.ended, history.entries[attempt.path]
        assert ended
        size = content.size_in(known.signature) if known and known.digest == digest else None
        rows.append(
            View(
                path=name,
                size=size,
                sha256=digest,
                task=attempt.path,
                attempt=len(entry.attempts),
                site=site_of(attempt.worker),
                host=views.host_of(history, attempt),
                job_id=attempt.job or None,
                seed=attempt.seed,
                finished=attempt.began + ended.seconds if attempt.began else None,
                fields=ended.findings.fields if ended.findings else {},
            )
        )
    return rows


def verify(layout: Layout, history: History) -> View:
    """Reads every output again, whatever its dates say. One that is being rewritten is left out."""
    busy = {
        name
        for it in history.live.values()
        if it.path in history.entries
        for name in history.entries[it.path].spec.outputs
    }
    outputs = [it for it in _outputs(history) if it[0] not in busy]
    with ThreadPoolExecutor(min(16, 2 * machine.cpus())) as threads:
        found = list(threads.map(content.read_content, (layout.on_disk(it[0]) for it in outputs)))
    words = {ABSENT: "missing", UNKNOWN: "unreadable"}
    return View(
        files=len(outputs),
        bytes=sum(content.size_in(it.signature) for it in found),
        problems=[
            View(
                path=name,
                problem=words.get(now.digest, "differs"),
                task=attempt.path,
                sha256=digest,
            )
            for (name, digest, attempt), now in zip(outputs, found, strict=True)
            if now.digest != digest
        ],
        unfinished=sum(count for state, count in history.counts.items() if state != "done"),
    )
