"""Guesses a turn's next tokens, so that one step of the model can confirm several.

A model copies names and values from its prompt, and has habits in the markup around them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ._constraint import Constraint
from ._habits import Habits

# After a match of this many tokens, the chance that the text goes on as it did there.
_COPY_CHANCES = ((8, 0.9), (3, 0.7), (1, 0.35))
_LONGEST_MATCH = _COPY_CHANCES[0][0]
_AGREED_CHANCE = 0.97
_LEAST_CHANCE = 0.3


class Guess(NamedTuple):
    token: int
    chance: float


class Drafter:
    def __init__(self, prompt: Sequence[int], habits: Habits) -> None:
        self._prompt = prompt
        self._habits = habits
        self._text = ""
        """One character for each token, so that `str.rfind` can search them."""

    def draft(self, tokens: Sequence[int], constraint: Constraint | None, most: int) -> list[Guess]:
        """Return what may follow `tokens`, which have grown since the last time or been `reset`.

        A guess's chance is that of all guesses up to it. The constraint is left where it was.
        """
        self._text = self._text or "".join(map(chr, self._prompt))
        self._text += "".join(map(chr, tokens[len(self._text) - len(self._prompt) :]))
        end = self._text[-_LONGEST_MATCH:]
        draft: list[Guess] = []
        chance = 1.0
        while len(draft) < most:
            guess = self._guess(end, constraint, is_first=not draft)
            if guess is None or chance * guess.chance < _LEAST_CHANCE:
                break
            if constraint is not None and not constraint.suppose(guess.token):
                break
            chance *= guess.chance
            draft.append(Guess(guess.token, chance))
            end += chr(guess.token)
        if constraint is not None and draft:
            constraint.take_back(len(draft))
        return draft

    def reset(self) -> None:
        self._text = ""

    def _guess(self, end: str, constraint: Constraint | None, is_first: bool) -> Guess | None:
        copied = self._copied(end)
        if constraint is None:
            return copied
        # What was forced before the first has been read already.
        if not is_first and (forced := constraint.forced()):
            return Guess(forced[0], 1.0)
        usual = self._usual(end, constraint)
        if copied is None or not constraint.allows(copied.token):
            return usual
        if usual is None:
            return copied
        if usual.token == copied.token:
            return Guess(usual.token, _AGREED_CHANCE)
        return usual if usual.chance > copied.chance else copied

    def _copied(self, end: str) -> Guess | None:
        """Return what followed the longest match of the last tokens."""
        guess = None
        for length, chance in reversed(_COPY_CHANCES):
            match = end[-length:]
            at = self._text.rfind(match, 0, -1)
            if at < 0:
                break
            guess = Guess(ord(self._text[at + len(match)]), chance)
        return guess

    def _usual(self, end: str, constraint: Constraint) -> Guess | None:
        followers = self._habits.followers(end[-2:])
        if not followers:
            return None
        allowed = constraint.allowed(list(set(followers)))
        fitting = [token for token in followers if token in allowed]
        if not fitting:
            return None
        token = max(fitting, key=fitting.count)
        return Guess(token, fitting.count(token) / (len(fitting) + 0.5))
