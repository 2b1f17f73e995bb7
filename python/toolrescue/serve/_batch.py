"""The make-up of a step: how much of a prompt it reads, and which drafted tokens are worth their place."""

import math
from collections.abc import Mapping, Sequence

from ._drafts import Guess

# From this many tokens on, llama.cpp computes attention with a kernel that is far faster for each.
_TILE = 64
# Measured on a CPU, where a further token costs most: a step of 8 takes as long as 4.5 steps of one.
_COST_EXPONENT = 0.72


def prompt_piece(left: int, room: int) -> int:
    """Return how many tokens of a prompt to read now, so that the last piece is not a small one."""
    if left <= room:
        return left
    if left < room + _TILE and left >= 2 * _TILE:
        return left - _TILE
    # A part of a tile costs as much as a whole one.
    return room - room % _TILE or room


def worthwhile(drafts: Mapping[int, Sequence[Guess]], sure: int, most: int) -> dict[int, list[int]]:
    """Return the start of each stream's draft that should go into a step beside `sure` tokens."""
    # Chances fall along a draft and the sort is stable, so each stream's guesses stay in order.
    guesses = [(slot, guess) for slot, draft in drafts.items() for guess in draft]
    guesses.sort(key=lambda each: -each[1].chance)
    saving = _cost(len(drafts)) / len(drafts)
    best_count = 0
    best_gain = 0.0
    saved = 0.0
    for count, (_, guess) in enumerate(guesses[:most], 1):
        saved += guess.chance * saving
        gain = saved - (_cost(sure + count) - _cost(sure))
        if gain > best_gain:
            best_count = count
            best_gain = gain
    chosen: dict[int, list[int]] = {}
    for slot, guess in guesses[:best_count]:
        chosen.setdefault(slot, []).append(guess.token)
    return chosen


def _cost(tokens: int) -> float:
    return math.pow(tokens, _COST_EXPONENT)
