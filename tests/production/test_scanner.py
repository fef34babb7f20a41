import csv
import http.server
import json
import os
import shlex
import threading

import pytest
from support import eventually

from sennit.model.frames import Ref, Rule
from sennit.worker import scanner

RULES = """
    [[scan]]
    pattern = "segmentation violation"
    verdict = "retry"
    retries = 2

    [[scan]]
    name = "bad geometry"
    pattern = '^FATAL (?P<detector>\\w+)$'

    [[scan]]
    pattern = 'reached (?P<stage>\\w+)'
    verdict = "stage"

    [[scan]]
    pattern = '(?P<events>\\S+) events'
    verdict = "note"
"""


def tasks(project, **commands):
    listed = [
        {"name": k, **({"command": v} if isinstance(v, str) else v)} for k, v in commands.items()
    ]
    project.write("flow.json", json.dumps({"tasks": listed}))


def test_a_crash_in_the_log_is_no_success_and_retries_are_bounded(project):
    project.write("sennit.toml", RULES)
    tasks(
        project,
        flaky="echo reached start; [ $SENNIT_ATTEMPT = 2 ] || echo segmentation violation >&2",
        hopeless="echo reached start; echo segmentation violation",
        fatal={
            "command": r"printf 'FATAL tpc\r\nsegmentation violation'",
            "stdout": "f.log",
            "retries": 5,
        },
        follower={"command": "true", "after": "hopeless"},
        good="echo reached start; echo 5 events; echo reached end; echo 10 events",
        exempt={"command": "echo FATAL x", "scan": False},
        own={
            "command": "echo oops > o.txt",
            "outputs": "o.txt",
            "scan": {"pattern": "oops", "files": "*.txt"},
        },
    )
    assert (
        "its log says: segmentation violation"
        in project.sennit("run", "flow.json", expect=1).stderr
    )
    assert {
        it["path"]: (it["state"], it["attempts"], it["cause"]) for it in project.json("tasks")
    } == {
        "flaky": ("done", 2, None),
        "hopeless": ("failed", 3, "scan"),
        "fatal": ("failed", 1, "scan"),
        "follower": ("blocked", 0, None),
        "good": ("done", 1, None),
        "exempt": ("done", 1, None),
        "own": ("failed", 1, "scan"),
    }
    good = project.json("show", "good")
    assert (good["stages"], good["fields"]) == (["start", "end"], {"events": "10"})
    assert "detector=tpc" in project.sennit("show", "fatal").stdout
    figures = project.json("figures")
    assert [(it["stage"], it["reached"]) for it in figures["stages"]] == [("start", 3), ("end", 1)]
    assert [(it["attempts"], it["succeeded"]) for it in figures["passes"]] == [
        (6, 2),
        (2, 1),
        (1, 0),
    ]
    assert figures["sites"] == [{"site": "local", "attempts": 9, "succeeded": 3, "share": 1 / 3}]
    assert "50.0%" in project.sennit("figures").stdout


def test_what_python_tasks_print_is_scanned_as_their_own(project):
    project.write(
        "flow.py",
        """
        def work(i):
            if i % 50 == 49:
                print("x" * 300_000 * (i == 49), "\\nnan in the field")

        async def main(node):
            for i in range(300):
                node.add(work, i, name=str(i), scan=r"\\bnan\\b")
        """,
    )
    project.run(expect=1)
    assert list(project.states("--state", "failed")) == [str(it) for it in range(49, 300, 50)]


def test_new_rules_apply_to_a_finished_run_and_each_group_has_its_command(project):
    unless = "[ -e $GATES/go ] ||"
    tasks(
        project,
        a=f"echo a >> $WITNESS; {unless} echo segmentation violation",
        b={"command": f"echo b >> $WITNESS; {unless} echo FATAL tpc >&2", "stderr": "b.err"},
        c=f"echo c >> $WITNESS; {unless} {{ echo cannot open /data/run7/a.root >&2; exit 3; }}",
        d=f"echo d >> $WITNESS; {unless} {{ echo cannot open /data/run8/b.root >&2; exit 3; }}",
        e={"command": "echo e >> $WITNESS", "after": "a"},
    )
    project.sennit("run", "flow.json", "--dir", "my run", expect=1)
    project.ran()
    project.write("sennit.toml", RULES)
    found = json.loads(project.sennit("scan", "-C", "my run", "--json", expect=1).stdout)
    assert found["failed"] == ["a", "b"]
    groups = {it["signature"]: it for it in found["failures"]}
    assert {name: it["tasks"] for name, it in groups.items()} == {
        "exited with status 3: cannot open *": ["c", "d"],
        "segmentation violation": ["a"],
        "bad geometry": ["b"],
    }
    project.edit("sennit.toml", "FATAL", "MISTAKEN")
    assert "Now done: b." in project.sennit("scan", "-C", "my run", expect=1).stdout

    project.open_gate()
    command = groups["segmentation violation"]["retry"]
    assert command in project.sennit("failures", "-C", "my run").stdout
    project.sennit(*shlex.split(command)[1:], expect=1)
    assert project.ran() == ["a", "e"]
    project.sennit("retry", "-C", "my run", "d", expect=1)
    assert project.ran() == ["d"]
    assert (
        "No failed task fits"
        in project.sennit("retry", "-C", "my run", "--host", "x", expect=2).stderr
    )


def test_a_match_is_found_wherever_a_long_log_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "PIECE", 32)
    for padding in range(32):
        (tmp_path / "log").write_bytes(
            data := b"\xff\n" + b"." * padding + "\nça a planté\nend".encode()
        )
        found = scanner.scan({Ref(str(tmp_path / "log"), 0, len(data)): [Rule(r"^\w+ a plant\w$")]})
        assert found.line == "ça a planté"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            '[[scan]]\npattern = "a"\n[[scan]]\npattern = "("',
            ":3: scan must be a rule whose pattern is a reg",
        ),
        ('[[scan]]\npattern = "a"\nverdict = "again"', "one of retry, fail, stage, note"),
        ('[[scan]]\npatern = "a"', "Did you mean 'pattern'"),
        ('[[scan]]\npattern = "a*"', "needs some text"),
        (
            '[notify]\nwebhook = "file:///secret"',
            "webhook must be an address that begins with https:// or http://.",
        ),
    ],
)
def test_bad_settings_are_refused(project, settings, words):
    project.write("sennit.toml", settings)
    tasks(project, a="true")
    assert words in project.sennit("run", "flow.json", expect=2).stderr


def test_verify_reads_every_output_and_catalog_lists_them(project):
    project.write("sennit.toml", RULES)
    tasks(
        project,
        a={"command": "echo '=1+1 events'; printf abc > =a", "outputs": "=a"},
        b={"command": "mkdir -p d; echo 1 > d/x; echo 2 > d/y; echo -5 events", "outputs": "d"},
    )
    project.sennit("run", "flow.json")
    rows = list(csv.DictReader(project.sennit("catalog").stdout.splitlines()))
    assert [(it["path"], it["size"], it["task"], it["events"]) for it in rows] == [
        ("./=a", "3", "a", "'=1+1"),
        ("d/x", "2", "b", "-5"),
        ("d/y", "2", "b", "-5"),
    ]
    project.sennit("catalog", "-o", "all.json")
    assert json.loads(project.read("all.json"))[0]["sha256"].startswith("ba7816bf8f01cfea")
    assert "3 of 3 outputs are sound" in project.sennit("verify").stdout

    before = (project / "d/x").stat()
    project.write("d/x", "9\n")
    os.utime(project / "d/x", ns=(before.st_atime_ns, before.st_mtime_ns))
    (project / "d/y").unlink()
    said = project.sennit("verify", expect=1).stdout
    assert "d/x: differs (made by b)\nd/y: missing (made by b)\n1 of 3" in said


@pytest.fixture
def webhook():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(server.heard) > 1 else 200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_an_ending_is_notified_and_a_failure_to_do_so_changes_nothing(project, webhook):
    project.env["no_proxy"] = "127.0.0.1"
    address = f"http://127.0.0.1:{webhook.server_port}/s3cret"
    project.write(
        "sennit.toml",
        f"[notify]\ncommand = 'echo $SENNIT_EVENT >> $WITNESS'\nwebhook = '{address}'",
    )
    tasks(project, **{"$(touch planted)": "[ -e $GATES/go ]"})
    project.sennit("run", "flow.json", expect=1)
    project.open_gate()
    errors = project.sennit("run", "flow.json").stderr
    assert "webhook failed" in errors
    assert "s3cret" not in errors
    assert project.witnessed() == [it["event"] for it in webhook.heard] == ["failed", "done"]
    assert "$(touch planted) failed" in webhook.heard[0]["text"]
    assert not (project / "planted").exists()


ALL_FAIL = """
    async def main(node):
        for i in range(400):
            node.add("[ -e $GATES/go ] || { sleep 0.01; false; }", name=str(i))
"""


def test_feeding_stops_when_everything_fails_and_each_run_gets_further(project):
    project.write("flow.py", ALL_FAIL)
    assert "Feeding is paused: 4" in project.run("-j", "2", expect=1).stderr
    status = project.json("status")
    assert 40 <= status["counts"]["failed"] < 150
    assert "none has succeeded anywhere" in status["message"]
    project.run("-j", "2", expect=1)
    assert status["counts"]["failed"] + 40 <= project.json("status")["counts"]["failed"] < 300


def test_a_detached_run_stays_paused_and_says_so(project):
    project.write("sennit.toml", "[notify]\ncommand = 'echo $SENNIT_EVENT >> $WITNESS'")
    project.write("flow.py", ALL_FAIL)
    project.run("-j", "2", "--detach")
    eventually(project.witnessed)
    status = project.json("status")
    assert status["state"] == "paused"
    assert "Feeding is paused" in status["message"]
    project.open_gate()
    project.sennit("retry")
    assert "400 done" in project.sennit("wait").stdout
    assert project.witnessed() == ["paused", "done"]


def test_a_paused_plan_is_sent_after_its_file_is_gone(project):
    tasks(project, a="echo a >> $WITNESS", b="echo b >> $WITNESS")
    project.sennit("run", "flow.json", "--paused", "--detach")
    project.sennit("stop")
    (project / "flow.json").unlink()
    assert "the copy that the run has kept" in project.sennit("resume", "b").stderr
    assert project.ran() == ["b"]
    project.sennit("resume")
    assert project.ran() == ["a"]
