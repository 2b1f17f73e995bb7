"""The model's forward pass and its memory of each sequence."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import llama_cpp
import numpy as np

from ._model import failure
from ._sampling import Logits
from ._settings import Settings

SPARE_TOKENS = 56
_LONGEST_DEFAULT_CONTEXT = 16_384
# A step is the unit of cancellation, and the pause that a prefill causes in other streams.
_CPU_STEP, _GPU_STEP = 56, 1024
_BFLOAT16 = 30


class Feed(NamedTuple):
    """Tokens to add to a slot's sequence."""

    slot: int
    position: int
    tokens: Sequence[int]
    wants_logits: bool


class Engine(Protocol):
    slots: int
    """There is one more, with this number, for `SPARE_TOKENS` beyond a copied prefix."""
    context: int
    """The most tokens in one slot."""
    step: int
    """The most tokens in one `decode`."""

    def decode(self, feeds: Sequence[Feed]) -> dict[int, Logits]:
        """Return the logits after each feed that wants them, by slot."""

    def truncate(self, slot: int, length: int) -> int:
        """Forget all but the first `length` tokens, or more if need be. Return how many are left."""

    def copy(self, source: int, target: int, length: int) -> int | None:
        """Give `target` up to `length` tokens of `source`. Return how many, or None if it is untouched."""

    def close(self) -> None: ...


class LlamaEngine:
    """Owns a model's pointer, and a context in which every slot has room for its whole sequence."""

    def __init__(self, model: Any, settings: Settings, is_on_gpu: bool) -> None:
        context = settings.context or min(llama_cpp.llama_model_n_ctx_train(model), _LONGEST_DEFAULT_CONTEXT)
        self._model, self._context = model, _new_context(model, context, settings, is_on_gpu)
        if not self._context:
            llama_cpp.llama_model_free(model)
            raise failure(
                f"cannot hold {settings.parallel} sequences of {context} tokens; "
                "lower --parallel or --context"
            )
        self.slots: int = llama_cpp.llama_n_seq_max(self._context) - 1
        self.context: int = min(
            context,
            llama_cpp.llama_n_ctx_seq(self._context),
            (llama_cpp.llama_n_ctx(self._context) - SPARE_TOKENS) // self.slots,
        )
        self.step: int = llama_cpp.llama_n_batch(self._context)
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._batch = llama_cpp.llama_batch_init(self.step, 0, 1)
        self._width = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self._has_state = llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model)

    def decode(self, feeds: Sequence[Feed]) -> dict[int, Logits]:
        batch, row, rows = self._batch, 0, {}
        # Separate caches share a pass only if their slots come in order.
        for feed in sorted(feeds, key=lambda feed: feed.slot):
            for position, token in enumerate(feed.tokens, feed.position):
                batch.token[row], batch.pos[row], batch.logits[row] = token, position, False
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, feed.slot
                row += 1
            if feed.wants_logits:
                batch.logits[row - 1], rows[feed.slot] = True, row - 1
        batch.n_tokens = row
        if status := llama_cpp.llama_decode(self._context, batch):
            raise failure(f"llama.cpp could not decode, with status {status}")
        return {
            slot: np.ctypeslib.as_array(
                llama_cpp.llama_get_logits_ith(self._context, row), (self._width,)
            ).copy()
            for slot, row in rows.items()
        }

    def truncate(self, slot: int, length: int) -> int:
        if llama_cpp.llama_memory_seq_rm(self._memory, slot, length, -1):
            return length
        # A recurrent state cannot be wound back.
        llama_cpp.llama_memory_seq_rm(self._memory, slot, -1, -1)
        return 0

    def copy(self, source: int, target: int, length: int) -> int | None:
        if self._has_state:
            return None
        self.truncate(target, 0)
        # Between separate caches, a partial copy would abort the process.
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        return self.truncate(target, length)

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_free(self._context)
        llama_cpp.llama_model_free(self._model)


def _new_context(model: Any, context: int, settings: Settings, is_on_gpu: bool) -> Any:
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = min(context * settings.parallel + (SPARE_TOKENS if is_on_gpu else context), 2**31 - 1)
    params.n_seq_max = settings.parallel + 1
    params.n_batch = (_GPU_STEP if is_on_gpu else _CPU_STEP) + settings.parallel
    params.n_threads = params.n_threads_batch = settings.threads or _cores()
    # Without it, cutting a sequence back gives wrong results where attention has a window.
    params.swa_full = True
    params.kv_unified = params.op_offload = params.offload_kqv = is_on_gpu
    if is_on_gpu:
        return llama_cpp.llama_init_from_model(model, params)
    # Sums round by their order. For a result that does not depend on other requests, each sequence needs
    # cells of its own, and keys in bfloat16, for which there is one kernel whatever the batch.
    params.type_k = _BFLOAT16
    if pointer := llama_cpp.llama_init_from_model(model, params):
        return pointer
    # Latent attention needs one type for keys and values, which is slower.
    params.type_v = _BFLOAT16
    return llama_cpp.llama_init_from_model(model, params)


def _cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # On a larger machine half of them are likely siblings, which slow a matrix product down.
    return count if count <= 4 else count // 2
