"""Anthropic's Messages API."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._errors import ContextFullError, RequestError
from .._native import ToolCall, ToolCallDelta
from .documents import Arguments, Document, dump_with_arguments
from .format import Format, chat_call, chat_content, unsupported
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
from .summary import random_id, token_counts
from .writer import BlockWriter, Ending, Voice

_ENDS: dict[Any, End] = {
    **dict.fromkeys(("end_turn", "tool_use"), "stop_or_string"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "refusal"), "length"),
    "stop_sequence": "stop_string",
}
_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class _Reader(Reader):
    """A piece's source is a word and a value: `header`, `signature`, `delta` or `block`."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[Any, Document] = {}
        self._deltas: dict[Any, list[Document]] = {}
        """Those of each open block that is neither text nor a call."""
        self._signatures: dict[Any, str] = {}
        """Those of thinking blocks that have had no text."""

    def chunk(self, document: Document) -> list[Piece] | None:
        index = document.get("index")
        match document:
            case {"type": "message_start", "message": dict(message)}:
                return [self._header(without(message, "content"))]
            case {"type": "content_block_start", "content_block": dict(block)}:
                return self._start(index, block, is_whole=False)
            case {"type": "content_block_delta", "delta": dict(delta)}:
                return self._delta(index, delta)
            case {"type": "content_block_stop"} if index in self._deltas:
                source = ("block", (self._blocks[index], self._deltas.pop(index)))
                return [Piece(source=source, is_other_answer=True)]
            case {"type": "content_block_stop"} if index in self._signatures:
                signed = {"type": "signature_delta", "signature": self._signatures.pop(index)}
                block = {**self._blocks[index], "signature": signed["signature"]}
                return [Piece(source=("block", (block, [signed])))] if signed["signature"] else []
            case {"type": "content_block_stop"}:
                return []
            case {"type": "message_delta", "delta": dict(delta)}:
                return [self._header(without(document, "type", "delta") | delta)]
            case {"type": "message_stop"}:
                self.is_done = True
                return []
            case {"type": "error"} | {"error": _}:
                self.error = error_message(document)
        return None

    def whole(self, document: Document) -> list[Piece]:
        last = self._header(without(document, "content"))
        pieces = [Piece(source=last.source)]
        for index, block in enumerate(document["content"] or ()):
            pieces += self._start(index, block, is_whole=True)
            pieces += self.chunk({"type": "content_block_stop", "index": index}) or []
        return [*pieces, Piece(end=last.end or "unknown", source=last.source)]

    def _header(self, fields: Document) -> Piece:
        usage = fields.get("usage") or {}
        reason = fields.get("stop_reason")
        prompt = sum(usage.get(name) or 0 for name in _PROMPT_COUNTS)
        self._count(prompt, usage.get("output_tokens"), usage.get("cache_read_input_tokens"))
        self.has_vague_end |= reason == "tool_use"
        return Piece(end=_ENDS.get(reason, "unknown") if reason else None, source=("header", fields))

    def _start(self, index: Any, block: Document, is_whole: bool) -> list[Piece]:
        self._blocks[index] = block
        match block.get("type"):
            case "text":
                cited = (
                    {"type": "citations_delta", "citation": each} for each in block.get("citations") or ()
                )
                return [Piece(text_in(block, "text")), *(Piece(source=("delta", delta)) for delta in cited)]
            case "thinking":
                self._signatures[index] = text_in(block, "signature")
                return self._thinking(index, text_in(block, "thinking"))
            case "tool_use":
                # In a stream, `{}` stands in for the arguments that are to come.
                arguments = as_text(block.get("input")) if is_whole or block.get("input") else ""
                fields = without(block, "type", "id", "name", "input")
                call = CallPiece(index, text_in(block, "name"), arguments, block.get("id"), fields=fields)
                return [Piece(calls=[call])]
        self._deltas[index] = []
        return []

    def _thinking(self, index: Any, text: str) -> list[Piece]:
        return [Piece(reasoning=text, source=("signature", self._signatures.pop(index, "")))] if text else []

    def _delta(self, index: Any, delta: Document) -> list[Piece]:
        if index in self._deltas:
            self._deltas[index].append(delta)
            return []
        match delta.get("type"):
            case "text_delta":
                return [Piece(text_in(delta, "text"))]
            case "thinking_delta":
                return self._thinking(index, text_in(delta, "thinking"))
            case "signature_delta" if index in self._signatures:
                self._signatures[index] = text_in(delta, "signature")
                return []
            case "signature_delta":
                return [Piece(source=("signature", text_in(delta, "signature")))]
            case "input_json_delta":
                return [Piece(calls=[CallPiece(index, arguments=text_in(delta, "partial_json"))])]
        return [Piece(source=("delta", delta))]


class Message(BlockWriter):
    """One message. Use `sse` and `last_sse` to stream it, or `response` to send it whole."""

    __module__ = "toolrescue.anthropic"
    _framing = "events"
    _dump = staticmethod(dump_with_arguments)
    _signature = ""
    _is_in_call = False

    def _new_header(self, model: str) -> Document:
        header = {"id": f"msg_{random_id(24)}", "type": "message", "role": "assistant", "model": model}
        return {**header, "usage": {"input_tokens": 0, "output_tokens": 0}}

    def _start(self) -> list[Document]:
        message: Document = {**self._header, "content": [], "stop_reason": None, "stop_sequence": None}
        return [{"type": "message_start", "message": message}]

    def _open(self, block: Document) -> Document:
        self._blocks.append(dict(block))
        return self._event_of("start", content_block=block)

    def _event_of(self, step: str, **fields: Any) -> Document:
        return {"type": f"content_block_{step}", "index": len(self._blocks) - 1, **fields}

    def _delta(self, kind: str, **fields: Any) -> Document:
        return self._event_of("delta", delta={"type": f"{kind}_delta", **fields})

    def _open_text(self, voice: Voice) -> list[Document]:
        thinking = {"type": "thinking", "thinking": "", "signature": ""}
        return [self._open(thinking if voice == "reasoning" else {"type": "text", "text": ""})]

    def _text_delta(self, voice: Voice, text: str) -> Document:
        return (
            self._delta("thinking", thinking=text) if voice == "reasoning" else self._delta("text", text=text)
        )

    def _close_text(self, voice: Voice, text: str) -> list[Document]:
        if voice == "content":
            self._blocks[-1]["text"] = text
            return [self._event_of("stop")]
        signature = self._signature
        self._signature = ""
        self._blocks[-1] |= {"thinking": text, "signature": signature}
        return [self._delta("signature", signature=signature), self._event_of("stop")]

    def _call(self, call: ToolCall | ToolCallDelta, text: str, is_new: bool) -> list[Document]:
        chunks = []
        if is_new:
            block = {"type": "tool_use", "id": self._ids.of(call), "name": call.name, "input": {}}
            chunks = [*self._close(), self._open(block | self._call_fields.get(call.index, {}))]
        chunks.append(self._delta("input_json", partial_json=text))
        self._is_in_call = isinstance(call, ToolCallDelta)
        if isinstance(call, ToolCall):
            self._blocks[-1]["input"] = Arguments(call.arguments_json)
            chunks.append(self._event_of("stop"))
        return chunks

    def _progress(self) -> list[Document]:
        # Clients put up with pings for a few minutes only.
        if self._is_in_call:
            return [self._delta("input_json", partial_json="")]
        return self._opening() + self._text(self._voice or "content", "")

    def _outcome(self, ending: Ending) -> Document:
        reason = _STOP_REASONS[ending.finish_reason]
        own = self._header.get("stop_reason")
        stop_string = ending.stop_string or self._header.get("stop_sequence")
        if reason == "end_turn" and stop_string:
            return {"stop_reason": "stop_sequence", "stop_sequence": stop_string}
        says_more = own not in (None, *_STOP_REASONS.values()) and (
            (reason == "max_tokens") == (_ENDS.get(own) == "length") and reason != "tool_use"
        )
        return {"stop_reason": own if says_more else reason, "stop_sequence": None}

    def _usage(self, ending: Ending) -> Any:
        prompt, cached, completion = token_counts(ending.usage)
        counts = {
            "input_tokens": prompt - cached,
            "cache_read_input_tokens": cached,
            "output_tokens": completion,
        }
        return counts if ending.usage else self._header["usage"]

    def _end(self, ending: Ending) -> list[Document]:
        delta = same_names(self._header, "container", "stop_details") | self._outcome(ending)
        last = {"type": "message_delta", "delta": delta, "usage": self._usage(ending)}
        return [*self._close(), {**last, "toolrescue": ending.report()}, {"type": "message_stop"}]

    def _error(self, error: RequestError) -> list[Document]:
        return [MESSAGES.error(error)]

    def _whole(self, ending: Ending) -> Document:
        outcome = {**self._outcome(ending), "usage": self._usage(ending), "toolrescue": ending.report()}
        return {**self._header, "content": self._blocks, **outcome}

    def _follow(self, piece: Piece) -> None:
        match piece.source:
            case ("header", fields):
                self._header |= {**fields, "usage": self._header["usage"] | (fields.get("usage") or {})}
            case ("signature", signature):
                self._signature = signature or self._signature

    def _rest(self, piece: Piece) -> list[Document]:
        match piece.source:
            case ("header", _):
                return self._opening()
            case ("delta", delta):
                chunks = self._opening() + self._text("content", "")
                if "citation" in delta:
                    self._blocks[-1].setdefault("citations", []).append(delta["citation"])
                return [*chunks, self._event_of("delta", delta=delta)]
            case ("block", (block, deltas)):
                chunks = [*self._opening(), *self._close(), self._open(block)]
                return [
                    *chunks,
                    *(self._event_of("delta", delta=each) for each in deltas),
                    self._event_of("stop"),
                ]
        return []


class _Messages(Format):
    name = "messages"
    paths = ("/v1/messages",)
    reader = _Reader
    writer = Message
    count_path = "/v1/messages/count_tokens"

    def options(self, request: Document) -> Document:
        choice = request.get("tool_choice") or {}
        thinking = (request.get("thinking") or {}).get("type")
        named = {"type": "function", "function": {"name": choice.get("name")}}
        shape = (request.get("output_config") or {}).get("format") or request.get("output_format")
        schema = shape and {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": shape["schema"]},
        }
        kind: Any = choice.get("type")
        return same_names(
            request, "model", "stream", "max_tokens", "temperature", "top_p", "top_k"
        ) | present(
            stop=request.get("stop_sequences") or None,
            tool_choice={"any": "required", "tool": named}.get(kind, kind),
            parallel_tool_calls=False if choice.get("disable_parallel_tool_use") else None,
            response_format=schema,
            chat_template_kwargs=thinking and {"enable_thinking": thinking != "disabled"},
            thinking_budget_tokens=(request.get("thinking") or {}).get("budget_tokens"),
        )

    def messages(self, request: Document) -> list[Document]:
        system = request.get("system")
        messages = [{"role": "system", "content": _content(system, "system")}] if system else []
        for number, message in enumerate(request["messages"]):
            content = message["content"]
            place = f"messages.{number}.content"
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if message["role"] == "assistant":
                messages.append(_past_answer(blocks, place))
            else:
                messages += _results_and_text(message["role"], blocks, place)
        return messages

    def with_stops(self, request: Document, stops: Sequence[str]) -> Document:
        return {**request, "stop_sequences": stops}

    def error(self, error: RequestError) -> Document:
        kind = _ERROR_TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
        message = f"{_overflow(error)}; {error.remedy}" if isinstance(error, ContextFullError) else str(error)
        return {"type": "error", "error": {"type": kind, "message": message}}


def _overflow(error: ContextFullError) -> str:
    """Return Anthropic's wording, by which Claude Code knows to compact, or to ask for fewer tokens."""
    if error.context is None:
        return "prompt is too long: it does not fit the context"
    if error.tokens is None:
        return f"prompt is too long: the context holds {error.context} tokens"
    if error.reserved and error.tokens < error.context:
        counts = f"{error.tokens} + {error.reserved} > {error.context}"
        return f"input length and `max_tokens` exceed context limit: {counts}"
    return f"prompt is too long: {error.tokens} tokens > {error.context} maximum"


def _past_answer(blocks: list[Document], place: str) -> Document:
    thoughts = [block["thinking"] for block in blocks if block["type"] == "thinking"]
    calls = [
        chat_call(block["id"], block["name"], as_text(block["input"]))
        for block in blocks
        if block["type"] == "tool_use"
    ]
    rest = [
        block
        for block in blocks
        if block["type"] not in ("thinking", "redacted_thinking", "tool_use") and block.get("text") != ""
    ]
    fields = present(reasoning_content="\n".join(thoughts) or None, tool_calls=calls or None)
    return {"role": "assistant", "content": _content(rest, place), **fields}


def _results_and_text(role: str, blocks: list[Document], place: str) -> Iterator[Document]:
    for block in blocks:
        if block["type"] == "tool_result":
            content = _content(block.get("content") or "", place)
            if block.get("is_error") and isinstance(content, str):
                content = f"Error: {content}"
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
    if rest := [block for block in blocks if block["type"] != "tool_result"]:
        yield {"role": role, "content": _content(rest, place)}


def _content(content: Any, place: str) -> Any:
    return content if isinstance(content, str) else chat_content([_part(block, place) for block in content])


def _part(block: Document, place: str) -> Document:
    match block:
        case {"type": "text", "text": text} | {"type": "document", "source": {"type": "text", "data": text}}:
            return {"type": "text", "text": text}
        case {"type": "image", "source": {"type": "url", "url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "source": {"media_type": kind, "data": data}}:
            return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    raise unsupported(place, block.get("type"))


MESSAGES = _Messages()
