"""The tokens with which the keys of each tool begin, for drafts."""

from collections.abc import Sequence
from typing import Any

from ._tokens import Tokens, as_characters

_GUESSED_KEYS = 12
"""Of each tool. Each is tried against the grammar wherever a key may begin."""
_REACH = 128
"""The tokens after a tool's name within which its keys are guessed."""


class Keys:
    def __init__(self, tools: Sequence[Any], tokens: Tokens) -> None:
        self._pieces = tokens.pieces
        self._tools: dict[str, dict[str, list[int]]] = {}
        """By a name's first token, and then by the name. A token is one character, as the drafter has it."""

        def encode(text: str) -> list[int]:
            return tokens.encode(text.encode(errors="replace"))

        for tool in tools:
            match tool:
                case {"function": {"name": str(name), "parameters": {"properties": dict(properties)}}}:
                    firsts = [token for key in [*properties][:_GUESSED_KEYS] for token in encode(key)[:1]]
                    spelling = as_characters(encode(name))
                    self._tools.setdefault(spelling[:1], {})[spelling] = firsts

    def after(self, turn: str) -> list[int]:
        """Return those of the tool that was named last, in their order, unless the turn ends in a word."""
        if not turn or self._pieces[ord(turn[-1])][-1:].isalnum():
            return []
        for at in reversed(range(len(turn))[-_REACH:]):
            tools = self._tools.get(turn[at])
            if tools and (names := [name for name in tools if turn.startswith(name, at)]):
                return tools[max(names, key=len)]
        return []
