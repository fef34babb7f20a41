"""examples/scheduler_plugin, found through the entry point that its pyproject.toml declares."""

import runpy
import tomllib

import pytest
from support import REPOSITORY

from sennit.sites import schedulers

EXAMPLE = REPOSITORY / "examples" / "scheduler_plugin"


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """The metadata that an installer would write, which spares the test a build."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    metadata = tmp_path / "site" / "sennit_background-1.0.dist-info"
    metadata.mkdir(parents=True)
    [(group, entries)] = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.syspath_prepend(EXAMPLE)


TestBackground = runpy.run_path(str(EXAMPLE / "test_background.py"))["TestBackground"]


def test_an_installed_plugin_is_offered_beside_the_built_in_ones():
    assert schedulers.names() == [*schedulers.BUILT_IN, "background"]
