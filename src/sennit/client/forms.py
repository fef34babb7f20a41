"""A workflow's parameters as the fields of a form, and what is wrong with the values given."""

import os
from collections.abc import Mapping
from typing import Any

from sennit import formats
from sennit.client import starting
from sennit.client.run import Run
from sennit.client.views import View
from sennit.flow.params import Parameters
from sennit.formats import sums, text
from sennit.model.errors import UsageError
from sennit.model.launch import Launch
from sennit.model.records import Param
lazy from sennit.formats.sums import markup


def fields(source: str, launch: Launch) -> list[View]:
    """`value` is the one given, remembered or by default. `plain` is it as JSON would have it."""
    has_run = os.path.isdir(launch.layout.state)
    known = (Run(launch.layout).history().remembered if has_run else {}) | launch.params
    file = formats.file_of(source)
    if (
        file.lower().endswith(".xml")
        and os.path.isfile(file)
        and sums.is_sums(xml := text.read(file))
    ):
        return _entities(xml, known)
    with starting.loaded(source, launch) as workflow:
        parameters = Parameters(workflow.main)
        found = {it["name"]: View(it, error=None) for it in parameters.describe()}
        for name, param in known.items():
            field = found.get(name) or View(
                name=name, kind="text", type="", choices=[], help="", required=False, blank="null"
            )
            try:
                field.update(parameters.shown(parameters.check({name: param})[name]), error=None)
            except UsageError as error:
                field.update(
                    value=param.text, plain=None, error=str(error).partition(" Give it another")[0]
                )
            if not param.text and (field.error or field.plain or field.required):
                field.update(value="", plain=None, error=f"The parameter {name} needs a value.")
            if name in found or name in launch.params:
                found[name] = field
    return list(map(_marking_missing, found.values()))


def _entities(xml: str, known: Mapping[str, Param]) -> list[View]:
    def field(name: str, default: str | None) -> View:
        value: Any = known[name].text if name in known else default
        shown = View(
            name=name,
            kind="text",
            type="entity",
            choices=[],
            help="",
            required=default is None,
            blank="",
        )
        return _marking_missing(View(shown, value=value, plain=value, error=None))

    return [field(*item) for item in markup.entities(xml).items()]


def _marking_missing(field: View) -> View:
    if field.required and field.value is None:
        field["error"] = f"The parameter {field.name} needs a value."
    return field
