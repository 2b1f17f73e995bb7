"""Streams whose first piece is made by another task, while progress may be sent."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .. import Mender
from .._errors import ContextFullError
from .._http import wire
from .._wire.outlet import Outlet
from .._wire.reader import failure_in
from .visit import Visit

FIRST_EVENT_SECONDS = 1.0


class _Opening(wire.Stream):
    _unsent: "asyncio.Future[Any] | None" = None
    """The task that makes the first piece, until that is sent."""

    def _progress(self) -> bytes:
        # The writer has counted a finished first piece as sent, so progress must not overtake it.
        if self._unsent is not None and self._unsent.done():
            return b""
        return super()._progress()


class LateStream(_Opening):
    """The client gets its status before the upstream has sent one, so an error can only be an event."""

    def __init__(self, responding: "asyncio.Future[Response]", mender: Mender) -> None:
        super().__init__(self._after(mender.progress(), responding), Outlet(mender.writer))
        self._unsent = responding

    async def _after(self, progress: bytes, responding: "asyncio.Future[Response]") -> AsyncIterator[bytes]:
        yield progress
        response = await responding
        if not isinstance(response, wire.Stream):
            raise failure_in(response.status_code, bytes(response.body))
        self._unsent = None
        async for piece in response.pieces:
            yield piece


class WaitingStream(_Opening):
    """Its status waits for its first event, in which some upstreams report a full context."""

    def __init__(self, pieces: AsyncIterator[bytes], visit: Visit) -> None:
        mender = visit.mender
        super().__init__(pieces, Outlet(mender.writer), is_ours=mender.has_tools or mender.is_translated)
        self._visit = visit

    async def _after(
        self, first: "asyncio.Future[bytes]", rest: AsyncIterator[bytes]
    ) -> AsyncIterator[bytes]:
        yield await first
        self._unsent = None
        async for piece in rest:
            yield piece

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        first = self._unsent = asyncio.ensure_future(_first_with_data(self.pieces))
        try:
            await asyncio.wait([first], timeout=FIRST_EVENT_SECONDS)
            # An agent compacts after an HTTP error, and may give up after an event.
            if isinstance(error := self._visit.mender.error, ContextFullError):
                await wire.error_response(self._visit.format, error)(scope, receive, send)
                return
            self.pieces = self._after(first, self.pieces)
            await super().__call__(scope, receive, send)
        finally:
            # It must end before its connection is closed, or it would take that for the upstream's fault.
            first.cancel()
            await asyncio.gather(first, return_exceptions=True)


async def _first_with_data(pieces: AsyncIterator[bytes]) -> bytes:
    async for piece in pieces:
        if piece:
            return piece
    return b""
