"""The responses that carry documents and streams."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any, TypeVar

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from .._errors import RequestError
from .._wire import Format
from .._wire.documents import dump
from .._wire.frames import Idle, media_type
from .._wire.outlet import Outlet

COMMENT = b": keep-alive\n\n"
KEEP_ALIVE_SECONDS = 4.0
LAST_WORDS = "toolrescue.last_words"
"""The key in a request's scope of the function that gives the bytes with which its stream fails."""
STREAM_FAILED = "toolrescue.stream_failed"
_Item = TypeVar("_Item")


async def chained(first: _Item, rest: AsyncIterator[_Item]) -> AsyncIterator[_Item]:
    yield first
    async for item in rest:
        yield item


def json_response(document: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dump(document), status, headers, "application/json")


def error_response(format: Format, error: RequestError) -> Response:
    # Clients would send a request that timed out again, to time out again.
    headers = {
        504: {"x-should-retry": "false"},
        429: {"retry-after": "1"},
        401: {"www-authenticate": "Bearer"},
    }
    return json_response(format.error(error), error.status, headers.get(error.status))


class Stream(StreamingResponse):
    """Sends progress while there is nothing to say, and a RequestError as the last event."""

    def __init__(self, pieces: AsyncIterator[bytes], outlet: Outlet, is_ours: bool = True) -> None:
        """A stream that is not the outlet's own gets only comments for progress."""
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(pieces, headers=headers, media_type=media_type(outlet.framing))
        self.pieces = pieces
        self._outlet = outlet
        self._is_ours = is_ours

    def _progress(self) -> bytes:
        return self._outlet.progress() if self._is_ours else b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        spoke_at = time.monotonic()
        # While a slow client holds up one write, the next must not overtake it.
        in_order = asyncio.Lock()

        async def write(data: Any, more: bool = True) -> None:
            nonlocal spoke_at
            spoke_at = spoke_at if isinstance(data, Idle) else time.monotonic()
            async with in_order:
                await send({"type": "http.response.body", "body": bytes(data), "more_body": more})

        async def keep_alive() -> None:
            comment = b"" if self._outlet.framing == "lines" else COMMENT
            while True:
                if (wait := spoke_at + KEEP_ALIVE_SECONDS - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                else:
                    await write(comment + self._progress())

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        scope[LAST_WORDS] = self._outlet.error
        keeper = asyncio.ensure_future(keep_alive())
        try:
            async for piece in self.pieces:
                if piece:
                    await write(piece)
        except RequestError as error:
            scope[STREAM_FAILED] = True
            await write(self._outlet.error(error))
        finally:
            keeper.cancel()
        await write(b"", more=False)
