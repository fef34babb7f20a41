"""One reader for each kind of file that users write. Every workflow is read into a flow."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sennit.flow.workflow import Workflow
from sennit.formats import python
from sennit.model.errors import UsageError, suggest
from sennit.system import files
from sennit.system.content import digest_of
from sennit.system.frozen import FrozenSources
from sennit.system.tracebacks import short
lazy from sennit.formats import commands, galaxy, graph, soma, sums, text

Source = str | os.PathLike[str] | Callable[..., Any]
_SOMA = (".workflow", ".wf", ".somawf")
_KINDS = " Give the path of a .py, .txt, .json or .xml file."


def split(source: str | os.PathLike[str]) -> tuple[str, str]:
    """The absolute file and the flow's name, from FILE or FILE:flow."""
    if not isinstance(source, str | os.PathLike):
        cure = " Pass the flow itself, without calling it." if hasattr(source, "cr_code") else ""
        raise UsageError(f"A workflow is a flow or a file's path, not {source!r:.80}.{cure}")
    whole = os.path.expanduser(source)
    file, colon, entry = whole.rpartition(":")
    if not colon or os.path.exists(whole) or not entry.isidentifier():
        file, entry = whole, "main"
    return os.path.abspath(file), entry


def file_of(source: Source) -> str:
    return python.file_of(source) if callable(source) else split(source)[0]


def default_name(source: Source) -> str:
    stem = os.path.splitext(os.path.basename(file_of(source)))[0]
    return stem or getattr(source, "__name__", "main")


def hides_outputs(file: str) -> bool:
    """Is it of a format whose commands write files that they have no way to declare?"""
    suffix = os.path.splitext(file)[1].lower()
    if suffix in (".json", *_SOMA) and os.path.isfile(file):
        return soma.is_soma(text.parse_json(file, text.read(file)))
    return suffix == ".txt"


@contextlib.contextmanager
def load(source: Source, texts: Mapping[str, bytes] = {}) -> Iterator[Workflow]:
    """While it is open, the user's modules are imported as they were when first read.
    `texts` are files that were read earlier."""
    with python.importing() as sources:
        sources.texts.update(texts)
        if callable(source):
            yield python.from_function(source, sources)
        else:
            yield _from_file(*split(source), sources)


def check_file(file: str) -> None:
    shown = short(file)
    if os.path.isdir(file):
        raise UsageError(f"{shown} is a folder.{_KINDS}")
    if not os.path.exists(file):
        folder, name = os.path.split(file)
        cure = suggest(name, files.listing(folder), cutoff=0.4 if "." not in name else 0.6)
        raise UsageError(f"There is no workflow file {shown}.{cure or _KINDS}")


def _read_json(file: str, content: str) -> Callable[..., Any]:
    whole = text.parse_json(file, content)
    return (soma.read if soma.is_soma(whole) else graph.read)(file, whole)


def _read_xml(file: str, content: str) -> Callable[..., Any]:
    if sums.is_sums(content):
        return sums.read(file, content)
    if text.root_tag(content) != "tool":
        raise UsageError(
            f"{file} is not a Galaxy tool or a SUMS job description: it begins with neither "
            "<tool> nor <job>."
        )
    return galaxy.read(file)


def _from_file(file: str, entry: str, sources: FrozenSources) -> Workflow:
    if file not in sources.texts:
        check_file(file)
    shown, suffix = short(file), os.path.splitext(file)[1].lower()
    if suffix == ".py":
        return python.from_file(file, entry, sources)
    readers = {".txt": commands.read, ".json": _read_json, ".xml": _read_xml}
    readers |= dict.fromkeys(_SOMA, _read_json)
    if suffix not in readers:
        raise UsageError(
            f"{shown} is not a kind of workflow that Sennit reads. It reads Python (.py), "
            "shell commands one to a line (.txt), Sennit's and Soma-workflow's JSON (.json) "
            "and SUMS job descriptions and Galaxy tools (.xml)."
        )
    if entry != "main":
        raise UsageError(f"Only a Python file has flows to choose from. Remove ':{entry}'.")
    content = sources.texts[file].decode() if file in sources.texts else text.read(shown)
    main, scripts = readers[suffix](shown, content), (sys.modules["__main__"],)
    sources.texts[file] = content.encode()
    is_kept = suffix == ".xml" and sums.is_sums(content)
    return Workflow(main, file, "main", digest_of(content)[:12], sources, scripts, is_kept)
