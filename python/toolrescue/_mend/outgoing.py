"""The request as it goes upstream."""

import contextlib

from .._errors import RequestError
from .._history import clean_past
from .._wire import CHAT
from .._wire.documents import Document
from .._wire.reader import without
from .._wire.translate import as_chat, explaining
from .asked import Asked
from .stops import PLACEHOLDER


def needs_hidden_usage(asked: Asked) -> bool:
    """Only the usage shows some cuts and losses, and streamed chat completions have it on request."""
    if asked.rules.tools is None or asked.shows_usage:
        return False
    return not asked.facts.streams_usage if asked.facts else asked.limit is not None


def prepared(asked: Asked) -> Document:
    """Return the client's own object, unless something in it must change."""
    request = asked.request
    # The upstream knows best what to say about a request that is bad.
    with contextlib.suppress(RequestError), explaining():
        if asked.rules.stops:
            request = asked.format.with_stops(request, asked.upstream_stops or [PLACEHOLDER])
        if needs_hidden_usage(asked):
            stream_options = {**(request.get("stream_options") or {}), "include_usage": True}
            request = {**request, "stream_options": stream_options}
        if asked.options.clean_history:
            request = _with_clean_history(request, asked)
    return request


def _with_clean_history(request: Document, asked: Asked) -> Document:
    given = request.get(asked.format.history)
    if asked.rules.tools is None or not isinstance(given, list):
        return request
    cleaned = clean_past(given, asked.rules.dialect, asked.rules.tools)
    if cleaned == given:
        return request
    if asked.format is not CHAT:
        cleaned = [without(message, "reasoning_content") for message in cleaned]
    return {**request, asked.format.history: cleaned}


def translated(request: Document, asked: Asked) -> Document:
    """Return the request for an upstream that has only chat completions. Raises RequestError."""
    if asked.error:
        raise asked.error
    usage = {"stream_options": {"include_usage": True}} if asked.is_streamed else {}
    return as_chat(asked.format, request) | usage
