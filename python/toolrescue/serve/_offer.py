"""What a request lets the model call, and the grammars for that."""

import functools
from collections.abc import Sequence
from typing import Any

from .._errors import RequestError
from .._log import log
from .._native import Dialect, Toolset
from ._constraint import Constraint
from ._tokens import Tokens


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
            log.warning("this request runs without a grammar: %a", str(error))
            return None
