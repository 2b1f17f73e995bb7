"""Compiles a grammar for llguidance, which recurses once for each rule in a chain of them."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

MOST_PARSER_ITEMS = 10_000
MOST_LEXER_FUEL = 2_000_000
"""llguidance's measure of work on regular expressions. This much takes about a second."""
STACK_BYTES = 64 << 20
"""A rule takes up to 8 KiB. Only the part of a stack that is used takes memory."""
# An ambiguous grammar gets slower with each token, long before it reaches a limit of llguidance.
SLOW_TOKEN_SECONDS = 0.02
MOST_SLOW_TOKENS = 16

_LIMITS = LLParserLimits(
    max_items_in_row=MOST_PARSER_ITEMS, precompute_large_lexemes=False, verbose_errors=False
)
# Only to precompute sets the lexer's fuel before the first mask. Until then, one token may take for ever.
_FUELLED_LIMITS = LLParserLimits(
    max_items_in_row=MOST_PARSER_ITEMS,
    initial_lexer_fuel=MOST_LEXER_FUEL,
    precompute_large_lexemes=True,
    verbose_errors=False,
)
_STACK_SIZE = threading.Lock()
"""The size of a new thread's stack is a setting of the whole process."""
_Result = TypeVar("_Result")


def compile_matcher(
    tokenizer: LLTokenizer, text: str, *, has_patterns: bool = False, stack: int = STACK_BYTES
) -> LLMatcher:
    """Raises ValueError. Other threads run meanwhile. A request's grammar must pass `trial` first."""
    limits = _FUELLED_LIMITS if has_patterns else _LIMITS
    matcher = on_stack(stack, lambda: LLMatcher(tokenizer, text, log_level=0, limits=limits))
    if matcher.is_error():
        raise ValueError(failure_of(matcher))
    return matcher


def on_stack(size: int, work: Callable[[], _Result]) -> _Result:
    with ThreadPoolExecutor(1, "toolrescue-grammar") as pool:
        with _STACK_SIZE:
            usual = threading.stack_size(size)
            try:
                running = pool.submit(work)
            except RuntimeError:
                raise ValueError(f"there is no room for a stack of {size >> 20} MiB to compile it") from None
            finally:
                threading.stack_size(usual)
        return running.result()


def failure_of(matcher: LLMatcher) -> str:
    return matcher.get_error().strip().partition("\n")[0]


def byte_tokenizer() -> LLTokenizer:
    """Each byte is the token of its number."""
    return LLTokenizer(TokenizerWrapper(_Bytes()), slices=[])


class _Bytes:
    bos_token_id = None
    eos_token_id = 256
    tokens = (*(bytes([byte]) for byte in range(256)), b"")

    def __call__(self, text: bytes) -> list[int]:
        return list(text)
