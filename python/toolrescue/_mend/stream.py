"""Reads a response that comes as a stream, and sends its text on at once."""

from collections.abc import Callable
from typing import Any

from .._errors import ContextFullError, RequestError, cut_off
from .._wire.documents import MALFORMED, Document, load
from .._wire.frames import Frame, FrameReader, Idle
from .._wire.reader import Piece, error_message
from .asked import Asked
from .choice import Choice
from .cuts import Ended
from .lost import lost_in
from .overflow import overflow_in
from .sender import Sender
from .settled import Settled, Source, ended, settle

_NO_END = "the stream ended without a finish reason"


class StreamReader:
    """Calls and endings wait for the response's end, which shows its usage and whether a try follows."""

    def __init__(
        self, source: Source, asked: Asked, new_sender: Callable[[int], Sender], hides_usage: bool
    ) -> None:
        """`hides_usage` says that the usage was asked for by the mender, and not by the client."""
        self._source = source
        self._asked = asked
        self._new_sender = new_sender
        self._hides_usage = hides_usage
        self._is_native = source.is_native
        self._is_untouched = self._is_native and asked.rules.tools is None
        """Whether frames pass as they are, and are read only to see whether the stream is whole."""
        self._frames = FrameReader(source.format.framing)
        self._reader = source.format.reader()
        self._choices: dict[int, Choice] = {}
        self.senders: dict[int, Sender] = {}
        self.trailer = b""
        """What is not ours and came after an end: usage, an error, and the end of the stream."""
        self.has_own_end = self._is_native
        """Whether the trailer can end the client's stream."""
        self.failure: RequestError | None = None
        """Why the stream is not whole. Then none of its calls may be sent."""
        self._has_ended = False
        self._has_recovered = False

    @property
    def is_over(self) -> bool:
        return self._reader.is_done or self.failure is not None

    @property
    def usage(self) -> Document | None:
        return self._reader.usage

    def is_of_no_more_use(self, may_ask: bool) -> bool:
        """Whether all choices are stuck or past a stop string. Any other may still bring an answer."""
        if not self._choices or len(self._choices) < self._asked.choices:
            return False
        return all(choice.is_of_no_more_use(may_ask) for choice in self._choices.values())

    @property
    def has_upstreams_error(self) -> bool:
        """Whether the trailer holds an error in the client's format."""
        if isinstance(self.failure, ContextFullError):
            return False
        return self._is_native and self._reader.error is not None

    def feed(self, data: bytes) -> bytes:
        return self._feed_frames(self._frames.feed(data))

    def _feed_frames(self, frames: list[Frame]) -> bytes:
        sent = [self._feed(frame) for frame in frames]
        if len(sent) == 1:
            return sent[0]
        is_idle = all(isinstance(each, Idle) or not each for each in sent)
        return Idle(b"".join(sent)) if is_idle else b"".join(sent)

    def _feed(self, frame: Frame) -> bytes:
        if self.failure is not None:
            return b""
        try:
            return self._mend(frame)
        except MALFORMED as error:
            if self._is_untouched:
                return frame.raw
            # It may have held a piece of a call.
            self.failure = cut_off(f"a chunk is malformed ({error})")
            return b""

    def _mend(self, frame: Frame) -> bytes:
        document, pieces = self._read(frame)
        if self._reader.error is not None:
            # The client gets it in its own format's terms, in place of this frame.
            self.failure = overflow_in(self._reader.error, self._asked.limits.context)
            if self.failure is not None:
                return b""
        is_answer = pieces is not None and self._reader.error is None and not self._says_nothing_more(pieces)
        self._has_ended |= self._reader.is_done or self._reader.error is not None
        self._has_ended |= any(piece.end for piece in pieces or ())
        if self._is_untouched:
            return frame.raw
        if is_answer and pieces and len(pieces) == 1:
            return self._send(pieces[0], frame.raw)
        if is_answer:
            return b"".join(self._send(piece, None) for piece in pieces or ())
        if self._hides_usage and not pieces and document.get("usage"):
            return b""
        return self._pass_on(frame.raw) if self._is_native else b""

    def _read(self, frame: Frame) -> tuple[Document, list[Piece] | None]:
        self._reader.is_done |= frame.data == b"[DONE]"
        document: Any = load(frame.data) if frame.data.startswith(b"{") else {}
        if frame.is_error:
            self._reader.error = error_message(document or frame.data.decode(errors="replace"))
            return document, None
        return document, self._reader.chunk(document) if document else None

    def _says_nothing_more(self, pieces: list[Piece]) -> bool:
        """Whether these are empty choices after the end, as some servers send with the usage."""
        if not pieces or not self._has_ended:
            return False
        if any(piece.content or piece.reasoning or piece.calls for piece in pieces):
            return False
        return all(piece.choice in self._choices and self._choices[piece.choice].end for piece in pieces)

    def _choice(self, number: int) -> Choice:
        if number not in self._choices:
            self._choices[number] = Choice(number, self._asked.rules)
            self.senders[number] = self._new_sender(number)
        return self._choices[number]

    def _send(self, piece: Piece, frame: bytes | None) -> bytes:
        choice = self._choice(piece.choice)
        events = choice.feed(piece)
        return self.senders[piece.choice].send(piece, events, frame, choice.is_holding())

    def _pass_on(self, frame: bytes) -> bytes:
        if self._has_ended:
            self.trailer += frame
            return b""
        if any(sender.keeps_in_line(frame) for sender in self.senders.values()):
            return Idle(b"")
        return Idle(frame)

    def finish(self, error: RequestError | None) -> tuple[bytes, list[Settled]]:
        """Return the last text, and the choices. `error` is what has broken the connection."""
        sent = b"" if error else self._feed_frames(self._frames.finish())
        sent += self._recover()
        self.failure = self._why_not_whole(self.failure or error)
        if self.failure and self._choices and all(choice.is_past_stop for choice in self._choices.values()):
            # With the stop string, the upstream would have ended before it failed.
            self.failure = None
            return sent, self.abandon()
        settled = []
        for choice in self._choices.values():
            how = ended("length" if self.failure else choice.end, self._reader, self._source, self._asked)
            settled.append(self._settle(choice, how))
        for each in settled:
            has_calls = each.tried.turn.tool_calls or each.tried.turn.rejected
            if has_calls and not self._choices[each.number].end:
                self.failure = self.failure or cut_off(_NO_END)
        if not settled and not self._is_native:
            self.failure = self.failure or cut_off("it holds no answer")
        return sent, settled

    def abandon(self) -> list[Settled]:
        """End a stream that is of no more use, and that nobody will read to its end."""
        self.has_own_end = False
        return [self._settle(choice, Ended("unknown", is_cut=True)) for choice in self._choices.values()]

    def _settle(self, choice: Choice, how: Ended) -> Settled:
        return settle(choice, how, self._reader.usage, self._asked, self._is_native)

    def _recover(self) -> bytes:
        """Read the error that has ended the stream, if it comes from the upstream's parser."""
        if self._reader.error is None or len(self._choices) > 1 or not self._asked.rules.reads_text:
            return b""
        lost = lost_in(self._reader.error)
        if lost is None:
            return b""
        self._reader.error = None
        self._reader.is_done = True
        self._has_recovered = True
        self.has_own_end = False
        return self._send(self._choice(0).recover(lost), None)

    def _why_not_whole(self, failure: RequestError | None) -> RequestError | None:
        if isinstance(failure, ContextFullError):
            return failure
        if self._reader.error is not None:
            return RequestError(self._reader.error, 502, "upstream_error")
        has_all_ends = self._has_ended and all(choice.end for choice in self._choices.values())
        if not self._reader.is_done and not has_all_ends:
            return failure or cut_off(_NO_END)
        # A break after the end matters only if it has cost the usage, which shows a cut.
        if self._reader.usage or self._is_untouched or self._has_recovered:
            return None
        limits = self._asked.limits
        return failure if limits.tokens or limits.context else None
