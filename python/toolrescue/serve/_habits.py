"""What has followed what in a model's recent turns. It writes markup and stock phrases alike each time."""

from collections.abc import Sequence

from ._tokens import as_characters

MOST_HABITS = 4096
"""Places that are remembered. Beyond it, the one that was seen longest ago is forgotten."""
_LEARNT_TOKENS = 128
"""Of each turn's calls, or of its answer. Later ones are mostly a long value, which shows no habit."""
_KEPT_FOLLOWERS = 8


class Habits:
    """A place is the last token or the last two, with one character for each, as the drafter has them."""

    def __init__(self) -> None:
        self._followers: dict[str, tuple[int, ...]] = {}

    def learn(self, tokens: Sequence[int]) -> None:
        text = as_characters(tokens[:_LEARNT_TOKENS])
        for end in range(1, len(text)):
            self._add(text[end - 1], tokens[end])
            if end > 1:
                self._add(text[end - 2 : end], tokens[end])

    def learn_start(self, tokens: Sequence[int]) -> None:
        """The place before a turn's first token is empty."""
        if tokens:
            self._add("", tokens[0])

    def _add(self, place: str, token: int) -> None:
        earlier = self._followers.pop(place, ())
        self._followers[place] = (token, *earlier)[:_KEPT_FOLLOWERS]
        if len(self._followers) > MOST_HABITS:
            del self._followers[next(iter(self._followers))]

    def followers(self, place: str) -> tuple[int, ...]:
        """Return the tokens that came next, with repeats and the latest first."""
        return self._followers.get(place) or self._followers.get(place[-1:], ())
