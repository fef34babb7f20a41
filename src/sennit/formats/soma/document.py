"""A Soma-workflow file, checked and with its ids followed."""

import graphlib
from collections import Counter
from typing import Any, NamedTuple

import msgspec

from sennit.formats.soma.computed import CLASSES, FUNCTIONS
from sennit.formats.text import DEEPEST
from sennit.model.errors import UsageError, suggest

Flags = str | list[str] | None


class Parallel(msgspec.Struct):
    nodes_number: int | None = None
    cpu_per_node: int | None = None


class Job(msgspec.Struct, rename={"kind": "class"}, eq=False):
    kind: str = "Job"
    name: str | None = None
    command: list[Any] | None = None
    stdin: Any = None
    stdout_file: Any = None
    stderr_file: Any = None
    join_stderrout: bool = False
    working_directory: Any = None
    env: dict[str, Any] | None = None
    priority: int = 0
    referenced_input_files: list[Any] | None = None
    referenced_output_files: list[Any] | None = None
    native_specification: Flags = None
    parallel_job_info: Parallel | None = None
    param_dict: dict[str, Any] | None = None
    has_outputs: bool = False
    use_input_params_file: bool = False
    input_params_file: Any = None
    output_params_file: Any = None
    configuration: dict[str, Any] | None = None


class Transfer(msgspec.Struct, eq=False):
    client_path: str
    client_paths: list[str] | None = None
    pattern: str = "%s"


class Shared(msgspec.Struct, eq=False):
    relative_path: str
    namespace: str
    uuid: str
    pattern: str = "%s"


class Temporary(msgspec.Struct, eq=False):
    is_directory: bool = False
    suffix: str | None = ""
    pattern: str = "%s"


class Option(msgspec.Struct, eq=False):
    parent_path: Any
    uri: str | None = ""
    pattern: str = "%s"


class Group(msgspec.Struct):
    name: str | None = None
    elements: list[int] = []


class _Whole(msgspec.Struct):
    serialized_jobs: dict[int, Job]
    serialized_barriers: dict[int, Job] = {}
    serialized_groups: dict[int, Group] = {}
    serialized_file_transfers: dict[int, Transfer] = {}
    serialized_shared_res_paths: dict[int, Shared] = {}
    serialized_temporary_paths: dict[int, Temporary] = {}
    serialized_option_paths: dict[int, Option] = {}
    dependencies: list[tuple[int, int]] | None = None
    param_links: dict[int, dict[str, list[list[Any]]]] | None = None
    env: dict[str, Any] | None = None
    native_specification: Flags = None
    env_builder_code: str | None = None


class Link(NamedTuple):
    parameter: str
    source: int
    output: str
    function: str | None
    arguments: list[Any]


def untagged(value: Any) -> Any:
    """JSON has no tuples, sets or undefined values, so they are lists that begin with a tag."""
    if isinstance(value, dict):
        return {name: untagged(item) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    tag, items = value[:1], [untagged(item) for item in value]
    if tag == ["<tuple>"] or (tag == ["soma-workflow-tuple"] and len(items) == 3):
        return tuple(items[1:])
    return None if tag == ["<undefined>"] else items[1:] if tag == ["<set>"] else items


class Document:
    def __init__(self, file: str, parsed: Any) -> None:
        self.file = file
        try:
            whole = msgspec.convert(untagged(parsed), _Whole, str_keys=True)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            raise UsageError(f"{file} is not as Soma-workflow writes its files: {error}.") from None
        if whole.env_builder_code:
            raise UsageError(
                f"{file} has env_builder_code, and Sennit runs no Python that a workflow file "
                'holds. Put the variables in "env", or set them in the `setup` of a site or host.'
            )
        self.env, self.native = whole.env or {}, whole.native_specification
        for barrier in whole.serialized_barriers.values():
            barrier.kind = "BarrierJob"
        self.jobs = whole.serialized_jobs | whole.serialized_barriers
        self.paths: dict[int, Transfer | Shared | Temporary | Option] = {
            **whole.serialized_file_transfers,
            **whole.serialized_shared_res_paths,
            **whole.serialized_temporary_paths,
            **whole.serialized_option_paths,
        }
        self.names = self._names(whole.serialized_groups)
        for id, job in self.jobs.items():
            job.kind = self._known(id, "class", job.kind, ["Job", *CLASSES])
            if job.kind == "Job" and not job.command:
                raise self.error(id, "it has no command.")
        self.after: dict[int, list[int]] = {id: [] for id in self.jobs}
        for before, id in whole.dependencies or ():
            self.after[self._job(id)].append(self._job(before))
        self.links = {
            self._job(id): [
                self._link(id, name, *it) for name, each in links.items() for it in each
            ]
            for id, links in (whole.param_links or {}).items()
        }
        for id, links in self.links.items():
            self.after[id] += (link.source for link in links)

    def error(self, id: int, problem: str) -> UsageError:
        return UsageError(f"{self.file}: job {self.names[id]!r}: {problem}")

    def _job(self, id: Any) -> int:
        if not isinstance(id, int) or id not in self.jobs:
            raise UsageError(
                f"{self.file}: a dependency or link names {id!r:.40}, which is no job."
            )
        return id

    def _known(self, id: int, what: str, given: Any, known: list[str]) -> str:
        module, _, name = str(given).rpartition(".")
        if name not in known or module.partition(".")[0] not in ("", "soma_workflow"):
            cure = suggest(name, set(known) - {name}) or f" It knows {', '.join(known)}."
            raise self.error(
                id, f"Sennit imports nothing for a file, and has no {what} {given!r:.80}.{cure}"
            )
        return name

    def _link(
        self,
        id: int,
        parameter: str,
        source: Any = None,
        output: Any = None,
        function: Any = None,
        *_: Any,
    ) -> Link:
        name, *arguments = (
            function if isinstance(function, tuple | list) and function else [function]
        )
        name = name and self._known(id, "link function", name, list(FUNCTIONS))
        return Link(parameter, self._job(source), str(output), name, arguments)

    def _names(self, groups: dict[int, Group]) -> dict[int, str]:
        """Groups are the folders of a job's path. Namesakes are numbered by their ids."""
        holders = {member: id for id, group in groups.items() for member in group.elements}
        names: dict[int, str] = {}
        uses: Counter[str] = Counter()

        def name_of(id: int, depth: int = 0) -> str:
            if depth > DEEPEST:
                raise UsageError(
                    f"{self.file}: its groups hold each other, or are nested over {DEEPEST} deep."
                )
            if id not in names:
                given = (self.jobs.get(id) or groups[id]).name or "job"
                own = "".join(it if it.isprintable() and it != "/" else "_" for it in given[:200])
                own = own if own.strip(".") else "job"
                path = first = f"{name_of(holders[id], depth + 1)}/{own}" if id in holders else own
                while uses[path]:
                    uses[first] += 1
                    path = f"{first}~{uses[first]}"
                uses[path] += 1
                names[id] = path
            return names[id]

        return {id: name_of(id) for id in sorted(self.jobs)}

    def in_order(self) -> list[int]:
        try:
            return list(graphlib.TopologicalSorter(self.after).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(self.names[id] for id in error.args[1][:12])
            raise UsageError(
                f"{self.file}: these jobs form a cycle: {cycle}. Remove one dependency."
            ) from None
