"""Makes a turn of each kind of line that a log may have."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from .. import Dialect, MenderOptions, Reason, Turn, parse
from .._cases import load_dialect
from .._mend.causes import cause_in
from .._mend.tries import Cause
from .._wire.documents import Document
from .._wire.reader import error_message
from .responses import NoToolsError, format_of, model_of, read_response, tools_of

Kind: TypeAlias = Literal["sound", "rescued", "refused", "cut", "empty", "looping"]

_KINDS: dict[str, Kind] = {
    "ok": "sound",
    "rescued": "rescued",
    "rejected": "refused",
    "truncated": "cut",
    "cancelled": "cut",
    "silent": "empty",
    "stalled": "looping",
}
_REASON_KEYS = ("finish", "finish_reason", "stop_reason", "done_reason")
_REASONS: dict[str, Reason] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "end_turn", "tool_use", "eos"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "limit", "content_filter"), "length"),
    **dict.fromkeys(("cancel", "abort"), "cancel"),
    **dict.fromkeys(("unknown", "stop_sequence"), "unknown"),
}


@dataclass(frozen=True)
class Defaults:
    """What a line may lack."""

    dialect: Dialect
    tools: Sequence[Any] | None
    reason: Reason


class Record(NamedTuple):
    model: str | None
    output: str
    turn: Turn
    cause: Cause | None
    has_tools: bool

    @property
    def kind(self) -> Kind:
        return "looping" if self.cause == "loop" else _KINDS[self.turn.verdict]


def read_record(line: Any, defaults: Defaults) -> Record | None:
    """Return None for a request that offered no tools. Raises ValueError or TypeError, with what is wrong."""
    match line:
        case {"output": str()}:
            return _raw(line, defaults)
        case dict() | list() if format_of(line):
            return _answered({}, line, defaults.dialect, defaults)
        case {"response": response}:
            return _answered(_request(line), _body_of(response), _dialect(line, defaults), defaults)
    raise ValueError('expected an object with the text "output", or with a "request" and its "response"')


def _raw(line: Document, defaults: Defaults) -> Record:
    tools = defaults.tools if line.get("tools") is None else line["tools"]
    reason = _reason(line, defaults)
    prompt = line.get("prompt") or ""
    turn = parse(line["output"], _dialect(line, defaults), tools, prompt=prompt, reason=reason)
    return Record(_model(line), line["output"], turn, cause_in(turn, reason), bool(tools))


def _answered(request: Document, response: Any, dialect: Dialect, defaults: Defaults) -> Record | None:
    format = format_of(response)
    if format is None and isinstance(response, dict) and response.get("error"):
        raise ValueError(f"the response is an error: {error_message(response)}")
    if format is None:
        raise ValueError("the response is in none of the four wire formats")
    if request.get("functions"):
        raise ValueError('the request has the old field "functions", and toolrescue reads only "tools"')
    tools = request.get("tools") or tools_of(response) or defaults.tools
    options = MenderOptions(dialect=dialect, retries=0, clean_history=False, pass_stop_strings=True)
    try:
        tried = read_response({**request, "tools": tools}, response, format, options)
    except NoToolsError:
        if format.history in request:
            return None
        raise
    output = "\n".join(each.text for each in tried.outputs)
    return Record(_model(request) or model_of(response), output, tried.turn, tried.cause, has_tools=True)


def _request(line: Document) -> Document:
    """Return the request of a line, with the tools and the model that stand beside it."""
    request = _body_of(line.get("request")) or {}
    if isinstance(request, str):
        with contextlib.suppress(ValueError):
            request = json.loads(request)
    if not isinstance(request, dict):
        raise TypeError("the request is not a JSON object")
    return {key: line[key] for key in ("tools", "model") if key in line} | request


def _body_of(message: Any) -> Any:
    """Logs of HTTP and of batches have the body beside the headers or the status."""
    return message["body"] if isinstance(message, dict) and "body" in message else message


def _dialect(line: Document, defaults: Defaults) -> Dialect:
    return load_dialect(line["dialect"]) if line.get("dialect") else defaults.dialect


def _model(document: Document) -> str | None:
    model = document.get("model")
    return model if isinstance(model, str) else None


def _reason(line: Document, defaults: Defaults) -> Reason:
    given = next((line[key] for key in _REASON_KEYS if line.get(key) is not None), None)
    if given is None:
        return defaults.reason
    if not isinstance(given, str) or given.lower() not in _REASONS:
        raise ValueError(f'the finish reason {given!r:.40} is not known; use "stop", "length" or "unknown"')
    return _REASONS[given.lower()]
