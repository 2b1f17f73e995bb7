"""The mender's state machine. It is driven from outside, and does no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import ContextFullError, RequestError, cut_off
from .._log import log_unmended
from .._wire import CHAT, format_named
from .._wire.documents import MALFORMED, Document, dump, load
from .._wire.format import FormatName
from .._wire.frames import media_type
from .._wire.reader import failure_in
from .._wire.writer import Writer
from . import outgoing
from .asked import Asked
from .delivery import Delivery
from .lost import lost_in
from .options import MenderOptions, UpstreamFacts, check_types
from .overflow import overflow_in
from .recovery import Recovery
from .settled import Settled, Source
from .stream import StreamReader
from .tries import Try
from .whole import read_lost, read_whole, usage_in

_JSON = "application/json"


@dataclass(frozen=True)
class Head:
    """How the client's answer begins."""

    __module__ = "toolrescue"

    status: int
    """Its HTTP status."""
    media_type: str
    """Its content type."""
    is_stream: bool
    """Whether its bytes are to be sent as they come."""


class Mender:
    """Mends the answer to one request, and asks again if the model's turn has failed.

    Until `is_done`: send `request`, call `begin`, `feed` the body, and call `finish`. The bytes that these
    return are the client's answer, which begins as `head` says.
    """

    __module__ = "toolrescue"

    def __init__(
        self,
        request: Mapping[str, Any],
        format: FormatName = "chat",
        options: MenderOptions | None = None,
        facts: UpstreamFacts | None = None,
        *,
        original: Mapping[str, Any] | None = None,
    ) -> None:
        """`original` is the client's own body, if `request` differs from it. Loops are found in it."""
        if not isinstance(request, Mapping):
            raise TypeError(f"request must be the body as a mapping, not {type(request).__name__}")
        check_types(options, facts)
        document = request if isinstance(request, dict) else dict(request)
        as_sent = None if original is None else dict(original)
        asked = Asked(format_named(format), document, options or MenderOptions(), facts, as_sent)
        self._asked = asked
        if not asked.options.pass_stop_strings:
            asked.withhold_stops()
        if asked.error and document.get("tools"):
            log_unmended(asked.format.paths[0], str(asked.error))
        self._prepared = outgoing.prepared(asked)
        self._recovery = Recovery(asked)
        self._delivery = Delivery(asked, self._recovery)
        self._source = Source(asked.format, is_native=True)
        self._status: int | None = None
        """That of the response which is being read."""
        self._content_type = _JSON
        self._body = bytearray()
        self._stream: StreamReader | None = None
        self._head: Head | None = None
        self._error: RequestError | None = None
        self._is_done = False
        self._passed_usage: Document | None = None

    @property
    def request(self) -> dict[str, Any]:
        """The body to send next. It is the given object itself if nothing in it had to change."""
        request = self._prepared
        if self._recovery.corrections:
            request = self._asked.format.with_messages(request, self._recovery.corrections)
        return request if self._source.is_native else outgoing.translated(request, self._asked)

    @property
    def is_translated(self) -> bool:
        """Set it for an upstream that has only chat completions. `request` may then raise RequestError."""
        return not self._source.is_native

    @is_translated.setter
    def is_translated(self, is_translated: bool) -> None:
        self._source = Source(CHAT if is_translated else self._asked.format, is_native=not is_translated)

    @property
    def has_tools(self) -> bool:
        """Whether the request offers tools. If not, its answer is left as it is."""
        return self._asked.rules.tools is not None

    @property
    def head(self) -> Head | None:
        """How the client's answer begins, once that is known. It is known before any bytes are returned."""
        return self._head

    @property
    def is_done(self) -> bool:
        """Whether the client's answer is complete."""
        return self._is_done

    @property
    def has_enough(self) -> bool:
        """Whether the rest of this response is of no use. Close it then, and call `finish`."""
        return self._stream is not None and (self._stream.is_over or self._gives_up(self._stream))

    @property
    def gives_up(self) -> bool:
        """Whether it has enough of a response that is not over: the model is stuck, or past a stop string."""
        return self._stream is not None and self._gives_up(self._stream)

    @property
    def tries(self) -> Sequence[Try]:
        """What the model has made of each request so far."""
        return tuple(self._recovery.tries)

    @property
    def usage(self) -> Mapping[str, Any] | None:
        """The tokens of the client's answer, with the keys of chat completions, if the upstream has said."""
        return next((tried.usage for tried in self._recovery.tries if tried.is_delivered), self._passed_usage)

    @property
    def error(self) -> RequestError | None:
        """The error that the mender has written as the answer, if it has."""
        return self._error

    @property
    def writer(self) -> Writer:
        """The writer of the client's stream."""
        return self._delivery.writer

    @property
    def aliases(self) -> Mapping[str, str]:
        """The id of the client's stream, with that of the upstream's stored response, if they differ."""
        return self._delivery.outlet().aliases()

    def mend(self, response: Mapping[str, Any]) -> dict[str, Any] | None:
        """Take a whole response. Return the client's, or None if `request` is to be sent once more.

        Raises RequestError if the answer is an error.
        """
        self._take_head(200, _JSON)
        self.feed(dump(dict(response)))
        answer = self.finish()
        if self._error is not None:
            raise self._error
        return load(answer) if self._is_done else None

    def begin(self, status: int, content_type: str) -> None:
        """Take the head of the upstream's response."""
        self._take_head(status, content_type)
        has_lines = self._source.format.framing == "lines" and self._asked.is_streamed
        if status == 200 and (has_lines or content_type.lower().startswith("text/event-stream")):
            self._begin_stream()
            is_native = not self.is_translated
            self._stream = StreamReader(
                self._source,
                self._asked,
                lambda choice: self._delivery.new_sender(choice, is_native),
                outgoing.needs_hidden_usage(self._asked),
            )

    def feed(self, data: bytes) -> bytes:
        """Take more of the response's body, and return what the client can have."""
        self._check_is_open()
        if self._status is None:
            raise RuntimeError("no response is being read; call begin() first")
        if self._stream is not None:
            return self._stream.feed(data)
        self._body += data
        return b""

    def progress(self) -> bytes:
        """Return an empty event, so that a client does not time out. The answer is then a stream."""
        self._begin_stream()
        if self._is_done or not (self.has_tools or self.is_translated):
            return b""
        return self._delivery.outlet().progress()

    def finish(self, error: RequestError | None = None) -> bytes:
        """End the response, and return what the client can have.

        Give an `error` if the connection broke, or if the request could not be sent.
        """
        self._check_is_open()
        if self._status is None and error is None:
            raise RuntimeError("no response is being read; call begin() first, or give an error")
        try:
            return self._finish(error)
        except MALFORMED as failure:
            return self._fail(_unknown_shape(failure))

    def _finish(self, error: RequestError | None) -> bytes:
        status = self._status
        body = bytes(self._body)
        stream = self._stream
        self._status = None
        self._body.clear()
        self._stream = None
        if stream is not None:
            return self._finish_stream(stream, error)
        if status is None or error is not None:
            return self._fall_back(error)
        if status != 200 and (overflow := self._overflow_in(status, body)):
            return self._fall_back(overflow)
        try:
            return self._finish_whole(status, body)
        except MALFORMED as failure:
            return self._pass_unknown_shape(body, failure)

    def _check_is_open(self) -> None:
        if self._is_done:
            raise RuntimeError("the answer is complete; make a new Mender for the next request")

    def _take_head(self, status: int, content_type: str) -> None:
        self._check_is_open()
        if self._status is not None:
            raise RuntimeError("a response is being read already; call finish() first")
        self._status = status
        self._content_type = content_type or _JSON

    def _begin_stream(self) -> None:
        self._head = self._head or Head(200, media_type(self._asked.format.framing), is_stream=True)

    def _gives_up(self, stream: StreamReader) -> bool:
        return not stream.is_over and stream.is_of_no_more_use(self._recovery.may_ask)

    def _overflow_in(self, status: int, body: bytes) -> ContextFullError | None:
        return overflow_in(str(failure_in(status, body)), self._asked.limits.context)

    def _finish_stream(self, stream: StreamReader, error: RequestError | None) -> bytes:
        if error is None and self._gives_up(stream):
            sent = b""
            choices = stream.abandon()
        else:
            sent, choices = stream.finish(error)
        self._delivery.take_streamed(choices, stream.senders, stream.trailer if stream.has_own_end else None)
        has_failed = stream.failure is not None or not choices
        if has_failed and self._recovery.tries and not any(map(_has_begun, choices)):
            return sent + self._delivery.leave(choices) + self._deliver()
        if stream.failure is None and not choices:
            self._passed_usage = stream.usage
            self._is_done = True
            return sent + stream.trailer
        if stream.failure is None:
            return sent + self._go_on(choices)
        sent += self._delivery.leave(choices)
        if stream.has_upstreams_error:
            sent += stream.trailer
            # In named events, clients overlook some of the upstream's own errors.
            if self._asked.format.framing != "events":
                self._is_done = True
                return sent
        return sent + self._fail(stream.failure)

    def _finish_whole(self, status: int, body: bytes) -> bytes:
        is_as_asked = not self.is_translated and self._head is None and not self._recovery.tries
        if is_as_asked and not self.has_tools:
            self._passed_usage = usage_in(body, self._source.format)
            return self._pass_on(status, body)
        if status == 200:
            choices = read_whole(load(body), self._source, self._asked)
            if self._recovery.may_ask and any(map(_has_calls_beside_stop, choices)):
                # Only the upstream knows which came first.
                self._asked.return_stops()
                self._prepared = outgoing.prepared(self._asked)
                return b""
        else:
            error = failure_in(status, body)
            lost = lost_in(str(error)) if self._asked.rules.reads_text else None
            if lost is None:
                return self._pass_on(status, body) if is_as_asked else self._fall_back(error)
            choices = [read_lost(lost, self._asked)]
            # An error before a stream's first token comes as a whole response.
            if self._asked.is_streamed:
                self._begin_stream()
        if not choices and is_as_asked:
            return self._pass_on(status, body)
        if not choices:
            return self._fall_back(cut_off("it holds no answer"))
        self._delivery.take_whole(choices, body if is_as_asked and status == 200 else None)
        return self._go_on(choices)

    def _pass_unknown_shape(self, body: bytes, failure: Exception) -> bytes:
        error = _unknown_shape(failure)
        if self.is_translated or self._head is not None or self._recovery.tries:
            return self._fall_back(error)
        log_unmended(self._asked.format.paths[0], str(error))
        return self._pass_on(200, body)

    def _go_on(self, choices: list[Settled]) -> bytes:
        """Ask again, or deliver."""
        is_due = [self._recovery.add(choice.tried, choice.has_sent_arguments) for choice in choices]
        if any(is_due):
            return self._delivery.leave(choices) if self._head else b""
        return self._deliver()

    def _fall_back(self, error: RequestError | None) -> bytes:
        """A request has brought no answer, so the client gets the best of the earlier tries."""
        if self._recovery.tries:
            return self._deliver()
        assert error is not None
        return self._fail(error)

    def _deliver(self) -> bytes:
        if self._head is not None:
            sent, error = self._delivery.end_stream()
            self._is_done = True
            return sent + self._fail(error) if error else sent
        try:
            return self._answer(200, self._delivery.whole())
        except RequestError as error:
            return self._fail(error)

    def _pass_on(self, status: int, body: bytes) -> bytes:
        return self._answer(status, body, self._content_type)

    def _answer(self, status: int, body: bytes, content_type: str = _JSON) -> bytes:
        self._head = Head(status, content_type, is_stream=False)
        self._is_done = True
        return body

    def _fail(self, error: RequestError) -> bytes:
        self._error = error
        if self._head is None:
            return self._answer(error.status, dump(self._asked.format.error(error)))
        self._is_done = True
        return self._delivery.outlet().error(error)


def _unknown_shape(failure: Exception) -> RequestError:
    why = f"the upstream's response has an unknown shape ({type(failure).__name__})"
    return RequestError(why, 502, "upstream_error")


def _has_calls_beside_stop(choice: Settled) -> bool:
    """Whether a whole response has parsed calls, and has lost them all to a stop string in its content."""
    if choice.tried.stop_string is None or choice.tried.turn.tool_calls:
        return False
    return any(piece.calls for piece, _ in choice.steps)


def _has_begun(choice: Settled) -> bool:
    """Whether the client has a part of its answer, which only an error can take back."""
    return choice.has_sent_arguments or bool(choice.tried.turn.content.strip())
