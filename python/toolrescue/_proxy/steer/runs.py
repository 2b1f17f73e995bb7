"""Gets the steps that a guide's plan asks for, from completions that cost the upstream as little as they can.

Only scores show that the upstream's grammar has overruled the model, and they take about as long as a small
model's token. So most of a call runs free, and the proxy checks it. At a token that breaks the grammar the
run is dropped, and another one finds the token that takes its place.
"""

import asyncio
import contextlib
import copy
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace

from ... import Guide
from ..._log import log_once
from ..._steering.steps import RIVALS
from ..engines import Run, Step, Token
from .check import Check, CheckError, NoGrammarError
from .steering import Steering

HELD_TOKENS = 8
"""The length of a run with grammar and scores. It mostly takes a call from its opener past its name."""
MOST_SUBSTITUTES = 256
"""The likeliest tokens among which the proxy looks for one that fits, where the upstream cannot."""
_ONE_CHARACTER = "root ::= [ -~]"
"""A token that is only a part of a character would come without scores."""
_END = Token("")


class Runs:
    def __init__(self, steering: Steering, guide: Guide) -> None:
        self._steering = steering
        self._guide = guide
        self._count = 0
        self._check: Check | None = None
        self._can_check = True
        self._is_beyond_limits = False
        self._broken: Token | None = None
        """The token at which the last run was dropped."""

    async def next(self, tokens: Sequence[Token]) -> AsyncGenerator[Step]:
        """Return the steps of the next run. The plan changes if its grammar cannot hold."""
        plan = self._guide.plan
        broken = self._broken
        self._broken = None
        if plan.grammar_from is None:
            return self._plain(tokens)
        check = await self._ready_check()
        if self._is_beyond_limits:
            self._guide.drop_grammar()
            return self._plain(tokens)
        if check is None:
            return self._held(tokens, _grammar_of(self._guide), None, broken)
        if broken is None and not has_use_for_scores(self._guide):
            return self._free(tokens, check)
        # A guide has no grammar for the rest of a long call, and lets go if it is asked for one.
        grammar = _grammar_of(copy.copy(self._guide))
        if grammar is not None:
            return self._held(tokens, grammar, HELD_TOKENS, broken)
        if broken is None:
            return self._free(tokens, check)
        return self._substitute(tokens, check, broken)

    async def _ready_check(self) -> Check | None:
        """Return the check at the present place, unless only the upstream can tell what may follow."""
        if not self._can_check:
            return None
        rules = self._steering.rules
        try:
            if self._check is None:
                parallel = not rules.is_single
                self._check = await asyncio.to_thread(Check, rules.dialect, self._steering.tools, parallel)
            return self._check if self._check.move_to(self._guide.begun()) else None
        except CheckError as error:
            self._can_check = False
            self._is_beyond_limits = isinstance(error, NoGrammarError)
            return None

    def _run(self, tokens: Sequence[Token]) -> Run:
        steering = self._steering
        plan = self._guide.plan
        seed = steering.seed + self._count if isinstance(steering.seed, int) and steering.seed >= 0 else None
        self._count += 1
        return Run(
            tokens=list(tokens),
            limit=steering.limit and steering.limit - self._guide.spent,
            seed=seed,
            is_in_call=plan.in_call,
            is_greedy=plan.greedy,
            may_end=plan.may_end,
        )

    def _plain(self, tokens: Sequence[Token]) -> AsyncGenerator[Step]:
        """Outside a call, only the turn's first token is worth its scores."""
        is_first = self._count == 0
        run = self._run(tokens)
        if is_first and has_use_for_scores(self._guide):
            run = replace(run, scores=RIVALS, pause=1)
        return self._steering.completions.complete(run)

    def _held(
        self, tokens: Sequence[Token], grammar: str | None, pause: int | None, broken: Token | None
    ) -> AsyncGenerator[Step]:
        """The upstream holds the call to the grammar, if there is one."""
        if grammar is None:
            return self._plain(tokens)
        run = replace(self._run(tokens), grammar=grammar, scores=RIVALS, pause=pause)
        return _in_place_of(broken, self._steering.completions.complete(run))

    async def _free(self, tokens: Sequence[Token], check: Check) -> AsyncGenerator[Step]:
        """Yield steps up to the first that the check does not pass."""
        run = replace(self._run(tokens), marks_end=True)
        async with contextlib.aclosing(self._steering.completions.complete(run)) as steps:
            async for step in steps:
                try:
                    self._broken = _breach(step, check)
                except CheckError:
                    self._can_check = False
                    return
                if self._broken is not None:
                    return
                yield step

    async def _substitute(self, tokens: Sequence[Token], check: Check, broken: Token) -> AsyncGenerator[Step]:
        """Yield the likeliest step that fits in the place of `broken`, if there is one."""
        run = replace(self._run(tokens), grammar=_ONE_CHARACTER, scores=MOST_SUBSTITUTES, pause=1)
        steps = [step async for step in self._steering.completions.complete(run)]
        if steps and steps[-1].end == "length":
            yield steps[-1]
            return
        rivals = [token for step in steps for token in step.scores]
        try:
            token = next((token for token in [*rivals, _END] if _fits(token, check)), None)
        except CheckError:
            self._can_check = False
            return
        if token is None:
            # The model has no sound call in mind, and the parser judges what it writes.
            self._guide.drop_grammar()
        elif token.text:
            yield Step(token, 1, favourite=broken)
        else:
            yield Step(spent=1, favourite=broken, end="stop")


def has_use_for_scores(guide: Guide) -> bool:
    # A second try samples, so there an unlikely token shows no doubt.
    return guide.plan.wants_scores and guide.abandoned is None


def _grammar_of(guide: Guide) -> str | None:
    try:
        return guide.grammar()
    except ValueError as error:
        log_once("a request runs without a grammar: %.200a", str(error))
        return None


def _breach(step: Step, check: Check) -> Token | None:
    """Move the check past a step, or return what the model wanted if the grammar forbids it."""
    if step.end == "length":
        return None
    # A control token that comes without its text cannot be told from an end.
    if step.token is None or step.is_end_token or not step.token.text:
        return None if check.may_end() else _END
    return None if check.take(step.token.text.encode(errors="replace")) else step.token


def _fits(token: Token, check: Check) -> bool:
    if not token.text:
        return check.may_end()
    return "\ufffd" not in token.text and check.allows(token.text.encode())


async def _in_place_of(broken: Token | None, steps: AsyncGenerator[Step]) -> AsyncGenerator[Step]:
    """A token that was sampled, or a character of several, is not the one that the scores name."""
    async with contextlib.aclosing(steps):
        async for step in steps:
            if broken is None or step.end == "length" or (step.token or _END).text == broken.text:
                yield step
            else:
                yield step._replace(favourite=broken)
            broken = None
