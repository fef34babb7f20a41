import re
import runpy
import shutil
import signal

import numpy as np
import pytest
from support import REPOSITORY, Project, eventually

EXAMPLE = REPOSITORY / "examples/inversion"
SMALL = ["-j", 2, "--set", "size=40", "--set", "events=3", "--set", "iterations=4"]

# What a change of `smoothing` at iter_02 should amount to, run in one go.
SWITCHING = """
    from inversion import Survey, iteration, prepare

    async def main(node):
        survey, step = Survey(40, 3), 50.0
        await node.add(prepare, survey, cwd="data")
        for number, smoothing in enumerate([4, 4, 1, 1]):
            options = {"cwd": f"iter_{number:02}", "props": {"smoothing": smoothing}}
            *_, step = await node.add(iteration, survey, step, **options)
"""

# The worst moment for an interruption: the model is rewritten, and its task has not ended.
UPDATE = "    np.save(MODEL, np.load(MODEL) + step * direction)\n"
GATE = """\
    import os, time
    gate = os.path.join(os.environ["GATES"], os.path.basename(os.getcwd()))
    open(gate + ".reached", "w").close()
    while not os.path.exists(gate):
        time.sleep(0.02)
"""


def install(project):
    for name in ("inversion.py", "acoustics.py"):
        shutil.copy(EXAMPLE / name, project / name)


def model(project, folder="."):
    return (project / folder / "model.npy").read_bytes()


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    """A finished run, whose witness file holds what it printed."""
    project = Project(tmp_path_factory.mktemp("uninterrupted"))
    install(project)
    project.witness.write_text(project.sennit("run", "inversion.py", *SMALL).stdout)
    yield project
    project.close()


def test_the_gradient_is_the_derivative_of_the_misfit():
    physics = runpy.run_path(EXAMPLE / "acoustics.py")
    survey, start = physics["Survey"](40, 3), np.full((40, 40), 2500.0)
    observed, _ = physics["forward"](physics["true_model"](40), survey, 0)

    def misfit(model):
        return physics["misfit"](physics["forward"](model, survey, 0)[0] - observed)

    traces, wavefield = physics["forward"](start, survey, 0)
    gradient = physics["gradient"](start, survey, traces - observed, wavefield)
    nudge = np.random.default_rng(1).normal(0, 0.01, start.shape)
    slope = (misfit(start + nudge) - misfit(start - nudge)) / 2
    assert np.sum(gradient * nudge) == pytest.approx(slope, rel=0.01)


def test_the_misfit_falls_and_the_model_nears_the_true_one(uninterrupted):
    pairs = re.findall(r"misfit (\S+) -> (\S+),", uninterrupted.witness.read_text())
    before, after = np.array(pairs, dtype=float).T
    assert len(pairs) == 4
    assert all(after < before)
    assert after[-1] < before[0] / 3

    true = runpy.run_path(EXAMPLE / "acoustics.py")["true_model"](40)
    error = np.linalg.norm(np.load(uninterrupted / "model.npy") - true)
    assert error < 0.8 * np.linalg.norm(2500 - true)
    assert (uninterrupted / "result.png").read_bytes().startswith(b"\x89PNG")


def test_interruptions_in_the_middle_of_an_update_change_no_bit(project, uninterrupted):
    install(project)
    project.edit("inversion.py", UPDATE, UPDATE + GATE)
    project.open_gate("iter_00")

    engine = project.start("run", "inversion.py", *SMALL)
    eventually((project.gates / "iter_01.reached").exists)
    engine.send_signal(signal.SIGINT)
    assert engine.wait() == 130

    project.open_gate("iter_01")
    engine = project.start("run", "inversion.py", *SMALL)
    eventually((project.gates / "iter_02.reached").exists)
    project.close()  # a power cut: the engine, the worker and the task are all killed
    eventually(lambda: not project.processes())

    project.open_gate("iter_02")
    project.open_gate("iter_03")
    project.sennit("run", "inversion.py", *SMALL)
    assert model(project) == model(uninterrupted)


def test_a_rewound_run_comes_to_the_same_model(project, uninterrupted):
    install(project)
    project.sennit("run", "inversion.py", *SMALL, "--until", "iter_01")
    halfway = model(project)
    project.sennit("run", "inversion.py")
    assert halfway != model(project) == model(uninterrupted)

    project.sennit("rewind", "iter_02")
    assert model(project) == halfway
    project.sennit("run", "inversion.py")
    assert model(project) == model(uninterrupted)


def test_a_fork_with_a_new_parameter_equals_a_run_that_changed_it_there(project, uninterrupted):
    install(project)
    project.write("switching.py", SWITCHING)
    project.sennit("run", "switching.py")
    original = model(uninterrupted)

    uninterrupted.sennit("fork", project / "fork", "--at", "iter_02", "--set", "smoothing=1")
    project.sennit("run", "inversion.py", "--dir", "fork")
    assert model(project, "fork") == model(project) != original
    assert model(uninterrupted) == original
