"""What stands around every route: the key, the limit on bodies, errors, and a watch on the client."""

import asyncio
import contextlib
import hmac
import socket
from collections.abc import Mapping, Sequence
from typing import Any

import prometheus_client
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._errors import RequestError
from . import wire
from .metrics import Metrics

MAX_BODY_BYTES = 32 << 20


def create(
    routes: Sequence[BaseRoute], metrics: Metrics, *, health: Mapping[str, Any], api_key: str | None = None
) -> ASGIApp:
    async def report_health(_: Request) -> Response:
        return wire.json_response({"status": "ok", **health})

    async def report_metrics(_: Request) -> Response:
        text = prometheus_client.generate_latest(metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    inner = Starlette(
        routes=[Route("/health", report_health), Route("/metrics", report_metrics), *routes],
        exception_handlers={RequestError: _explain, HTTPException: _explain, Exception: _explain},
    )
    return _Guard(inner, metrics, api_key)


def cleanup(request: Request) -> contextlib.AsyncExitStack:
    """Return the stack that is closed when the response has been sent, or the client has left."""
    stack: contextlib.AsyncExitStack = request.scope["toolrescue.cleanup"]
    return stack


def listen(host: str, port: int) -> socket.socket:
    """Bind now, so that a port in use is reported before a model is loaded."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    # Connections inherit this. Without it, small chunks wait for the client's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"


def server_for(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            lifespan="off",
            ws="none",
            server_header=False,
            date_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
    )


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RequestError(f"{request.method} {request.url.path}: {error.detail}", error.status_code)
    if not isinstance(error, RequestError):
        error = RequestError(
            "toolrescue hit an internal error; its log has the details", 500, "internal_error"
        )
    return wire.error_response(error)


class _Guard:
    def __init__(self, app: ASGIApp, metrics: Metrics, api_key: str | None) -> None:
        self._app, self._metrics, self._api_key = app, metrics, api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_answered = False

        async def watched_send(message: Message) -> None:
            nonlocal is_answered
            if message["type"] == "http.response.start":
                self._metrics.responses.labels(message["status"]).inc()
            else:
                is_answered = not message.get("more_body")
            await send(message)

        try:
            self._check_key(scope)
            body = await _read_body(scope, receive)
        except RequestError as error:
            return await wire.error_response(error)(scope, receive, watched_send)
        replay = asyncio.Queue[Message]()
        replay.put_nowait({"type": "http.request", "body": body})
        async with contextlib.AsyncExitStack() as scope["toolrescue.cleanup"]:
            # Starlette notices a client's leaving only while it streams, so the whole route is raced.
            work, left = (
                asyncio.ensure_future(self._app(scope, replay.get, watched_send)),
                asyncio.ensure_future(receive()),
            )
            try:
                await asyncio.wait([work, left], return_when=asyncio.FIRST_COMPLETED)
            finally:
                left.cancel()
                if not is_answered:
                    work.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await work
        return None

    def _check_key(self, scope: Scope) -> None:
        if self._api_key is None or scope["path"] == "/health":
            return
        scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            key.encode("latin-1"), self._api_key.encode()
        ):
            raise RequestError(
                "send the server's API key as `Authorization: Bearer KEY`", 401, "invalid_api_key"
            )


async def _read_body(scope: Scope, receive: Receive) -> bytes:
    body, announced = bytearray(), int(Headers(scope=scope).get("content-length", 0))
    while max(announced, len(body)) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RequestError("the client left before it had sent its request")
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MAX_BODY_BYTES:
            return bytes(body)
    raise RequestError(
        f"the body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB", 413, "body_too_large"
    )
