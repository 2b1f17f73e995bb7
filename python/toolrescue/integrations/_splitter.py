"""Parts reasoning from the answer, for a host that gives the answer to another parser."""

import re
from collections.abc import Sequence

from .._native import Dialect, Parser, Reasoning, ToolCall, Toolset
from .._types import Event
from ._host import Piece


class Splitter:
    """Passes the answer on as it was written.

    With `tools`, a call that ends the reasoning is passed on too, inside reasoning markers, so that the tool
    parser can lift it once it knows why the turn ended.
    """

    def __init__(self, dialect: Dialect, prompt: str, tools: Toolset | None = None) -> None:
        self._parser = Parser(dialect, tools, prompt=prompt)
        self._opener, self._closer = dialect.reasoning_markers
        self._closers = re.compile(f"({re.escape(self._closer)})")
        self._is_in_reasoning = self._parser.state == "reasoning"
        self._is_parsing = True
        self._tail = ""
        self.is_in_answer = False

    def feed(self, text: str) -> Piece:
        piece = Piece()
        for part in self._closers.split(text):
            if self._is_parsing:
                piece.reasoning += self._reasoning(self._parser.feed(part))
            piece.content += part if self.is_in_answer else self._answer_in(part)
        return piece

    def finish(self, text: str = "") -> Piece:
        piece = self.feed(text)
        if self._is_parsing and self._is_in_reasoning:
            events = self._parser.finish("stop")
            calls = [event for event in events if isinstance(event, ToolCall)]
            lifted = [
                call.raw
                for call in calls
                if any(issue.code == "lifted_from_reasoning" for issue in call.repairs)
            ]
            piece.reasoning += self._reasoning(events)
            piece.content += self._opener + "\n".join(lifted) + self._closer if lifted else ""
        elif not self.is_in_answer:
            piece.content += self._tail
        self._is_parsing, self.is_in_answer = False, True
        return piece

    def _reasoning(self, events: Sequence[Event]) -> str:
        """Return the reasoning before the answer. Any later one is the tool parser's to find."""
        texts = []
        for event in events:
            self._is_parsing &= isinstance(event, Reasoning) or self._parser.state == "reasoning"
            if isinstance(event, Reasoning) and (self._is_parsing or self._parser.state == "finished"):
                texts.append(event.text)
        return "".join(texts)

    def _answer_in(self, part: str) -> str:
        """Return the start of the answer, once it is known where that is."""
        self._tail += part
        if self._parser.state == "reasoning":
            self._is_in_reasoning = True
            self._tail = self._tail[-2 * len(self._closer) :]
        elif self._is_in_reasoning:
            self.is_in_answer = True
            return self._tail.rpartition(self._closer)[2]
        elif not self._opener.startswith(self._tail.lstrip()):
            self.is_in_answer, self._is_parsing = True, False
            return self._tail
        return ""
