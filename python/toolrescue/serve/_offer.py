"""What a request lets the model call, and the grammars for that."""

import functools
import json
import logging
from collections.abc import Sequence
from typing import Any

from .._errors import RequestError
from .._native import Dialect, Toolset
from ._constraint import Constraint
from ._tokens import Tokens

_log = logging.getLogger("toolrescue")


def choose(tools: Sequence[dict[str, Any]], choice: Any) -> tuple[list[dict[str, Any]], bool, bool]:
    """Return the tools that `tool_choice` leaves, whether a call is required, and whether only one is."""
    match choice:
        case "none":
            return [], False, False
        case "auto":
            return list(tools), False, False
        case "required" if tools:
            return list(tools), True, False
        case "required":
            raise RequestError('tool_choice is "required", but there are no tools')
        case {"type": "function"}:
            return _named(tools, [choice]), True, True
        case {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "auto" | "required" as mode, "tools": [_, *_] as some},
        }:
            return _named(tools, some), mode == "required", False
    raise RequestError(
        'tool_choice must be "none", "auto", "required", a function, or a list of allowed tools'
    )


def _named(tools: Sequence[dict[str, Any]], wanted: Sequence[Any]) -> list[dict[str, Any]]:
    names, offered = [_name(tool) for tool in wanted], [_name(tool) for tool in tools]
    for name in names:
        if name is None or name not in offered:
            raise RequestError(f"tool_choice names {json.dumps(name)}, which is not among the tools")
    return [tool for tool, name in zip(tools, offered, strict=True) if name in names]


def _name(tool: Any) -> str | None:
    match tool:
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return name
    return None


def prepare(tools: Sequence[dict[str, Any]]) -> Toolset:
    try:
        return Toolset(tools)
    except (TypeError, ValueError) as error:
        raise RequestError(str(error)) from None


class Offer:
    """Tools with their grammars, each compiled when first needed and shared by later requests."""

    def __init__(self, tools: Toolset, dialect: Dialect, tokens: Tokens, parallel: bool) -> None:
        self.tools, self.parallel = tools, parallel
        self._dialect, self._tokens = dialect, tokens
        self._compiled: dict[tuple[bool, bool], Constraint] = {}

    @functools.cached_property
    def name_tokens(self) -> list[int]:
        """The first token of each tool's name."""
        return sorted({self._tokens.encode(name.encode())[0] for name in self.tools.names})

    def constraint(self, *, required: bool, in_reasoning: bool = False) -> Constraint:
        """Return a grammar at its start. Raises ValueError if there can be none."""
        if (key := (required, in_reasoning)) not in self._compiled:
            grammar = self._dialect.grammar(
                self.tools, required=required, parallel=self.parallel, in_reasoning=in_reasoning
            )
            self._compiled[key] = Constraint.compile(grammar, self._tokens)
        return self._compiled[key].copy()

    def lazy_constraint(self) -> Constraint | None:
        if not len(self.tools) or self._dialect.name == "auto":
            return None
        try:
            return self.constraint(required=False)
        except ValueError as error:
            _log.warning("this request runs without a grammar: %a", str(error))
            return None
