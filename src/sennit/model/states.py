"""The words for what a node is, where it stands and why it failed."""

from typing import Literal, get_args

State = Literal["waiting", "queued", "running", "done", "failed", "blocked", "stopped"]
RunState = Literal["running", "paused", "done", "failed", "stopped"]
Cause = Literal[
    "exit",
    "signal",
    "exception",
    "timeout",
    "memory",
    "lost",
    "preempted",
    "missing-input",
    "missing-output",
    "scan",
    "transfer",
    "rejected",
]
# A step changes files for a flow, a look reads them, and a join stands for a set of nodes.
Kind = Literal["command", "python", "step", "look", "watch", "flow", "join"]

STATES: tuple[State, ...] = get_args(State)
CAUSES: tuple[Cause, ...] = get_args(Cause)
FINISHED = frozenset({"done", "failed", "blocked", "stopped"})
TASKS = frozenset({"command", "python"})
GROUPS = frozenset({"flow", "join"})
