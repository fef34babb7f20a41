"""The text of `sennit show`."""

import time
from collections.abc import Iterator

from sennit.cli.common import describe_counts
from sennit.client.views import View
from sennit.model.units import format_duration, format_size, plural, printable, some

MOST_FILES = 20
SMALLEST_PEAK = 32 << 20  # Linux counts the size of the worker that started a process in its peak


def render(node: View) -> str:
    lines = [
        f"{label:<11}{value}".replace("\n", "\n" + " " * 11)
        for label, value in _rows(node)
        if value
    ]
    made = [f"{node.file} ({node.file_status}) was made by:"] if "file" in node else []
    return printable("\n".join([*made, f"{node.path or '.'}: {node.state}", *lines]))


def _rows(node: View) -> Iterator[tuple[str, str | None]]:
    yield "why", node.why
    if node.kind == "flow":
        yield "flow", node.command.removesuffix("()")
        yield "tasks", describe_counts(node.counts)
    else:
        yield "command" if node.kind == "command" else "call", node.command
        yield "ran" if node.history else "will run", node.reason and f"because {node.reason}"
        yield "kept", "its result was accepted after a change" if node.kept else None
    yield "cwd", node.cwd
    yield "container", node.container
    yield "after", some(node.after, 8)
    yield "env", ", ".join(node.env)
    yield "parameters", ", ".join(f"{name}={text}" for name, text in node.parameters.items())
    yield "code", node.code.version and f"{node.code.workflow} version {node.code.version}".strip()
    yield "uses", some([*node.code.parts, *node.code.scripts], 8)
    yield "inputs", _files(node.inputs)
    yield "outputs", _files(node.outputs)
    if node.kind in ("command", "python"):
        yield "asked", _asked(node.asked)
        yield "seed", node.seed and str(node.seed)
    for number, attempt in enumerate(node.history, 1):
        yield f"attempt {number}", _attempt(attempt, node.asked)
        yield "excused", "its host was set aside" if attempt.excused else None
        yield "scan", attempt.scan and f"{attempt.scan.verdict}: {attempt.scan.line}"
        yield "stages", ", ".join(attempt.stages)
        yield "fields", ", ".join(f"{name}={text}" for name, text in attempt.fields.items())
        yield (
            "copied",
            attempt.transfer_seconds and f"in {format_duration(attempt.transfer_seconds)}",
        )
        yield "GPUs", ", ".join(attempt.gpus)
        yield "CPU form", attempt.cpu_form and f"ran because {attempt.cpu_form}"


def _files(digests: dict[str, str | None]) -> str:
    lines = [f"{name}  {(digest or '')[:12]}".rstrip() for name, digest in digests.items()]
    more = [f"and {len(lines) - MOST_FILES:,} more"] if len(lines) > MOST_FILES else []
    return "\n".join(lines[:MOST_FILES] + more)


def _asked(asked: View) -> str:
    memory = " then ".join(map(format_size, asked.memory))
    limit = " then ".join(map(format_duration, asked.time))
    return ", ".join(
        filter(
            None,
            [plural(asked.cpus, "cpu"), memory and f"memory {memory}", limit and f"time {limit}"],
        )
    )


def _attempt(attempt: View, asked: View) -> str:
    when = time.strftime("%F %T", time.localtime(attempt.began)) if attempt.began else ""
    where = " on ".join(filter(None, [when, attempt.host]))
    if attempt.job_id:
        where = f"{where} (job {attempt.job_id} of {attempt.site})".strip()
    if attempt.seconds is None:
        return f"running since {where}"
    ending = (
        f"{attempt.message} ({attempt.cause})" if attempt.cause else attempt.message or "succeeded"
    )
    if not attempt.peak_memory:
        return ", ".join(filter(None, [where, ending]))
    load = attempt.cpu_seconds / max(attempt.seconds, 1e-6) / asked.cpus
    bound = "at most " if attempt.peak_memory < SMALLEST_PEAK else ""
    booked = attempt.memory_asked
    share = f" ({attempt.peak_memory / booked:.0%} of {format_size(booked)})" if booked else ""
    return (
        f"{where}, {ending}\ntook {format_duration(attempt.seconds)}, "
        f"CPU time {format_duration(attempt.cpu_seconds)} "
        f"({load:.0%} of {plural(asked.cpus, 'cpu')}), "
        f"peak memory {bound}{format_size(attempt.peak_memory)}{share}"
    )
