"""Drives a guide with logits: it samples and masks as the plan says, and gives events."""

import functools
import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .. import Plan, Step
from .._errors import RequestError
from .._mend.tries import Output
from .._steering.steps import token_step
from .._types import Event
from ._chat import Task
from ._constraint import Constraint
from ._drafts import Drafter, Guess
from ._outcome import Outcome
from ._sampling import Logits, Sampler, Scores

LookAside: TypeAlias = Callable[[list[int]], Logits | None]
"""Returns the logits after other tokens, if that is cheap."""


class Reply:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._vocabulary = task.chat.tokens
        self._step = functools.partial(token_step, self._vocabulary.pieces, self._vocabulary.ends)
        self._guide = task.guide()
        self._plan: Plan = self._guide.plan
        self._constraint: Constraint | None = None
        self._sampler = Sampler(task.request, task.chat.settings.call_temperature, self._vocabulary.sampling)
        self._drafter = Drafter(
            task.prompt, self._vocabulary.ends, task.offer.keys, task.chat.habits, task.chat.odds
        )
        self._calls_from = 0
        """The token at which the grammar last began to hold."""
        self._openers = task.offer.opener_tokens if task.lazy else frozenset()
        self.tokens: list[int] = []
        """What follows the prompt. It is replaced by another list whenever it does not simply grow."""
        self.cached_tokens = 0
        self.seconds = 0.0
        """The time spent in the guide and the grammar."""
        self.outcome: Outcome | None = None
        self._outputs: list[Output] = []
        # Only the end of the prompt matters to a parser, and the rest may be private.
        is_reasoning = self._guide.state == "reasoning"
        self._prompt_end = task.chat.dialect.reasoning_markers[0] if is_reasoning else ""
        self._follow_plan()

    @property
    def has_begun(self) -> bool:
        return self._guide.spent > 0

    def step(self, logits: Logits, look_aside: LookAside) -> list[Event]:
        """Choose a token, and read it and those that must follow. The turn is over when `outcome` is set."""
        before = self.tokens
        length = len(before)
        events: list[Event] = []
        if not self._plan.insert:
            step = self._choose(logits)
            events += self._feed(step)
        if self._plan.score_names:
            self._guide.calibrate(self._neutral_scores(look_aside))
            self._follow_plan()
        events += self._insert()
        events += self._fast_forward()
        if self.tokens is before and len(before) == length:
            self.tokens = list(before)
        return events

    def draft(self, most: int) -> list[Guess]:
        """Return tokens that may well come next."""
        most = min(most, self.task.max_tokens - self._guide.spent - 1)
        return self._drafter.draft(self.tokens, self._constraint, most, self._grammar_opened_by)

    def _grammar_opened_by(self, token: int) -> Constraint | None:
        lazy = self.task.lazy
        return lazy.copy() if lazy and self._vocabulary.pieces[token] in lazy.triggers else None

    def cancel(self) -> list[Event]:
        return self._feed(Step(end="cancel", spent=0))

    def _choose(self, logits: Logits) -> Step:
        plan = self._plan
        banned = set(plan.banned)
        if not plan.may_end and self._constraint is None:
            banned |= self.task.chat.end_tokens
        self._sampler.weigh(logits, banned, self._guide.state == "call")
        is_careful = plan.greedy and self.task.has_grammar
        token = self._sampler.draw(logits, is_careful)
        if self._constraint is not None:
            start = time.perf_counter()
            step = self._mask(token, logits, is_careful, self._constraint)
            self.seconds += time.perf_counter() - start
            return step
        if plan.wants_scores and token in self._openers:
            return self._step(token, logprob=Scores(logits).of(token))
        if plan.wants_openers:
            return self._beside_openers(token, Scores(logits))
        return self._step(token)

    def _beside_openers(self, token: int, scores: Scores) -> Step:
        openers = [self._step(opener, logprob=scores.of(opener)) for opener in self._openers]
        return self._step(token, logprob=scores.of(token), alternatives=openers)

    def _mask(self, wanted: int, logits: Logits, is_careful: bool, constraint: Constraint) -> Step:
        """Return the step for `wanted`, or for the token that the grammar takes in its place."""
        step: Callable[..., Step] = self._step
        if self._plan.wants_scores and not constraint.may_answer:
            step = self._scored(logits, constraint)
        if constraint.take(wanted):
            return step(wanted)
        # An answer's form is the request's to set, so there the model has no say.
        overruled = None if constraint.may_answer else self._step(wanted)
        if allowed := constraint.best_allowed(logits):
            token = self._sampler.draw(logits, is_careful, allowed)
            if constraint.take(token):
                return step(token, overruled=overruled)
        self._let_go(constraint)
        return self._step(wanted)

    def _scored(self, logits: Logits, constraint: Constraint) -> Callable[..., Step]:
        """Return a maker of scored steps. Their alternatives are the likeliest tokens and tools' names."""
        scores = Scores(logits)
        tokens = sorted({*scores.best(), *constraint.allowed(self.task.offer.name_tokens)})
        rivals = [self._step(token, logprob=scores.of(token)) for token in tokens]
        return lambda token, overruled=None: self._step(
            token, logprob=scores.of(token), overruled=overruled, alternatives=rivals
        )

    def _insert(self) -> list[Event]:
        events: list[Event] = []
        while text := self._plan.insert:
            token = self._plan.insert_id
            if token is None:
                token = self._first_token(text)
            events += self._feed(Step(self._vocabulary.pieces[token], token))
        return events

    def _first_token(self, text: bytes) -> int:
        token = self._vocabulary.encode(text)[0]
        if text.startswith(self._vocabulary.pieces[token]):
            return token
        # Some tokenizers drop the blank space before a control token.
        return self._vocabulary.encode(text[:1])[0]

    def _fast_forward(self) -> list[Event]:
        constraint = self._constraint
        if constraint is None or not self.task.chat.settings.fast_forward:
            return []
        if self._plan.weighs_call:
            return []
        start = time.perf_counter()
        forced = constraint.forced()
        self.seconds += time.perf_counter() - start
        events: list[Event] = []
        for token in forced:
            if self._constraint is not constraint or not constraint.take(token):
                break
            events += self._feed(self._step(token))
        return events

    def _feed(self, step: Step) -> list[Event]:
        start = time.perf_counter()
        events: list[Event] = []
        if self._constraint is not None and self._constraint.is_answer:
            events += self._guide.begin_answer()
        events += self._guide.feed(step)
        self._follow_plan(step.id)
        self.seconds += time.perf_counter() - start
        return events

    def _follow_plan(self, fed: int | None = None) -> None:
        """`fed` is the token that the guide has just been given."""
        guide = self._guide
        self._plan = guide.plan
        if fed is not None and self._plan.keep > len(self.tokens):
            self.tokens.append(fed)
            self._sampler.accept(fed)
        if not self._outputs and guide.abandoned is not None:
            self._outputs.append(self._output())
        if self._plan.keep < len(self.tokens):
            self.tokens = self.tokens[: self._plan.keep]
            self._drafter.reset()
        if guide.turn is not None:
            self._constraint = None
            self._learn()
            self.outcome = Outcome(
                turn=guide.turn,
                reason=guide.reason,
                abandoned=guide.abandoned,
                prompt_tokens=len(self.task.prompt),
                cached_tokens=self.cached_tokens,
                completion_tokens=guide.spent,
                stop_string=guide.stop_string,
                outputs=(*self._outputs, self._output()),
            )
        elif self._plan.grammar_changed:
            self._restart_grammar()

    def _learn(self) -> None:
        # With its end, so that no further call is drafted where turns mostly stop.
        ending = sorted(self._vocabulary.ends)[:1] if self._guide.reason == "stop" else []
        tokens = self.tokens + ending
        self._drafter.learn(tokens)
        self.task.chat.habits.learn_start(tokens)
        self.task.chat.habits.learn(tokens[self._calls_from :])

    def _output(self) -> Output:
        text = self._vocabulary.decode(self.tokens).decode(errors="replace")
        return Output(self.task.chat.dialect, self._prompt_end, text)

    def _restart_grammar(self) -> None:
        self._constraint = None
        fresh = self.task.required or self.task.lazy
        if fresh is None or self._plan.grammar_from is None:
            return
        constraint = fresh.copy()
        begun = self.tokens if self.task.required else self._vocabulary.encode(self._guide.begun())
        if all(map(constraint.take, begun)):
            self._constraint = constraint
            self._calls_from = max(len(self.tokens) - len(begun), 0)
        else:
            self._let_go(constraint)

    def _let_go(self, constraint: Constraint) -> None:
        """The parser still judges a call. Nothing would judge an answer."""
        if constraint.may_answer:
            reason = constraint.failure() or "it allows none of the tokens that logit_bias leaves"
            raise RequestError(f"the form of the answer cannot be enforced: {reason}")
        self._guide.drop_grammar()
        self._follow_plan()

    def _neutral_scores(self, look_aside: LookAside) -> list[float] | None:
        neutral = self.task.neutral_prompt()
        logits = None if neutral is None else look_aside(neutral + self.tokens)
        if logits is None:
            return None
        scores = logits[[name.id for name in self._plan.score_names if name.id is not None]]
        return list(map(float, scores)) if np.isfinite(scores).all() else None
