"""Chooses the next token."""

import secrets
from collections.abc import Collection
from typing import TypeAlias

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from ._native_sampler import Candidates, NativeSampler, candidates
from ._request import Request

Logits: TypeAlias = NDArray[np.float32]

_PENALTY_WINDOW = 256
# llama.cpp takes the largest seed for "random".
_SEEDS = 2**32 - 1


class Sampler:
    """The sampling fields of one request, with its random state."""

    def __init__(self, request: Request, width: int, call_temperature: float | None) -> None:
        seed = secrets.randbelow(_SEEDS) if request.seed is None else request.seed % _SEEDS
        careful = (
            request.temperature if call_temperature is None else min(call_temperature, request.temperature)
        )
        self._free, self._careful = (_chain(request, heat, seed) for heat in (request.temperature, careful))
        if careful == request.temperature:
            self._careful = self._free
        penalties = request.repeat_penalty, request.frequency_penalty, request.presence_penalty
        self._penalties = NativeSampler(
            llama_cpp.llama_sampler_init_penalties(width, _PENALTY_WINDOW, *penalties)
        )
        self._ids, self._bias = np.arange(width, dtype=np.int32), request.logit_bias

    def weigh(self, logits: Logits, banned: Collection[int]) -> Candidates:
        """Return all tokens, with biases, penalties and bans applied."""
        listed = candidates(self._ids, logits)
        for token, bias in self._bias.items():
            listed["logit"][token] += bias if bias > -100 else -np.inf
        listed["logit"][list(banned)] = -np.inf
        self._penalties.apply(listed)
        return listed

    def draw(self, listed: Candidates, is_careful: bool) -> int:
        """Choose among the candidates, and spoil them."""
        return (self._careful if is_careful else self._free).apply(listed)

    def accept(self, token: int) -> None:
        self._penalties.accept(token)


def _chain(request: Request, temperature: float, seed: int) -> NativeSampler:
    if temperature < 1e-4:
        return NativeSampler.chain(llama_cpp.llama_sampler_init_greedy())
    return NativeSampler.chain(
        llama_cpp.llama_sampler_init_top_k(request.top_k),
        llama_cpp.llama_sampler_init_top_p(request.top_p, 1),
        llama_cpp.llama_sampler_init_min_p(request.min_p, 1),
        llama_cpp.llama_sampler_init_temp(temperature),
        llama_cpp.llama_sampler_init_dist(seed),
    )
