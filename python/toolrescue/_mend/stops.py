"""Applies a request's stop strings to the content alone. In the upstream they could cut a call unseen."""

import functools
from collections.abc import Sequence

from .._native import Content, Dialect, Reasoning, Rejected, StopStrings, ToolCall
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
        self._has_strings = bool(strings)
        self._strings = StopStrings(strings)
        self.passed: list[Event] = []

    @property
    def found(self) -> str | None:
        return self._strings.found

    def filter(self, events: Sequence[Event]) -> Sequence[Event]:
        if not self._has_strings:
            return events
        start = len(self.passed)
        for event in events:
            if self.found is not None:
                break
            if isinstance(event, Content):
                self._release(self._strings.read(event.text))
            elif isinstance(event, Reasoning | ToolCall | Rejected):
                self.flush()
                if self.found is not None:
                    break
                self.passed.append(event)
                self.note_markup()
        return self.passed[start:]

    def note_markup(self) -> None:
        """Blank space after a call or reasoning is framing, so a stop string comes there without its own."""
        self._strings.note_markup()

    def flush(self) -> list[Content]:
        """Release what is held, since no content follows it."""
        return self._release(self._strings.flush())

    def _release(self, text: str) -> list[Content]:
        released = [Content(text)] if text else []
        self.passed += released
        return released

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
