"""Templates, in which all that is put in stays text."""

import functools
import time
from importlib import resources
from typing import Any

import jinja2

from sennit.model.states import STATES
from sennit.model.units import format_duration, format_size, plural
from sennit.web import layout


def asset(name: str) -> str:
    return (resources.files("sennit.web") / "static" / name).read_text(encoding="utf-8")


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("sennit.web"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        duration=lambda it: "" if it is None else format_duration(it),
        size=lambda it: "" if it is None else format_size(it),
        moment=lambda it: time.strftime("%F %R", time.localtime(it)) if it else "",
        number=lambda it: f"{it:,}",
        percent=lambda it: f"{it:.1%}",
        plural=plural,
    )
    templates.globals.update(STATES=STATES, layout=layout, now=time.time)
    return templates


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)
