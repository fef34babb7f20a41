from agents import HELD
from browsing import api_of, serve
from playwright.sync_api import expect

expect.set_options(timeout=60_000)
EVIL = "<img src=x onerror=alert(1)>"
MAIN = f"async def main(node): await node.launch('flow.py', atom={EVIL!r}, params={{'word': 'w'}})"


def test_any_agent_shows_members_faults_atoms_and_graphs(suite, project, open_page, look):
    commit = suite.commit(main=MAIN, flow=HELD)
    suite.start("a", "--priority", 1).start("b", peers="a").held_task("a")
    address = serve(project, "ui", "--dir", "b")
    page = open_page(address)
    page.get_by_role("banner").get_by_role("link", name="Agents").click()
    expect(page.locator("#members tbody tr", has_text=commit[:10])).to_have_count(2)
    suite.commit(main=f"raise ValueError({EVIL!r})")
    expect(page.locator(".notice", has_text=f"ValueError: {EVIL}")).to_have_count(2)
    look(page, "agents")

    page.get_by_role("link", name=EVIL).click()
    expect(page.locator("svg.graph a.running")).to_contain_text("held")
    expect(page.locator("#atom")).to_contain_text(f"Launched by main.py at {commit[:10]}")
    look(page, "atom")
    project.open_gate()
    expect(page.locator("svg.graph a.done")).to_have_count(3)
    assert api_of(address)("/api/agents").json["atoms"][0]["result"] == "w"

    page = open_page(serve(project, "ui", "--dir", "a"))
    page.get_by_role("banner").get_by_role("link", name="Agents").click()
    page.get_by_role("link", name=EVIL).click()
    page.get_by_role("link", name="Its run here").click()
    expect(page.locator("#status")).to_contain_text("3 done")
