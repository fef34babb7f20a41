"""`sennit report`: a run's views as one file, which loads nothing else."""

import base64
import hashlib

from sennit.client.board import VIEWS
from sennit.client.run import Run
from sennit.client.views import View
from sennit.web.rendering import asset, render

MOST_ROWS = 5000
MOST_DETAILED = 100  # tasks, the failed ones first
LOG_TAIL = 4000


def report(run: Run) -> str:
    def view(name: str, **asked: object) -> View:
        found = run.view(name, waits=True, **asked)
        assert found
        return found

    views = {name: view(name) for name in VIEWS if name != "task"}
    every = view("tree", is_flat=True, size=MOST_ROWS)
    failed = view("tree", state="failed", size=MOST_DETAILED).rows
    paths = list(dict.fromkeys(it.path for it in (*failed, *every.rows)))[:MOST_DETAILED]
    tasks = [view("task", path=it) for it in paths]
    for log in (it for task in tasks for it in task.logs):
        log["text"] = log.text[-LOG_TAIL:]
    anchors = {path: f"#task-{number}" for number, path in enumerate(paths)}

    def link(view: str, path: str = "", **_: object) -> str | None:
        return anchors.get(path) if view == "task" else None

    style, script = asset("sennit.css"), asset("report.js")
    hashes = [
        base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in (style, script)
    ]
    return render(
        "report.html",
        run=run.status(),
        views=views,
        every=every,
        tasks=tasks,
        link=link,
        style=style,
        script=script,
        hashes=hashes,
    )
