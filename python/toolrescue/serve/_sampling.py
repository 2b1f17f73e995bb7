"""Chooses the next token, with as few passes over the whole vocabulary as the request allows."""

import secrets
from collections import Counter, deque
from collections.abc import Collection, Sequence
from typing import TypeAlias

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from .._steering.steps import RIVALS
from ._native_sampler import NativeSampler
from ._own_sampling import OwnSampling
from ._request import Request

Logits: TypeAlias = NDArray[np.float32]

# llama.cpp takes the largest seed for "random".
_SEEDS = 2**32 - 1
_COLUMNS = 1024


def likeliest(logits: Logits, count: int) -> NDArray[np.intp]:
    """Return the ids of the `count` highest logits and of a few more, in the order of the ids."""
    if not 0 < count <= _COLUMNS <= len(logits):
        return np.arange(len(logits))
    # The maxima of `count` columns are that many logits, so the lowest of them is a floor.
    maxima = logits[: len(logits) // _COLUMNS * _COLUMNS].reshape(-1, _COLUMNS).max(axis=0)
    maxima.partition(-count)
    return np.flatnonzero(logits >= maxima[-count])


class Scores:
    """The logarithms of the chances at one place. Only the likeliest tokens count toward their sum."""

    def __init__(self, logits: Logits) -> None:
        self._logits = logits
        self._likeliest = likeliest(logits, RIVALS)
        self._total = np.logaddexp.reduce(logits[self._likeliest])

    def of(self, token: int) -> float:
        return float(self._logits[token] - self._total)

    def best(self) -> list[int]:
        # Equal logits may have brought in many more.
        order = np.argsort(self._logits[self._likeliest])
        return list(map(int, self._likeliest[order[-RIVALS:]]))


class Sampler:
    """The sampling fields of one request, with its random state."""

    def __init__(self, request: Request, call_temperature: float | None, own: OwnSampling) -> None:
        # A value often repeats what came before it, so the model's own penalty stays out of calls.
        self._repeat_penalty_in_calls = request.repeat_penalty
        self._suppressed = own.suppressed
        request = own.complete(request)
        seed = secrets.randbelow(_SEEDS) if request.seed is None else request.seed % _SEEDS
        careful = (
            request.temperature if call_temperature is None else min(call_temperature, request.temperature)
        )
        self._request = request
        self._free = _chain(request, request.temperature, seed)
        self._careful = self._free if careful == request.temperature else _chain(request, careful, seed)
        has_penalty = request.repeat_penalty != 1 or request.frequency_penalty or request.presence_penalty
        self._recent: deque[int] = deque(maxlen=own.penalty_window if has_penalty else 0)
        self._biased = list(request.logit_bias)
        self._biases = [bias if bias > -100 else -np.inf for bias in request.logit_bias.values()]

    def weigh(self, logits: Logits, banned: Collection[int], is_in_call: bool) -> None:
        """Apply biases, penalties and bans in place."""
        if self._biased:
            logits[self._biased] += self._biases
        if self._recent:
            request = self._request
            counts = Counter(self._recent)
            seen = logits[ids := list(counts)]
            penalty = self._repeat_penalty_in_calls if is_in_call else request.repeat_penalty
            seen = np.where(seen > 0, seen / penalty, seen * penalty)
            often = np.fromiter(counts.values(), np.float32)
            logits[ids] = seen - often * request.frequency_penalty - request.presence_penalty
        if self._suppressed:
            logits[self._suppressed] = -np.inf
        if banned:
            logits[list(banned)] = -np.inf

    def draw(self, logits: Logits, is_careful: bool, among: Sequence[int] | None = None) -> int:
        chain = self._careful if is_careful else self._free
        if chain is None:
            return int(logits.argmax()) if among is None else among[int(logits[among].argmax())]
        ids = likeliest(logits, self._request.top_k) if among is None else np.array(among)
        return chain.choose(ids, logits[ids])

    def accept(self, token: int) -> None:
        self._recent.append(token)


def _chain(request: Request, temperature: float, seed: int) -> NativeSampler | None:
    """Return None where the likeliest token is taken."""
    if temperature < 1e-4:
        return None
    return NativeSampler(
        llama_cpp.llama_sampler_init_top_k(request.top_k),
        llama_cpp.llama_sampler_init_top_p(request.top_p, 1),
        llama_cpp.llama_sampler_init_min_p(request.min_p, 1),
        llama_cpp.llama_sampler_init_temp(temperature),
        llama_cpp.llama_sampler_init_dist(seed),
    )
