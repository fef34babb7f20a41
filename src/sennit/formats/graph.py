"""Sennit JSON: a plain graph of commands, for other software to submit."""

import graphlib
from collections.abc import Callable
from typing import Any

from sennit.flow.node import Node
from sennit.model.errors import UsageError, suggest
from sennit.model.options import OPTIONS

_SHAPE = '{"tasks": [{"name": "first", "command": "echo hello"}]}'


def schema() -> dict[str, Any]:
    name = {"type": "string", "minLength": 1}
    words = {"type": "array", "minItems": 1, "items": {"type": ["string", "number"]}}
    task = {
        "name": name,
        "command": {"anyOf": [name, words]},
        "after": {"anyOf": [name, {"type": "array", "items": name}]},
        **{key: option.schema for key, option in OPTIONS.items() if key != "limit"},
    }
    tasks = {"type": "object", "required": ["command"], "additionalProperties": False}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Sennit JSON",
        "type": "object",
        "required": ["tasks"],
        "additionalProperties": False,
        "properties": {
            "$schema": {"type": "string"},
            "tasks": {"type": "array", "items": {**tasks, "properties": task}},
        },
    }


def read(file: str, whole: Any) -> Callable[..., Any]:
    if not isinstance(whole, dict) or not isinstance(whole.get("tasks"), list):
        cure = (
            suggest("tasks", whole).replace("Did you mean", "Is it")
            if isinstance(whole, dict)
            else ""
        )
        raise UsageError(f'{file} has no list of "tasks".{cure} Sennit JSON looks like {_SHAPE}.')
    for key in sorted(whole.keys() - {"tasks", "$schema"}):
        raise UsageError(f'{file}: unknown key {key!r}. Options belong to the items of "tasks".')
    graph = _Graph(file, whole["tasks"])
    order = graph.in_order()

    async def main(node: Node) -> None:
        added: dict[int, Node] = {}
        for index in order:
            options = dict(graph.tasks[index])
            options["after"] = [added[other] for other in graph.after[index]]
            if isinstance(env := options.get("env"), dict):
                options["env"] = {name: _as_written(value) for name, value in env.items()}
            try:
                added[index] = node.add(options.pop("command"), **options)
            except UsageError as error:
                raise graph.error(index, str(error)) from None

    return main


def _as_written(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


class _Graph:
    def __init__(self, file: str, tasks: list[Any]) -> None:
        self._file, self.tasks = file, tasks
        self._indices: dict[str, int] = {}
        for index, task in enumerate(tasks):
            self._check(index, task)
        self.after = [self._after(index) for index in range(len(tasks))]

    def error(self, index: int, problem: str) -> UsageError:
        return UsageError(f"{self._file}: task {self._label(index)}: {problem}")

    def _label(self, index: int) -> str:
        task = self.tasks[index]
        return repr(task["name"]) if isinstance(task, dict) and "name" in task else f"{index + 1}"

    def _check(self, index: int, task: Any) -> None:
        if not isinstance(task, dict) or "command" not in task:
            near = suggest("command", task) if isinstance(task, dict) else ""
            cure = near.replace("Did you mean", 'Should "command" replace')
            raise self.error(index, f'it must be an object with a "command".{cure}')
        name = task.get("name")
        if not isinstance(name, str | None):
            raise self.error(index, "its name must be a string.")
        if name is not None and self._indices.setdefault(name, index) != index:
            raise self.error(index, "there is already a task of that name. Give each its own.")

    def _after(self, index: int) -> list[int]:
        given = self.tasks[index].get("after") or []
        names = given if isinstance(given, list) else [given]
        for name in names:
            if not isinstance(name, str) or name not in self._indices:
                cure = suggest(str(name), self._indices)
                raise self.error(index, f"it comes after {name!r}, which names no task.{cure}")
        return [self._indices[name] for name in names]

    def in_order(self) -> list[int]:
        """Each after those it names, and otherwise as in the file."""
        if all(other < index for index, others in enumerate(self.after) for other in others):
            return list(range(len(self.tasks)))
        try:
            return list(graphlib.TopologicalSorter(dict(enumerate(self.after))).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(map(self._label, error.args[1][:12]))
            raise UsageError(
                f'{self._file}: these tasks form a cycle: {cycle}. Remove one "after".'
            ) from None
