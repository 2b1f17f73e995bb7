"""Parts reasoning from the answer, for a host that gives the answer to another parser."""

import functools
import re
from collections.abc import Sequence

from .._native import Dialect, Parser, Reasoning, ToolCall, Toolset
from .._types import Event
from ._host import HostDelta

# Enough for the start of an answer that ends the reasoning without a closer.
_TAIL = 128


@functools.lru_cache(maxsize=16)
def _closers(dialect: Dialect) -> re.Pattern[str]:
    dialects = map(Dialect, Dialect.names()) if dialect.name == "auto" else [dialect]
    return re.compile(f"({'|'.join({re.escape(each.reasoning_markers[1]) for each in dialects})})")


class Splitter:
    """Passes the answer on as it was written.

    With `tools`, a call that ends the reasoning is passed on too, inside reasoning markers, so that the tool
    parser can lift it once it knows why the turn ended.
    """

    def __init__(
        self, dialect: Dialect, prompt: str, tools: Toolset | None = None, *, calls: bool = True
    ) -> None:
        self._parser = Parser(dialect, tools, prompt=prompt, calls=calls)
        self._opener, self._closer = dialect.reasoning_markers
        self._closers = _closers(dialect)
        self._is_in_reasoning = self._parser.state == "reasoning"
        self._is_parsing = True
        self._tail = ""
        self._read: list[str] = []
        """All text since the reasoning began."""
        self._given: list[str] = []
        """What has been passed on of it, as reasoning."""
        self.is_in_answer = False

    def feed(self, text: str) -> HostDelta:
        piece = HostDelta()
        for part in self._closers.split(text):
            events = self._parser.feed(part) if self._is_parsing else ()
            if not self._is_in_reasoning and not self.is_in_answer and self._has_answered(events):
                self.is_in_answer = True
                self._is_parsing = False
                piece.content += self._tail + part
            else:
                piece.reasoning += self._reasoning(events)
                piece.content += part if self.is_in_answer else self._answer_in(part)
        return piece

    def _has_answered(self, events: Sequence[Event]) -> bool:
        return not isinstance(events[0], Reasoning) if events else self._parser.state == "call"

    def finish(self, text: str = "", *, is_cut: bool = False) -> HostDelta:
        piece = self.feed(text)
        if self._is_parsing and self._is_in_reasoning:
            events = self._parser.finish("unknown" if is_cut else "stop")
            calls = [event for event in events if isinstance(event, ToolCall)]
            lifted = [
                call.raw
                for call in calls
                if any(issue.code == "lifted_from_reasoning" for issue in call.repairs)
            ]
            piece.reasoning += self._reasoning(events)
            if lifted:
                piece.content += self._opener + "\n".join(lifted) + self._closer
            elif not self.is_in_answer:
                piece.content += self._after_closer() or ""
        elif not self.is_in_answer:
            piece.content += self._tail
        self._is_parsing = False
        self.is_in_answer = True
        return piece

    def _reasoning(self, events: Sequence[Event]) -> str:
        """Return the reasoning before the answer. Any later one is the tool parser's to find."""
        texts = []
        for event in events:
            self._is_parsing &= isinstance(event, Reasoning) or self._parser.state == "reasoning"
            if isinstance(event, Reasoning) and (self._is_parsing or self._parser.state == "finished"):
                texts.append(event.text)
        self._given += texts
        return "".join(texts)

    def _answer_in(self, part: str) -> str:
        """Return the start of the answer, once it is known where that is."""
        self._tail += part
        if self._parser.state == "reasoning":
            self._is_in_reasoning = True
            self._tail = self._tail[-_TAIL:]
            self._read.append(part)
        elif self._is_in_reasoning:
            self.is_in_answer = True
            self._read.append(part)
            answer = self._after_closer()
            return self._closers.split(self._tail)[-1] if answer is None else answer
        return ""

    def _after_closer(self) -> str | None:
        """The parser may see the end late. A closer that it has given as reasoning was not the end."""
        closers = len(self._closers.findall("".join(self._given))) + 1
        parts = self._closers.split("".join(self._read), maxsplit=closers)
        # Each split adds the closer and the text after it.
        return parts[-1] if len(parts) > 2 * closers else None
