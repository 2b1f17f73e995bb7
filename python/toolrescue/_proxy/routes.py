"""The proxy's routes."""

import json
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from .._errors import RequestError
from .._http import app, wire
from .._http.metrics import Metrics
from .._native import Turn
from .exchange import Exchange, Options, entries, honest_reason, with_texts
from .mender import Mender
from .stream import Stream
from .upstream import Upstream, cut_off, end_to_end

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def create(upstream_url: str, options: Options, timeout: float = 600) -> ASGIApp:
    proxy = _Proxy(Upstream(upstream_url, timeout), options)
    routes = [
        Route("/v1/chat/completions", proxy.chat, methods=["POST"]),
        Route("/{path:path}", proxy.other, methods=_METHODS),
    ]
    return app.create(routes, proxy.metrics, health={})


def _like(upstream: httpx2.Response, response: Response, *dropped: bytes) -> Response:
    """Give a response the upstream's status and headers."""
    ours = [header for header in response.raw_headers if header[0] == b"content-length"]
    response.status_code, response.raw_headers = (
        upstream.status_code,
        end_to_end(upstream.headers.raw, *dropped) + ours,
    )
    return response


def _is_stream(response: httpx2.Response) -> bool:
    return response.status_code == 200 and response.headers.get("content-type", "").startswith(
        "text/event-stream"
    )


class _Proxy:
    def __init__(self, upstream: Upstream, options: Options) -> None:
        self._upstream, self._options, self.metrics = upstream, options, Metrics()

    async def other(self, request: Request) -> Response:
        response = await self._upstream.send(request, await request.body(), will_read=False)
        return _like(response, StreamingResponse(response.aiter_raw()))

    async def chat(self, request: Request) -> Response:
        exchange = Exchange(await request.body(), self._options, self.metrics)
        response = await self._upstream.send(request, exchange.body, will_read=True)
        exchange.is_streamed = _is_stream(response)
        if exchange.is_streamed:
            return _like(
                response, wire.event_stream(self._stream(request, exchange, response)), b"content-encoding"
            )
        return _like(response, Response(await self._whole(request, exchange, response)), b"content-encoding")

    async def _ask_again(
        self, request: Request, exchange: Exchange, turn: Turn, mender: Mender
    ) -> httpx2.Response | None:
        """Return the response to a second try, if one is due and the upstream takes it."""
        if (body := exchange.second_try(turn, mender)) is None:
            return None
        try:
            response = await self._upstream.send(request, body, will_read=True)
        except RequestError:
            return None
        if response.status_code != 200 or _is_stream(response) != exchange.is_streamed:
            return None
        exchange.abandon(turn, mender)
        return response

    async def _whole(self, request: Request, exchange: Exchange, response: httpx2.Response) -> bytes:
        with self._upstream.explaining():
            body = await response.aread()
        if response.status_code != 200 or exchange.tools is None:
            return body
        try:
            document = json.loads(body)
            mended = [(choice, *_mend(choice, exchange)) for choice in document["choices"]]
        except (ValueError, TypeError, KeyError, AttributeError):
            return body
        is_changed = False
        for choice, turn, mender in mended:
            if again := await self._ask_again(request, exchange, turn, mender):
                return await self._whole(request, exchange, again)
            exchange.close(turn, mender)
            if not mender.is_sound() or exchange.first_try:
                _rewrite(choice, turn, mender, exchange)
                document.setdefault("toolrescue", exchange.report(turn))
                is_changed = True
        return json.dumps(document).encode() if is_changed else body

    async def _stream(
        self, request: Request, exchange: Exchange, response: httpx2.Response, first_id: Any = None
    ) -> AsyncIterator[bytes]:
        stream, error = Stream(exchange, first_id), cut_off("the stream ended without a finish reason")
        try:
            async for events in self._upstream.events(response):
                yield b"".join(map(stream.feed, events))
                if stream.is_done:
                    break
        except RequestError as failure:
            error = failure
        except (ValueError, TypeError, AttributeError) as failure:
            raise cut_off(f"a chunk is malformed ({failure})") from None
        if not stream.is_whole():
            yield stream.give_up()
            if not stream.has_failed:
                raise error
            yield stream.trailer
            return
        for choice in stream.choices.values():
            assert choice.turn is not None
            if again := await self._ask_again(request, exchange, choice.turn, choice.mender):
                yield choice.text_so_far()
                async for piece in self._stream(request, exchange, again, stream.id):
                    yield piece
                return
            exchange.close(choice.turn, choice.mender)
            yield choice.ending(exchange)
        yield stream.trailer


def _mend(choice: dict[str, Any], exchange: Exchange) -> tuple[Turn, Mender]:
    mender, message = exchange.mender(), choice["message"]
    calls = [{**entry, "index": index} for index, entry in enumerate(message.get("tool_calls") or ())]
    mender.feed({**message, "tool_calls": calls})
    return mender.finish(choice.get("finish_reason")), mender


def _rewrite(choice: dict[str, Any], turn: Turn, mender: Mender, exchange: Exchange) -> None:
    texts = {"content": turn.content + exchange.notice(turn), "reasoning": turn.reasoning}
    calls = {"tool_calls": entries(turn, mender)} if turn.tool_calls else {}
    choice["message"] = {
        "content": None if calls else "",
        **with_texts(choice["message"], texts, mender),
        **calls,
    }
    choice["finish_reason"] = honest_reason(turn, mender, choice.get("finish_reason"))
