"""`sennit ui`: the pages and the API for a directory's runs, behind a secret token."""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote, urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from sennit.agent.home import Home
from sennit.client.board import VIEWS
from sennit.client.finding import runs
from sennit.client.run import Run
from sennit.client.views import View
from sennit.model.errors import Disconnected, UsageError
from sennit.model.layout import STATE_FOLDER
from sennit.system import files
from sennit.web import describing, serving, steering
from sennit.web.serving import Form, as_json, page, whole
lazy from sennit.agent.overview import Overview


class Dashboard(serving.Site):
    """The token is in every address, and in no cookie: a browser would also send that to other
    users' servers on the same machine."""

    def __init__(self, root: str) -> None:
        self.root, self.token = root, secrets.token_urlsafe(24)
        self._runs: dict[str, Run] = {}
        self._notices: dict[str, str] = {}

    def build(self) -> Starlette:
        return self.application(
            {
                "GET /": self._runs_page,
                "GET /static/{name}": lambda _, __, name: serving.static(name),
                "GET /start": self._start_page,
                "POST /start": self._start,
                "GET /runs/{id}/{view}": self._run_page,
                "POST /runs/{id}/{action}": self._act,
                "GET /agents": self._agents_page,
                "GET /api/agents": lambda _, form: as_json(self._agents(form)),
                "GET /api/runs": lambda *_: as_json(self._statuses()),
                "POST /api/runs": self._api_start,
                "GET /api/parameters": lambda _, form: as_json(steering.fields(self.root, form)),
                "GET /api/runs/{id}": lambda _, __, id: as_json(self._status(id)),
                "GET /api/runs/{id}/{view}": self._api_view,
                "POST /api/runs/{id}/{action}": self._api_act,
                "GET /openapi.json": lambda *_: as_json(describing.openapi(Home(self.root).exists)),
                "GET /metrics": lambda *_: PlainTextResponse(describing.metrics(self._statuses())),
            }
        )

    def admit(self, request: Request) -> None:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(
            request.query_params.get("token", bearer).encode(), self.token.encode()
        ):
            raise HTTPException(
                401, "Open the whole address that `sennit ui` printed, with its token."
            )

    def trouble(self, request: Request, status: int, message: str) -> Response:
        if status == 401:
            return PlainTextResponse(message, status, {"WWW-Authenticate": "Bearer"})
        if request.url.path.startswith("/api/"):
            return as_json({"error": message}, status)
        return self._page("trouble.html", status, message=message)

    def url(self, *parts: str, **asked: Any) -> str:
        given = {name: it for name, it in asked.items() if it} | {"token": self.token}
        return f"/{'/'.join(quote(it, safe='@:') for it in parts)}?{urlencode(given)}"

    def _page(self, template: str, status: int = 200, **values: Any) -> Response:
        return page(
            template,
            status,
            url=self.url,
            root=self.root,
            has_agent=Home(self.root).exists,
            **values,
        )

    def _find_runs(self) -> list[str]:
        """Those of the directory, of the folders in it, where forks go, and of an agent's atoms."""
        home = Home(self.root)
        atoms = [f"atoms/{it}" for it in files.listing(home.atoms)] if home.exists else []
        inside = [
            it
            for it in [*sorted(files.listing(self.root)), *sorted(atoms, reverse=True)]
            if os.path.isdir(f"{self.root}/{it}/{STATE_FOLDER}")
        ]
        found = {
            f"{folder.replace('/', ':')}:" * bool(folder) + run.full_name: run
            for folder in ("", *inside)
            for run in runs(os.path.join(self.root, folder))
        }
        self._runs = {id: self._runs.get(id, run) for id, run in found.items()}  # each has a cache
        return list(found)

    def _run(self, id: str) -> Run:
        if id not in self._runs and id not in self._find_runs():
            raise HTTPException(404, f"There is no run {id!r}.")
        return self._runs[id]

    def _status(self, id: str) -> View:
        return View(self._run(id).status(), id=id)

    def _statuses(self) -> list[View]:
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(self._status, self._find_runs()))

    def warm_up(self) -> None:
        """The latest run here is likely to be asked for, and may take long to read."""
        for id in self._find_runs()[:1]:
            if not self._runs[id].host:
                self._runs[id].view("resources")

    def _view(self, id: str, name: str, form: Form) -> View | None:
        if name not in VIEWS:
            raise HTTPException(404, "There is no such page.")
        texts = {"tree": ("path", "search", "state"), "graph": ("path",), "task": ("path",)}
        asked: dict[str, Any] = {it: form.get(it, "") for it in texts.get(name, ())}
        asked |= {
            it: whole(form, it) or 0
            for it in {"tree": ["offset"], "task": ["attempt"]}.get(name, ())
        }
        return self._run(id).view(name, **asked)

    def _agents(self, form: Form) -> View:
        overview = Overview(Home.find(self.root))
        return overview.atom(form["atom"]) if "atom" in form else overview.whole()

    # Pages

    def _agents_page(self, _: Request, form: Form) -> Response:
        data = self._agents(form)
        if "atom" not in form:
            return self._page("agents.html", data=data)
        here = (id for id in self._find_runs() if self._runs[id].dir == data.dir)
        return self._page("atom.html", atom=data, run=next(here, None), path=form.get("path", ""))

    def _runs_page(self, *_: object) -> Response:
        return self._page("runs.html", runs=self._statuses())

    def _run_page(self, _: Request, form: Form, id: str, view: str) -> Response:
        status = self._status(id)
        try:
            data = self._view(id, view, form) if status.connected else None
        except Disconnected:
            data = None
        notice = self._notices.get(form.get("said", ""))
        return self._page("run.html", run=status, view=view, data=data, asked=form, notice=notice)

    def _done(self, said: str, *parts: str) -> Response:
        """What was said is kept here, so that no link can put words on a page."""
        self._notices = dict(list(self._notices.items())[-100:]) | {
            (key := secrets.token_hex(4)): said
        }
        return RedirectResponse(self.url(*parts, said=key), 303)

    def _confirm(self, asking: View, form: Form, action: str, target: str, back: str) -> Response:
        return self._page(
            "confirm.html", asking=asking, form=form, action=action, target=target, back=back
        )

    def _act(self, _: Request, form: Form, id: str, action: str) -> Response:
        try:
            said = self._perform(id, action, form)
        except steering.Unconfirmed as asking:
            target, back = self.url("runs", id, action), self.url("runs", id, "tree")
            return self._confirm(asking.view, form, action, target, back)
        return self._done(said, "runs", id, "tree")

    def _perform(self, id: str, action: str, form: Form) -> str:
        if action not in steering.ACTIONS:
            raise HTTPException(404, f"There is no action {action!r}.")
        return steering.act(self._run(id), action, form)

    def _start_page(
        self, _: Request, form: Form, problem: str = "", fields: list[View] | None = None
    ) -> Response:
        if form.get("file") and fields is None:
            try:
                fields = [View(it, error=None) for it in steering.fields(self.root, form)]
            except UsageError as error:
                problem = str(error)
        status = 400 if problem or any(it.error for it in fields or ()) else 200
        offered = steering.workflows(self.root)
        return self._page(
            "start.html", status, files=offered, form=form, fields=fields, problem=problem
        )

    def _start(self, request: Request, form: Form) -> Response:
        fields = steering.fields(self.root, form)
        try:
            if any(it.error for it in fields):
                return self._start_page(request, form, fields=fields)
            said = steering.start(self.root, form).partition(" Follow it")[0]
        except UsageError as error:
            return self._start_page(request, form, str(error), fields)
        except steering.Unconfirmed as asking:
            return self._confirm(asking.view, form, "start", self.url("start"), self.url())
        return self._done(said, "runs", self._find_runs()[0], "tree")

    # The API

    def _api_view(self, _: Request, form: Form, id: str, view: str) -> Response:
        data = self._view(id, view, form)
        return (
            as_json(data) if data else as_json({"error": "The run is being read. Ask again."}, 503)
        )

    def _api_act(self, _: Request, form: Form, id: str, action: str) -> Response:
        try:
            return as_json({"message": self._perform(id, action, form)})
        except steering.Unconfirmed as asking:
            return as_json(asking.view, 409)

    def _api_start(self, _: Request, form: Form) -> Response:
        try:
            said = steering.start(self.root, form)
        except steering.Unconfirmed as asking:
            return as_json(asking.view, 409)
        return as_json({"message": said, "id": self._find_runs()[0]})
