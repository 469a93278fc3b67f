"""What every request passes through: its site, its token, its status code and its metrics."""

import asyncio
import time
from functools import cache
from pathlib import Path
from typing import Any

from grpc import StatusCode
from starlette import routing
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from sedem_stream.service.codes import http_status
from sedem_stream.service.gate import Gate, report
from sedem_stream.service.http import openapi, replies
from sedem_stream.service.http.call import Call
from sedem_stream.service.http.files import routes as files
from sedem_stream.service.http.idempotency import ReplyCache
from sedem_stream.service.http.routes import admin, open_inference, reads, writes
from sedem_stream.service.http.routing import Body, Rights, Route
from sedem_stream.service.http.sites import Sites
from sedem_stream.service.roles import Role
from sedem_stream.service.scope import require_scope

ROUTES = [*writes.ROUTES, *reads.ROUTES, *admin.ROUTES, *files.ROUTES, *open_inference.ROUTES]
CONSOLE = Path(__file__).with_name("console")


class App:
    """The ASGI application."""

    def __init__(self, role: Role, gate: Gate, sites: Sites) -> None:
        self._role = role
        self._gate = gate
        self._sites = sites
        self._reply_cache = ReplyCache()
        self._console = StaticFiles(directory=CONSOLE, html=True, check_dir=False)
        self._routes_by_path: dict[str, dict[str, Route]] = {}
        for route in ROUTES:
            self._routes_by_path.setdefault(route.path, {})[route.verb] = route
        self._patterns = {path: routing.compile_path(path)[0] for path in self._routes_by_path}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        routes_by_verb = self._match(scope)
        if route := routes_by_verb.get(request.method):
            await self._serve(Call(route, request, self._role, self._gate, self._reply_cache), send)
        else:
            response = await self._serve_static(request, list(routes_by_verb))
            await response(scope, receive, send)

    def _match(self, scope: Scope) -> dict[str, Route]:
        """Return the routes of the request's path by verb, and put its parameters in `scope`."""
        for path, pattern in self._patterns.items():
            if found := pattern.fullmatch(scope["path"]):
                scope["path_params"] = found.groupdict()
                return self._routes_by_path[path]
        return {}

    async def _serve(self, call: Call, send: Send) -> None:
        route = call.route
        request = call.request
        began = time.perf_counter()
        # The time of a file's transfer says nothing about the daemon's latency.
        is_timed = route.body not in (Body.FILE, Body.FORM) and route.reply is not bytes
        async with call.resources:
            try:
                response = await self._answer(call)
                code = StatusCode.OK
            except (ClientDisconnect, asyncio.CancelledError):
                # A caller that is still there to read this was cut off by the daemon's shutdown.
                response = _error(503, StatusCode.UNAVAILABLE, "the daemon is stopping")
                code = StatusCode.CANCELLED
            except Exception as error:
                response, code = _refusal(route.method, error)
            # As with gRPC, health checks are not counted, since they would outnumber the rest.
            if route.rights is not Rights.NONE:
                seconds = time.perf_counter() - began if is_timed else None
                self._gate.metrics.count(route.method, code, seconds)
            response.headers["cache-control"] = "no-store"
            await response(request.scope, request.receive, send)

    async def _answer(self, call: Call) -> Response:
        route = call.route
        headers = call.request.headers
        self._sites.require_own_host(headers)
        self._sites.require_own_page(headers)
        if route.rights is not Rights.NONE:
            call.require_token(write=route.rights is Rights.FULL)
            # Creating a model names it in the body, so that handler checks the scope itself.
            if route.handler is not admin.create_model:
                require_scope(call.caller, route.method, call.request.path_params.get("model"))
        watching = asyncio.create_task(_cancel_on_disconnect(call, asyncio.current_task()))
        try:
            reply = await route.handler(call, await call.read())
        finally:
            watching.cancel()
        if isinstance(reply, Response):
            return reply
        if isinstance(reply, bytes):
            return _json(reply)
        return _json(replies.encode(reply or {}))

    async def _serve_static(self, request: Request, route_verbs: list[str]) -> Response:
        """Answer a request that matches no route. `route_verbs` are those that its path does take.

        The console and the OpenAPI document are the same in every daemon, so they need no token.
        """
        path = request.scope["path"]
        verbs = route_verbs or ["GET", "HEAD"]
        try:
            self._sites.require_own_host(request.headers)
            if request.method not in verbs:
                path_exists = route_verbs or path in ("/", "/openapi.json")
                raise HTTPException(405 if path_exists else 404)
            if path == "/openapi.json":
                response = _json(_openapi())
            else:
                file = self._console.get_path(request.scope)
                response = await self._console.get_response(file, request.scope)
        except HTTPException as error:
            code = StatusCode.UNIMPLEMENTED
            self._gate.metrics.count("unknown", code, None)
            if error.status_code != 405:
                return _error(404, code, "there is no such route; /openapi.json lists them")
            response = _error(405, code, f"this route takes only {', '.join(verbs)}")
            response.headers["allow"] = ", ".join(verbs)
        except Exception as error:
            response, code = _refusal("unknown", error)
            self._gate.metrics.count("unknown", code, None)
        response.headers["cache-control"] = "no-cache"
        return response


async def _cancel_on_disconnect(call: Call, answering: Any) -> None:
    await call.wait_for_disconnect()
    answering.cancel()


@cache
def _openapi() -> bytes:
    return replies.encode(openapi.document(ROUTES))


def _refusal(method: str, error: Exception) -> tuple[Response, StatusCode]:
    code, details = report(method, error)
    return _error(http_status(code, error), code, details), code


def _error(status: int, code: StatusCode, details: str) -> Response:
    # A file of JSON Lines may bring text that UTF-8 cannot encode.
    details = details.encode(errors="backslashreplace").decode()
    response = _json(replies.encode({"error": details, "code": code.name}), status)
    if code is StatusCode.UNAUTHENTICATED:
        response.headers["www-authenticate"] = "Bearer"
    if code is StatusCode.UNAVAILABLE:
        response.headers["retry-after"] = "1"
    return response


def _json(content: bytes, status: int = 200) -> Response:
    return Response(content, status, media_type="application/json")
