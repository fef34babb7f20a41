"""`sennit requests serve`: the portal's pages."""

import functools
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from sennit.client.exporting import as_csv
from sennit.client.views import View
from sennit.model.errors import UsageError
from sennit.requests import productions
from sennit.requests.accounts import LOGIN_LASTS, Forbidden, User
from sennit.requests.portal import STATES, Invalid, Portal
from sennit.web import serving
from sennit.web.serving import Form, Handler, whole
from sennit.web.steering import values_in

COOKIE = "sennit_portal"
SECRET_HEADER = "X-Sennit-Proxy-Secret"
MOST_FILES = 100  # on a request's page


class Proxy(NamedTuple):
    header: str  # with the user's name
    secret: str  # which tells the proxy from anybody else who can reach the port


class Visitor(NamedTuple):
    user: User | None
    key: str  # in their cookie: of a log-in, or only to seal their forms


def url(*parts: object, **asked: object) -> str:
    query = urlencode({name: it for name, it in asked.items() if it})
    return f"/{'/'.join(map(str, parts))}{'?' * bool(query)}{query}"


class Pages(serving.Site):
    def __init__(self, portal: Portal, proxy: Proxy | None) -> None:
        self._portal, self._proxy, self._accounts = portal, proxy, portal.accounts
        self._catalog = functools.lru_cache(8)(lambda id, _: productions.catalog(portal, id))

    def build(self) -> Starlette:
        routes: dict[str, Callable[..., Response]] = {
            "GET /": self._list,
            "GET /new": self._new,
            "POST /new": self._create,
            "GET /requests/{id:int}": self._show,
            "GET /requests/{id:int}/amend": self._amend_page,
            "GET /requests/{id:int}/prepare": self._prepare_page,
            "GET /requests/{id:int}/catalog.csv": self._csv,
            "POST /requests/{id:int}/{action}": self._act,
            "POST /logout": self._log_out,
        }
        return self.application(
            {
                **{route: self._visited(it, needs_user=True) for route, it in routes.items()},
                "GET /login": self._visited(lambda it, _: self._page(it, "login.html"), False),
                "POST /login": self._visited(self._log_in, False),
                "GET /static/{name}": lambda _, __, name: serving.static(name),
            }
        )

    def admit(self, request: Request) -> None:
        given = request.headers.get(SECRET_HEADER, "").encode(errors="replace")
        if self._proxy and not secrets.compare_digest(given, self._proxy.secret.encode()):
            raise HTTPException(403, "This portal is reached through its proxy.")

    def trouble(self, request: Request, status: int, message: str) -> Response:
        visitor = getattr(request.state, "visitor", Visitor(None, ""))
        return self._page(visitor, "trouble.html", status, message=message, frame="portal.html")

    def _visited(self, handler: Callable[..., Response], needs_user: bool) -> Handler:
        def serve(request: Request, form: Form, **parts: Any) -> Response:
            key = request.cookies.get(COOKIE) or secrets.token_urlsafe(32)
            if self._proxy:
                user: User | None = self._accounts.named(
                    request.headers.get(self._proxy.header, "")
                )
            else:
                user = self._accounts.logged_in(key)
            visitor = request.state.visitor = Visitor(user, key)
            if request.method == "POST":
                form = {
                    name: str(it).encode(errors="replace").decode() for name, it in form.items()
                }
                if not secrets.compare_digest(
                    form.get("csrf", "").encode(), self._seal(visitor).encode()
                ):
                    raise Forbidden(
                        "This form is out of date, or not from here. Load its page again."
                    )
                form["address"] = request.client.host if request.client else ""
            response = _to("login") if needs_user and not user else handler(visitor, form, **parts)
            if (key := getattr(response, "key", key)) != request.cookies.get(COOKIE):
                is_secure = request.url.scheme == "https"
                response.set_cookie(COOKIE, key, LOGIN_LASTS, httponly=True, secure=is_secure)
            return response

        return serve

    def _seal(self, visitor: Visitor) -> str:
        return self._accounts.seal(f"{visitor.user and visitor.user.name} {visitor.key}")

    def _page(self, visitor: Visitor, template: str, status: int = 200, **values: Any) -> Response:
        common = {
            "url": url,
            "user": visitor.user,
            "csrf": self._seal(visitor),
            "is_proxied": bool(self._proxy),
        }
        return serving.page(template, status, offering=self._portal.offering, **common, **values)

    def _log_in(self, visitor: Visitor, form: Form) -> Response:
        key = self._accounts.log_in(
            form.get("name", "").strip(), form.get("password", ""), form["address"]
        )
        if not key:
            return self._page(
                visitor, "login.html", 401, problem="The name or the password is wrong."
            )
        vars(response := _to())["key"] = key
        return response

    def _log_out(self, visitor: Visitor, _: Form) -> Response:
        self._accounts.log_out(visitor.key)
        return _to("login")

    def _list(self, visitor: Visitor, form: Form) -> Response:
        assert visitor.user
        state, search = form.get("state", ""), form.get("search", "")
        found = self._portal.requests(
            "? IN ('', state) AND instr(lower(title || ' ' || \"group\"), lower(?))", state, search
        )
        listed = [
            View(it, run=productions.run_of(self._portal, it) if it.state == "running" else None)
            for it in found[:500]
        ]
        news = self._portal.news(visitor.user)
        return self._page(
            visitor, "requests.html", requests=listed, news=news, asked=form, states=STATES
        )

    def _form(
        self,
        visitor: Visitor,
        form: Form,
        workflow: str,
        fields: list[View],
        request: View | None = None,
        problem: str = "",
    ) -> Response:
        status = 400 if problem or any(it.error for it in fields) else 200
        values = {"form": form, "workflow": workflow, "fields": fields, "request": request}
        return self._page(visitor, "requesting.html", status, problem=problem, **values)

    def _new(self, visitor: Visitor, form: Form) -> Response:
        assert visitor.user
        if not any(map(visitor.user.convenes, visitor.user.groups)):
            raise Forbidden("Only a convener requests a production.")
        workflow = form.get("workflow", "")
        fields = self._portal.offering.offer(workflow).fields({}) if workflow else []
        return self._form(visitor, form, workflow, [View(it, error=None) for it in fields])

    def _create(self, visitor: Visitor, form: Form) -> Response:
        assert visitor.user
        workflow, group, title = (form.get(it, "") for it in ("workflow", "group", "title"))
        try:
            return _to(
                "requests",
                self._portal.create(visitor.user, workflow, group, title, values_in(form)),
            )
        except Invalid as invalid:
            return self._form(visitor, form, workflow, invalid.fields)

    def _permitted(self, visitor: Visitor, id: int, action: str) -> View:
        assert visitor.user
        return self._portal.permitted(visitor.user, id, action)

    def _amend_page(self, visitor: Visitor, _: Form, id: int) -> Response:
        request = self._permitted(visitor, id, "amend")
        fields = self._portal.offering.offer(request.workflow).fields(request.params)
        return self._form(visitor, request, request.workflow, fields, request)

    def _prepare_page(self, visitor: Visitor, form: Form, id: int, problem: str = "") -> Response:
        request = self._permitted(visitor, id, "prepare")
        content = (
            (form.get("upload") or form.get("content"))
            if problem
            else productions.draft(self._portal, request)
        )
        return self._page(
            visitor,
            "preparing.html",
            400 if problem else 200,
            request=request,
            content=content,
            problem=problem,
        )

    def _show(self, visitor: Visitor, _: Form, id: int) -> Response:
        request = productions.described(self._portal, visitor.user, id)
        files = (
            self._catalog(id, request.status.ended)
            if request.state == "done" and request.status
            else []
        )
        return self._page(visitor, "request.html", request=request, files=files, most=MOST_FILES)

    def _csv(self, _: Visitor, __: Form, id: int) -> Response:
        headers = {"Content-Disposition": f'attachment; filename="request-{id}.csv"'}
        return Response(as_csv(productions.catalog(self._portal, id)), 200, headers, "text/csv")

    def _act(self, visitor: Visitor, form: Form, id: int, action: str) -> Response:
        portal, user, version = self._portal, visitor.user, whole(form, "version")
        assert user
        actions: dict[str, Callable[[], object]] = {
            "amend": lambda: portal.amend(user, id, form.get("title"), values_in(form), version),
            "comment": lambda: portal.comment(user, id, form.get("text", "")),
            "approve": lambda: portal.approve(user, id, version),
            "reject": lambda: portal.reject(user, id, form.get("text", "")),
            "merge": lambda: portal.merge(user, id, whole(form, "into") or 0),
            "prepare": lambda: productions.prepare(
                portal, user, id, form.get("upload") or form.get("content", ""), version
            ),
            "launch": lambda: productions.launch(portal, user, id, version),
        }
        if action not in actions:
            raise HTTPException(404, f"There is no action {action!r}.")
        try:
            actions[action]()
        except UsageError as error:
            if action == "amend" and isinstance(error, Invalid):
                request = portal.request(id)
                return self._form(visitor, form, request.workflow, error.fields, request)
            if action == "prepare" and not hasattr(error, "http_status"):
                return self._prepare_page(visitor, form, id, str(error))
            raise
        return _to("requests", id)


def _to(*parts: object) -> Response:
    return RedirectResponse(url(*parts), 303)
