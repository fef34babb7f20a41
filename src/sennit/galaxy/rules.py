"""A dynamic job rule. It runs in a Galaxy server, which fills its parameters by name."""

import contextlib
import os
import subprocess
from typing import Any
from xml.etree.ElementTree import ParseError

from sennit.system import cards


def gpu_or_cpu(
    tool: Any, gpu_destination: str = "gpu", cpu_destination: str = "cpu", gpus: str = "any"
) -> str:
    """`gpus` is what this machine must have: "any" card, an "idle" one, or "remote" for nothing."""
    if gpus not in ("any", "idle", "remote"):
        raise ValueError(f'The parameter gpus must be "any", "idle" or "remote", not {gpus!r}.')
    wants_one = any((it.type, it.name) == ("compute", "gpu") for it in tool.requirements) or any(
        it.resource_type == "cuda_device_count_min" and str(it.value_or_expression) != "0"
        for it in getattr(tool, "resource_requirements", ())
    )
    if wants_one and gpus != "remote":
        wants_one = any(gpus == "any" or not card.processes for card in _cards())
    return gpu_destination if wants_one else cpu_destination


def _cards() -> list[cards.Card]:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired, ParseError, ValueError):
        xml = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, timeout=10).stdout
        return cards.granted(cards.parse(xml), os.environ, in_a_job=False)
    return []
