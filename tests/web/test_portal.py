import csv
import json
import re
import shutil
from urllib.parse import urlencode

import pytest
from browsing import ask, serve
from playwright.sync_api import expect
from support import REPOSITORY, eventually

from sennit.engine.ownership import own
from sennit.model.errors import UsageError
from sennit.requests import database, productions
from sennit.requests.accounts import Forbidden, User
from sennit.requests.portal import Outdated, Portal, Unknown

expect.set_options(timeout=60_000)
PASSWORD, EVIL = "a long password", "<script>alert(1)</script>"
USERS = {
    "viewer": User("viewer", "member", ("spin",)),
    "spin": User("spin", "convener", ("spin",)),
    "jets": User("jets", "convener", ("jets",)),
    "chief": User("chief", "coordinator", ()),
}
SMALL = {"jobs": "2", "events": "2000", "faults": "0"}


@pytest.fixture
def portal(project):
    shutil.copytree(REPOSITORY / "examples/production", project.dir, dirs_exist_ok=True)
    with (project / "portal.toml").open("a") as file:
        for group in ("spin", "jets"):
            file.write(
                f"[groups.{group}]\ncommand = 'echo $SENNIT_GROUP:$SENNIT_EVENT >> $WITNESS'\n"
            )
    portal = Portal(project.dir)
    for user in USERS.values():
        portal.accounts.put(user, None)
    return portal


def test_a_request_goes_through_every_role(project, portal, open_page, look):
    address = serve(project, "requests", "serve")

    def log_in(name):
        portal.accounts.put(USERS[name], PASSWORD)
        page = open_page(address)
        page.fill("[name=name]", name)
        page.fill("[name=password]", PASSWORD)
        press(page, "Log in")
        return page

    def press(page, name, role="button"):
        page.get_by_role(role, name=name, exact=True).click()

    def request(page, title, **values):
        press(page, "New request", "link")
        press(page, "zmumu", "link")
        page.fill("[name=title]", title)
        for name, value in (SMALL | values).items():
            page.fill(f"[name='set.{name}']", value)
        press(page, "Save as a draft")

    spin = log_in("spin")
    request(spin, f"Z for spin {EVIL}", jobs="two", faults="none at all")
    expect(spin.locator("small.error")).to_have_count(2)
    look(spin, "requesting")
    spin.fill("[name='set.jobs']", "2")
    spin.fill("[name='set.faults']", "0.1")
    spin.get_by_role("button", name="Save as a draft").dblclick(delay=30)
    press(spin, "Amend", "link")
    spin.fill("[name='set.faults']", "0")
    press(spin, "Save")
    expect(spin.locator("#events")).to_contain_text("faults: 0.1 → 0.0")
    spin.fill("[name=text]", f"We need it by March. {EVIL}")
    press(spin, "Comment")
    press(spin, "Approve")
    expect(spin.locator("h1")).to_contain_text("approved")
    expect(spin.get_by_role("link", name="Amend")).to_have_count(0)

    jets = log_in("jets")
    request(jets, "Z for jets", jobs="3")
    expect(jets.locator("#facts")).to_contain_text("It asks for the same.")
    look(jets, "similar")
    press(jets, "Merge into that")
    expect(jets.get_by_role("alert")).to_contain_text("has only jobs = 2")

    chief = log_in("chief")
    press(chief, "Z for jets", "link")
    press(chief, "Merge into that")
    press(chief, "request 1", "link")
    press(chief, "Prepare", "link")
    assert json.loads(chief.input_value("[name=content]")) == {
        "jobs": 3,
        "events": 2000,
        "faults": 0,
    }
    chief.fill("[name=content]", '{"events": "few"}')
    press(chief, "Save")
    expect(chief.get_by_role("alert")).to_contain_text("events must be")
    look(chief, "preparing")
    chief.set_input_files("[name=upload]", project.write("mine.toml", "jobs = 3\nevents = 3000"))
    press(chief, "Save")
    press(chief, "Launch")
    expect(spin.locator("#head")).to_contain_text("6 files")
    look(spin, "request")
    eventually(lambda: sorted(project.witnessed()) == ["jets:done", "spin:done"])

    assert len(portal.requests()) == 2  # despite the double click
    viewer = log_in("viewer")
    expect(viewer.locator("#news")).to_contain_text(f"{EVIL} is done")
    look(viewer, "requests")
    viewer.click("#news a")
    expect(viewer.locator("main button")).to_have_count(0)
    with viewer.expect_download() as download:
        press(viewer, "Download the catalogue", "link")
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [it["events"] for it in rows[:3]] == ["3000"] * 3
    press(viewer, "Log out")
    viewer.goto(f"{address}requests/1")
    expect(viewer.locator("h2")).to_have_text("Log in")


class Visitor:
    def __init__(self, address, **headers):
        self.address, self.headers = address, headers

    def __call__(self, path, **form):
        body = urlencode({"csrf": self.csrf} | form) if form else None
        reply = ask(self.address, path, body, **self.headers)
        if cookie := reply.headers.get("set-cookie"):
            assert "HttpOnly" in cookie
            self.headers["Cookie"] = cookie.partition(";")[0]
        if found := re.search(r'name="csrf" value="(\w+)"', reply.text):
            self.csrf = found[1]
        return reply


def test_the_server_enforces_roles_seals_limits_and_slows_guessing(project, portal):
    project.sennit("requests", "users", "add", "viewer", input=PASSWORD, stdin=None)
    assert PASSWORD.encode() not in (project / "portal.sqlite").read_bytes()
    assert b"$argon2id$" in (project / "portal.sqlite").read_bytes()
    assert (project / "portal.sqlite").stat().st_mode & 0o077 == 0
    portal.create(USERS["spin"], "zmumu", "spin", "Z", SMALL)
    address = serve(project, "requests", "serve")
    viewer, other = Visitor(address), Visitor(address)
    assert viewer("/requests/1").status == viewer("/requests/1/catalog.csv").status == 303
    for visitor in (viewer, other):
        visitor("/login")
    assert viewer("/login", name="viewer", password=PASSWORD, csrf=other.csrf).status == 403
    assert viewer("/login", name="viewer", password=PASSWORD).status == 303
    assert viewer("/requests/1").status == 200
    for action in ("approve", "reject", "amend", "comment", "merge", "prepare", "launch"):
        assert viewer(f"/requests/1/{action}", text="x", into=1).status == 403
    assert viewer("/new", workflow="zmumu", group="spin", title="x").status == 403
    assert viewer("/logout", csrf="").status == 403
    assert viewer("/requests/99999999999999999999999").status == 404
    assert ask(address, "/login", "", Content_Length=str(3 << 20)).status == 413
    guesses = [other("/login", name="viewer", password=it).status for it in [*"abcde", PASSWORD]]
    assert guesses == [401] * 5 + [429]
    project.sennit("requests", "users", "remove", "viewer")
    assert viewer("/").status == 303
    assert len(portal.events(1)) == 1


def test_a_proxy_is_believed_only_with_its_secret(project, portal):
    assert (
        "anybody"
        in project.sennit("requests", "serve", "--proxy-header", "X-User", expect=2).stderr
    )
    project.write("secret", "s" * 20)
    address = serve(
        project, "requests", "serve", "--proxy-header", "X-User", "--proxy-secret", "secret"
    )
    assert ask(address, "/", X_User="chief").status == 403
    assert ask(address, "/", X_User="nobody", X_Sennit_Proxy_Secret="s" * 20).status == 403
    assert (
        "chief, coordinator"
        in ask(address, "/", X_User="chief", X_Sennit_Proxy_Secret="s" * 20).text
    )


def test_who_may_change_a_request_and_when(portal):
    spin, jets, chief = (USERS[it] for it in ("spin", "jets", "chief"))
    id = portal.create(spin, "zmumu", "spin", "Z", SMALL)
    for step in (
        lambda: portal.create(jets, "zmumu", "spin", "Z", {}),
        lambda: portal.approve(jets, id),
        lambda: portal.approve(chief, id),
        lambda: productions.launch(portal, chief, id),
    ):
        with pytest.raises(Forbidden):
            step()
    portal.amend(chief, id, "Z, renamed", SMALL)
    with pytest.raises(Outdated):
        portal.approve(spin, id, version=1)
    portal.approve(spin, id, version=2)
    with pytest.raises(Forbidden):
        portal.amend(spin, id, None, SMALL | {"jobs": "9"})
    with pytest.raises(UsageError, match="10,000 characters"):
        portal.comment(spin, id, "x" * 10_001)
    with pytest.raises(UsageError, match="may hold only"):
        portal.create(spin, "zmumu-sums", "spin", "Z", {"jobs": "1; rm -r ~"})
    assert [(it.user, it.kind) for it in portal.events(id)] == [
        ("spin", "requested"),
        ("chief", "amended"),
        ("spin", "approved"),
    ]


def test_on_the_command_line_a_launch_freezes_the_code_and_seeds_never_overlap(project, portal):
    def step(*words, by="spin", **options):
        return project.sennit("requests", *words, "--as", by, **options).stdout

    project.edit(
        "generate.py",
        "    seed, attempt",
        "    open(os.environ['GATES'] + '/go')\n    seed, attempt",
    )
    settings = [f"--set={name}={it}" for name, it in SMALL.items()]
    step("new", "zmumu", "--title", "first", *settings)
    assert "Request 1 of spin (draft) asks for the same" in step(
        "new", "zmumu", "--title", "second", *settings
    )
    step("comment", "1", "Hello")
    for id in (1, 2):
        portal.approve(USERS["spin"], id)
        step("launch", id, by="chief")
    eventually(lambda: all(it["run_state"] == "failed" for it in project.json("requests", "list")))
    assert project.witnessed() == ["spin:failed"] * 2
    step("amend", "1", "--set", "jobs=5", by="chief", expect=2)
    project.write("generate.py", "raise SystemExit('edited since')")
    project.open_gate()
    for id in (1, 2):
        step("launch", id, by="chief")
    eventually(lambda: all(it["state"] == "done" for it in project.json("requests", "list")))
    for id in (1, 2):
        seeds = {it["seed"] for it in project.json("requests", "catalog", id)}
        assert len(seeds) == 5
        assert all((id - 1) * 10**6 < it <= id * 10**6 for it in seeds)
    assert "Hello" in project.sennit("requests", "show", "1").stdout


@pytest.mark.skipif(not shutil.which("tcsh"), reason="job descriptions need tcsh")
def test_a_job_description_is_filled_in_refined_and_launched(project, portal):
    portal.approve(
        USERS["spin"], id := portal.create(USERS["spin"], "zmumu-sums", "spin", "Z", {"jobs": "2"})
    )
    filled = project.sennit("requests", "prepare", id, "--as", "chief").stdout
    assert 'nProcesses="2"' in filled
    project.write("refined.xml", filled.replace("20000 0.2", "500 0"))
    project.sennit("requests", "prepare", id, "refined.xml", "--as", "chief")
    project.sennit("requests", "launch", id, "--as", "chief")
    eventually(lambda: project.json("requests", "show", id)["state"] == "done")
    assert [it.fields["events"] for it in productions.catalog(portal, id)] == ["500"] * 2


def test_a_database_is_migrated_wholly_or_not_at_all_and_a_newer_one_is_refused(
    project, portal, monkeypatch
):
    """The later steps are stand-ins."""
    first, step = database.MIGRATIONS, "ALTER TABLE users ADD COLUMN mail"
    monkeypatch.setattr(database, "MIGRATIONS", [*first, [step, "nonsense"]])
    with pytest.raises(UsageError, match="Cannot open"):
        Portal(project.dir)
    monkeypatch.setattr(database, "MIGRATIONS", [*first, [step]])
    assert set(Portal(project.dir).accounts.all()) == set(USERS.values())
    monkeypatch.setattr(database, "MIGRATIONS", first)
    before = (project / "portal.sqlite").read_bytes()
    with pytest.raises(UsageError, match="newer Sennit"):
        Portal(project.dir)
    assert (project / "portal.sqlite").read_bytes() == before


def test_a_merge_counts_what_was_prepared_and_is_undone_by_a_rejection(portal):
    spin, jets, chief = (USERS[it] for it in ("spin", "jets", "chief"))
    portal.approve(spin, portal.create(spin, "zmumu", "spin", "Z", SMALL))
    productions.prepare(portal, chief, 1, "jobs = 1\nevents = 500\nfaults = 0")
    portal.create(jets, "zmumu", "jets", "Z", SMALL)
    with pytest.raises(Forbidden, match="has only jobs = 1"):
        portal.merge(jets, 2, 1)
    assert portal.merge(chief, 2, 1) == "into request 1\nevents: 2000 → 500"
    assert (portal.request(1).params["jobs"], portal.request(1).prepared) == ("2", None)
    portal.reject(chief, 1, "")
    assert (portal.request(2).state, portal.request(2).merged_into) == ("draft", None)
    assert [it.kind for it in portal.news(jets)] == ["reopened"]


def test_listed_files_are_frozen_and_a_rewound_production_resumes_or_is_closed(project, portal):
    spin, chief = USERS["spin"], USERS["chief"]
    project.write("portal.toml", "[workflows.w]\nfile = 'w.py'\nfiles = ['cards']")
    project.write("cards/a", "card")
    project.write(
        "w.py",
        """
        async def main(node, *, cut: int | None = 5):
            node.add(f"cat cards/a && echo {cut}", name="read")
        """,
    )
    portal.approve(spin, portal.create(spin, "w", "spin", "W", {"cut": "null"}))
    productions.launch(portal, chief, 1)
    eventually(lambda: productions.described(portal, chief, 1).state == "done")
    run = productions.run_of(portal, portal.request(1))
    assert run.logs("read") == "cardNone\n"
    run.wait()
    with own(run.layout, print):  # as `sennit clean` does
        productions.follow(portal)
    assert portal.request(1).state == "done"
    run.rewind("read")
    assert [it["state"] for it in project.json("requests", "list")] == ["running"]
    (project / "productions/1/run/cards/a").unlink()
    productions.launch(portal, chief, 1)
    eventually(lambda: productions.described(portal, chief, 1).run_state == "failed")
    portal.reject(chief, 1, "It cannot work")
    assert portal.request(1).state == "rejected"


@pytest.mark.parametrize("id", [-1, 0, 1 << 70])
def test_a_number_that_no_request_has_is_not_taken_for_another(portal, id):
    spin = USERS["spin"]
    portal.create(spin, next(iter(portal.offering.workflows)), "spin", "One", SMALL)
    with pytest.raises(Unknown):
        portal.merge(spin, 1, id)


def test_changing_an_account_keeps_what_is_not_given(project, portal):
    project.sennit("requests", "users", "add", "spin", "--no-password", "--group", "jets")
    assert portal.accounts.named("spin") == User("spin", "convener", ("jets",))


def test_a_misspelt_amount_is_refused(project, portal):
    project.write("portal.toml", project.read("portal.toml").replace('"jobs"', '"Jobs"'))
    with pytest.raises(UsageError, match="'Jobs' is no parameter"):
        portal.create(USERS["spin"], "zmumu", "spin", "Z", SMALL)


def test_a_run_that_has_used_its_seeds_says_so(project):
    project.write("jobs.txt", "".join(f"echo $SENNIT_SEED >> $WITNESS # {it}\n" for it in range(4)))
    assert "all 3 seeds" in project.sennit("run", "jobs.txt", "--seeds", "7-9", expect=1).stderr
    assert project.ran() == ["7", "8", "9"]
