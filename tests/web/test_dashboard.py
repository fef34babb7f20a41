import re

import cards
import jsonschema
import pytest
from browsing import api_of, ask, serve
from playwright.sync_api import expect
from support import eventually

import sennit

expect.set_options(timeout=60_000)
EVIL = "<img src=x onerror=alert(1)>"
FLOW = f"""
    from typing import Annotated, Literal

    GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"

    async def step(node, *, rate):
        await node.add(f"echo {{rate}} >> $WITNESS", name="solve", memory="64M", time="1m")

    async def main(
        node, *, rounds: Annotated[int, "How many"], mode: Literal["a", "b"] = "a", rate=0.5
    ):
        await node.add(f"echo begun {{mode}}; {{GATE}}; echo ended", name="first")
        for i in range(rounds):
            await node.add(step, name=f"round_{{i}}")
        node.add("echo '{EVIL}' >&2; [ -e $GATES/mended ]", name="{EVIL}")
"""


def test_a_run_is_started_watched_steered_rewound_and_forked(project, open_page, look):
    project.write("flow.py", FLOW)
    page = open_page(serve(project, "ui"))

    def press(name, role="button"):
        page.get_by_role(role, name=name, exact=True).click()

    status, view = page.locator("#status"), page.locator("#view")
    press("Start one.", "link")
    press("flow.py", "link")
    page.fill("[name='set.rounds']", "many")
    press("Start")
    expect(page.locator("label", has_text="How many")).to_contain_text("must be of type int")
    look(page, "start")
    page.fill("[name='set.rounds']", "2")
    page.select_option("[name='set.mode']", "b")
    press("Start")
    press("first", "link")
    expect(view.locator("pre")).to_have_text("begun b\n")

    press("Pause")
    expect(status).to_contain_text("paused")
    page.click("text=Limits and site")
    page.fill("[name=max_running]", "1")
    press("Set limits")
    expect(page.get_by_role("status")).to_have_text("max_running is now 1.")
    page.click("text=Limits and site")
    page.fill("[name=site]", "local")
    press("Move waiting tasks there")
    expect(page.get_by_role("status")).to_contain_text("goes to local")
    press("Stop")
    expect(page.locator("table")).to_contain_text("first")
    assert project.json("status")["state"] == "paused"
    press("Yes, stop")
    press("Resume")
    press("first", "link")
    expect(view).to_contain_text("stdout of attempt 2")
    project.open_gate()
    expect(view.locator("pre")).to_have_text("begun b\nended\n")
    expect(status).to_contain_text("1 failed")
    look(page, "task")

    shown = {
        "Timeline": "Cores in use",
        "Graph": "round_1/",
        "Places": "local",
        "Resources": "of 64 MB",
        "Success": "pass 1",
        "Tasks": "round_0/",
    }
    for tab, words in shown.items():
        press(tab, "link")
        expect(view).to_contain_text(words)
        look(page, tab.lower())
    page.fill("[name=search]", "SOLVE")
    press("Filter")
    expect(view.locator("td.name")).to_have_text(["round_0/solve", "round_1/solve"])
    press("1 failed", "link")
    press(EVIL, "link")
    expect(view.locator("pre")).to_have_text(f"{EVIL}\n")
    press("Failures", "link")
    look(page, "failures")
    project.open_gate("mended")
    press("Retry these")
    expect(status.locator("h1")).to_contain_text("done")

    project.ran()
    page.click("summary:text('Rewind or fork')")
    page.fill("details [name=path]", "round_1")
    page.fill("[name=set]", "rate=0.25")
    press("Rewind…")
    expect(page.locator("td.name:first-child")).to_have_text(["round_1/solve", EVIL])
    look(page, "confirm")
    assert project.json("status")["state"] == "done"
    press("Yes, rewind")
    press("Resume")
    expect(status.locator("h1")).to_contain_text("done")
    assert project.ran() == ["0.25"]

    page.click("summary:text('Rewind or fork')")
    page.fill("details [name=path]", "round_0")
    page.fill("[name=folder]", "branch")
    press("Fork")
    press("Runs", "link")
    expect(page.locator("td.name")).to_have_text(["flow", "branch:flow"])
    look(page, "runs")

    press("Start a run", "link")
    press("flow.py", "link")
    page.select_option("[name='set.mode']", "a")
    press("Start")
    expect(page.locator("table")).to_contain_text("4 tasks")
    press("No, go back", "link")
    assert project.ran() == []


def test_a_report_has_the_views_and_needs_nothing_else(project, open_page, look):
    project.write("flow.py", FLOW)
    project.open_gate()
    project.run("--set", "rounds=2", expect=1)
    project.sennit("report", "-o", "r.html")
    assert not re.search(r"""(src|href)=["'](?!#|data:)""", project.read("r.html"))
    page = open_page((project / "r.html").as_uri())
    for words in ("Cores in use", "Dependencies", "Hosts", "of 64 MB", "by pass", EVIL):
        expect(page.locator("main")).to_contain_text(words)
    look(page, "report")
    page.fill("[name=search]", "round")
    expect(page.locator("#every tbody tr:visible")).to_have_count(2)
    page.fill("[name=search]", "")
    page.click("#every >> text=first")
    expect(page.get_by_text("begun a\nended")).to_be_visible()


def test_the_api_needs_the_token_and_is_as_described(project):
    project.write("flow.py", FLOW)
    project.open_gate()
    api = api_of(address := serve(project, "ui"))
    for path in (
        "/",
        "/?token=wrong",
        "/?token=%C3%A9",
        "/static/sennit.css",
        "/api/runs",
        "/metrics",
        "/openapi.json",
        "/none",
    ):
        assert ask(address, path).status == ask(address, path, {}).status == 401
    assert "needs the parameter" in api("/api/runs", {"file": "flow.py"}).json["error"]
    assert (
        api("/api/runs", {"file": "flow.py", "name": 'a"b', "set": {"rounds": 2}}).json["id"]
        == 'a"b@local'
    )
    run = "/api/runs/a%22b@local"
    eventually(lambda: api(run).json["state"] == "failed")

    for path, methods in api("/openapi.json").json["paths"].items():
        if "get" in methods:
            asked = f"{path.replace('/api/runs/{id}', run)}?file=flow.py" + "&path=first" * (
                "task" in path
            )
            reply = eventually(lambda asked=asked: (it := api(asked)).status != 503 and it)
            assert reply.status == 200, reply.text
            jsonschema.validate(
                reply.json,
                methods["get"]["responses"]["200"]["content"]["application/json"]["schema"],
            )
    assert api(f"{run}/graph").json["edges"] == [
        ["first", "round_0"],
        ["round_0", "round_1"],
        ["round_1", EVIL],
    ]
    assert r'sennit_tasks{run="a\"b@local",state="done"} 3' in api("/metrics").text

    refused = api(f"{run}/rewind", {"path": "round_1"})
    assert (refused.status, refused.json["count"]) == (409, 2)
    assert api(f"{run}/rewind", {"path": "--help", "confirm": True}).status == 400
    assert api(f"{run}/fork", {"path": "first", "folder": "../x"}).status == 400
    assert api(f"{run}/rewind", {"path": "round_1", "confirm": True}).status == 200
    assert api("/api/runs/none@local").status == api(f"{run}/none").status == 404


def test_an_emptied_field_is_not_taken_for_its_old_value(project, open_page):
    project.write(
        "flow.py",
        """
        from pathlib import Path

        async def main(node, *, text="hi", cut: int | None = 5, sizes=[1], file=Path("a"), n=1):
            node.add(["echo", repr((text, cut, sizes))], name="say")
        """,
    )
    page = open_page(serve(project, "ui").replace("/?", "/start?file=flow.py&"))
    for name in ("text", "cut", "sizes", "file", "n"):
        page.fill(f"[name='set.{name}']", "")
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator("small.error")).to_have_text(
        [f"The parameter {it} needs a value." for it in ("file", "n")]
    )
    for name in ("file", "n"):
        page.fill(f"[name='set.{name}']", "2")
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator("#status h1")).to_contain_text("done")
    assert project.sennit("logs", "say").stdout == "('', None, [])\n"


@pytest.mark.parametrize("action", ["retry", "resume"])
def test_going_on_after_an_edit_asks_before_a_result_is_discarded(project, action):
    flow = "async def main(node): node.add('echo {}', name='good'); node.add('false')"
    project.write("sennit.toml", "ask_above = 0")  # so that the engine's own guard asks too
    project.write("flow.py", flow.format("old"))
    project.run(expect=1)
    project.write("flow.py", flow.format("newer"))
    api = api_of(serve(project, "ui"))
    asked = api(f"/api/runs/flow@local/{action}", {})
    assert (asked.status, [it["path"] for it in asked.json["tasks"]]) == (409, ["good"])
    assert project.sennit("logs", "good").stdout == "old\n"
    assert api(f"/api/runs/flow@local/{action}", {"confirm": True}).status == 200
    project.sennit("wait", expect=1)
    assert project.sennit("logs", "good").stdout == "newer\n"


def test_a_report_names_the_card_that_a_task_had(project):
    cards.install(project, {"used": 9000, "pid": 1}, {})
    project.write("flow.py", "async def main(node): node.add('true', gpus=1)")
    project.run()
    project.sennit("report", "-o", "pages/r.html")
    assert re.findall(r">(?:GPU-)?(\d) on ", project.read("pages/r.html")) == ["1"]


def test_the_timeline_counts_the_cores_that_were_booked(project):
    project.write(
        "flow.py", "async def main(node): [node.add('sleep 0.1', cpus=it) for it in (1, 3)]"
    )
    project.run("-j", "4")
    timeline = sennit.attach(project.dir).view("timeline", waits=True)
    booked = sum(
        cpus * it["seconds"] for cpus, it in zip((1, 3), project.json("tasks"), strict=True)
    )
    assert sum(timeline.cores) / len(timeline.cores) * timeline.seconds == pytest.approx(
        booked, rel=0.01
    )
