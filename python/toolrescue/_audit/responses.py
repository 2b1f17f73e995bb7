"""Saved responses in the four wire formats, whole or streamed."""

import json
import re
from typing import Any

from .. import Mender, MenderOptions, Try
from .._mend.asked import Asked
from .._wire import CHAT, MESSAGES, OLLAMA, RESPONSES, Format
from .._wire.documents import Document, dump, load
from .._wire.frames import FrameReader, frame, media_type

# What `curl -i` saves before the body
_HTTP_HEADS = re.compile(r"\A(?:HTTP/[\d.]+ \d{3}[^\r\n]*\r?\n(?:[^\r\n]+\r?\n)*\r?\n)+")


class NoToolsError(ValueError):
    """Without tools, the mender leaves a response as it is."""


def format_of(response: Any) -> Format | None:
    """Return the format of a response, of its chunks, or of its text."""
    match _first_document(response):
        case {"choices": [{"message": dict()} | {"delta": dict()}, *_]} | {"object": "chat.completion.chunk"}:
            return CHAT
        case {"object": "response", "output": list()} | {"type": "response.created"}:
            return RESPONSES
        case {"type": "message", "content": list()} | {"type": "message_start"}:
            return MESSAGES
        case {"message": dict(), "done": bool()}:
            return OLLAMA
    return None


def model_of(response: Any) -> str | None:
    match _first_document(response):
        case {"model": str(model)} | {"message": {"model": str(model)}} | {"response": {"model": str(model)}}:
            return model
    return None


def tools_of(response: Any) -> list[Any] | None:
    """Return the request's tools, which the format Responses repeats."""
    match _first_document(response):
        case {"tools": list(tools)} | {"response": {"tools": list(tools)}}:
            return tools
    return None


def _first_document(response: Any) -> Any:
    if isinstance(response, list):
        return response[0] if response else None
    if not isinstance(response, str):
        return response
    data = _as_bytes(response)
    events = FrameReader("data").feed(data + b"\n\n") if data.startswith((b"data:", b"event:", b":")) else []
    first_event = next((each.data for each in events if each.data), b"")
    try:
        document, _ = json.JSONDecoder().raw_decode((first_event or data).decode())
    except (RecursionError, ValueError):
        return None
    return _first_document(document) if isinstance(document, list) else document


def _as_bytes(text: str) -> bytes:
    return _HTTP_HEADS.sub("", text.lstrip("\ufeff")).strip().encode(errors="replace")


def read_response(request: Document, response: Any, format: Format, options: MenderOptions) -> Try:
    """Return what the mender makes of it. Raises ValueError."""
    body, is_stream = _body(response, format)
    # A saved response is the answer itself, however it was fetched.
    request = {**request, "stream": is_stream, "background": False}
    mender = Mender(request, format.name, options)
    if not mender.has_tools:
        if error := Asked(format, request, options).error:
            raise ValueError(f"its request cannot be read: {error}")
        raise NoToolsError("it is a response without the tools of its request; give them with --tools")
    mender.begin(200, media_type(format.framing) if is_stream else "application/json")
    mender.feed(body)
    mender.finish()
    if not mender.tries:
        raise ValueError(str(mender.error or "the response holds no answer"))
    return mender.tries[0]


def _body(response: Any, format: Format) -> tuple[bytes, bool]:
    """Return the bytes of a response, and whether they are a stream."""
    if isinstance(response, dict):
        return dump(response), False
    if isinstance(response, list):
        # Only the reader of errors looks at an event's name.
        return frame("lines" if format.framing == "lines" else "data", response, dump), True
    data = _as_bytes(response)
    try:
        return _body(load(data), format)
    except ValueError:
        return data, True
