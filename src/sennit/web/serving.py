"""What both servers share: limits, headers, errors, and the listening."""

import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from sennit.client.remote import wire
from sennit.model.errors import SennitError, UsageError
from sennit.web.rendering import asset, render

LARGEST_BODY = 2 << 20
Form = Mapping[str, Any]
Handler = Callable[..., Response]
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def page(template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(render(template, **values).encode(errors="replace"), status)


def as_json(value: Any, status: int = 200) -> Response:
    return Response(wire.encode(value), status, media_type="application/json")


def static(name: str) -> Response:
    kinds = {"sennit.css": "text/css", "sennit.js": "text/javascript"}
    if name not in kinds:
        raise HTTPException(404, "There is no such page.")
    return Response(asset(name), media_type=kinds[name])


class Site:
    """Handlers run in threads, and get the request, its form and the parts of its path."""

    def admit(self, request: Request) -> None:
        """Raises before a stranger's request is read."""

    def trouble(self, request: Request, status: int, message: str) -> Response:
        raise NotImplementedError

    def application(self, routes: Mapping[str, Handler]) -> Starlette:
        """A route is "METHOD PATH"."""

        def nowhere(*_: object, **__: object) -> Response:
            raise HTTPException(404, "There is no such page.")

        known = [
            Route(it.split()[1], self._serving(routes[it]), methods=it.split()[:1]) for it in routes
        ]
        every = ["GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS"]
        return Starlette(
            routes=[*known, Route("/{rest:path}", self._serving(nowhere), methods=every)]
        )

    def _serving(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def serve(request: Request) -> Response:
            try:
                self.admit(request)
                form = await _form_of(request) if request.method == "POST" else request.query_params
                response = await run_in_threadpool(handler, request, form, **request.path_params)
            except HTTPException as error:
                response = self.trouble(request, error.status_code, error.detail)
            except SennitError as error:
                status = getattr(
                    error, "http_status", 400 if isinstance(error, UsageError) else 502
                )
                response = self.trouble(request, status, str(error))
            response.headers.update(_HEADERS)
            return response

        return serve


async def _form_of(request: Request) -> Form:
    length = request.headers.get("content-length", "0")
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "A request must state its length.")
    if not length.isdecimal() or int(length) > LARGEST_BODY:
        raise HTTPException(413, "That is over the limit of 2 MB.")
    try:
        if request.headers.get("content-type", "").startswith("application/json"):
            return dict(await request.json() if int(length) else {})
        async with request.form(max_part_size=LARGEST_BODY) as form:
            return {
                name: (await it.read()).decode("utf-8-sig") if isinstance(it, UploadFile) else it
                for name, it in form.items()
            }
    except ValueError, TypeError, RecursionError:
        raise HTTPException(400, "That is not a JSON object, or not UTF-8 text.") from None


def whole(form: Form, name: str) -> int | None:
    text = str(form.get(name, "")).strip()
    if text and not (text.isascii() and text.isdecimal() and len(text) < 12):
        raise UsageError(f"{name} must be a whole number, not {text!r:.40}.")
    return int(text) if text else None


def listen(address: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another --port."
        ) from None


def serve(application: Starlette, listener: socket.socket) -> None:
    """No requests are logged, since an address may hold a token."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        application,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener])
