"""JSON and server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any

import orjson
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from .._errors import RequestError

DONE = b"data: [DONE]\n\n"
KEEP_ALIVE_SECONDS = 5.0


def load_object(body: bytes) -> dict[str, Any]:
    try:
        document = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise RequestError(f"the body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise RequestError("the body must be a JSON object")
    return document


def json_response(document: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(document), status, headers, "application/json")


def error_response(error: RequestError) -> Response:
    # OpenAI's clients would send a request that timed out again, to time out again.
    headers = {
        504: {"x-should-retry": "false"},
        429: {"retry-after": "1"},
        401: {"www-authenticate": "Bearer"},
    }
    return json_response(error.body(), error.status, headers.get(error.status))


def events(documents: Iterable[Any]) -> bytes:
    return b"".join(b"data: %b\n\n" % _dump(document) for document in documents)


def _dump(document: Any) -> bytes:
    try:
        return orjson.dumps(document)
    except TypeError:
        # An upstream's chunk may hold a huge integer, or half of a surrogate pair.
        return json.dumps(document).encode()


def event_stream(pieces: AsyncIterator[bytes], headers: Mapping[str, str] | None = None) -> Response:
    headers = {"cache-control": "no-cache", "x-accel-buffering": "no", **(headers or {})}
    return _EventStream(pieces, headers=headers, media_type="text/event-stream")


class _EventStream(StreamingResponse):
    """Sends a comment while there is nothing to say, and a RequestError as the last event."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_quiet = True

        async def write(data: Any, more: bool = True) -> None:
            nonlocal is_quiet
            is_quiet = False
            await send({"type": "http.response.body", "body": data, "more_body": more})

        async def keep_alive() -> None:
            nonlocal is_quiet
            while True:
                is_quiet = True
                await asyncio.sleep(KEEP_ALIVE_SECONDS)
                if is_quiet:
                    await write(b": keep-alive\n\n")

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        keeper = asyncio.ensure_future(keep_alive())
        try:
            async for piece in self.body_iterator:
                if piece:
                    await write(piece)
        except RequestError as error:
            await write(events([error.body()]))
        finally:
            keeper.cancel()
        await write(b"", more=False)
