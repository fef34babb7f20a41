"""Looking through a task's logs for what its rules name."""

import fnmatch
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from sennit.model.frames import Ended, Findings, Ref, Rule
from sennit.model.layout import STREAMS, Layout
from sennit.system import blobs

PIECE = 1 << 22  # bytes; a longer line may be cut in two
LONGEST_TEXT = 300  # characters kept of a line or a field
MOST_STAGES = 100
_ORDER = {"": 0, "retry": 1, "fail": 2}


def logs_of(
    layout: Layout,
    ended: Ended,
    redirected: Iterable[str | None],
    rules: Sequence[Rule],
    outputs: dict[str, str],
) -> dict[Ref, list[Rule]]:
    """Each log, by an absolute path, with the rules that apply. `outputs` says where each lies."""
    kept = filter(None, (getattr(ended, stream) for stream in STREAMS))
    streams = [Ref(layout.at(it.file), it.offset, it.size) for it in kept]
    streams += (blobs.whole(layout.on_disk(it)) for it in redirected if it)
    found = {log: [it for it in rules if not it.files] for log in streams}
    for rule in (it for it in rules if it.files):
        for name, path in outputs.items():
            if any(fnmatch.fnmatchcase(it, rule.files) for it in (name, os.path.basename(name))):
                found.setdefault(blobs.whole(path), []).append(rule)
    return {log: applying for log, applying in found.items() if log.size and applying}


def scan(logs: dict[Ref, list[Rule]]) -> Findings | None:
    """The first line that a rule fails wins, and of a field the last value."""
    findings = Findings()
    for log, rules in logs.items():
        for text in _pieces(log):
            stages: list[tuple[int, str]] = []
            for rule in rules:
                stages += _apply(rule, text, findings)
            reached = dict.fromkeys([*findings.stages, *(name for _, name in sorted(stages))])
            findings.stages = list(reached)[:MOST_STAGES]
    return None if findings == Findings() else findings


def _apply(rule: Rule, text: str, findings: Findings) -> Iterator[tuple[int, str]]:
    """Yields the stages that it marks, each with where."""
    pattern, label = _compiled(rule.pattern), rule.name or rule.pattern
    is_verdict = rule.verdict in _ORDER
    if is_verdict and _ORDER[rule.verdict] <= _ORDER[findings.verdict]:
        return
    for match in pattern.finditer(text):
        fields = {name: it[:LONGEST_TEXT] for name, it in match.groupdict().items() if it}
        if rule.verdict == "stage":
            yield match.start(), fields.pop("stage", label)
        findings.fields.update(fields)
        if is_verdict:
            start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - LONGEST_TEXT // 2)
            findings.line = text[start : start + LONGEST_TEXT].partition("\n")[0].strip()
            findings.verdict, findings.rule, findings.retries = rule.verdict, label, rule.retries
        elif rule.verdict == "note" and not pattern.groupindex:
            findings.fields[label] = match[0][:LONGEST_TEXT]
        if is_verdict or not pattern.groupindex:
            return


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


def _pieces(log: Ref) -> Iterator[str]:
    """Of whole lines. A file of data, which a NUL near its start gives away, is passed over."""
    try:
        fd = os.open(log.file, os.O_RDONLY)
    except OSError:
        return
    try:
        at, end = log.offset, log.offset + log.size
        while at < end and (data := os.pread(fd, min(PIECE, end - at), at)):
            if at == 0 and log.size > PIECE and b"\0" in data[:4096]:
                return
            if at + len(data) < end:
                data = data[: data.rfind(b"\n") + 1] or data
            at += len(data)
            text = data.decode(errors="replace")
            yield text.replace("\r\n", "\n") if b"\r" in data else text
    finally:
        os.close(fd)


def judge(ended: Ended, findings: Findings | None) -> None:
    """A task that has failed already keeps its cause."""
    ended.findings = findings
    if findings and findings.verdict and ended.succeeded:
        ended.cause, ended.message = "scan", f"its log says: {findings.line}"
