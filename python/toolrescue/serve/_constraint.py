"""A grammar at some point of one sequence. The engine is llguidance, which bounds its work for each token."""

import time
from collections.abc import Sequence

import numpy as np
from llguidance import LLMatcher

from .._steering.matcher import MOST_SLOW_TOKENS, SLOW_TOKEN_SECONDS, compile_matcher, failure_of
from ._sampling import Logits, likeliest
from ._tokens import Tokens

# One of the likeliest tokens nearly always fits, and to try them is cheaper than to mask all.
_WINDOW = 40


def compile_grammar(text: str, tokens: Tokens) -> LLMatcher:
    """Raises ValueError. Other threads run meanwhile."""
    return compile_matcher(tokens.for_grammars, text)


class Constraint:
    """Holds a turn to the grammar of calls, to that of an answer, or to either until one of them is left."""

    def __init__(
        self,
        tokens: Tokens,
        calls: LLMatcher | None = None,
        answer: LLMatcher | None = None,
        triggers: tuple[bytes, ...] = (),
    ) -> None:
        self._tokens = tokens
        self._answer = answer
        self.triggers = triggers
        self._matchers = [matcher for matcher in (calls, answer) if matcher is not None]
        self._slow_tokens = 0
        # To read a thread's own time takes a system call, so that waits until a token has been slow.
        self._clock = time.perf_counter

    def copy(self) -> "Constraint":
        copy = Constraint(self._tokens, triggers=self.triggers)
        copy._matchers = [matcher.deep_copy() for matcher in self._matchers]
        copy._answer = copy._matchers[-1] if self._answer else None
        return copy

    @property
    def may_answer(self) -> bool:
        return self._answer is not None

    @property
    def is_answer(self) -> bool:
        return self._matchers[0] is self._answer

    def failure(self) -> str:
        """Return the limit that the engine has reached, if it has. It takes no token then."""
        if self._slow_tokens > MOST_SLOW_TOKENS:
            return "it is too ambiguous"
        return failure_of(self._matchers[-1])

    def allows(self, token: int) -> bool:
        if token in self._tokens.ends:
            return any(matcher.is_accepting() for matcher in self._matchers)
        return self.admitted([token]) == 1

    def admitted(self, tokens: list[int]) -> int:
        """Return how many of the tokens could be taken in a row."""
        return max(matcher.validate_tokens(tokens) for matcher in self._matchers)

    def take(self, token: int) -> bool:
        """Move past `token` if it is allowed."""
        if token in self._tokens.ends:
            return self.allows(token)
        if self._slow_tokens > MOST_SLOW_TOKENS:
            return False
        start = self._clock()
        left = [matcher for matcher in self._matchers if matcher.try_consume_tokens([token])]
        if self._clock() - start > SLOW_TOKEN_SECONDS:
            self._slow_tokens += 1
            self._clock = time.thread_time
        if left:
            self._matchers = left
            self._answer = self._answer if left[-1] is self._answer else None
        return bool(left)

    def suppose(self, token: int) -> bool:
        """Move past a token until `take_back`, if it is allowed and the turn would go on."""
        if token in self._tokens.ends or len(self._matchers) > 1 or self._slow_tokens:
            return False
        return self.take(token)

    def take_back(self, count: int) -> None:
        self._matchers[0].rollback(count)

    def forced(self) -> list[int]:
        """Return the tokens of the text that must come next, short of one that a longer token may replace."""
        return self._matchers[0].compute_ff_tokens() if len(self._matchers) == 1 else []

    def allowed(self, ids: Sequence[int]) -> list[int]:
        return [token for token in ids if self.allows(token)]

    def best_allowed(self, logits: Logits) -> list[int]:
        """Return the allowed tokens among the likeliest, or failing that among all that are not banned."""
        is_open = np.isfinite(logits)
        if near := self.allowed([token for token in likeliest(logits, _WINDOW).tolist() if is_open[token]]):
            return near
        masks = [np.frombuffer(each.compute_logit_bias(), np.uint8)[: len(logits)] for each in self._matchers]
        ends = self.allowed([token for token in self._tokens.ends if is_open[token]])
        return [*np.flatnonzero(np.any(masks, axis=0) & is_open).tolist(), *ends]
