"""The model's forward pass and its memory of each sequence."""

import ctypes
import functools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import llama_cpp
import numpy as np

from ._checkpoints import Checkpoints
from ._context import CPU_SHARED_STEP, Geometry
from ._model import failure
from ._order import Order
from ._sampling import Logits
from ._settings import Settings

SPARE_TOKENS = 56
_NO_FREE_CELL = 1


class Feed(NamedTuple):
    """Tokens to add to a slot's sequence."""

    slot: int
    position: int
    tokens: list[int]
    outputs: int
    """After how many of the last tokens the logits are wanted."""

    def with_draft(self, draft: list[int]) -> "Feed":
        return Feed(self.slot, self.position, self.tokens + draft, self.outputs + len(draft))


class Decoder(Protocol):
    slots: int
    context: int
    """The most tokens in one slot."""
    pool: int
    """The most tokens in all slots together."""
    shares_cells: bool
    """Whether tokens that were copied from one slot to another count once in the pool."""
    step: int
    """The most tokens in one `decode`."""
    shared_step: int
    """The most that should be in one for which a stream is waiting."""
    is_recurrent: bool
    """Whether even the last token can be taken back only by way of a checkpoint."""
    needs_checkpoints: bool
    """Whether there are places at which a sequence cannot be cut without one."""
    seconds: float
    """The time that the model has computed."""

    def decode(self, feeds: Sequence[Feed]) -> dict[int, Logits]:
        """Return each slot's rows of logits, if it wants any. They last until the next `decode`."""

    def look_aside(self, slot: int, tokens: list[int], shared: int) -> Logits | None:
        """Return the logits after `tokens`, of which the slot has the first `shared`. It stays as it is.

        Returns None if more than `SPARE_TOKENS` would have to be computed.
        """

    def checkpoint(self, slot: int, length: int, lasting: int) -> None:
        """Make the slot's present length one to which it can be cut back, and let `lasting` stay one."""

    def truncate(self, slot: int, length: int) -> int:
        """Forget all but the first `length` tokens, or more if need be. Return how many are left."""

    def reach(self, slot: int, length: int) -> int:
        """Return how many tokens `truncate` would leave."""

    def copy(self, source: int, target: int, length: int) -> int:
        """Give `target` up to `length` tokens of `source`. Return how many."""

    def close(self) -> None: ...


class LlamaDecoder:
    """Owns a model's pointer, and a context whose cells all slots share."""

    def __init__(self, model: Any, settings: Settings, is_on_gpu: bool) -> None:
        geometry = Geometry(model, settings, is_on_gpu)
        try:
            self._context = geometry.new_context()
        except RuntimeError:
            llama_cpp.llama_model_free(model)
            raise
        self._model = model
        self._window = geometry.window
        self.slots = geometry.slots
        self.context = geometry.context
        self.pool = geometry.pool if geometry.has_attention else self.slots * (self.context + SPARE_TOKENS)
        self.step = geometry.step
        self.shared_step = self.step if is_on_gpu else min(self.step, CPU_SHARED_STEP + self.slots)
        # Each slot has a copy of its window, and the cache of windows is never larger than the pool.
        self.shares_cells = self._window == 0 or self._window * self.slots + self.step <= geometry.cells
        self.is_recurrent = geometry.is_recurrent
        self.needs_checkpoints = self.is_recurrent or self._window > 0
        self.seconds = 0.0
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._checkpoints = Checkpoints(self._context)
        self._order = Order(self._context) if geometry.keeps_order else None
        self._batch = batch = llama_cpp.llama_batch_init(self.step, 0, 1)
        self._columns = batch.token, batch.pos, batch.logits, [batch.seq_id[row] for row in range(self.step)]
        for row in range(self.step):
            batch.n_seq_id[row] = 1
        self._width = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def decode(self, feeds: Sequence[Feed]) -> dict[int, Logits]:
        tokens, positions, is_output, slots = self._columns
        row = 0
        outputs = 0
        spans = {}
        # Recurrent states share a pass only if their slots come in order.
        for feed in sorted(feeds):
            first_output = feed.position + len(feed.tokens) - feed.outputs
            for position, token in enumerate(feed.tokens, feed.position):
                tokens[row] = token
                positions[row] = position
                slots[row][0] = feed.slot
                is_output[row] = position >= first_output
                row += 1
            if feed.outputs:
                spans[feed.slot] = slice(outputs, outputs := outputs + feed.outputs)
        self._batch.n_tokens = row
        start = time.perf_counter()
        status = llama_cpp.llama_decode(self._context, self._batch)
        if status == _NO_FREE_CELL and self._order is not None:
            self._order.compact()
            status = llama_cpp.llama_decode(self._context, self._batch)
        if status:
            raise failure(f"llama.cpp could not decode, with status {status}")
        # A GPU is still computing, and this waits for it.
        first = llama_cpp.llama_get_logits(self._context)
        self.seconds += time.perf_counter() - start
        if not outputs:
            return {}
        rows = _view(ctypes.addressof(first.contents), outputs, self._width)
        return {slot: rows[span] for slot, span in spans.items()}

    def look_aside(self, slot: int, tokens: list[int], shared: int) -> Logits | None:
        start = self._checkpoints.last(slot, shared) if self._window else shared
        if self.is_recurrent or len(tokens) - start > SPARE_TOKENS:
            return None
        if not (self._window and start):
            return self._decode_aside(slot, tokens, start)
        # There is no room for one more window, so the slot lends its own.
        window = self._checkpoints.present_state(slot)
        if window is None:
            return None
        try:
            if not self._checkpoints.restore(slot, start):
                return None
            return self._decode_aside(slot, tokens, start)
        finally:
            if not self._checkpoints.put(slot, window):
                raise failure("llama.cpp could not restore a window")

    def _decode_aside(self, slot: int, tokens: list[int], start: int) -> Logits:
        """Compute in the slot, while the spare sequence holds what the slot has after `start`."""
        spare = self.slots
        llama_cpp.llama_memory_seq_cp(self._memory, slot, spare, start, -1)
        self._remove(slot, start)
        try:
            return self.decode([Feed(slot, start, tokens[start:], 1)])[slot].ravel()
        finally:
            self._remove(slot, start)
            llama_cpp.llama_memory_seq_cp(self._memory, spare, slot, -1, -1)
            self._remove(spare, 0)

    def _remove(self, sequence: int, start: int) -> bool:
        self._hold(sequence)
        return bool(llama_cpp.llama_memory_seq_rm(self._memory, sequence, start, -1))

    def _hold(self, sequence: int) -> None:
        if self._order is not None:
            self._order.hold(sequence)

    def checkpoint(self, slot: int, length: int, lasting: int) -> None:
        self._checkpoints.save(slot, length, lasting)

    def truncate(self, slot: int, length: int) -> int:
        if not self._can_cut(slot, length):
            self._hold(slot)
            length = self._checkpoints.last(slot, length)
            if not self._checkpoints.restore(slot, length):
                length = 0
        if not self._remove(slot, length):
            self._remove(slot, 0)
            length = 0
        self._checkpoints.forget_after(slot, length)
        return length

    def reach(self, slot: int, length: int) -> int:
        return length if self._can_cut(slot, length) else self._checkpoints.last(slot, length)

    def _can_cut(self, slot: int, length: int) -> bool:
        """Return whether the slot still has all that the token after the first `length` looks at."""
        if not self.needs_checkpoints or length == 0:
            return True
        if length > llama_cpp.llama_memory_seq_pos_max(self._memory, slot):
            return True
        oldest: int = llama_cpp.llama_memory_seq_pos_min(self._memory, slot)
        return not self.is_recurrent and oldest <= max(length - self._window + 1, 0)

    def copy(self, source: int, target: int, length: int) -> int:
        self.truncate(target, 0)
        # Some kinds of cache abort the process on a partial copy.
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        self._checkpoints.copy(source, target)
        length = self.truncate(target, length)
        # llama.cpp never uses a shared cell again, even when the window has left it behind.
        if (
            self._window
            and length
            and not self._checkpoints.put(target, self._checkpoints.present_state(target))
        ):
            return self.truncate(target, 0)
        return length

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)


@functools.lru_cache
def _view(address: int, rows: int, width: int) -> Logits:
    return np.ctypeslib.as_array((ctypes.c_float * (rows * width)).from_address(address)).reshape(rows, -1)
