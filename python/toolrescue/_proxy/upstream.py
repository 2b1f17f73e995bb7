"""Requests to the upstream server, and the ways in which they fail."""

import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Iterable, Iterator

import httpx2
from starlette.requests import Request

from .._errors import RequestError, timed_out
from .._http import app

_HOP_BY_HOP = {
    b"connection",
    b"content-length",
    b"expect",
    b"host",
    b"keep-alive",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}
_EVENT_END = re.compile(rb"\r?\n\r?\n")


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *also_dropped: bytes) -> list[tuple[bytes, bytes]]:
    lowered = ((name.lower(), value) for name, value in headers)
    return [(name, value) for name, value in lowered if name not in _HOP_BY_HOP and name not in also_dropped]


class Upstream:
    def __init__(self, base_url: str, timeout: float) -> None:
        self._base, self._timeout = httpx2.URL(base_url), timeout
        # A transport, unlike a client, keeps no cookies and adds no headers. Each request has its own
        # connection, since a pool's upkeep grows with the square of its size.
        self._tls = httpx2.create_ssl_context()

    async def send(self, request: Request, body: bytes, *, will_read: bool) -> httpx2.Response:
        """Forward a request. It is cancelled when the client leaves."""
        base, path = self._base.raw_path.rstrip(b"/"), request.scope["raw_path"]
        path = base + path[3:] if path.startswith(b"/v1/") else base.removesuffix(b"/v1") + path
        query = request.scope["query_string"]
        headers = end_to_end(request.headers.raw, b"accept-encoding" * will_read)
        forwarded = httpx2.Request(
            request.method,
            self._base.copy_with(raw_path=path + b"?" + query if query else path),
            headers=headers,
            content=body,
            extensions={"timeout": httpx2.Timeout(self._timeout).as_dict()},
        )
        transport = await app.cleanup(request).enter_async_context(
            httpx2.AsyncHTTPTransport(verify=self._tls)
        )
        with self.explaining():
            return await transport.handle_async_request(forwarded)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except httpx2.TimeoutException:
            raise timed_out(self._timeout) from None
        except httpx2.ConnectError as error:
            place = self._base.netloc.decode()
            raise RequestError(
                f"cannot reach the upstream at {place}: {error}", 502, "upstream_unreachable"
            ) from None
        except httpx2.RequestError as error:
            raise cut_off(str(error) or type(error).__name__) from None

    async def events(self, response: httpx2.Response) -> AsyncIterator[list[bytes]]:
        """Yield the server-sent events of each read, as they were written."""
        pending = bytearray()
        with self.explaining():
            async for data in response.aiter_bytes():
                searched = max(len(pending) - 3, 0)
                pending += data
                ends = [0, *(match.end() for match in _EVENT_END.finditer(pending, searched))]
                events = [bytes(pending[start:end]) for start, end in itertools.pairwise(ends)]
                del pending[: ends[-1]]
                yield events
        if pending.rstrip().endswith((b"}", b"[DONE]")):
            yield [bytes(pending.rstrip()) + b"\n\n"]


def cut_off(detail: str) -> RequestError:
    return RequestError(f"the upstream's response was cut off: {detail}", 502, "upstream_cut")
