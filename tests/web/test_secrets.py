"""The values of variables are on no page."""

from browsing import api_of, serve
from support import eventually

from sennit.client.board import VIEWS

FLOW = """
    import os

    def refuse():
        raise ValueError("refused")

    async def main(node):
        env = {"TOKEN": os.environ["GIVEN"]}
        await node.add('test "$TOKEN" = "$GIVEN"', name="command", env=env)
        node.add(refuse, name="call", env=env)
"""


def test_no_page_reply_or_report_holds_a_variables_value(project):
    project.env |= {"GIVEN": "hunter2-given", "INHERITED": "hunter2-inherited"}
    project.write("flow.py", FLOW)
    project.run(expect=1)
    project.sennit("report")
    seen, api = [project.read("report.html")], api_of(serve(project, "ui"))
    described = [it for it, ways in api("/openapi.json").json["paths"].items() if "get" in ways]
    pages = [f"/runs/{{id}}/{it}" for it in VIEWS]
    for path in [*described, *pages, "/", "/metrics"]:
        for task in ("command", "call") if "task" in path else ("",):
            asked = f"{path.replace('{id}', 'flow@local')}?file=flow.py&path={task}"
            reply = eventually(
                lambda asked=asked: (it := api(asked)).status not in (202, 503) and it
            )
            assert reply.status == 200, asked
            seen.append(reply.text)
    assert "TOKEN" in "".join(seen)
    assert "hunter2" not in "".join(seen)
