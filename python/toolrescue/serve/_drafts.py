"""Guesses a turn's next tokens, so that one step of the model can confirm several.

A model copies names and values from its prompt, has habits in the markup around them, and mostly writes a
tool's keys in their order. Each of those gives a hint, and the hints for one token make a guess.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from ._constraint import Constraint
from ._habits import Habits
from ._keys import Keys
from ._odds import Odds
from ._tokens import as_characters

# The lengths of a match, each with the log odds that the text goes on as it did there.
_MATCHES = ((1, -0.6), (2, 0.0), (3, 0.8), (8, 2.2))
_LONGEST_MATCH = _MATCHES[-1][0]
_LEAST_CHANCE = 0.3


class Guess(NamedTuple):
    token: int
    chance: float


class _Hint(NamedTuple):
    token: int
    source: str
    strength: int
    log_odds: float
    """Before anything has been learnt."""


class _Bet(NamedTuple):
    """A token that may come next, and what is to be learnt from whether it does."""

    chance: float
    token: int
    traits: list[Hashable]


class Drafter:
    def __init__(
        self, prompt: Sequence[int], ends: Collection[int], keys: Keys, habits: Habits, odds: Odds
    ) -> None:
        self._prompt_tokens = prompt
        self._ends = ends
        self._keys = keys
        self._habits = habits
        self._odds = odds
        self._prompt = ""
        self._turn = ""
        self._bets: list[list[_Bet]] = []
        """For each place after the turn so far, with the likeliest first."""

    def draft(
        self,
        tokens: Sequence[int],
        constraint: Constraint | None,
        most: int,
        opened_by: Callable[[int], Constraint | None],
    ) -> list[Guess]:
        """Return what may follow `tokens`, which have grown since the last time or been `reset`.

        A guess's chance is that of all guesses up to it. The constraint is left where it was. Without one,
        `opened_by` gives the grammar that a first guess would start, which knows much of what follows.
        """
        self._prompt = self._prompt or as_characters(self._prompt_tokens)
        self.learn(tokens)
        turn = self._turn
        draft: list[Guess] = []
        chance = 1.0
        while len(draft) < most and (bets := self._bets_after(turn, constraint, is_first=not draft)):
            self._bets.append(bets)
            best = bets[0]
            chance *= best.chance
            if chance < _LEAST_CHANCE or best.token in self._ends:
                break
            if constraint is None and not draft:
                constraint = opened_by(best.token)
            if constraint is not None and not constraint.suppose(best.token):
                break
            draft.append(Guess(best.token, chance))
            turn += chr(best.token)
        if constraint is not None and draft:
            constraint.take_back(len(draft))
        return draft

    def learn(self, tokens: Sequence[int]) -> None:
        """Settle the bets on the turn's new tokens."""
        new = tokens[len(self._turn) :]
        for token, bets in zip(new, self._bets, strict=False):
            for bet in bets:
                self._odds.learn(bet.traits, bet.chance, bet.token == token)
            if token != bets[0].token:
                break
        self._bets = []
        self._turn += as_characters(new)

    def reset(self) -> None:
        self._turn = ""
        self._bets = []

    def _bets_after(self, turn: str, constraint: Constraint | None, is_first: bool) -> list[_Bet]:
        # What was forced before the first has been read already.
        if constraint is not None and not is_first and (forced := constraint.forced()):
            return [_Bet(1.0, forced[0], [])]
        end = turn[-_LONGEST_MATCH:]
        hints: dict[int, list[_Hint]] = {}
        for hint in filter(None, self._hints(turn, end, constraint)):
            hints.setdefault(hint.token, []).append(hint)
        is_free = constraint is None
        fitting = [token for token in hints if constraint is None or constraint.allows(token)]
        return sorted((self._bet(hints[token], end, is_free) for token in fitting), reverse=True)

    def _hints(self, turn: str, end: str, constraint: Constraint | None) -> Iterator[_Hint | None]:
        yield _copied(end, self._prompt, "prompt")
        yield _copied(end, turn, "turn")
        yield self._usual(end, constraint)
        if constraint is not None:
            yield self._next_key(turn, constraint)

    def _bet(self, hints: list[_Hint], end: str, is_free: bool) -> _Bet:
        token = hints[0].token
        traits: list[Hashable] = [(is_free, token)]
        for hint in hints:
            # The last two tokens tell a value's start, where little is copied, from markup.
            traits += [(is_free, hint.source, hint.strength), (is_free, hint.source, end[-2:])]
        return _Bet(self._odds.chance(max(hint.log_odds for hint in hints), traits), token, traits)

    def _usual(self, end: str, constraint: Constraint | None) -> _Hint | None:
        followers: Sequence[int] = self._habits.followers(end[-2:])
        if followers and constraint is not None:
            allowed = constraint.allowed(list(set(followers)))
            followers = [token for token in followers if token in allowed]
        if not followers:
            return None
        token = max(followers, key=followers.count)
        count = followers.count(token)
        return _Hint(token, "habit", min(count, 3), math.log(count / (len(followers) - count + 0.5)))

    def _next_key(self, turn: str, constraint: Constraint) -> _Hint | None:
        allowed = constraint.allowed(self._keys.after(turn))
        return _Hint(allowed[0], "key", min(len(allowed), 3), 0.0) if allowed else None


def _copied(end: str, text: str, source: str) -> _Hint | None:
    """Return what followed the longest match of the last tokens."""
    hint = None
    for length, log_odds in _MATCHES:
        at = text.rfind(end[-length:], 0, -1) if length <= len(end) else -1
        if at < 0:
            break
        hint = _Hint(ord(text[at + length]), source, length, log_odds)
    return hint
