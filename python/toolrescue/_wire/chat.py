"""OpenAI's chat completions."""

import json
import re
import time
from collections.abc import Sequence
from typing import Any

from .._errors import RequestError
from .._history import REASONING_FIELDS
from .._native import Stencil, ToolCall, ToolCallDelta
from .documents import Document
from .format import Format, chat_call
from .reader import CallPiece, End, Piece, Reader, as_text, error_message, text_in, without
from .summary import random_id
from .writer import Ending, Voice, Writer

_ENDS: dict[Any, End] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call"), "stop_or_string"),
    **dict.fromkeys(("length", "content_filter", "abort", "error"), "length"),
}
_MARKS = re.compile(r'\\.?|["{}]', re.DOTALL)
_OTHER_ANSWERS = ("refusal", "function_call", "audio")
_STOP_STRING_FIELDS = ("stop_reason", "matched_stop")
"""Where vLLM and SGLang name the stop string."""


class _Call:
    """A call so far, and whether its JSON has ended."""

    def __init__(self) -> None:
        self.name = ""
        self.is_free_text = False
        self.id: str | None = None
        self.has_begun = self._is_in_string = self._is_escaped = False
        self._depth = 0

    def read(self, text: str) -> None:
        self.has_begun |= bool(text.strip())
        for mark in _MARKS.findall("\\" * self._is_escaped + text):
            self._is_escaped = mark == "\\"
            self._is_in_string ^= mark == '"'
            self._depth += 0 if self._is_in_string else (mark == "{") - (mark == "}")

    def is_followed_by(self, name: str, id: str | None, arguments: str) -> bool:
        """Whether a piece with a name begins the next call. Some servers give all calls one index."""
        has_ended = self.has_begun and self._depth <= 0 and not self._is_in_string
        may_begin = arguments.lstrip()[:1] in ("", "{")
        if id is not None and self.id is not None:
            return id != self.id and (name != self.name or may_begin)
        return has_ended and may_begin and (name != self.name or bool(arguments))


class _Reader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[Any, _Call] = {}
        """The latest of each choice and index."""

    def chunk(self, document: Document) -> list[Piece] | None:
        if document.get("error"):
            self.error = error_message(document)
            return None
        if timings := document.get("timings"):
            prompt = (timings.get("prompt_n") or 0) + (timings.get("cache_n") or 0)
            self._count(prompt, timings.get("predicted_n"), timings.get("cache_n"))
        self.usage = document.get("usage") or self.usage
        choices = document.get("choices") or ()
        return [self._piece(document, choice, choice.get("delta") or {}) for choice in choices] or None

    def whole(self, document: Document) -> list[Piece]:
        self.usage = document.get("usage")
        pieces = [self._piece(document, choice, choice["message"]) for choice in document["choices"]]
        for number, piece in enumerate(pieces):
            piece.choice = number
            piece.end = piece.end or "unknown"
        return pieces

    def _piece(self, document: Document, choice: Document, message: Document) -> Piece:
        piece = Piece(text_in(message, "content"), choice=choice.get("index") or 0, source=(document, choice))
        if len(message) > 1 or not piece.content:
            piece.reasoning = next(filter(None, (text_in(message, name) for name in REASONING_FIELDS)), "")
            piece.is_other_answer = isinstance(message.get("content"), list) or any(
                message.get(name) for name in _OTHER_ANSWERS
            )
        if entries := message.get("tool_calls"):
            piece.calls = [
                self._call(entry, object() if "message" in choice else (piece.choice, entry.get("index")))
                for entry in entries
            ]
        if reason := choice.get("finish_reason"):
            piece.end = _ENDS.get(reason, "unknown")
            self.has_vague_end |= reason in ("tool_calls", "function_call")
            for name in _STOP_STRING_FIELDS:
                if piece.end == "stop_or_string" and name in choice:
                    piece.end = "stop_string" if isinstance(choice[name], str) else "stop"
        return piece

    def _call(self, entry: Document, place: Any) -> CallPiece:
        body = entry.get("function") or entry.get("custom") or {}
        name = body.get("name") or ""
        id = entry.get("id") or None
        arguments = as_text(body.get("arguments", body.get("input")))
        call = self._calls.get(place)
        if call is None or (name and call.is_followed_by(name, id, arguments)):
            call = self._calls[place] = _Call()
        call.name += "" if name == call.name else name
        call.id = call.id or id
        call.is_free_text = call.is_free_text or "custom" in entry
        call.read(arguments)
        fields = without(entry, "index", "id", "type", "function", "custom")
        return CallPiece(call, call.name, arguments, call.id, False, call.is_free_text, fields)


class Completion(Writer):
    """One chat completion. Use `sse` and `last_sse` to stream it, or `response` to send it whole."""

    __module__ = "toolrescue.openai"
    _framing = "data"
    _has_free_chunks = True
    _reasoning_fields: Sequence[str] = ("reasoning_content",)
    _upstream: tuple[Document, Document] | None = None
    """Its latest document and choice."""
    _upstream_reason: Any = None

    def _new_header(self, model: str) -> Document:
        return {"id": f"chatcmpl-{random_id(24)}", "created": int(time.time()), "model": model}

    def _chunk(self, delta: Document, reason: Any = None, **fields: Any) -> Document:
        index = self._upstream[1].get("index", 0) if self._upstream else 0
        choice = {"index": index, "delta": delta, "logprobs": None, **fields, "finish_reason": reason}
        return {**self._header, "object": "chat.completion.chunk", "choices": [choice]}

    def _start(self) -> list[Document]:
        return [self._chunk({"role": "assistant"})]

    def _text(self, voice: Voice, text: str) -> list[Document]:
        return [self._chunk(dict.fromkeys(self._reasoning_fields if voice == "reasoning" else [voice], text))]

    def _call(self, call: ToolCall | ToolCallDelta, text: str, is_new: bool) -> list[Document]:
        entry = self._entry(call, text) if is_new else {"function": {"arguments": text}}
        return [self._chunk({"tool_calls": [{"index": call.index, **entry}]})] if text else []

    def _entry(self, call: ToolCall | ToolCallDelta, arguments: str) -> Document:
        entry = chat_call(self._ids.of(call), call.name, arguments)
        if (text := self._free_text(call)) is not None:
            entry = {"id": entry["id"], "type": "custom", "custom": {"name": call.name, "input": text}}
        return entry | self._call_fields.get(call.index, {})

    def _progress(self) -> list[Document]:
        return [self._chunk({})]

    def _reason(self, ending: Ending) -> Any:
        if ending.stop_string is not None:
            # The upstream's reason is about what came after it.
            return ending.finish_reason
        is_ours = self._upstream_reason is None or _ENDS.get(self._upstream_reason) == "stop_or_string"
        is_vague = _ENDS.get(self._upstream_reason) is None and ending.finish_reason != "stop"
        return ending.finish_reason if is_ours or is_vague else self._upstream_reason

    def _end(self, ending: Ending) -> list[Document]:
        document, choice = self._upstream or ({}, {})
        fields = without(_with_stop_string(choice, ending), "delta", "logprobs", "finish_reason")
        last = self._chunk({}, self._reason(ending), **fields)
        chunks = [{**without(document, "choices"), **last, "toolrescue": ending.report()}]
        if ending.usage is not None:
            chunks.append({**self._chunk({}), "choices": [], "usage": dict(ending.usage)})
        return chunks

    def _error(self, error: RequestError) -> list[Document]:
        return [error.body()]

    def _response(self, ending: Ending) -> Document:
        turn = ending.turn
        document, choice = self._upstream or ({}, {})
        content = turn.content + self._notice(ending)
        message: Document = {"role": "assistant", "content": content or (None if turn.tool_calls else "")}
        message |= _other_fields(choice.get("message", {}))
        if turn.reasoning:
            message |= dict.fromkeys(self._reasoning_fields, turn.reasoning)
        if turn.tool_calls:
            message["tool_calls"] = [self._entry(call, call.arguments_json) for call in turn.tool_calls]
        choice = {"index": 0, "logprobs": None, **_with_stop_string(choice, ending), "message": message}
        return {
            **self._header,
            **document,
            "object": "chat.completion",
            "choices": [{**choice, "finish_reason": self._reason(ending)}],
            **({} if ending.usage is None else {"usage": dict(ending.usage)}),
            "toolrescue": ending.report(),
        }

    def _follow(self, piece: Piece) -> None:
        document, choice = piece.source
        if self._upstream is None:
            self._header |= without(document, "choices", "usage", "timings")
        self._upstream = piece.source
        self._upstream_reason = choice.get("finish_reason")
        if piece.reasoning:
            # Some servers send it under two names.
            message = choice.get("delta") or choice["message"]
            if (fields := [name for name in REASONING_FIELDS if message.get(name)]) != self._reasoning_fields:
                self._reasoning_fields = fields
                self._stencil = Stencil()

    def _rest(self, piece: Piece) -> list[Document]:
        choice = piece.source[1]
        delta = _other_fields(choice.get("delta") or {})
        logprobs = choice.get("logprobs")
        has_news = logprobs or any(delta.values())
        return [*self._opening(), self._chunk(delta, logprobs=logprobs)] if has_news else []


def _with_stop_string(choice: Document, ending: Ending) -> Document:
    if ending.stop_string is None:
        return choice
    return choice | {name: ending.stop_string for name in _STOP_STRING_FIELDS if name in choice}


def _other_fields(message: Document) -> Document:
    content = () if isinstance(message.get("content"), list) else ("content",)
    return without(message, "role", "tool_calls", *content, *REASONING_FIELDS)


class _Chat(Format):
    name = "chat"
    paths = ("/v1/chat/completions", "/chat/completions")
    reader = _Reader
    writer = Completion

    def options(self, request: Document) -> Document:
        return without(request, "messages", "tools")

    def messages(self, request: Document) -> list[Document]:
        messages: Any = request.get("messages")
        return list(map(_with_function_calls, messages)) if isinstance(messages, list) else messages

    def error(self, error: RequestError) -> Document:
        return error.body()

    def joined(self, responses: Sequence[Document]) -> Document:
        return {**responses[0], "choices": [response["choices"][0] for response in responses]}


def _with_function_calls(message: Any) -> Any:
    """Write past calls of custom tools as the model wrote them."""

    def plain(call: Any) -> Any:
        match call:
            case {"custom": {"name": name, "input": text}}:
                return chat_call(call.get("id"), name, json.dumps({"input": text}))
        return call

    match message:
        case {"tool_calls": list(calls)}:
            return {**message, "tool_calls": list(map(plain, calls))}
    return message


CHAT = _Chat()
