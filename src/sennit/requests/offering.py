"""`portal.toml`: the workflows that may be requested, and how each group is told."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from sennit.client import calling
from sennit.client.views import View
from sennit.formats import text
from sennit.model.errors import UsageError

LONGEST_VALUE = 10_000
_PLAIN = re.compile(r"[\w.,:/+=@][\w.,:/+=@-]*|-[\d.]+", re.ASCII)


class Offer(msgspec.Struct, forbid_unknown_fields=True):
    file: str
    about: str = ""
    site: str = ""
    amount: str = ""  # the parameter that says how much
    seeds: int = 1_000_000
    files: tuple[str, ...] = ()  # beside the workflow, to be frozen with it

    def data_files(self) -> Iterator[str]:
        for name in self.files:
            path = Path(os.path.normpath(os.path.join(os.path.dirname(self.file), name)))
            if not path.exists():
                raise UsageError(f"portal.toml lists {name!r} in `files`, but there is no {path}.")
            yield from (str(it) for it in (path, *path.rglob("*")) if it.is_file())

    @property
    def is_template(self) -> bool:
        return self.file.lower().endswith(".xml")

    def fields(self, values: Mapping[str, str]) -> list[View]:
        for name, value in values.items():
            if len(value) > LONGEST_VALUE or len(values) > 200 or not name.isidentifier():
                raise UsageError(f"The parameter {name!r:.80} is past the limits, or is no name.")
        arguments = [
            "--dir",
            f"{os.path.dirname(self.file)}/.sennit-none",
            *calling.settings(values),
        ]
        fields: list[View] = calling.sennit_json(
            os.path.dirname(self.file), "params", *arguments, "--", self.file
        )
        if self.amount and self.amount not in (it.name for it in fields):
            raise UsageError(
                f"In portal.toml, amount = {self.amount!r} is no parameter of {self.file}."
            )
        for field in fields if self.is_template else ():
            if field.name in values and not _PLAIN.fullmatch(field.value):  # it goes into a script
                field["error"] = (
                    f"The parameter {field.name} may hold only letters, digits "
                    "and . , : / + = @ - _"
                )
        return fields


class Channel(msgspec.Struct, forbid_unknown_fields=True):
    command: str | tuple[str, ...] = ""
    webhook: str = ""


class Offering(msgspec.Struct, forbid_unknown_fields=True):
    title: str = "Productions"
    workflows: dict[str, Offer] = {}
    groups: dict[str, Channel] = {}

    def offer(self, name: str) -> Offer:
        if name not in self.workflows:
            raise UsageError(
                f"There is no workflow {name!r:.80} in portal.toml. It has "
                f"{', '.join(self.workflows) or 'none'}."
            )
        return self.workflows[name]


def read(folder: str) -> Offering:
    file = os.path.join(folder, "portal.toml")
    if not os.path.exists(file):
        raise UsageError(
            f"There is no portal.toml in {folder}. Pass --portal, or write one such as:\n"
            '[workflows.zmumu]\nfile = "production.py"'
        )
    try:
        offering = msgspec.convert(text.parse_toml(file, text.read(file)), Offering)
    except msgspec.ValidationError as error:
        raise UsageError(f"{file}: {error}.") from None
    for offer in offering.workflows.values():
        offer.file = os.path.normpath(os.path.join(folder, os.path.expanduser(offer.file)))
        if offer.seeds < 1:
            raise UsageError(f"{file}: seeds must be 1 or more.")
    return offering
