"""A description's XML, with its entities filled in. It reads no other file, and stays small."""

import re
from collections.abc import Callable, Mapping
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from sennit.formats.text import DEEPEST, too_deep
from sennit.model.errors import UsageError, suggest

LARGEST = 16 << 20  # characters, with every entity expanded
LINE = " line"  # the attribute in which an element has its line; no real one has a space
_BUILT_IN = {"lt", "gt", "amp", "quot", "apos"}
_REFERENCE = re.compile(r"&([A-Za-z_][\w.-]*);")
_ANY_REFERENCE = re.compile(r"&([^&;]+);")
# One that is never closed runs to the end, or each later opening would be searched from anew.
_COMMENT = r"<!--.*?(?:-->|\Z)"
_ASIDE = re.compile(rf"{_COMMENT}|<!\[CDATA\[.*?(?:]]>|\Z)", re.DOTALL)
_DECLARED = re.compile(r"<!ENTITY\s+([\w.-]+)")
_PROLOGUE = re.compile(r"(<\?xml.*?\?>)?((?:\s|<!--.*?-->)*+<!DOCTYPE\s[^\[>]*)?", re.DOTALL)


def parse(file: str, text: str, given: Mapping[str, str], warn: Callable[[str], None]) -> Element:
    if len(text) > LARGEST:
        raise UsageError(f"{file} is over the limit of 16 MB. Put its files in a filelist.")
    skipped = text[: len(text) - len(text.lstrip())].count("\n")
    text = text.lstrip()
    _check_entities(file, text, given, warn)
    text = _ASIDE.sub(lambda it: _filled(it[0], given), text)
    reader = _Reader(file, _declaring(text, given), skipped)
    try:
        reader.parser.Parse(reader.text, True)
    except expat.ExpatError as error:
        cure = " Write & as &amp; and < as &lt;." if error.lineno > 1 else ""
        raise UsageError(
            f"{file}:{error.lineno + skipped}: this is not well-formed XML "
            f"({expat.ErrorString(error.code)}).{cure or ' Nothing may come before <?xml.'}"
        ) from None
    return reader.builder.close()


def entities(text: str) -> dict[str, str | None]:
    """Those that a template uses, each with its value in the DOCTYPE if it has one."""
    bare = re.sub(_COMMENT, "", text, flags=re.DOTALL)
    declared = {
        it[0]: it[2]
        for it in reversed(re.findall(r"""(?s)<!ENTITY\s+([\w.-]+)\s+(["'])(.*?)\2""", bare))
    }
    found = {name: declared.get(name) for name in _REFERENCE.findall(bare) if name not in _BUILT_IN}
    return {name: it for name, it in found.items() if not (it and "&" in it)}


def filled_in(text: str, given: Mapping[str, str]) -> str:
    """The template with these values, which must need no escaping, written in."""
    return _REFERENCE.sub(lambda it: given.get(it[1], it[0]), text)


def _check_entities(
    file: str, text: str, given: Mapping[str, str], warn: Callable[[str], None]
) -> None:
    bare = _ASIDE.sub("", text)
    known = {*_BUILT_IN, *_DECLARED.findall(bare), *given}
    used = set(_REFERENCE.findall(text))
    for name in sorted(given.keys() - used):
        warn(f"{file} uses no entity {name!r}.{suggest(name, used)}")
    if missing := sorted(set(_REFERENCE.findall(bare)) - known):
        options = " ".join(f"--set {name}=VALUE" for name in missing)
        raise UsageError(f"{file} is a template, and needs values for its entities. Add {options}")


def _filled(aside: str, given: Mapping[str, str]) -> str:
    """A template's entities count within CDATA too."""
    if aside.startswith("<!--"):
        return aside
    return _REFERENCE.sub(
        lambda it: given.get(it[1], it[0]).replace("]]>", "]]]]><![CDATA[>"), aside
    )


def _declaring(text: str, given: Mapping[str, str]) -> str:
    """The first declaration of a name counts, so these go first. They add no line."""
    declarations = "".join(
        f'<!ENTITY {name} "{re.sub(r"[^A-Za-z0-9]", _as_reference, value)}">'
        for name, value in given.items()
        if _REFERENCE.fullmatch(f"&{name};") and name not in _BUILT_IN
    )
    prologue = _PROLOGUE.match(text)
    assert prologue
    before, after = text[: prologue.end()], text[prologue.end() :]
    if after.startswith("["):
        return f"{before}[{declarations}{after[1:]}"
    return (
        f"{before}[{declarations}]{after}"
        if prologue[2]
        else f"{before}<!DOCTYPE job [{declarations}]>{after}"
    )


def _as_reference(character: re.Match[str]) -> str:
    return f"&#38;#{ord(character[0])};"


class _Reader:
    def __init__(self, file: str, text: str, skipped: int) -> None:
        self._file, self.text, self._skipped = file, text, skipped
        self._values: dict[str, str] = {}
        self._sizes: dict[str, int] = {}
        self._depth = 0
        self.builder, self.parser = TreeBuilder(), expat.ParserCreate("utf-8")
        parser = self.parser
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self.builder.data
        parser.StartDoctypeDeclHandler = lambda _, system, public, __: self._refuse_if(
            system or public
        )
        parser.EntityDeclHandler = self._declare
        parser.AttlistDeclHandler = lambda *_: self._refuse_if(True)
        parser.EndDoctypeDeclHandler = self._check_size

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > DEEPEST:
            raise too_deep(self._file)
        line = str(self.parser.CurrentLineNumber + self._skipped)
        self.builder.start(tag.lower(), attributes | {LINE: line})

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self.builder.end(tag.lower())

    def _declare(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        self._refuse_if(is_parameter or value is None)
        self._values[name] = value or ""

    def _refuse_if(self, is_external: object) -> None:
        if is_external:
            raise UsageError(
                f"{self._file}:{self.parser.CurrentLineNumber + self._skipped}: Sennit refuses "
                "external entities, and any DOCTYPE that holds more than plain ones. Write the "
                "value in the file, or give it with --set."
            )

    def _check_size(self) -> None:
        if self._size_of(self.text, 0) > LARGEST:
            raise UsageError(f"{self._file}: its entities expand past the limit of 16 MB.")

    def _size_of(self, text: str, depth: int) -> int:
        if depth > DEEPEST:
            raise UsageError(
                f"{self._file}: its entities hold each other, or are nested too deeply."
            )
        names = [it for it in _ANY_REFERENCE.findall(text) if it in self._values]
        for name in names:
            if name not in self._sizes:
                self._sizes[name] = self._size_of(self._values[name], depth + 1)
        return len(text) + sum(map(self._sizes.__getitem__, names))
