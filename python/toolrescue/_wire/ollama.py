"""Ollama's `/api/chat`."""

import base64
import itertools
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

from .._errors import RequestError
from .._native import ToolCall, ToolCallDelta
from .documents import Arguments, Document, dump_with_arguments
from .format import Format, chat_call
from .reader import (
    CallPiece,
    End,
    Piece,
    Reader,
    as_text,
    error_message,
    present,
    same_names,
    text_in,
    without,
)
from .summary import token_counts
from .writer import Ending, Voice, Writer

_ENDS: dict[Any, End] = {"stop": "stop_or_string", "length": "length"}
SAMPLING = (
    *("temperature", "top_k", "top_p", "min_p", "seed", "stop"),
    *("presence_penalty", "frequency_penalty", "repeat_penalty"),
)
"""The `options` that chat completions have under the same names."""


class _Reader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._keys = itertools.count()

    def chunk(self, document: Document) -> list[Piece] | None:
        if document.get("error"):
            self.error = error_message(document)
            return None
        message = document.get("message") or {}
        calls = [self._call(entry) for entry in message.get("tool_calls") or ()]
        piece = Piece(text_in(message, "content"), text_in(message, "thinking"), calls, source=document)
        piece.is_other_answer = bool(message.get("images"))
        if document.get("done"):
            self.is_done = True
            piece.end = _ENDS.get(document.get("done_reason"), "unknown")
            self._count(document.get("prompt_eval_count"), document.get("eval_count"))
        return [piece]

    def whole(self, document: Document) -> list[Piece]:
        return self.chunk({**document, "message": document["message"], "done": True}) or []

    def _call(self, entry: Document) -> CallPiece:
        function = entry["function"]
        arguments = as_text(function.get("arguments"))
        fields = without(entry, "id", "function")
        return CallPiece(
            next(self._keys), function.get("name") or "", arguments, entry.get("id"), fields=fields
        )


class Chat(Writer):
    """One answer. Use `sse` and `last_sse` to stream it, or `response` to send it whole."""

    __module__ = "toolrescue.ollama"
    _framing = "lines"
    _dump = staticmethod(dump_with_arguments)
    _takes_deltas = False
    _has_free_chunks = True
    _upstream: Document | None = None
    """Its latest line."""

    def _new_header(self, model: str) -> Document:
        return {"model": model, "created_at": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}

    def _line(self, **message: Any) -> Document:
        return {**self._header, "message": {"role": "assistant", "content": "", **message}, "done": False}

    def _start(self) -> list[Document]:
        return []

    def _text(self, voice: Voice, text: str) -> list[Document]:
        return [self._line(thinking=text) if voice == "reasoning" else self._line(content=text)]

    def _call(self, call: ToolCall | ToolCallDelta, text: str, is_new: bool) -> list[Document]:
        return [self._line(tool_calls=[self._entry(call, text)])]

    def _entry(self, call: ToolCall | ToolCallDelta, text: str) -> Document:
        function = {"index": call.index, "name": call.name, "arguments": Arguments(text)}
        return {"id": self._ids.of(call), "function": function, **self._call_fields.get(call.index, {})}

    def _progress(self) -> list[Document]:
        return [self._line()]

    def _end(self, ending: Ending) -> list[Document]:
        prompt, _, completion = token_counts(ending.usage)
        counts = {"prompt_eval_count": prompt, "eval_count": completion} if ending.usage else {}
        reason = "length" if ending.finish_reason == "length" else "stop"
        last = {**without(self._upstream or {}, "logprobs"), **self._line(), **counts}
        return [{**last, "done": True, "done_reason": reason, "toolrescue": ending.report()}]

    def _error(self, error: RequestError) -> list[Document]:
        return [OLLAMA.error(error)]

    def _response(self, ending: Ending) -> Document:
        turn = ending.turn
        upstream = self._upstream or {}
        calls = [self._entry(call, call.arguments_json) for call in turn.tool_calls]
        message = {
            **_other_fields(upstream),
            **present(thinking=turn.reasoning or None, tool_calls=calls or None),
            "content": turn.content + self._notice(ending),
        }
        return {**upstream, **self._end(ending)[0], "message": self._line(**message)["message"]}

    def _follow(self, piece: Piece) -> None:
        if self._upstream is None:
            self._header |= same_names(piece.source, "model", "created_at")
        self._upstream = piece.source

    def _rest(self, piece: Piece) -> list[Document]:
        fields = _other_fields(piece.source)
        logprobs = same_names(piece.source, "logprobs")
        return [self._line(**fields) | logprobs] if logprobs or any(fields.values()) else []


def _other_fields(line: Document) -> Document:
    return without(line.get("message") or {}, "role", "content", "thinking", "tool_calls")


class _Ollama(Format):
    name = "ollama"
    paths = ("/api/chat",)
    reader = _Reader
    writer = Chat

    def options(self, request: Document) -> Document:
        options = request.get("options") or {}
        think = request.get("think")
        schema = request.get("format")
        shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        return same_names(options, *SAMPLING) | present(
            model=request.get("model"),
            stream=request.get("stream") is not False,
            max_tokens=max(options.get("num_predict") or 0, 0) or None,
            response_format={"type": "json_object"} if schema == "json" else shape if schema else None,
            reasoning_effort=think if isinstance(think, str) else None,
            chat_template_kwargs={"enable_thinking": think} if isinstance(think, bool) else None,
        )

    def messages(self, request: Document) -> list[Document]:
        messages: list[Document] = []
        numbers = itertools.count()
        unanswered = list[Document]()
        for given in request["messages"]:
            message = {"role": given["role"], "content": _content(given)}
            message |= present(reasoning_content=given.get("thinking") or None)
            if entries := given.get("tool_calls"):
                message["tool_calls"] = [_past_call(entry, next(numbers)) for entry in entries]
                unanswered = list(message["tool_calls"])
            if given["role"] == "tool":
                # Results need no id here. They name their tool, or come in the order of the calls.
                named = (call for call in unanswered if call["function"]["name"] == given.get("tool_name"))
                call = next(named, unanswered[0] if unanswered else {})
                unanswered = [other for other in unanswered if other is not call]
                message |= present(tool_call_id=given.get("tool_call_id") or call.get("id"))
            messages.append(message)
        return messages

    def with_stops(self, request: Document, stops: Sequence[str]) -> Document:
        return {**request, "options": {**request["options"], "stop": stops}}

    def error(self, error: RequestError) -> Document:
        return {"error": str(error)}


def _past_call(entry: Document, number: int) -> Document:
    function = entry["function"]
    arguments = as_text(function.get("arguments") or {})
    return chat_call(entry.get("id") or f"call{number:05}", function["name"], arguments)


def _content(message: Document) -> Any:
    text = message.get("content") or ""
    if not (images := message.get("images")):
        return text
    kinds = ("png" if base64.b64decode(data[:8]).startswith(b"\x89PNG") else "jpeg" for data in images)
    urls = (f"data:image/{kind};base64,{data}" for kind, data in zip(kinds, images, strict=True))
    return [
        {"type": "text", "text": text},
        *({"type": "image_url", "image_url": {"url": url}} for url in urls),
    ]


OLLAMA = _Ollama()
