"""llama.cpp's samplers, over numpy arrays."""

import ctypes
import weakref
from typing import Any, TypeAlias

import llama_cpp
import numpy as np
from numpy.typing import NDArray

Candidates: TypeAlias = NDArray[np.void]

_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


def candidates(ids: Any, logits: Any) -> Candidates:
    listed = np.zeros(len(ids), _CANDIDATE)
    listed["id"], listed["logit"] = ids, logits
    return listed


class NativeSampler:
    """Owns a sampler's pointer."""

    def __init__(self, pointer: Any) -> None:
        self.pointer = pointer
        weakref.finalize(self, llama_cpp.llama_sampler_free, pointer)

    @classmethod
    def chain(cls, *pointers: Any) -> "NativeSampler":
        chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        for pointer in pointers:
            llama_cpp.llama_sampler_chain_add(chain, pointer)
        return cls(chain)

    def apply(self, listed: Candidates) -> int:
        """Change the candidates in place. Return the id of the one that was chosen, if one was."""
        data = listed.ctypes.data_as(llama_cpp.llama_token_data_p)
        array = llama_cpp.llama_token_data_array(data=data, size=len(listed), selected=-1, sorted=False)
        llama_cpp.llama_sampler_apply(self.pointer, ctypes.byref(array))
        return int(array.data[array.selected].id) if array.selected >= 0 else -1

    def accept(self, token: int) -> None:
        llama_cpp.llama_sampler_accept(self.pointer, token)
