import json
import runpy
import shutil

import numpy as np
import pytest
from support import REPOSITORY, eventually

EXAMPLE = REPOSITORY / "examples/forecast"
water = runpy.run_path(EXAMPLE / "shallow_water.py")


def test_the_model_keeps_mass_and_energy_and_moves_a_wave_at_its_known_speed():
    analysis = runpy.run_path(EXAMPLE / "upstream.py")["analysis"]
    terrain, height = (water["refine"](analysis("x", it), 48) for it in ("terrain", "height"))
    before = water["balanced"](height)
    after = water["advance"](before, terrain, 12 * 3600)
    assert abs(after[0] - before[0]).max() > 5
    assert after[0].mean() == pytest.approx(before[0].mean(), abs=1e-9)
    assert water["energy"](after, terrain) == pytest.approx(
        water["energy"](before, terrain), rel=1e-3
    )

    ripple = np.zeros((3, 64, 64))
    ripple[0] = np.cos(2 * np.pi * np.arange(64) / 64) / 100
    squared = water["GRAVITY"] * water["DEPTH"] * (2 * np.pi / water["WIDTH"]) ** 2
    period = 2 * np.pi / np.sqrt(water["CORIOLIS"] ** 2 + squared)
    half = water["advance"](ripple, np.zeros((64, 64)), period / 2)
    assert half[0, 0, 0] < -0.005
    assert water["advance"](half, np.zeros((64, 64)), period / 2)[0] == pytest.approx(
        ripple[0], abs=1e-5
    )


def test_hours_are_published_while_the_model_runs(project):
    shutil.copytree(EXAMPLE, project.dir, dirs_exist_ok=True)
    wait = "while hour == 3 and not os.path.exists('products/002.json'): pass\n        "
    project.edit("forecast.py", "state = water.advance", wait + "state = water.advance")
    project.sennit("run", "forecast.py", "-j", 2, "--set", "hours=4", "--set", "size=32")
    attempts = {it["path"]: it["attempts"] for it in project.json("tasks", "gather")}
    assert attempts == {"gather/terrain": 1, "gather/height": 2}
    assert 5 < json.loads(project.read("products/004.json"))["strongest_wind"] < 60


def test_under_an_agent(suite, project):
    shutil.copytree(EXAMPLE, project / "control", dirs_exist_ok=True)
    suite.commit()
    suite.start("a", every="10s")
    done = eventually(
        lambda: (
            len(it := [it for it in suite.view("a")["atoms"] if it["state"] == "done"]) >= 2 and it
        )
    )
    assert done[0]["result"] != done[1]["result"]
    assert done[0]["counts"]["done"] == 17
