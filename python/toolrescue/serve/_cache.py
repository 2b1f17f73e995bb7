"""Which tokens each slot of the engine holds, so that a prefix is computed only once."""

from collections.abc import Collection, Sequence

from ._engine import SPARE_TOKENS, Engine, Feed
from ._sampling import Logits

# The end of a prompt opens the answer, and templates write it differently once it is history.
_GENERATION_PROMPT = 16


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Cache:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # The least recently used slot comes first.
        self._held: dict[int, list[int]] = {slot: [] for slot in range(engine.slots)}
        self._prompt_lengths = dict.fromkeys(self._held, 0)

    def claim(self, prompt: Sequence[int], busy: Collection[int]) -> int:
        """Return a free slot that holds as much of `prompt` as any slot does."""
        shared = {
            slot: min(shared_length(held, prompt), len(prompt) - 1) for slot, held in self._held.items()
        }
        free = [slot for slot in self._held if slot not in busy]
        continued = [
            slot for slot in free if shared[slot] > max(self._prompt_lengths[slot] - _GENERATION_PROMPT, 0)
        ]
        slot = max(continued, key=shared.__getitem__, default=free[0])
        source = max(shared, key=shared.__getitem__)
        copied = self._engine.copy(source, slot, shared[source]) if shared[source] > shared[slot] else None
        if copied is None:
            self.truncate(slot, shared[slot])
        else:
            self._held[slot] = self._held[source][:copied]
        self._held[slot], self._prompt_lengths[slot] = self._held.pop(slot), len(prompt)
        return slot

    def look_aside(self, slot: int, tokens: list[int]) -> Logits | None:
        """Return the logits after `tokens`, if few of them are not in the slot. The slot stays as it is."""
        shared, spare = min(shared_length(self._held[slot], tokens), len(tokens) - 1), self._engine.slots
        is_near = len(tokens) - shared <= min(SPARE_TOKENS, self._engine.step)
        if not is_near or self._engine.copy(slot, spare, shared) != shared:
            return None
        try:
            return self._engine.decode([Feed(spare, shared, tokens[shared:], True)])[spare]
        finally:
            self._engine.truncate(spare, 0)

    def length(self, slot: int) -> int:
        return len(self._held[slot])

    def truncate(self, slot: int, length: int) -> None:
        if length < self.length(slot) or length == 0:
            del self._held[slot][self._engine.truncate(slot, length) :]

    def record(self, feed: Feed) -> None:
        self._held[feed.slot] += feed.tokens
