"""Random workflows go through random edits, crashes, rewinds and partial runs, with real workers
and files. Whatever their history, they must end as a run from scratch does."""

import contextlib
import itertools
import os
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support import eventually

import sennit
from sennit.model.errors import StorageError, UsageError
from sennit.store.journal import Journal

SEEDS = range(int(os.environ.get("SENNIT_TEST_SEEDS", 12)))
PREAMBLE = """
import hashlib, os, pathlib

def digest(*parts):
    return hashlib.md5(repr(({constant}, parts)).encode()).hexdigest()

def compute(name, salt, inputs, output, *results, step):
    with open(os.environ["WITNESS"], "a") as witness:
        print(name, file=witness)
    value = digest(salt, step, results, [pathlib.Path(it).read_text() for it in inputs])
    pathlib.Path(output).write_text(value)
    return value

async def stage(node, add):
    add(node)

async def main(node, *, step: int = 0):
"""


class Study:
    """Tasks read sources, each other's outputs and model.txt, which some of them rewrite."""

    def __init__(self, seed, top):
        self.rng, self.top = random.Random(seed), top
        self.names = (f"t{number}" for number in itertools.count())
        self.dir, self.witness = top / "run", top / "witness"
        self.sources = {"a.in": "a", "b.in": "b", "model.txt": "start"}
        self.constant, self.params, self.tasks, self.deleted = 0, {"step": 0}, [], set()
        for _ in range(self.rng.randint(4, 8)):
            self.add_task()
        self.prepare(self.dir)
        self.run()

    def prepare(self, folder):
        folder.mkdir()
        for name, text in self.sources.items():
            (folder / name).write_text(text)

    def run(self, folder=None, **options):
        lines, readers = [], []
        for task in self.tasks:
            if task.rewrites and readers:
                lines.append(f"await asyncio.gather({', '.join(readers)})")
            lines.append(f"{task.name} = {self.call(task)}")
            readers = [] if task.rewrites else readers + [task.name] * task.reads_model
            if task.rewrites or task.is_awaited:
                lines.append(f"await {task.name}")
        body = "".join(f"    {line}\n" for line in lines)
        text = "import asyncio" + PREAMBLE.format(constant=self.constant) + body
        (self.top / "flow.py").write_text(text)
        self.witness.write_text("")
        sennit.run(self.top / "flow.py", dir=folder or self.dir, params=self.params, **options)
        return self.witness.read_text().split()

    def call(self, task):
        needs = [it for it in task.needs if it in self.tasks and not it.rewrites]
        inputs = [task.source, *(it.output for it in needs)]
        inputs += ["model.txt"] * (task.reads_model or task.rewrites)
        name = f"name={task.name!r}" if task.is_named else "name=None"
        options = f"{name}, inputs={inputs}, outputs={task.output!r}"
        if task.is_python:
            results = "".join(f"{it.name}, " for it in needs if not it.is_nested)
            what = f"compute, {task.name!r}, {task.salt}, {inputs}, {task.output!r}, {results}"
        else:
            what = repr(
                f"echo {task.name} >> $WITNESS; "
                f"sum=$(echo {task.salt} | cat - {' '.join(inputs)} | cksum); "
                f"echo part > {task.output}; echo $sum >> {task.output}"
            )
            what += ", "
        call = f"node.add({what}{options})"
        if task.is_nested:
            return f"node.add(stage, lambda node: {call}, name='in_{task.name}')"
        return call

    def files(self, folder):
        names = {*self.sources, *(task.output for task in self.tasks)}
        return {it: (folder / it).read_text() for it in sorted(names) if (folder / it).exists()}

    def any_path(self):
        paths = [task.path for task in sennit.attach(self.dir).tasks(state="done")]
        return self.rng.choice(sorted(paths)) if paths else None

    def settle(self):
        """Commands that change a run refuse while a crashed engine's tasks are running."""
        eventually(lambda: not sennit.attach(self.dir).status().counts["running"])

    # What can happen

    def add_task(self):
        rng = self.rng
        place, name = rng.randint(0, len(self.tasks)), next(self.names)
        task = SimpleNamespace(name=name, salt=0, source=rng.choice(["a.in", "b.in"]))
        task.needs = rng.sample(self.tasks[:place], min(place, rng.randint(0, 2)))
        for trait in ("rewrites", "reads_model", "is_python", "is_awaited", "is_nested"):
            setattr(task, trait, rng.random() < 0.3)
        task.is_named = rng.random() < 0.7
        task.output = "model.txt" if task.rewrites else f"{name}.out"
        self.tasks.insert(place, task)

    def remove_task(self):
        if len(self.tasks) > 2:
            self.tasks.remove(self.rng.choice(self.tasks))

    def edit_task(self):
        self.rng.choice(self.tasks).salt ^= 1  # so that edits are often undone

    def edit_helper(self):
        self.constant ^= 1

    def edit_source(self):
        name = self.rng.choice(["a.in", "b.in"])
        self.sources[name] = self.rng.choice("xyz")
        (self.dir / name).write_text(self.sources[name])

    def set_parameter(self):
        self.params = {"step": self.params["step"] ^ 1}

    def damage_output(self):
        self.settle()
        file = self.dir / self.rng.choice(self.tasks).output
        if file.name != "model.txt" and self.rng.random() < 0.5:
            file.unlink(missing_ok=True)
            self.deleted.add(file.name)
        elif file.name != "model.txt" and file.exists():
            file.write_text("altered")

    def run_whole(self):
        self.run()

    def run_part(self):
        task = self.rng.choice(self.tasks)
        if task.is_named and not task.is_nested:
            if self.rng.random() < 0.5:
                self.run(until=task.name)
            else:
                with contextlib.suppress(sennit.TaskFailed, UsageError):  # it may lack an input
                    self.run(only=task.name)

    def crash(self):
        commit, writes = Journal.commit, itertools.count(-self.rng.randint(0, 8))
        before, kills_worker = set(psutil.Process().children()), self.rng.random() < 0.4

        def commit_or_die(journal, parts):
            if next(writes) < 0:
                return commit(journal, parts)
            for worker in set(psutil.Process().children()) - before if kills_worker else ():
                worker.kill()
            raise StorageError("crash")

        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(StorageError):
            patch.setattr(Journal, "commit", commit_or_die)
            self.run()
        if kills_worker:
            sennit.attach(self.dir).stop()

    def rewind(self):
        self.settle()
        if path := self.any_path():
            sennit.attach(self.dir).rewind(path)

    def mark_pending(self):
        self.settle()
        if path := self.any_path():
            sennit.attach(self.dir).mark(path, "pending")

    def fork(self):
        self.settle()
        if path := self.any_path():
            before = self.files(parent := self.dir)
            self.dir = Path(sennit.attach(parent).fork(self.top / next(self.names), path).dir)
            assert self.files(parent) == before
            shutil.rmtree(parent, ignore_errors=True)

    def move(self):
        sennit.attach(self.dir).stop()
        self.dir = self.dir.rename(self.top / next(self.names))


EDITS = "add_task remove_task edit_task edit_task edit_helper edit_source set_parameter".split()
ACTS = "run_whole run_part crash crash crash rewind mark_pending fork move damage_output".split()


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_ends_as_a_run_from_scratch_and_then_reruns_nothing(
    seed, tmp_path, monkeypatch
):
    monkeypatch.setenv("WITNESS", str(tmp_path / "witness"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    study = Study(seed, tmp_path)
    for _ in range(6):
        for event in (study.rng.choice(EDITS), study.rng.choice(ACTS)):
            print(event)
            getattr(study, event)()
    study.run()
    assert study.run() == []

    study.prepare(tmp_path / "scratch")
    assert sorted(study.run(tmp_path / "scratch")) == sorted(task.name for task in study.tasks)
    found, expected = study.files(study.dir), study.files(tmp_path / "scratch")
    read = {it.output for task in study.tasks for it in task.needs}
    assert expected.keys() - found.keys() <= study.deleted & read
    assert found == {name: expected[name] for name in found}
