"""All that the sync and the async transport share: one request's tries in httpx2's terms, without I/O."""

import httpx2

from .. import Mender, MenderOptions, UpstreamFacts
from .._errors import cut_off
from .._log import log_turn
from .._mend.aliases import Aliases
from .._mend.asked import request_to_mend
from .._mend.options import check_types
from .._wire import FORMATS, Format
from .._wire.documents import Document, dump

_ABOUT_THE_BYTES = ("content-encoding", "content-length", "transfer-encoding")


def format_of(request: httpx2.Request) -> Format | None:
    """Azure and gateways have prefixes of their own in the place of `/v1`."""
    if request.method != "POST":
        return None
    path = request.url.path.rstrip("/")
    for format in FORMATS:
        if path.endswith(format.paths[0].removeprefix("/v1")):
            return format
    return None


class Settings:
    """What one transport keeps between requests."""

    def __init__(self, options: MenderOptions | None, facts: UpstreamFacts | None) -> None:
        check_types(options, facts)
        self._options = options
        self._facts = facts
        self._aliases = Aliases()

    def trip(self, format: Format, request: httpx2.Request) -> "Trip | None":
        """Return None for a request that is to pass untouched. Its body must have been read."""
        given = request_to_mend(format, request.content)
        if given is None:
            return None
        document = self._aliases.renamed(format, given)
        mender = Mender(document, format.name, self._options, self._facts)
        if document is given and not mender.has_tools:
            return None
        return Trip(request, given, mender, self._aliases)


class Trip:
    def __init__(self, request: httpx2.Request, given: Document, mender: Mender, aliases: Aliases) -> None:
        self._request = request
        self._given = given
        self.mender = mender
        self._aliases = aliases
        self._replies: dict[int, httpx2.Response] = {}
        """The latest with each status. The answer gets its headers."""
        self._has_given_up = False

    def next_request(self) -> httpx2.Request:
        body = self.mender.request
        if body is self._given:
            return self._request
        headers = _without_framing(self._request.headers)
        if self.mender.tries:
            # A gateway would answer with the first try again, or refuse the new body.
            headers.pop("idempotency-key", None)
        return httpx2.Request(
            "POST",
            self._request.url,
            headers=headers,
            content=dump(body),
            extensions=self._request.extensions,
        )

    def begin(self, reply: httpx2.Response) -> None:
        self._replies[reply.status_code] = reply
        self.mender.begin(reply.status_code, reply.headers.get("content-type", ""))

    def finish(self, failure: httpx2.RequestError | None = None) -> bytes:
        """Unless there is an answer without it, raises the `failure` itself: the packages go by its type."""
        if isinstance(failure, httpx2.TimeoutException):
            raise failure
        error = cut_off(str(failure)) if failure else None
        self._has_given_up = self.mender.gives_up
        last = self.mender.finish(error)
        if failure and self.mender.error is error:
            raise failure
        if self.mender.is_done:
            self._aliases.learn(self.mender)
            for tried in self.mender.tries:
                log_turn(tried.turn)
        return last

    @property
    def has_come_to_its_end(self) -> bool:
        """Whether no more than the end of the body is left. Only if that is read is the connection kept."""
        if not self.mender.is_done or self._has_given_up or self.mender.error is not None:
            return False
        # After a turn that has failed, this may be a further try that was broken off.
        return all(tried.cause is None for tried in self.mender.tries[-1:])

    def response(
        self, stream: httpx2.SyncByteStream | httpx2.AsyncByteStream, first: bytes
    ) -> httpx2.Response:
        """`first` is what the stream begins with, and all of an answer that is whole."""
        head = self.mender.head
        assert head is not None
        reply = self._replies.get(head.status) or httpx2.Response(head.status)
        headers = _without_framing(reply.headers)
        headers["content-type"] = head.media_type
        if not head.is_stream:
            headers["content-length"] = str(len(first))
        return httpx2.Response(head.status, headers=headers, stream=stream, extensions=reply.extensions)


def _without_framing(headers: httpx2.Headers) -> httpx2.Headers:
    kept = httpx2.Headers(headers)
    for name in _ABOUT_THE_BYTES:
        kept.pop(name, None)
    return kept
