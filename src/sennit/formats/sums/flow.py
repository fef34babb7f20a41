"""A description's jobs as tasks.

Generated files are named by their content, so an edit changes none that a queued job will read.
"""

import functools
import glob
import os
import shutil
from collections.abc import Callable, Mapping

from sennit.flow.node import Declared, Node
from sennit.flow.scripts import Scripts
from sennit.formats.sums import dividing, inputs, markup, request, scripts
from sennit.formats.sums.description import MOST_JOBS, Description
from sennit.formats.sums.inputs import File
from sennit.model.errors import UsageError
from sennit.model.options import is_host_name
from sennit.model.records import Kept
from sennit.model.sites import LOCAL
from sennit.system import content, files, trust

LARGEST_HASHED = 16 << 20  # of a sandbox's files; a larger one is known by its size and date


def add_jobs(node: Node, file: str, text: str, entities: Mapping[str, str]) -> None:
    tree = node.tree
    job = Description(file, markup.parse(file, text, entities, tree.notice), tree.notice)
    tree.only_plans = job.only_plans
    translation = _Translation(node, job, _planned(node, job, is_gone=not os.path.exists(file)))
    translation.add_all()


def _problem(node: Node, text: str) -> None:
    if node.tree.is_real:
        raise UsageError(text)
    node.tree.notice(f"A real run would stop here: {text}")


def _planned(node: Node, job: Description, is_gone: bool) -> request.Request:
    tree = node.tree
    before = request.Request.of(tree.history.kept.get(request.KEY))
    if is_gone and before.jobs:
        return before
    finder = inputs.Finder(
        tree.layout.root, tree.launch.catalogs, tree.notice, functools.partial(_problem, node)
    )
    limits = job.max_files, job.min_files, job.processes, job.max_events, job.order, job.split_by
    plan = before.with_files(
        finder.find(job.inputs),
        repr(limits) if job.inputs else "",
        lambda some: dividing.divide(some, job, finder.fields, tree.notice),
    )
    plan.jobs = plan.jobs if job.inputs else [[]] * (job.processes or 1)
    if len(plan.jobs) > MOST_JOBS:
        raise UsageError(f"That makes over {MOST_JOBS:,} jobs. Raise maxFilesPerProcess.")
    return plan


class _Translation:
    def __init__(self, node: Node, job: Description, plan: request.Request) -> None:
        self._node, self._job, self._plan = node, job, plan
        self._tree, self._layout = node.tree, node.tree.layout
        self._has_moved, plan.root = plan.root != self._layout.root, self._layout.root
        self._there = functools.cache(lambda folder: set(files.listing(folder)))
        self._numbers = [n for n, it in enumerate(plan.jobs) if it or not job.inputs]
        self._variables = {
            "REQUESTID": plan.id,
            "SUBMITTINGDIRECTORY": self._layout.root,
            "SUBMITTINGNODE": plan.node,
            "SUBMIT_TIME": plan.time,
            "SUMS_USER": plan.user,
            "SUMS_name": " ".join(job.name.split()),
            "SUMS_nProcesses": str(len(self._numbers)),
            "EVENTS_START": "-1",
            "EVENTS_STOP": "-1",
        }

    def add_all(self) -> None:
        tree, job = self._tree, self._job
        will_run_here = (
            tree.launch.site == LOCAL
            and not job.shell
            and (tree.launch.dispatch or not job.only_plans)
        )
        if will_run_here and not shutil.which("tcsh"):
            _problem(
                self._node,
                "A job description's command is csh, and there is no tcsh here. Install tcsh.",
            )
        shared, version = self._shared_script()
        everything = "".join(f"{self._line(it)}\n" for share in self._plan.jobs for it in share)
        name = f"{self._plan.id}.{content.digest_of(everything)[:8]}.list"
        self._variables["FILELIST_ALL"] = self._write(job.lists_in, 0, name, lambda: everything)
        for number in self._numbers:
            self._add(number, shared, version)
        if tree.is_real and (data := self._plan.encode()) != tree.history.kept.get(request.KEY):
            tree.record(Kept(request.KEY, data))

    def _write(self, location: str, number: int, name: str, text: Callable[[], str]) -> str:
        folder = (
            self._layout.on_disk(location)
            if location
            else self._layout.at("sums", str(number // 1000))
        )
        path = f"{os.path.normpath(folder)}/sched{name}"
        if self._tree.is_real and (self._has_moved or f"sched{name}" not in self._there(folder)):
            try:
                files.make_folder(folder)
                files.replace(path, text().encode())
            except OSError as error:
                raise UsageError(
                    f"Cannot write in {folder}: {error.strerror}. Change its <Generator>."
                ) from None
        elif self._tree.is_real and location:
            trust.check_found(path)
        return path

    def _shared_script(self) -> tuple[str, str]:
        """And a digest of all that the jobs have in common."""
        job, root = self._job, self._layout.root
        used = Scripts(root).of(job.command, "", {"SUBMITTINGDIRECTORY": root})
        sandbox = {
            path: is_packed for pattern, is_packed in job.sandbox for path in self._matches(pattern)
        }
        versions = {path: _version_of(path) for path in sandbox}
        parts = [job.command.strip(), job.outputs, job.copies_inputs, job.syntax, job.sandbox]
        digests = [*versions.values(), *(it.digest for it in used.values())]
        version = content.digest_of(repr([parts, digests]))[:8]
        placed = [
            (self._packed(it, versions[it]) if packs else it, packs)
            for it, packs in sandbox.items()
        ]
        stem = f"{self._plan.id}.{version}"
        command = self._write(job.scripts_in, 0, f"{stem}.command.csh", lambda: f"{job.command}\n")
        return self._write(
            job.scripts_in, 0, f"{stem}.csh", lambda: scripts.common(job, placed, command)
        ), version

    def _matches(self, pattern: str) -> list[str]:
        found = sorted(glob.glob(pattern, root_dir=self._layout.root))
        if not found:
            _problem(
                self._node, f"The sandbox names {pattern}, which is not in {self._layout.root}."
            )
        return [os.path.normpath(self._layout.on_disk(it)) for it in found]

    def _packed(self, path: str, version: str) -> str:
        """A copy as it is now."""
        copy = self._layout.at("sums", "sandbox", version[:16], os.path.basename(path))
        if self._tree.is_real and not os.path.exists(copy):
            files.make_folder(os.path.dirname(copy))
            draft = files.beside(copy)
            if os.path.isdir(path):
                ours = shutil.ignore_patterns(".sennit*")
                shutil.copytree(path, draft, ignore=ours, ignore_dangling_symlinks=True)
            else:
                shutil.copy2(path, draft)
            os.rename(draft, copy)
        return copy

    def _address(self, file: File) -> str:
        path = file.path
        if path[0] != "/" and "://" not in path:
            path = os.path.normpath(self._layout.on_disk(path))
        return f"root://{file.host}/{path}" if file.host and self._job.syntax != "paths" else path

    def _line(self, file: File) -> str:
        is_counted = file.events is not None and self._job.syntax != "paths"
        return f"{self._address(file)} {file.events}" if is_counted else self._address(file)

    def _add(self, number: int, shared: str, version: str) -> None:
        job, share, id = self._job, self._plan.jobs[number], f"{self._plan.id}_{number}"
        names, hosts = [it.path for it in share], {it.host for it in share}
        listed = content.digest_of("\n".join([*names, *sorted(hosts)]))[:8]
        variables = self._variables | {
            "JOBID": id,
            "JOBINDEX": str(number),
            "PROCESSID": str(number),
        }
        variables |= {"INPUTFILECOUNT": str(len(share)), "FILEBASENAME": scripts.base_name(names)}
        variables["FILELIST"] = self._write(
            job.lists_in,
            number,
            f"{id}.{listed}.list",
            lambda: "".join(f"{self._line(it)}\n" for it in share),
        )
        script = self._write(
            job.scripts_in,
            number,
            f"{id}.{version}{listed}.csh",
            lambda: scripts.own(variables, list(map(self._address, share)), shared),
        )
        task = self._node.add(
            [*job.shell, "tcsh", script],
            name=f"job_{number}",
            scratch=True,
            priority=job.priority or None,
            memory=job.memory or None,
            time=job.seconds or None,
            prefer_host=next(filter(is_host_name, hosts), None) if len(hosts) == 1 else None,
        )
        stdin, stdout, stderr = (it and self._stream(it, variables, names) for it in job.streams)
        task.files = Declared(
            (stdin,) if stdin and stdin != "/dev/null" else (),
            (),
            (stdin, stdout, stderr),
            surveyed=names,
        )

    def _stream(self, url: str, variables: Mapping[str, str], names: list[str]) -> str:
        def value(name: str) -> str:
            index = name.removeprefix("INPUTFILE")
            if index.isdecimal() and int(index) < len(names):
                return names[int(index)]
            if name not in variables and name not in os.environ:
                raise UsageError(
                    f"The stream {url} names ${name}, which is not set before a job starts."
                )
            return variables[name] if name in variables else os.environ[name]

        return self._layout.relative(scripts.VARIABLE.sub(lambda it: value(it[1] or it[2]), url))


def _version_of(path: str) -> str:
    def of_file(file: str) -> str:
        signature = content.signature(file)
        is_large = content.size_in(signature) > LARGEST_HASHED
        return content.mark_in(signature) if is_large else content.read_content(file).digest

    inside = sorted(content.walk(path, "", follow_links=True)) if os.path.isdir(path) else []
    parts = [
        (os.path.basename(path), of_file(path)),
        *((it, of_file(f"{path}/{it}")) for it in inside),
    ]
    return content.digest_of(repr(parts))
