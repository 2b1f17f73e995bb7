"""Drives a guide from mlx-lm's sampler, in its generation thread.

A sampler cannot take back a token that it has returned. To go back it ends the *run* with an end token, and
the request is sent again with the tokens that stay.
"""

import functools
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import mlx.core as mx
import numpy as np
from llguidance import LLMatcher

from .. import Event, Guide, Step
from .._steering.matcher import MOST_SLOW_TOKENS, SLOW_TOKEN_SECONDS
from .._steering.steps import RIVALS, token_step
from ._mlx_lm_model import MlxModel

log = logging.getLogger("toolrescue")


class Sampler:
    def __init__(self, model: MlxModel, guide: Guide, compile_calls: Callable[[], LLMatcher]) -> None:
        """`compile_calls` may raise ValueError. It is called only once a call begins."""
        self.model = model
        self.guide = guide
        self.kept: list[int] = []
        """The tokens that follow the prompt."""
        self.events: deque[Event] = deque()
        """Those that the request's thread has yet to send."""
        self.error: Exception | None = None
        self.is_run_over = False
        self._step = functools.partial(token_step, model.pieces, model.ends)
        self._compile_calls = compile_calls
        self._slow_tokens = 0
        self._matcher: LLMatcher | None = None

    def begin_run(self, draw: Callable[[Any], Any]) -> "Sampler":
        """`draw` is the sampler that the request asks for."""
        self._draw = draw
        self.is_run_over = False
        return self

    def __call__(self, logprobs: Any) -> Any:
        try:
            # A model may have more logits than its tokenizer has tokens.
            token = self._next_token(logprobs[:, : len(self.model.pieces)])
        except Exception as error:
            # It would end the generation thread, and with it the server.
            self.error = error
            self.is_run_over = True
            token = self.model.ends[0]
        return mx.array([token], mx.uint32)

    def _next_token(self, logprobs: Any) -> int:
        written = len(self.kept)
        # A step that the guide drops at once has not reached the model, so the same scores serve again.
        while not self.is_run_over:
            step = self._insert() if self.guide.plan.insert else self._choose(logprobs)
            self.events.extend(self.guide.feed(step))
            keep = self.guide.plan.keep
            self.is_run_over = self.guide.turn is not None or keep < written
            if self.guide.plan.grammar_changed:
                self._restart_grammar()
            if keep > written and step.id is not None:
                self.kept.append(step.id)
                return step.id
            del self.kept[keep:]
        return self.model.ends[0]

    def _insert(self) -> Step:
        plan = self.guide.plan
        token = self.model.encode(plan.insert)[0] if plan.insert_id is None else plan.insert_id
        return Step(self.model.pieces[token], token)

    def _choose(self, logprobs: Any) -> Step:
        plan = self.guide.plan
        banned = [*plan.banned, *([] if plan.may_end else self.model.ends)]
        if banned:
            logprobs = _only(~np.isin(np.arange(logprobs.shape[1]), banned), logprobs)
        wanted = self._sample(logprobs)
        if self._matcher is not None and self._slow_tokens > MOST_SLOW_TOKENS:
            log.warning("this call goes on without its grammar: it is too ambiguous")
            self._let_go()
        if self._matcher is None:
            return self._free_step(logprobs, wanted)
        rivals = self._rivals(logprobs) if plan.wants_scores else []
        if self._takes(self._matcher, wanted):
            return self._step(wanted, logprob=self._score(logprobs, wanted), alternatives=rivals)

        allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: logprobs.shape[1]] > 0
        allowed[self.model.ends] = self._matcher.is_accepting()
        token = self._sample(_only(allowed, logprobs)) if allowed.any() else wanted
        if self._takes(self._matcher, token):
            score = self._score(logprobs, token)
            return self._step(token, logprob=score, overruled=self._step(wanted), alternatives=rivals)
        self._let_go()
        return self._step(wanted)

    def _free_step(self, logprobs: Any, token: int) -> Step:
        rivals = self._rivals(logprobs) if self.guide.plan.wants_openers else []
        return self._step(token, logprob=self._score(logprobs, token), alternatives=rivals)

    def _score(self, logprobs: Any, token: int) -> float | None:
        return logprobs[0, token].item() if self.guide.plan.wants_scores else None

    def _rivals(self, logprobs: Any) -> list[Step]:
        tokens = mx.argsort(logprobs[0])[-RIVALS:].tolist()
        assert isinstance(tokens, list)
        return [self._step(token, logprob=self._score(logprobs, token)) for token in tokens]

    def _sample(self, logprobs: Any) -> int:
        token = mx.argmax(logprobs) if self.guide.plan.greedy else self._draw(logprobs)
        return int(token.item())

    def _takes(self, matcher: LLMatcher, token: int) -> bool:
        if token in self.model.ends:
            return matcher.is_accepting()
        start = time.thread_time()
        is_taken = matcher.try_consume_tokens([token]) == 1
        if time.thread_time() - start > SLOW_TOKEN_SECONDS:
            self._slow_tokens += 1
        return is_taken

    def _restart_grammar(self) -> None:
        self._matcher = None
        if self.guide.plan.grammar_from is None:
            return
        if self._compiled is None:
            self._let_go()
            return
        matcher = self._compiled.deep_copy()
        begun = self.model.encode(self.guide.begun())
        if matcher.try_consume_tokens(begun) == len(begun):
            self._matcher = matcher
        else:
            self._let_go()

    @functools.cached_property
    def _compiled(self) -> LLMatcher | None:
        try:
            return self._compile_calls()
        except ValueError as error:
            log.warning("this request runs without a grammar: %a", str(error))
            return None

    def _let_go(self) -> None:
        """The parser still judges the call."""
        self._matcher = None
        self.guide.drop_grammar()


def _only(allowed: Any, logprobs: Any) -> Any:
    """Top-p takes its scores for a whole distribution, so they are scaled to be one."""
    left = mx.where(mx.array(allowed), logprobs, -mx.inf)
    return left - mx.logsumexp(left, axis=-1, keepdims=True)
