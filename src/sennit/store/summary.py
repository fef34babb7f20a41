"""The small file from which `status` answers, whatever the size of the run."""

import msgspec

from sennit.model.layout import Layout
from sennit.model.states import RunState, State
from sennit.system import files


class Summary(msgspec.Struct):
    state: RunState
    counts: dict[State, int]
    generation: int = 0  # of the owner that wrote it
    workflow: str = ""
    began: float = 0
    ended: float | None = None
    message: str = ""
    ran: int = 0  # tasks that this engine saw finish, as opposed to those it replayed
    stored: tuple[str, int] = ("", 0)  # the journal's name, and the batches that it held by then
    client_needed: bool = False


def write(layout: Layout, summary: Summary) -> None:
    files.replace(layout.at("summary.json"), msgspec.json.encode(summary))


def read(layout: Layout) -> Summary | None:
    try:
        with open(layout.at("summary.json"), "rb") as file:
            return msgspec.json.decode(file.read(), type=Summary)
    except FileNotFoundError, msgspec.DecodeError:
        return None
