"""Tells whether the model is stuck, in a text or in a call that the upstream parses."""

import copy
import json
from collections.abc import Sequence

from .._native import Issue, Parser, Stalled
from .._types import Event
from .rules import Rules

LAST_TRY_PATIENCE = 8 << 10
"""Characters for which a stall may go on where no further try can make up for what the model might write."""


class StallWatch:
    """Feeds a parser, and follows the stall that it has reported last."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._reported: Issue | None = None
        self._characters_since = 0

    def feed(self, text: str) -> Sequence[Event]:
        self._characters_since += len(text)
        events = self._parser.feed(text)
        for event in events:
            if isinstance(event, Stalled):
                self._reported = event.problem
                self._characters_since = 0
        return events

    def stall(self, patience: int) -> Issue | None:
        """Return the stall in which the text ends, if it was reported at least so many characters ago."""
        if self._reported is None or self._characters_since < patience:
            return None
        # The model may have left it.
        parser = copy.copy(self._parser)
        parser.finish("unknown")
        if parser.turn.verdict != "stalled":
            self._reported = None
        return self._reported


class ArgumentsWatch:
    """Reads the arguments of a call that the upstream sends in pieces, as if the call had leaked."""

    def __init__(self, rules: Rules, is_free_text: bool) -> None:
        self._is_free_text = is_free_text
        self._watch = StallWatch(Parser("hermes", policy=rules.policy))
        self._watch.feed('<tool_call>{"name": "tool", "arguments": ')
        if self._is_free_text:
            self._watch.feed('{"input": "')

    def feed(self, arguments: str) -> None:
        if self._is_free_text:
            arguments = json.dumps(arguments, ensure_ascii=False)[1:-1]
        self._watch.feed(arguments)

    def stall(self, patience: int) -> Issue | None:
        return self._watch.stall(patience)
