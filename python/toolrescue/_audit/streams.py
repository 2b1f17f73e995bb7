"""Joins the chunks of a saved stream, which make one turn between them."""

from collections.abc import Iterable, Iterator
from typing import Any

from .._wire import CHAT, MESSAGES, OLLAMA, RESPONSES
from .lines import Line
from .responses import format_of

MOST_CHUNKS = 262_144
MOST_OPEN_STREAMS = 64
_LATER_MESSAGE_EVENTS = ("content_block_", "message_delta", "message_stop", "ping")


def joined(lines: Iterable[Line]) -> Iterator[Line]:
    """Yield each stream as the list of its chunks, under the number of its first line."""
    streams: list[_Stream] = []
    for line in lines:
        if line.error is not None:
            yield line
        elif stream := next((each for each in reversed(streams) if each.goes_on_with(line.value)), None):
            stream.add(line.value)
        else:
            yield from (each.line() for each in _take_ended(streams, line.value))
            if _is_first_chunk(line.value):
                streams.append(_Stream(line))
            else:
                yield line
    yield from (each.line() for each in streams)


def _take_ended(streams: list["_Stream"], value: Any) -> list["_Stream"]:
    """Take out the streams that end before a value. Chat's chunks have ids, so its streams may overlap."""
    if not (streams and streams[-1].format is CHAT and _is_chat_chunk(value)):
        ended = streams.copy()
        streams.clear()
        return ended
    if len(streams) < MOST_OPEN_STREAMS:
        return []
    oldest = next((each for each in streams if each.is_finished), streams[0])
    streams.remove(oldest)
    return [oldest]


def _is_first_chunk(value: Any) -> bool:
    match value:
        case {"type": "response.created" | "message_start"} | {"message": dict(), "done": False}:
            return True
    return _is_chat_chunk(value)


def _is_chat_chunk(value: Any) -> bool:
    match value:
        case {"choices": [{"message": dict()}, *_]}:
            return False
        case {"choices": [{"delta": dict()}, *_]} | {"object": "chat.completion.chunk"}:
            return True
    return False


class _Stream:
    def __init__(self, first: Line) -> None:
        self._number = first.number
        self.format = format_of(first.value)
        self._chunks: list[Any] = []
        self.is_finished = False
        self.add(first.value)

    def add(self, chunk: Any) -> None:
        if len(self._chunks) <= MOST_CHUNKS:
            self._chunks.append(chunk)
        match chunk:
            case {"done": True} | {"choices": [{"finish_reason": str()}, *_]}:
                self.is_finished = True

    def goes_on_with(self, value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        event = str(value.get("type"))
        if self.format is RESPONSES:
            return event.startswith("response.") and event != "response.created"
        if self.format is MESSAGES:
            return event.startswith(_LATER_MESSAGE_EVENTS)
        if self.format is OLLAMA:
            return format_of(value) is OLLAMA and not self.is_finished
        if not _is_chat_chunk(value):
            return False
        if value.get("id") != self._chunks[0].get("id"):
            return False
        # Only the counts of tokens follow the finish reason.
        return not self.is_finished or bool(value.get("usage")) or not value.get("choices")

    def line(self) -> Line:
        if len(self._chunks) > MOST_CHUNKS:
            return Line(self._number, error=f"the stream has more than {MOST_CHUNKS:,} chunks")
        return Line(self._number, self._chunks)
