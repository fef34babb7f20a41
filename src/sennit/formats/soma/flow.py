"""Soma-workflow's jobs as nodes.

A command is a task. What only passes values on is a flow that returns them: a barrier, a computed
job, the reading of a command's outputs, and the making of a linked command's words.
"""

import json
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from sennit.flow.node import Declared, Node
from sennit.formats.soma.computed import CLASSES, FUNCTIONS, Values
from sennit.formats.soma.document import Document, Flags, Job, untagged
from sennit.formats.soma.paths import Paths, id_of, words
from sennit.model.errors import UsageError

_BAD_VALUES = (LookupError, TypeError, ValueError, ArithmeticError)


def as_flow(document: Document) -> Callable[..., Any]:
    order = document.in_order()

    async def main(node: Node) -> None:
        translation = _Translation(document, node)
        for step in (translation.resolve, translation.add):
            for id in order:
                try:
                    step(id)
                except UsageError as error:
                    raise document.error(id, str(error)) from None
                except RecursionError:
                    raise document.error(id, "its paths hold each other.") from None

    return main


class _Translation:
    def __init__(self, document: Document, root: Node) -> None:
        self._document, self._root = document, root
        self._paths = Paths(document, root.tree.layout)
        self._commands: dict[int, list[Any]] = {}
        self._parameters: dict[int, Values] = {}
        self._nodes: dict[int, Node] = {}
        self._outputs: dict[int, Node] = {}  # flows that return a job's output parameters
        self._sources = {link.source for links in document.links.values() for link in links}
        self._writers: Counter[Any] = Counter()

    def resolve(self, id: int) -> None:
        job = self._document.jobs[id]
        self._commands[id] = [self._paths.resolved(it) for it in job.command or ()]
        self._parameters[id] = self._paths.resolved(job.param_dict or {})
        self._paths.resolved([job.stdin, job.stdout_file, job.stderr_file])
        self._writers.update(set(map(id_of, job.referenced_output_files or ())))

    def add(self, id: int) -> None:
        document, root = self._document, self._root
        job, name = document.jobs[id], document.names[id]
        after = [self._nodes[it] for it in document.after[id]]
        sources = {it.source: self._outputs.get(it.source) for it in document.links.get(id, ())}
        if job.kind != "Job":
            node = root.add(self._compute, id, sources, name=name, after=after)
            self._nodes[id] = self._outputs[id] = node
            return
        options = self._options(id, job)
        given, written = (options["env"].get(f"SOMAWF_{it}_PARAMS") for it in ("INPUT", "OUTPUT"))
        command: list[Any] = words(self._commands[id], self._parameters[id])
        if sources or given:
            command = [
                root.add(self._prepare, id, sources, given, name=f"{name}/parameters", after=after)
            ]
        node = self._nodes[id] = root.add(command, name=name, after=after, **options)
        self._add_unwatched(node, job, written)
        if job.parallel_job_info and (job.parallel_job_info.nodes_number or 1) > 1:
            node.scope.spread = job.parallel_job_info.nodes_number or 1
        if written and id in self._sources:
            self._outputs[id] = root.add(
                self._read, id, written, name=f"{name}/outputs", after=node
            )

    def _options(self, id: int, job: Job) -> dict[str, Any]:
        paths, parallel = self._paths, job.parallel_job_info
        inputs, outputs = (
            self._watched(it) for it in (job.referenced_input_files, job.referenced_output_files)
        )
        env = paths.resolved(self._document.env | (job.env or {}))
        if job.use_input_params_file:
            file = paths.absolute(job.input_params_file) or f"{paths.temporary}/{id}.in.json"
            inputs.append(env.setdefault("SOMAWF_INPUT_PARAMS", file))
        if job.has_outputs:
            file = paths.absolute(job.output_params_file) or f"{paths.temporary}/{id}.out.json"
            env["SOMAWF_OUTPUT_PARAMS"] = file
            outputs += [file] if id in self._sources else []
        stdout = paths.absolute(job.stdout_file)
        return {
            "inputs": inputs or None,
            "outputs": outputs or None,
            "stdin": paths.absolute(job.stdin),
            "stdout": stdout,
            "stderr": stdout if job.join_stderrout else paths.absolute(job.stderr_file),
            "cwd": paths.absolute(job.working_directory),
            "env": env,
            "priority": job.priority or None,
            "native": _flags(job.native_specification or self._document.native),
            "cpus": parallel and (parallel.nodes_number or 1) * (parallel.cpu_per_node or 1),
        }

    def _is_watched(self, id: Any) -> bool:
        """Jobs that write in one place side by side would otherwise have to take turns."""
        return self._writers[id] == 1 or not (self._writers[id] or self._paths.is_temporary(id))

    def _watched(self, references: list[Any] | None) -> list[str]:
        ids = filter(self._is_watched, map(id_of, references or ()))
        return [file for id in ids for file in self._paths.files(id)]

    def _add_unwatched(self, node: Node, job: Job, written: str | None) -> None:
        paths, relative = self._paths, self._root.tree.layout.relative
        read, made = (
            list(map(id_of, it or ()))
            for it in (job.referenced_input_files, job.referenced_output_files)
        )
        unwatched = [id for id in (*read, *made) if not self._is_watched(id)]
        folders = [paths.place(id) for id in (*made, *unwatched) if id in paths.folders]
        folders += [os.path.dirname(it) for id in unwatched for it in paths.files(id)]
        folders += [os.path.dirname(written)] if written else []
        if folders or unwatched:
            files = node.files = node.files or Declared((), ())
            files.folders = tuple(map(relative, folders))
            files.fetched = tuple(
                relative(it) for id in read if id in unwatched for it in paths.files(id)
            )

    def _linked(self, id: int, sources: dict[int, Values | None]) -> Values:
        """An output that its job did not give leaves the parameter as it was."""
        values = dict(self._parameters[id])
        for link in self._document.links.get(id, ()):
            if link.output in (outputs := sources[link.source] or {}):
                value = outputs[link.output]
                if link.function:
                    value = FUNCTIONS[link.function](
                        values.get(link.parameter), value, *link.arguments
                    )
                values[link.parameter] = value
        return values

    def _unsuitable(self, id: int, error: Exception) -> UsageError:
        return self._document.error(
            id, f"its parameters do not suit it or its links: {error!r:.200}."
        )

    async def _compute(self, _: Node, id: int, sources: dict[int, Values | None]) -> Values:
        try:
            return CLASSES[self._document.jobs[id].kind](self._linked(id, sources))
        except _BAD_VALUES as error:
            raise self._unsuitable(id, error) from None

    async def _prepare(
        self, node: Node, id: int, sources: dict[int, Values | None], file: str | None
    ) -> list[str]:
        try:
            values = self._linked(id, sources)
        except _BAD_VALUES as error:
            raise self._unsuitable(id, error) from None
        if file:
            configuration = self._document.jobs[id].configuration
            whole = {"parameters": values} | (
                {"configuration_dict": configuration} if configuration else {}
            )
            await node.write(file, json.dumps(_tagged(whole)))
        return words(self._commands[id], values)

    async def _read(self, node: Node, id: int, file: str) -> Values:
        try:
            return untagged(msgspec.json.decode(await node.read(file), type=dict))  # type: ignore[no-any-return]
        except msgspec.DecodeError as error:
            raise self._document.error(
                id, f"it wrote no JSON object to $SOMAWF_OUTPUT_PARAMS: {error}."
            ) from None


def _tagged(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _tagged(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return ["<tuple>"] * isinstance(value, tuple) + [_tagged(item) for item in value]
    return value


def _flags(given: Flags) -> str | None:
    """HTCondor's are lines."""
    if isinstance(given, list):
        given = (" " if all(it.lstrip().startswith("-") for it in given[:1]) else "\n").join(given)
    return given or None
