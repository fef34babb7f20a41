"""What a job description says. Names may have any case, as they do in SUMS's own examples."""

import contextlib
import shlex
from collections.abc import Callable
from typing import NamedTuple
from xml.etree.ElementTree import Element

from sennit.formats.sums.markup import LINE
from sennit.model.errors import UsageError, suggest

MOST_JOBS = 2_000_000
_ATTRIBUTES = {
    "job": "name maxFilesPerProcess minFilesPerProcess nProcesses simulateSubmission filesPerHour "
    "filePerHour fileListSyntax inputOrder splitBy maxEvents copyInputLocally mail "
    "minStorageSpace maxStorageSpace minMemory maxMemory",
    "input": "URL nFiles singleCopy preferStorage",
    "output": "fromScratch toURL",
    "sandbox": "installer",
    "package": "name",
    **dict.fromkeys(("stdin", "stdout", "stderr"), "URL discard"),
}
_CHILDREN = {
    "job": "command shell stdin stdout stderr input output SandBox Generator ResourceUsage",
    "sandbox": "Package",
    "package": "File",
    "generator": "Location ScriptLocation ListLocation ReportLocation",
    "resourceusage": "Priority Memory StorageSpace Times",
    "memory": "MinMemory MaxMemory",
    "storagespace": "MinStorage MaxStorage",
    "times": "MaxWallTime MinWallTime",
}


class Input(NamedTuple):
    url: str
    most: int | None
    is_single_copy: bool
    preferred_storage: str
    place: str


def without_scheme(url: str) -> str:
    path = url.strip().removeprefix("file:")
    return "/" + path[2:].partition("/")[2] if path.startswith("//") else path


class Description:
    def __init__(self, file: str, job: Element, warn: Callable[[str], None]) -> None:
        self._file, self._warn = file, warn
        self._check(job)
        commands = job.findall("command")
        if len(commands) != 1 or len(commands[0]) or not (commands[0].text or "").strip():
            raise self._error(
                job, "a job needs one <command>, which holds only text. Write < in it as &lt;"
            )
        self.command = commands[0].text or ""
        self.name = job.get("name", "")
        self.max_files, self.min_files, self.processes, self.max_events = (
            self._whole(job, it)
            for it in ("maxFilesPerProcess", "minFilesPerProcess", "nProcesses", "maxEvents")
        )
        if self.max_files and (self.min_files or 0) > self.max_files:
            raise self._error(job, "minFilesPerProcess is above maxFilesPerProcess. Swap them")
        if (self.processes or 0) > MOST_JOBS:
            raise self._error(job, f"nProcesses is past the limit of {MOST_JOBS:,}")
        self.only_plans = self._is_true(job, "simulateSubmission", False)
        self.copies_inputs = self._is_true(job, "copyInputLocally", False)
        self.order, self.split_by = (job.get(it, "").lower() for it in ("inputorder", "splitby"))
        self.syntax = job.get("filelistsyntax", "paths").lower()
        if self.syntax not in ("paths", "rootd", "xrootd"):
            raise self._error(
                job, f"fileListSyntax must be paths, rootd or xrootd, not {self.syntax!r}"
            )
        self.inputs = [self._input(it) for it in job.findall("input")]
        self.outputs = [
            (self._needed(it, "fromScratch"), without_scheme(self._needed(it, "toURL")))
            for it in job.findall("output")
        ]
        self.streams = [self._stream(job.find(it)) for it in ("stdin", "stdout", "stderr")]
        self.sandbox = [  # each with whether it is packed
            (without_scheme(it.text or ""), box.get("installer", "").upper() == "ZIP")
            for box in job.findall("sandbox")
            for it in box.iter("file")
        ]
        self.scripts_in, self.lists_in = (
            without_scheme(
                job.findtext(f"generator/{it}location") or job.findtext("generator/location") or ""
            )
            for it in ("script", "list")
        )
        self._read_resources(job)

    def _read_resources(self, job: Element) -> None:
        def amount(path: str, unit: str = "", attribute: str = "") -> float:
            element = job.find(f"resourceusage/{path.lower()}")
            text = job.get(attribute, "0") if element is None else element.text or ""
            with contextlib.suppress(ValueError):
                if abs(float(text)) < 2**31:
                    return float(text)
            raise self._error(
                job if element is None else element,
                f"{path.rpartition('/')[2]} must be a plain number{unit}, not {text!r:.80}",
            )

        self.priority = round(amount("Priority"))
        sizes = (amount(f"Memory/{it}", " of MB", it.lower()) for it in ("MinMemory", "MaxMemory"))
        self.memory = max(0, round(max(sizes) * 2**20))
        self.seconds = max(0, amount("Times/MaxWallTime", " of hours") * 3600)
        self.storage = round(amount("StorageSpace/MinStorage", " of MB", "minstoragespace"))
        try:
            self.shell = shlex.split(job.findtext("shell") or "")
        except ValueError as error:
            raise self._error(job, f"<shell> is not a command ({error})") from None

    def _place(self, element: Element) -> str:
        return f"{self._file}:{element.get(LINE)}"

    def _error(self, element: Element, problem: str) -> UsageError:
        return UsageError(f"{self._place(element)}: {problem}.")

    def _check(self, element: Element) -> None:
        known = _ATTRIBUTES.get(element.tag, "").split()
        for name, value in element.attrib.items():
            if name != LINE and name.lower() not in map(str.lower, known) and ":" not in name:
                near = suggest(name, known)
                if "simulateSubmission" in near and value.strip().lower() == "true":
                    raise self._error(
                        element,
                        f"{name} is misspelt, and would send every job. Write simulateSubmission",
                    )
                self._warn(f"{self._place(element)}: ignored the attribute {name}.{near}")
        element.attrib = {name.lower(): value.strip() for name, value in element.attrib.items()}
        children = _CHILDREN.get(element.tag, "").split()
        for child in element if element.tag != "command" else ():
            if child.tag in map(str.lower, children):
                self._check(child)
            elif element.tag == "job" and (
                near := suggest(child.tag, ["input", "output"], cutoff=0.75)
            ):
                raise UsageError(f"{self._place(child)}: there is no element <{child.tag}>.{near}")
            else:
                self._warn(
                    f"{self._place(child)}: ignored <{child.tag}>.{suggest(child.tag, children)}"
                )

    def _needed(self, element: Element, name: str) -> str:
        if not (value := element.get(name.lower())) or "\n" in value:
            raise self._error(element, f"<{element.tag}> needs its {name}, on one line")
        return value

    def _whole(self, element: Element, name: str) -> int | None:
        text = element.get(name.lower())
        if text is not None and not (text.isdecimal() and len(text) < 18 and int(text)):
            raise self._error(element, f"{name} must be a whole number, 1 or more, not {text!r}")
        return int(text) if text else None

    def _is_true(self, element: Element, name: str, default: bool) -> bool:
        text = element.get(name.lower(), str(default)).lower()
        if text not in ("true", "false"):
            raise self._error(element, f"{name} must be true or false, not {text!r}")
        return text == "true"

    def _input(self, element: Element) -> Input:
        url = self._needed(element, "URL")
        most = (
            None if element.get("nfiles", "").lower() == "all" else self._whole(element, "nFiles")
        )
        if "nfiles" not in element.attrib and url.startswith("catalog:"):
            most = 100
        is_single = self._is_true(element, "singleCopy", True)
        return Input(url, most, is_single, element.get("preferstorage", ""), self._place(element))

    def _stream(self, element: Element | None) -> str | None:
        if element is None:
            return None
        is_dropped = self._is_true(element, "discard", False)
        return "/dev/null" if is_dropped else without_scheme(self._needed(element, "URL"))
