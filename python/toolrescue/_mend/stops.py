"""Applies a request's stop strings to the content alone. In the upstream they could cut a call unseen."""

import functools
from collections.abc import Sequence

from .._native import Content, Dialect, Reasoning, Rejected, ToolCall
from .._types import Event

PLACEHOLDER = "\ue000stop\ue000"
"""Goes upstream in their place. Without a stop string of the request's, Ollama would use the Modelfile's."""
CHUNKS_AFTER_STOP = 16
"""A model often ends just after a stop string. Waiting brings the usage, and spares Ollama a hang."""


def is_end_marker(stop: str, dialect: Dialect) -> bool:
    """The parser takes such a marker out of the content, so only the upstream can stop at it."""
    if dialect.name == "auto":
        return stop in _end_markers_of_auto()
    return stop in dialect.end_markers


@functools.cache
def _end_markers_of_auto() -> frozenset[str]:
    return frozenset(marker for name in Dialect.names() for marker in Dialect(name).end_markers)


class Stops:
    """Lets a parser's events pass up to the first stop string in their content."""

    def __init__(self, strings: Sequence[str]) -> None:
        self._strings = strings
        self._held = ""
        """Content that may be the start of a stop string."""
        self._indented = [stop for stop in strings if stop[0].isspace() and stop.strip()]
        self._follows_markup = False
        self.found: str | None = None
        self.passed: list[Event] = []

    def filter(self, events: Sequence[Event]) -> Sequence[Event]:
        if not self._strings:
            return events
        start = len(self.passed)
        for event in events:
            if self.found is not None:
                break
            if isinstance(event, Content):
                self._read(event.text)
            elif isinstance(event, Reasoning | ToolCall | Rejected):
                self.flush()
                self.passed.append(event)
                self.note_markup()
        return self.passed[start:]

    def note_markup(self) -> None:
        """Blank space after a call or reasoning is framing, so a stop string comes there without its own."""
        self._follows_markup |= bool(self._indented) and not self._held

    def flush(self) -> list[Content]:
        """Release what is held, since no content follows it."""
        held = [Content(self._held)] if self._held else []
        self._held = ""
        self.passed += held
        return held

    def _read(self, more: str) -> None:
        text = self._held + more
        if self._follows_markup:
            words = text.lstrip()
            self.found = next((stop for stop in self._indented if words.startswith(stop.lstrip())), None)
            if self.found is not None:
                self._held = ""
                return
            if words and any(stop.lstrip().startswith(words) for stop in self._indented):
                self._held = text
                return
            self._follows_markup = not words
        hits = [(text.index(stop), stop) for stop in self._strings if stop in text]
        if hits:
            # The one that ends first is the same wherever the chunks were split.
            end, self.found = min(hits, key=lambda hit: (hit[0] + len(hit[1]), hit[0]))
            self._held = ""
        else:
            end = min(_possible_start(text, stop) for stop in self._strings)
            self._held = text[end:]
        if end:
            self.passed.append(Content(text[:end]))

    def place_in(self, output: str) -> int:
        """Return where the one that was found begins in the parser's input. In doubt, an earlier place."""
        assert self.found is not None
        place = 0
        for event in self.passed:
            if isinstance(event, Content | Reasoning):
                place += len(event.text)
            elif isinstance(event, ToolCall | Rejected):
                place = max(output.find(event.raw, place), place) + len(event.raw)
        return max(output.find(self.found, place), place)


def _possible_start(text: str, stop: str) -> int:
    """Return where the longest end of the text begins that more text could make the stop string."""
    start = text.find(stop[0], max(len(text) - len(stop), 0))
    while start >= 0:
        if stop.startswith(text[start:]):
            return start
        start = text.find(stop[0], start + 1)
    return len(text)
