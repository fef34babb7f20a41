"""A run's parameters: the keyword parameters of its top flow, typed and checked."""

import ast
import contextlib
import enum
import inspect
import os
import pickle
import typing
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import msgspec

from sennit.model.errors import UsageError, suggest
from sennit.model.records import Param

_EMPTY = inspect.Parameter.empty
_WORDS = {"yes": True, "on": True, "no": False, "off": False, "none": None}


def as_param(value: Any) -> Param:
    text = repr(value)
    try:
        pickled = pickle.dumps(value)
    except Exception:
        pickled = None
    return Param(text if len(text) <= 200 else text[:200] + "...", pickled)


class Parameters:
    def __init__(self, main: Callable[..., Any]) -> None:
        parameters = list(
            inspect.signature(main, annotation_format=Format.FORWARDREF).parameters.values()
        )
        rest = parameters[1:]
        if not parameters or parameters[0].kind is inspect.Parameter.KEYWORD_ONLY:
            raise UsageError(
                f"A flow gets its node first: write `async def {main.__name__}(node, ...)`."
            )
        for parameter in rest:
            if parameter.kind is parameter.POSITIONAL_ONLY and parameter.default is _EMPTY:
                raise UsageError(f"The parameter {parameter.name} cannot be set. Remove the /.")
        self._others = next((it for it in rest if it.kind is it.VAR_KEYWORD), None)
        self._takes_any = self._others is not None
        self._declared = {
            it.name: it for it in rest if it.kind in (it.KEYWORD_ONLY, it.POSITIONAL_OR_KEYWORD)
        }
        self._namespace = getattr(inspect.unwrap(main), "__globals__", {})

    def check(self, given: Mapping[str, Param]) -> dict[str, Any]:
        for name in given:
            if name not in self._declared and not self._takes_any:
                known = f" It has {', '.join(self._declared) or 'none'}."
                cure = suggest(name, self._declared) or known
                raise UsageError(f"The workflow has no parameter {name!r}.{cure}")
        return {name: self.value_of(name, param) for name, param in given.items()}

    def values(self, remembered: Mapping[str, Param], given: Mapping[str, Param]) -> dict[str, Any]:
        values = {name: self._default(name) for name in self._declared}
        for name, param in remembered.items():
            if name not in given and (name in values or self._takes_any):
                values[name] = self.value_of(name, param)
        values |= self.check(given)
        for name, value in values.items():
            if value is _EMPTY:
                raise UsageError(
                    f"The workflow needs the parameter {name!r}. Add --set {name}=VALUE."
                )
        return values

    def value_of(self, name: str, param: Param) -> Any:
        kind = self._type(name)
        try:
            if param.pickled is None:
                return _from_text(param.text, kind)
            return _from_value(pickle.loads(param.pickled), kind if name in self._declared else Any)
        except Exception as error:
            wanted = _describe(kind)
            is_plain = kind in (int, float, bool, str) or wanted.startswith("one of")
            detail = "" if is_plain else f" ({error})"
            shown = repr(param.text) if param.pickled is None else param.text
            raise UsageError(
                f"The parameter {name} must be {wanted}, not {shown:.80}{detail}. "
                f"Give it another value, as with --set {name}=VALUE."
            ) from None

    def describe(self) -> Iterator[dict[str, Any]]:
        """For a form. A text in `Annotated[int, "..."]` is a parameter's help."""
        for name, declared in self._declared.items():
            kind, notes = self._type(name), list[Any]()
            if typing.get_origin(kind) is typing.Annotated:
                kind, *notes = typing.get_args(kind)
            choices = (
                list(kind)
                if isinstance(kind, enum.EnumType)
                else [True, False]
                if kind is bool
                else []
            )
            choices += typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()
            helps = [it if isinstance(it, str) else getattr(it, "description", "") for it in notes]
            is_required = declared.default is _EMPTY
            yield {
                "name": name,
                "kind": "choice" if choices else kind.__name__ if kind in (int, float) else "text",
                "type": "" if choices or kind is Any else _describe(kind).removeprefix("of type "),
                "choices": [self.shown(it)["value"] for it in choices],
                "help": " ".join(filter(None, helps)),
                "required": is_required,
                "blank": "" if is_required else self._blank(kind, declared.default),
                **({"value": None, "plain": None} if is_required else self.shown(declared.default)),
            }

    def _blank(self, kind: Any, default: Any) -> str | None:
        """The text that an empty field stands for. None leaves a default that cannot be typed."""
        if default is not None and self.shown(default)["value"] is None:
            return None
        with contextlib.suppress(msgspec.ValidationError, TypeError):
            _convert(None, kind, strict=True)
            return "null"
        return ""

    @staticmethod
    def shown(value: Any) -> dict[str, Any]:
        """As it would be typed, and as plain data. Neither, for what cannot be typed."""
        try:
            plain = msgspec.to_builtins(value, enc_hook=os.fspath)
        except TypeError:
            return {"value": None, "plain": None}
        text = plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()
        return {"value": None if plain is None else text, "plain": plain}

    def _default(self, name: str) -> Any:
        """In the form that it would have if it were set, so that setting it reruns nothing."""
        default = self._declared[name].default
        if type(default) in (int, str, list, tuple, dict):
            with contextlib.suppress(Exception):
                return _convert(default, self._type(name), strict=True)
        return default

    def _type(self, name: str) -> Any:
        declared = self._declared.get(name, self._others)
        if declared is None:
            return Any
        kind = declared.annotation
        kind = kind.__forward_arg__ if isinstance(kind, ForwardRef) else kind
        if isinstance(kind, str):
            try:
                kind = eval(kind, self._namespace)
            except Exception:  # it is a remark, or was imported only for a type checker
                kind = _EMPTY
        if kind is not _EMPTY:
            return kind | None if declared.default is None else kind
        return _type_like(declared.default)


def _type_like(default: Any) -> Any:
    """The type of a parameter that has no annotation."""
    if default is _EMPTY or default is None:
        return Any
    if hasattr(default, "item") and not getattr(default, "ndim", 1):  # one of NumPy's numbers
        default = default.item()
    kind = type(default)
    items = set(map(type, default)) if kind in (list, tuple, set) else set()
    if items and (items == {str} or items <= {int, float}):
        item = str if str in items else float if items == {float} else int | float
        return tuple[item, ...] if kind is tuple else kind[item]  # type: ignore[valid-type]
    return kind


def _describe(kind: Any) -> str:
    if typing.get_origin(kind) is typing.Annotated:
        kind = typing.get_args(kind)[0]
    if isinstance(kind, enum.EnumType):
        return "one of " + ", ".join(str(it.value) for it in list[enum.Enum](kind))
    if typing.get_origin(kind) is typing.Literal:
        return "one of " + ", ".join(map(str, typing.get_args(kind)))
    return "of type " + (kind.__name__ if type(kind) is type else str(kind).replace("typing.", ""))


def _other_types(kind: type, value: Any) -> Any:
    if isinstance(value, kind):
        return value
    if issubclass(kind, PurePath):
        return kind(value)
    if kind is os.PathLike:
        return Path(value)
    raise TypeError(f"expected {kind.__name__}")


def _convert(value: Any, kind: Any, strict: bool) -> Any:
    return msgspec.convert(value, kind, strict=strict, dec_hook=_other_types)


def _from_value(value: Any, kind: Any) -> Any:
    if type(value) is kind or (isinstance(value, PurePath) and kind is Any):
        return value
    if isinstance(value, PurePath) or (hasattr(value, "item") and not getattr(value, "ndim", 1)):
        value = str(value) if isinstance(value, PurePath) else value.item()
    try:
        return _convert(value, kind, strict=True)
    except msgspec.ValidationError:  # such as 3.0 or "3" for an int
        return _convert(value, kind, strict=False)
    except TypeError:  # a type that cannot be checked
        return value


def _from_text(text: str, kind: Any) -> Any:
    """The first that suits the type: JSON or Python, the text itself, or items between commas."""
    if str in (kind, *typing.get_args(kind)[: typing.get_origin(kind) is typing.Annotated]):
        return _convert(text, kind, strict=True)
    if isinstance(kind, enum.EnumType) and text in kind.__members__:
        return kind[text]
    readings: list[Any] = [text, [item.strip() for item in text.split(",") if item.strip()]]
    try:
        if not text.startswith('"') or kind is Any:  # quotes are a text's own
            readings.insert(0, msgspec.json.decode(text))
    except msgspec.DecodeError:
        if text.startswith(("[", "{", "(")) or text in ("True", "False", "None"):
            with contextlib.suppress(ValueError, SyntaxError):
                readings.insert(0, ast.literal_eval(text))
    if text.lower() in _WORDS and kind is not Any:
        readings.insert(0, _WORDS[text.lower()])
    if text.lstrip().startswith(("[", "{", "(")) and typing.get_origin(kind):
        readings.pop()  # broken JSON is not a list of odd words
    errors = []
    for strict in (True, False):
        for reading in readings:
            try:
                return _convert(reading, kind, strict)
            except msgspec.ValidationError as error:
                errors.append(error)
    for number in (int, float):  # forms that JSON lacks, such as .5, 007 and 1_000
        with contextlib.suppress(ValueError):
            return _convert(number(text), kind, strict=True)
    raise errors[-1 if typing.get_origin(kind) in (list, tuple, set) else len(readings)]
