"""From the values that a user gives to the objects that a tool's template expects."""

import os
import re
import string
from collections.abc import Iterator, Mapping
from typing import Any

from galaxy.util import asbool, valid_chars

from sennit.model.errors import UsageError, suggest

WORK = "@SENNIT_WORK@"  # becomes a path without odd characters, since templates quote carelessly
MOST_REPEATS = 10_000
_ALIASES = {"fa": "fasta", "fna": "fasta", "fq": "fastq", "tsv": "tabular"}
_PRESETS = {
    "default": "".join(valid_chars),
    "none": "",
    "string.letters": string.ascii_letters,
}


class Flag(str):
    """It prints as its text, and tests as a boolean."""

    is_on = False

    def __bool__(self) -> bool:
        return self.is_on

    def __eq__(self, other: object) -> bool:
        return self.is_on == other if isinstance(other, bool) else str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def flag(text: str, is_on: bool) -> Flag:
    made = Flag(text)
    made.is_on = is_on
    return made


class Dataset(str):
    ext = extension = name = element_identifier = ""

    def is_of_type(self, *formats: str) -> bool:
        return self.ext in formats or self.ext.replace("sanger", "") in formats


def dataset(path: str, ext: str, file: str) -> Dataset:
    made = Dataset(f"{WORK}/{path}")
    made.ext = made.extension = ext
    made.name = made.element_identifier = re.sub(r"[^\w.-]", "_", os.path.basename(file))
    return made


class Several(list[Any]):
    def __str__(self) -> str:
        return ",".join(map(str, self)) or "None"


def flattened(given: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By Galaxy's names, such as `keys_0|column`."""
    for key, value in given.items():
        name = prefix + str(key).replace(".", "|")
        if isinstance(value, Mapping):
            yield from flattened(value, f"{name}|")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield from flattened({f"{name}_{n}": it for n, it in enumerate(value)})
        else:
            yield name, value


class Values:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given, self._known = dict(flattened(given)), list[str]()
        self.files: dict[str, str] = {}  # the user's, by their paths under WORK
        self._repeated = 0

    def take(self, name: str, *aliases: str) -> Any:
        self._known.append(name)
        found = next((it for it in (name, *aliases) if it in self._given), None)
        return self._given.pop(found) if found else None

    def refuse_the_rest(self) -> None:
        for name in self._given:
            cure = suggest(name, self._known) or f" It has {', '.join(self._known)}."
            raise UsageError(f"there is no input or output {name!r} with these choices.{cure}")

    def of(self, holder: Any, prefix: str = "") -> dict[str, Any]:
        found: dict[str, Any] = {}
        for part in holder:
            if not isinstance(part.tag, str):  # a comment
                continue
            name = part.get("name") or part.get("argument", "").lstrip("-").replace("-", "_")
            if part.tag == "param":
                found[name] = self._value(part, prefix + name)
            elif part.tag == "section":
                found[name] = self.of(part, f"{prefix}{name}|")
            elif part.tag == "conditional":
                found[name] = self._case(part, f"{prefix}{name}|")
            elif part.tag == "repeat":
                found[name] = self._repeats(part, prefix + name)
            elif part.tag != "help":
                raise UsageError(f"<{part.tag}> among the inputs is not supported.")
        return found

    def _case(self, conditional: Any, prefix: str) -> dict[str, Any]:
        found = self.of(conditional.findall("param"), prefix)
        if len(found) != 1:
            raise UsageError(f"the conditional {prefix[:-1]} needs one <param>, to choose by.")
        [chosen] = found.values()
        words = {str(chosen), *([str(chosen.is_on).lower()] if isinstance(chosen, Flag) else [])}
        cases = [it for it in conditional.findall("when") if it.get("value") in words]
        return found | (self.of(cases[0], prefix) if cases else {})

    def _repeats(self, repeat: Any, name: str) -> list[dict[str, Any]]:
        numbers = (re.match(rf"{re.escape(name)}_(\d{{1,4}})\|", key) for key in self._given)
        least = int(repeat.get("min", 0))
        count = max((int(it[1]) + 1 for it in numbers if it), default=int(repeat.get("default", 0)))
        if count > int(repeat.get("max", count)):
            raise UsageError(f"{name} may be given at most {repeat.get('max')} times.")
        self._repeated += max(count, least, 0)
        if self._repeated > MOST_REPEATS:
            raise UsageError(f"{name} is past the limit of {MOST_REPEATS:,} repeats in all.")
        return [self.of(repeat, f"{name}_{number}|") for number in range(max(count, least))]

    def _value(self, param: Any, name: str) -> Any:
        kind, is_optional = param.get("type"), asbool(param.get("optional", False))
        is_first_file = kind == "data" and not self.files and not is_optional
        given = self.take(name, name.rpartition("|")[2], *["input"] * is_first_file)
        try:
            if kind == "boolean":
                return _flag(param, given)
            if kind == "select":
                return _selected(param, given, is_optional)
            value = param.get("value", "") if given is None else given
            if kind in ("text", "hidden"):
                return _text(param, str(value))
            if kind not in ("integer", "float", "data_column", "data"):
                raise ValueError(f"is of the type {kind}, which is not supported")
            if value == "" and is_optional:
                return flag("None" if kind == "data" else "", False)
            if value == "" and not asbool(param.get("accept_default", False)):
                raise ValueError("has no default. Give it a value")
            if kind == "data":
                return self._datasets(param, value)
            return _number(param, 1 if value == "" else value)  # the first column
        except ValueError as problem:
            raise UsageError(f"{name} {problem}.") from None

    def _datasets(self, param: Any, value: Any) -> Any:
        files = value if isinstance(value, list | tuple) else [value]
        is_several, made = asbool(param.get("multiple", False)), Several()
        if len(files) != 1 and not is_several:
            raise ValueError("takes one file")
        for file in map(str, files):
            ext = _format_of(file, param.get("format", "data").replace(" ", "").split(","))
            self.files[path := f"inputs/{len(self.files)}.{ext}"] = file
            made.append(dataset(path, ext, file))
        return made if is_several else made[0]


def _format_of(file: str, formats: list[str]) -> str:
    """By its name. Where that says nothing, it is the first that the tool takes."""
    found = re.search(r"\.(\w+)(\.gz|\.bz2)?$", os.path.basename(file).lower())
    base, packing = (_ALIASES.get(found[1], found[1]), found[2] or "") if found else ("", "")
    like = [it for it in formats if it.replace("sanger", "") == base + packing]
    return like[0] if like else base + packing if base and len(formats) > 1 else formats[0]


def _flag(param: Any, given: Any) -> Flag:
    texts = {True: param.get("truevalue", "true"), False: param.get("falsevalue", "false")}
    value = param.get("checked", False) if given is None else given
    by_text = [state for state, text in texts.items() if text == given]
    try:
        is_on = by_text[0] if by_text else asbool(value)
    except ValueError:
        raise ValueError(f"must be true or false, not {given!r}") from None
    return flag(texts[is_on], is_on)


def _selected(param: Any, given: Any, is_optional: bool) -> Any:
    if param.find("options") is not None or param.get("dynamic_options"):
        raise ValueError("takes its <options> from a Galaxy server, which is not supported")
    choices = {
        it.get("value", it.text): asbool(it.get("selected", False))
        for it in param.findall("option")
    }
    is_several = asbool(param.get("multiple", False))
    chosen = [value for value, is_selected in choices.items() if is_selected]
    if given is not None:
        listed = (
            given if isinstance(given, list) else str(given).split(",") if is_several else [given]
        )
        chosen = list(map(str, listed))
    for value in set(chosen) - choices.keys():
        raise ValueError(f"must be one of {', '.join(map(repr, choices))}, not {value!r}")
    if is_several:
        return Several(chosen)
    if not (choices or is_optional):
        raise ValueError("has no <option> to choose")
    return chosen[0] if chosen else flag("None", False) if is_optional else next(iter(choices))


def _number(param: Any, value: Any) -> float:
    kind = float if param.get("type") == "float" else int
    try:
        number = kind(str(value))
    except ValueError:
        raise ValueError(f"must be of type {kind.__name__}, not {value!r}") from None
    for limits in (param, *param.findall("validator[@type='in_range']")):
        least, most = (
            float(limits.get(it) or far) for it, far in (("min", "-inf"), ("max", "inf"))
        )
        if not least <= number <= most:
            raise ValueError(f"must be from {least:g} to {most:g}, not {number}")
    return number


def _text(param: Any, text: str) -> str:
    """Galaxy would silently replace what the tool does not allow in its command."""
    for validator in param.findall("validator[@type='regex']"):
        is_skipped = not text and asbool(param.get("optional", False))
        is_negated = asbool(validator.get("negate", False))
        if not is_skipped and bool(re.match(validator.text or "", text)) == is_negated:
            raise ValueError(f"is not valid: {validator.get('message', validator.text)}")
    if param.get("type") == "hidden" and text == param.get("value"):
        return text
    if param.find("sanitizer[@sanitize]") is not None and not asbool(
        param.find("sanitizer").get("sanitize")
    ):
        return text
    valid = param.find("sanitizer/valid")
    allowed = _characters("default" if valid is None else valid.get("initial", "default"))
    for change in param.findall("sanitizer/valid/*"):
        these = set(change.get("value", "")) | _characters(change.get("preset", "none"))
        allowed = allowed | these if change.tag == "add" else allowed - these
    mapped = {it.get("source"): it.get("target") for it in param.findall("sanitizer/mapping/add")}
    for character in sorted(set(text) - allowed - mapped.keys()):
        raise ValueError(f"has the character {character!r}, which the tool does not allow there")
    return "".join(it if it in allowed else mapped[it] for it in text)


def _characters(presets: str) -> set[str]:
    names = [name.strip() for name in presets.split(",")]
    return set(
        "".join(_PRESETS.get(it, getattr(string, it.removeprefix("string."), "")) for it in names)
    )
