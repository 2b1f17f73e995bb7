"""The shape of a llama.cpp context for a model and its settings."""

import os
from typing import Any

import llama_cpp

from ._model import failure, is_8_bit
from ._settings import Settings

AGENT_CONTEXT = 32_768
# A step is the unit of cancellation, and the pause that a prefill causes in other streams.
CPU_STEP = 512
CPU_SHARED_STEP = 128
GPU_STEP = 1024
# The cache of a layer with a window has room for a step beside the windows.
WINDOW_STEP = 512
# From 64 tokens on, llama.cpp computes attention with another kernel.
REPRODUCIBLE_STEP = 56
# With the token before them that is 16, for which a CPU's matrix products have their fastest kernel.
MOST_DRAFTED = 15
_MOST_SEQUENCES = 256
_PADDING = 256
_BFLOAT16 = 30
_FLASH_ATTENTION = {
    "auto": llama_cpp.LLAMA_FLASH_ATTN_TYPE_AUTO,
    "on": llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED,
    "off": llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED,
}


class Geometry:
    def __init__(self, model: Any, settings: Settings, is_on_gpu: bool) -> None:
        self._model = model
        self._settings = settings
        self.is_on_gpu = is_on_gpu
        trained: int = llama_cpp.llama_model_n_ctx_train(model)
        self.context = settings.context or min(trained, settings.pool or AGENT_CONTEXT, AGENT_CONTEXT)
        self.pool = settings.pool or self.context
        self.has_attention = not llama_cpp.llama_model_is_recurrent(model)
        self.is_recurrent: bool = llama_cpp.llama_model_is_hybrid(model) or not self.has_attention
        self.has_exact_kernels = not is_on_gpu and _wants_exact_kernels(model, settings)
        self.window: int = llama_cpp.llama_model_n_swa(model)
        """The tokens that some layers keep of a sequence, or 0 if all layers keep all."""
        # A window's cells are used again and again, so they cannot stay in order.
        if self.window > self.context or (self.has_exact_kernels and settings.reproducible):
            self.window = 0
        self.keeps_order = self.has_exact_kernels and self.has_attention and not self.window
        # llama.cpp sets a window aside for each sequence that it is told of, and the spare one needs none.
        has_spare = not self.is_recurrent
        told = int(has_spare and not self.window) + int(self.keeps_order)
        self.slots = min(settings.parallel, _MOST_SEQUENCES - int(has_spare) - int(self.keeps_order))
        self.sequences = self.slots + told
        self.cells = min(self.pool + -self.pool % _PADDING, 2**31 - _PADDING)
        self.step = min(self._step(), self.cells)

    def _step(self) -> int:
        if self.has_exact_kernels:
            return REPRODUCIBLE_STEP + self.slots
        if self.window:
            return WINDOW_STEP
        return (GPU_STEP if self.is_on_gpu else CPU_STEP) + self.slots

    def new_context(self) -> Any:
        """Return the pointer of a context. Raises RuntimeError."""
        params = self._params()
        pointer = llama_cpp.llama_init_from_model(self._model, params)
        if not pointer and self.has_exact_kernels and params.type_v != _BFLOAT16:
            # Latent attention needs one type for keys and values, which is slower.
            params.type_v = _BFLOAT16
            pointer = llama_cpp.llama_init_from_model(self._model, params)
        if not pointer:
            raise failure(f"cannot make a cache of {self.pool} tokens; lower --context, or change its types")
        return pointer

    def _params(self) -> Any:
        settings = self._settings
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = self.cells
        params.n_seq_max = self.sequences
        params.n_batch = params.n_ubatch = self.step
        # By default there is room for the logits of a whole step, which can be a gigabyte.
        params.n_outputs_max = self.sequences + MOST_DRAFTED
        params.n_threads = params.n_threads_batch = settings.threads or _cores()
        params.kv_unified = True
        params.swa_full = not self.window
        params.op_offload = params.offload_kqv = self.is_on_gpu
        params.flash_attn_type = _FLASH_ATTENTION[settings.flash_attn]
        params.type_k = _cache_type(settings.cache_type_k)
        params.type_v = _cache_type(settings.cache_type_v)
        if self.has_exact_kernels:
            # For these keys there is one kernel, whatever the batch.
            params.type_k = _BFLOAT16
        if self.has_exact_kernels and self.window:
            # These values are summed in 32 bits and not in 16, so their order matters far less.
            params.type_v = _BFLOAT16
        return params


def _wants_exact_kernels(model: Any, settings: Settings) -> bool:
    if settings.reproducible is not None:
        return settings.reproducible
    return is_8_bit(model) and not settings._chooses_kernels()


def _cache_type(name: str | None) -> int:
    if name == "bf16":
        return _BFLOAT16
    return int(getattr(llama_cpp, f"GGML_TYPE_{(name or 'f16').upper()}"))


def _cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # On a larger machine half of them are likely siblings, which slow a matrix product down.
    return count if count <= 4 else count // 2
