"""What a request lets the model call, and the grammars for that."""

import functools
import json
import threading
from collections.abc import Sequence
from typing import Any

from llguidance import LLMatcher

from .._errors import RequestError
from .._log import log
from .._native import Dialect, Toolset
from .._steering import trial
from ._constraint import Constraint, compile_grammar
from ._keys import Keys
from ._tokens import Tokens

MOST_OFFERS = 16
MOST_KEPT_CHARACTERS = 8 << 20
"""In their tools and grammars. The last offer is kept whatever its size."""


def prepare(tools: Sequence[dict[str, Any]]) -> Toolset:
    try:
        return Toolset(tools)
    except (TypeError, ValueError) as error:
        raise RequestError(str(error)) from None


class Offer:
    """Tools with their grammars, each compiled when first needed and shared by later requests."""

    def __init__(self, tools: str, dialect: Dialect, tokens: Tokens, parallel: bool) -> None:
        """`tools` is their JSON."""
        self._definitions = tools
        self.characters = len(tools)
        self.tools = prepare(json.loads(tools))
        self.parallel = parallel
        self._dialect = dialect
        self._tokens = tokens
        self._required: dict[bool, LLMatcher] = {}

    @functools.cached_property
    def name_tokens(self) -> list[int]:
        """The first token of each tool's name."""
        return sorted({self._tokens.encode(name.encode())[0] for name in self.tools.names})

    @functools.cached_property
    def keys(self) -> Keys:
        return Keys(json.loads(self._definitions), self._tokens)

    @functools.cached_property
    def opener_tokens(self) -> frozenset[int]:
        """The first token of each text that begins a call."""
        lazy = self.lazy()
        return frozenset(self._tokens.encode(trigger)[0] for trigger in (lazy.triggers if lazy else ()))

    def required(self, in_reasoning: bool, may_reason: bool) -> LLMatcher:
        """Return the grammar of a turn that must call. Raises ValueError if there can be none."""
        if in_reasoning not in self._required:
            # From the first token on, the lazy grammar is that of calls alone.
            options = {"required": in_reasoning or may_reason, "in_reasoning": in_reasoning}
            try:
                matcher, _ = self._compile(self._definitions, **options)
            except trial.BeyondLimitsError as error:
                log.warning("the grammar of these tools fixes only their names: %a", str(error))
                names = [{"name": name, "parameters": {"type": "object"}} for name in self.tools.names]
                matcher, _ = self._compile(json.dumps(names), **options)
            self._required[in_reasoning] = matcher
        return self._required[in_reasoning].deep_copy()

    def lazy(self) -> Constraint | None:
        """Return the grammar that holds once a call begins, if there can be one. Copy it before use."""
        if not len(self.tools) or self._dialect.name == "auto":
            return None
        # `functools.cached_property` would make all requests wait for this one, before Python 3.12.
        if not hasattr(self, "_lazy"):
            self._lazy = self._compile_lazy()
        return self._lazy

    def _compile_lazy(self) -> Constraint | None:
        try:
            matcher, triggers = self._compile(self._definitions)
            return Constraint(self._tokens, matcher, triggers=triggers)
        except ValueError as error:
            log.warning("requests with these tools run without a grammar: %a", str(error))
            return None

    def _compile(self, tools: str, **options: bool) -> tuple[LLMatcher, tuple[bytes, ...]]:
        with trial.calls(self._dialect, tools, parallel=self.parallel, **options) as grammar:
            matcher = compile_grammar(grammar.text, self._tokens)
        self.characters += len(grammar.text)
        return matcher, tuple(trigger.encode() for trigger in grammar.triggers)


class Offers:
    """The recent ones, since an agent offers the same tools in each turn."""

    def __init__(self, dialect: Dialect, tokens: Tokens) -> None:
        self._dialect = dialect
        self._tokens = tokens
        self._kept: dict[tuple[str, bool], Offer] = {}
        self._lock = threading.Lock()

    def get(self, tools: Sequence[dict[str, Any]], parallel: bool) -> Offer:
        text = json.dumps(tools)
        key = text, parallel
        offer = self._kept.get(key) or Offer(text, self._dialect, self._tokens, parallel)
        with self._lock:
            offer = self._kept.pop(key, offer)
            while self._kept and not self._has_room_for(offer):
                del self._kept[next(iter(self._kept))]
            self._kept[key] = offer
        return offer

    def _has_room_for(self, offer: Offer) -> bool:
        characters = offer.characters + sum(each.characters for each in self._kept.values())
        return len(self._kept) < MOST_OFFERS and characters <= MOST_KEPT_CHARACTERS
