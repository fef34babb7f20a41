import pytest

import sennit


@pytest.fixture
def run(project, monkeypatch):
    """`sennit.run` in this process, so that a flow can assert what it sees."""
    for name in ("WITNESS", "GATES", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, project.env[name])
    return lambda main, **options: sennit.run(main, **{"dir": project.dir, "jobs": 2, **options})
