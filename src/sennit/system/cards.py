"""The GPUs that this process may use, and what is on them."""

import contextlib
import glob
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

NVIDIA, AMD = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_COUNTING = (NVIDIA, "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")  # what AMD's has let through
NAMING = (AMD, *_COUNTING)
UNSEEN_USER = 768 << 20  # in use with no process listed, as inside a container: somebody is on it


class Card(NamedTuple):
    id: str  # for CUDA_VISIBLE_DEVICES, or ROCR_VISIBLE_DEVICES
    total: int = 0  # 0 if unknown
    used: int = 0
    processes: tuple[tuple[int, int], ...] = ()  # those that compute, with their memory
    model: str = ""
    minor: str = ""
    position: int = -1  # in PCI order
    mode: str = "Default"
    is_amd: bool = False

    @property
    def is_slice(self) -> bool:
        return self.id.startswith("MIG-")


def parse(xml: bytes, listing: str = "") -> list[Card]:
    """From `nvidia-smi -q -x`. Only `nvidia-smi -L` has the UUIDs of MIG slices."""
    gpus = sorted(ElementTree.fromstring(xml).findall("gpu"), key=lambda it: it.get("id", ""))
    return [card for position, gpu in enumerate(gpus) for card in _cards(gpu, position, listing)]


def _cards(gpu: ElementTree.Element, position: int, listing: str) -> Iterator[Card]:
    uuid = gpu.findtext("uuid", "")
    if not uuid.startswith("GPU-"):  # it has fallen off the bus, or is not ours to see
        return
    whole = Card(uuid, model=gpu.findtext("product_name", ""), position=position)
    whole = whole._replace(minor=gpu.findtext("minor_number", ""))
    whole = whole._replace(mode=gpu.findtext("compute_mode", "Default"))
    processes = list(gpu.iter("process_info"))
    if gpu.findtext("mig_mode/current_mig") != "Enabled":
        yield _in_use(whole, gpu, processes)
        return
    section = listing.partition(uuid)[2].partition("\nGPU ")[0]
    uuids = dict(re.findall(r"Device +(\d+): \(UUID: (MIG-[^)]+)\)", section))
    for part in gpu.iter("mig_device"):
        instance, unit = (part.findtext(f"{it}_instance_id") for it in ("gpu", "compute"))
        name = uuids.get(part.findtext("index", ""), f"MIG-{uuid}/{instance}/{unit}")
        own = [it for it in processes if it.findtext("gpu_instance_id") == instance]
        yield _in_use(whole._replace(id=name), part, own)


def _in_use(card: Card, holder: ElementTree.Element, listed: list[ElementTree.Element]) -> Card:
    total, reserved, used = (
        _bytes(holder.findtext(f"fb_memory_usage/{it}")) for it in ("total", "reserved", "used")
    )
    processes = [
        (int(it.findtext("pid", "0")), _bytes(it.findtext("used_memory")))
        for it in listed
        if "C" in it.findtext("type", "C")
    ]
    if not listed and used > UNSEEN_USER:
        processes.append((0, used))
    return card._replace(total=total - reserved, used=used, processes=tuple(processes))


def _bytes(text: str | None) -> int:
    return int(found[1]) << 20 if (found := re.match(r"(\d+) MiB", text or "")) else 0


def tokens(variables: Mapping[str, str], name: str) -> list[str] | None:
    """None if the variable is unset, which grants all. `-1` and the like end the list."""
    if name not in variables:
        return None
    words = [word.strip() for word in variables[name].split(",")]
    is_valid = [bool(re.fullmatch(r"\d+|(GPU|MIG)-\S+", word)) for word in words]
    return list(dict.fromkeys(words[: [*is_valid, False].index(False)]))


def granted(found: list[Card], variables: Mapping[str, str], in_a_job: bool) -> list[Card]:
    """A scheduler's word is taken even where `nvidia-smi` says nothing."""
    given = tokens(variables, NVIDIA)
    if not found and (amd := _amd_cards(variables)):
        return amd
    if given is None:
        return [card for card in found if card.mode != "Prohibited"]
    # CUDA numbers unlike cards by their speed, so then we cannot tell which one a number means.
    is_in_order = variables.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    is_in_order |= len({card.model for card in found}) <= 1
    cards: dict[str, Card] = {}
    for token in given:
        named = [it for it in found if it.id.removeprefix("MIG-").startswith(token)]
        named = named or [it for it in found if token in (it.id, str(it.position))]
        if named and (is_in_order or not token.isdigit()):
            cards |= {it.id: it for it in named if it.mode != "Prohibited"}
        elif named or in_a_job or (found and token.startswith("MIG-")):
            cards[token] = Card(token)
    return list(cards.values())


def _amd_cards(variables: Mapping[str, str]) -> list[Card]:
    """Their use is not read, so only Sennit's own tasks are kept apart."""
    count = 0
    for file in glob.glob("/sys/class/kfd/kfd/topology/nodes/*/properties"):
        with contextlib.suppress(OSError):
            count += bool(re.search(r"(?m)^simd_count [1-9]", Path(file).read_text()))
    ids = tokens(variables, AMD)
    if ids is None:
        ids = [str(number) for number in range(count)]
    elif not count and variables.get(NVIDIA) == variables[AMD]:  # Slurm sets every maker's variable
        return []
    elif "SLURM_JOB_ID" in variables:
        return [Card(id, is_amd=True) for id in ids]
    inner = tokens(
        variables, "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in variables else NVIDIA
    )
    ours = [id for number, id in enumerate(ids) if inner is None or str(number) in inner]
    return [Card(id, minor=id, is_amd=True) for id in ours]


def visibility(cards: list[Card]) -> dict[str, str]:
    """The variables with which a task sees these cards and no others."""
    ids = ",".join(card.id for card in cards)
    own = {"SENNIT_GPUS": ids, "SENNIT_GPU_ENABLED": "true" if cards else "false"}
    if cards and not cards[0].is_amd:
        return own | {NVIDIA: ids}
    return own | {AMD: ids} | dict.fromkeys(_COUNTING, ",".join(map(str, range(len(cards)))))
