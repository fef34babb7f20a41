"""The code that is sent to a host, or frozen for a production."""

from pathlib import Path

import sennit
from sennit.client.remote.belongings import code_of


def test_sennit_is_not_taken_for_the_users_code_when_it_is_on_the_pythonpath(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(sennit.__file__).parent.parent))
    helper, flow = project.write("helper.py", ""), project.write("flow.py", "import helper, sennit")
    assert code_of(str(flow), str(project.dir))[0] == [str(flow), str(helper)]
