"""Mends a stream. A chunk waits until the parser has released its text, and then goes on as it came."""

import json
from collections import deque
from typing import Any, NamedTuple

import orjson

from .._http import wire
from .._native import Turn
from .exchange import Exchange, entries, honest_reason, with_texts
from .mender import Mender

_NO_TEXT = {"content": "", "reasoning": ""}


class _Chunk(NamedTuple):
    event: bytes
    document: dict[str, Any]
    texts: dict[str, str]

    @property
    def choice(self) -> dict[str, Any]:
        choice: dict[str, Any] = self.document["choices"][0]
        return choice

    @property
    def delta(self) -> dict[str, Any]:
        return self.choice.get("delta") or {}

    def changed(self, delta: dict[str, Any], finish_reason: Any = None) -> dict[str, Any]:
        kept = {key: value for key, value in self.document.items() if key != "usage" or finish_reason}
        return {**kept, "choices": [{**self.choice, "delta": delta, "finish_reason": finish_reason}]}


class ChoiceStream:
    def __init__(self, mender: Mender) -> None:
        self.mender = mender
        self._held: deque[_Chunk] = deque()
        self._released = dict(_NO_TEXT)
        self._last: _Chunk | None = None
        self.turn: Turn | None = None

    def feed(self, event: bytes, document: dict[str, Any]) -> bytes:
        """Return what can be sent now. After the chunk with a finish reason, `turn` is set."""
        choice = document["choices"][0]
        delta = choice.get("delta") or {}
        self._last = chunk = _Chunk(event, document, self.mender.texts_of(delta))
        self._held.append(chunk)
        self.mender.feed(delta)
        if choice.get("finish_reason"):
            self.finish(choice["finish_reason"])
            return b""
        self._collect()
        sent = self._unchanged()
        first = self._held[0] if self._held else None
        if (
            first
            and not first.delta.get("tool_calls")
            and (self.mender.is_holding() or self._has_diverged(first))
        ):
            sent += self._rewritten(keep_calls=True)
        return sent

    def finish(self, finish_reason: Any) -> None:
        self.turn = self.mender.finish(finish_reason)
        self._collect()

    def _collect(self) -> None:
        for name, text in self.mender.take().items():
            self._released[name] += text

    def _is_released(self, chunk: _Chunk) -> bool:
        return all(self._released[name].startswith(text) for name, text in chunk.texts.items())

    def _has_diverged(self, chunk: _Chunk) -> bool:
        return any(not text.startswith(self._released[name]) for name, text in chunk.texts.items())

    def _unchanged(self) -> bytes:
        sent = b""
        while self._held and not self._held[0].delta.get("tool_calls") and self._is_released(self._held[0]):
            chunk = self._held.popleft()
            self._released = {name: text[len(chunk.texts[name]) :] for name, text in self._released.items()}
            sent += chunk.event
        return sent

    def _rewritten(self, keep_calls: bool) -> bytes:
        """Send the held chunks without their text, unless nothing is left of them, and the released text."""
        documents, chunks = [], list(self._held)
        self._held = deque(chunk for chunk in chunks if keep_calls and chunk.delta.get("tool_calls"))
        for chunk in chunks:
            texts = self._released if chunk is chunks[-1] else _NO_TEXT
            delta = with_texts(chunk.delta, texts, self.mender)
            if any(delta.values()) or chunk.choice.get("logprobs"):
                documents.append(chunk.changed(delta))
        self._released = dict(_NO_TEXT)
        return wire.events(documents)

    def text_so_far(self) -> bytes:
        """Return the text of a turn that gets no ending."""
        return self._rewritten(keep_calls=False) if self._held else b""

    def ending(self, exchange: Exchange) -> bytes:
        assert self.turn is not None
        assert self._last is not None
        turn, mender, last = self.turn, self.mender, self._last
        held = {name: "".join(chunk.texts[name] for chunk in self._held) for name in _NO_TEXT}
        if mender.is_sound() and held == self._released and not exchange.first_try:
            return b"".join(chunk.event for chunk in self._held)
        self._released["content"] += exchange.notice(turn)
        self._held = self._held or deque([_Chunk(b"", last.changed({}), _NO_TEXT)])
        calls = [
            {"tool_calls": [{"index": index, **entry}]} for index, entry in enumerate(entries(turn, mender))
        ]
        reason = honest_reason(turn, mender, last.choice.get("finish_reason"))
        final = {**last.changed({}, reason), "toolrescue": exchange.report(turn)}
        return self._rewritten(keep_calls=False) + wire.events([*map(last.changed, calls), final])


class Stream:
    """One upstream stream. Endings wait for its end, when it is known whether there is a second try."""

    def __init__(self, exchange: Exchange, first_id: Any = None) -> None:
        self._exchange, self._is_sequel = exchange, first_id is not None
        self.id = first_id
        self.choices: dict[Any, ChoiceStream] = {}
        self._open: set[Any] = set()
        self.trailer = b""
        """What came after a finish reason: usage, and the end of the stream."""
        self.is_done = self.has_failed = self._has_finished = False

    def feed(self, event: bytes) -> bytes:
        data = b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
        self.is_done |= data == b"[DONE]"
        self.has_failed |= event.startswith(b"error:")
        document: Any = _load(data) if data and not self.is_done else None
        match document:
            case {"choices": [dict(), *others] as choices} if not document.get("error"):
                if not others and not self._is_sequel:
                    return self._feed_choice(event, document)
                singles = (self._as_sequel({**document, "choices": [choice]}) for choice in choices)
                return b"".join(self._feed_choice(wire.events([single]), single) for single in singles)
            case {"error": error} if error:
                self.has_failed = True
        if self._has_finished or self.is_done or self.has_failed:
            self.trailer += event
            return b""
        return event

    def _as_sequel(self, document: dict[str, Any]) -> dict[str, Any]:
        if not self._is_sequel:
            return document
        (document["choices"][0].get("delta") or {}).pop("role", None)
        return {**document, "id": self.id}

    def _feed_choice(self, event: bytes, document: dict[str, Any]) -> bytes:
        self.id = self.id or document.get("id", "")
        choice = document["choices"][0]
        index, is_last = choice.get("index", 0), bool(choice.get("finish_reason"))
        if index in self.choices and self.choices[index].turn is not None:
            self.trailer += event
            return b""
        (self._open.discard if is_last else self._open.add)(index)
        self._has_finished |= is_last
        if self._exchange.tools is None:
            return event
        if index not in self.choices:
            self.choices[index] = ChoiceStream(self._exchange.mender())
        return self.choices[index].feed(event, document)

    def is_whole(self) -> bool:
        return not self.has_failed and self._has_finished and not self._open

    def give_up(self) -> bytes:
        """Return the text that is still held. No call of a stream that was cut is sent."""
        for choice in self.choices.values():
            if choice.turn is None:
                choice.finish("length")
        return b"".join(choice.text_so_far() for choice in self.choices.values())


def _load(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # Servers in Python write infinities and halves of surrogate pairs.
        return json.loads(data)
