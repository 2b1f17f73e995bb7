"""Thinking budgets, which llama-server applies by itself only on its chat routes."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ..._native import Dialect, Parser
from ..._wire.documents import Document
from ..._wire.reader import present
from .base import Token

_Ask = Callable[[Document], Awaitable[Any]]
_FIELDS = ("reasoning_budget_tokens", "thinking_budget_tokens")
_TRIAL_TOKENS = 8
_SCANT_TOKENS = 3
"""b9222 ignores a budget that the blank space after a prompt's opener has used up."""


def asked_budget(chat: Document) -> int | None:
    for field in _FIELDS:
        if isinstance(budget := chat.get(field), int) and budget >= 0:
            return budget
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


async def has_hidden_budget(dialect: Dialect, chat: _Ask, complete: _Ask) -> bool:
    """Whether the server has a `--reasoning-budget` that raw completions would escape. No route shows it."""
    return await _counts_by_default(dialect, complete) or await _overrules_requests(dialect, chat)


async def _counts_by_default(dialect: Dialect, complete: _Ask) -> bool:
    """A newer server takes the flag as a request's default, but cannot count from an opener in a raw prompt.

    It gives up sampling on the device for a request that has a budget, and says so.
    """

    async def has_budget(**fields: int) -> bool:
        request = {
            "prompt": _new_question(),
            "n_predict": 1,
            # b9222 fails on a token that is not UTF-8.
            "logit_bias": [["a", 1000]],
            "backend_sampling": True,
            # With scores it is never really done, which would make the server plan its graph again.
            "n_probs": 1,
        }
        answer = await complete(request | _tags(dialect) | fields)
        return (answer.get("generation_settings") or {}).get("backend_sampling") is False

    return await has_budget() and not await has_budget(reasoning_budget_tokens=-1)


async def _overrules_requests(dialect: Dialect, chat: _Ask) -> bool:
    """b9222 lets the flag overrule a request's budget.

    So it is asked twice for the start of an answer, with a scant budget and with an ample one.
    """
    request = {
        "messages": [{"role": "user", "content": _new_question()}],
        "chat_template_kwargs": {"enable_thinking": True},
        "cache_prompt": False,
        "max_tokens": _TRIAL_TOKENS,
        "samplers": ["temperature"],
        "temperature": 0,
        "logprobs": True,
        "top_logprobs": 1,
    }
    # The tags serve a template whose reasoning the server cannot limit by itself.
    (scant,) = (await chat(request | _tags(dialect) | dict.fromkeys(_FIELDS, _SCANT_TOKENS)))["choices"]
    (ample,) = (await chat(request | dict.fromkeys(_FIELDS, 2 * _TRIAL_TOKENS)))["choices"]
    places = (ample.get("logprobs") or {}).get("content") or ()
    if any(place["id"] != place["top_logprobs"][0]["id"] for place in places if place["top_logprobs"]):
        # Only a budget that has run out forces a token.
        return True
    message = ample["message"]
    if ample["finish_reason"] != "length" or message.get("content") or not message.get("reasoning_content"):
        # It has not thought for long enough to show anything.
        return False
    return bool(scant["message"] == message)


def _new_question() -> str:
    """No slot may hold a trial's prompt already."""
    return f"Is {secrets.randbits(32)} a prime number?"
