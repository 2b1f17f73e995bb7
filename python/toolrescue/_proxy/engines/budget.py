"""Thinking budgets, which llama-server applies by itself only on its chat routes."""

import math
import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ..._native import Dialect, Parser
from ..._wire import CHAT
from ..._wire.documents import Document
from ..._wire.reader import present
from .base import Token

_Ask = Callable[[str, Document], Awaitable[Any]]
_FIELDS = ("reasoning_budget_tokens", "thinking_budget_tokens")
_TRIAL_TOKENS = 8
_SCANT_TOKENS = 3
"""b9222 ignores a budget that the blank space after a prompt's opener has used up."""


def asked_budget(chat: Document) -> int | None:
    for field in _FIELDS:
        if isinstance(budget := chat.get(field), int | float) and 0 <= budget < math.inf:
            return int(budget)
    return None


def is_reasoning(dialect: Dialect, prompt: str) -> bool:
    return Parser(dialect, [], prompt=prompt).state == "reasoning"


def budget_fields(dialect: Dialect, prompt: str, tokens: Sequence[Token], budget: int | None) -> Document:
    """Return the fields that make a raw completion after `tokens` keep to what is left of a budget."""
    parser = Parser(dialect, [], prompt=prompt)
    spent = 0
    for token in tokens:
        spent = spent + 1 if parser.state == "reasoning" else 0
        parser.feed(token.text)
    if parser.state != "reasoning":
        return _tags(dialect) | present(reasoning_budget_tokens=budget)
    left = None if budget is None else max(budget - spent, 0)
    # The server starts to count when it reads the opener, and of the prompt it reads only this field.
    opened = {"generation_prompt": dialect.reasoning_markers[0]}
    return _tags(dialect) | opened | present(reasoning_budget_tokens=left)


def _tags(dialect: Dialect) -> Document:
    opener, closer = dialect.reasoning_markers
    return {"reasoning_budget_start_tag": opener, "reasoning_budget_end_tag": closer}


async def has_hidden_budget(dialect: Dialect, ask: _Ask) -> bool:
    """Whether the server has a `--reasoning-budget` that raw completions would escape. No route shows it."""
    question = {
        # No slot may hold this prompt already.
        "messages": [{"role": "user", "content": f"Is {secrets.randbits(32)} a prime number?"}],
        "chat_template_kwargs": {"enable_thinking": True, "thinking": True},
        "cache_prompt": False,
        "max_tokens": _TRIAL_TOKENS,
        "samplers": ["temperature"],
        "temperature": 0,
        "logprobs": True,
        "top_logprobs": 1,
    }
    # A newer server says that it has given up sampling on the device, as it does for any budget.
    # With scores it would not have done so anyway, so it need not plan its graph again.
    answer = await ask(CHAT.paths[0], question | {"backend_sampling": True, "verbose": True})
    match answer:
        case {"__verbose": {"generation_settings": {"backend_sampling": bool(is_granted)}}}:
            return not is_granted
    # A model that is thinking is kept at it. Another would run past its end, and b9222 can fail on that.
    thinks = _has_thought(dialect, answer["choices"][0]["message"])
    return await _overrules_requests(dialect, ask, question | {"ignore_eos": thinks})


async def _overrules_requests(dialect: Dialect, ask: _Ask, question: Document) -> bool:
    """b9222 lets the flag overrule a request's budget. So it is asked with a scant and an ample one."""
    closer = dialect.reasoning_markers[1]
    closers = (await ask("/tokenize", {"content": closer, "with_pieces": True}))["tokens"]
    # So only a budget that has run out closes its reasoning.
    closing = closers[0].get("id")
    request = question | {"logit_bias": [[closing, -1000]]}

    async def answer(budget: int) -> tuple[Document, bool]:
        # The tags serve a template whose reasoning the server cannot limit by itself.
        fields = dict.fromkeys(_FIELDS, budget) | _tags(dialect)
        (choice,) = (await ask(CHAT.paths[0], request | fields))["choices"]
        places = (choice.get("logprobs") or {}).get("content") or ()
        return choice["message"], any(place["id"] == closing for place in places)

    scant, _ = await answer(_SCANT_TOKENS)
    ample, is_closed = await answer(2 * _TRIAL_TOKENS)
    return is_closed or (_has_thought(dialect, ample) and scant == ample)


def _has_thought(dialect: Dialect, message: Document) -> bool:
    opener = dialect.reasoning_markers[0]
    return bool(message.get("reasoning_content")) or opener in (message.get("content") or "")
