"""How often guesses of each kind have come true. That differs between models, dialects and kinds of work."""

import math
from collections.abc import Hashable, Sequence

MOST_TRAITS = 16_384
"""Traits of guesses that are remembered. Beyond it, the one that was seen longest ago is forgotten."""
_RATE = 0.3


class Odds:
    """A logistic regression that learns as it goes. Each trait of a guess adds a weight to its log odds."""

    def __init__(self) -> None:
        self._weights: dict[Hashable, float] = {}

    def chance(self, log_odds: float, traits: Sequence[Hashable]) -> float:
        for trait in traits:
            log_odds += self._weights.get(trait, 0.0)
        return (1 + math.tanh(log_odds / 2)) / 2

    def learn(self, traits: Sequence[Hashable], chance: float, came_true: bool) -> None:
        change = _RATE * (came_true - chance)
        for trait in traits:
            self._weights[trait] = self._weights.pop(trait, 0.0) + change
        while len(self._weights) > MOST_TRAITS:
            del self._weights[next(iter(self._weights))]
