"""A grammar at some point of one sequence."""

import llama_cpp
import numpy as np

from .._native import Grammar
from ._native_sampler import Candidates, NativeSampler, candidates
from ._tokens import Tokens

# To mask a whole vocabulary takes as long as a decode step, and a likely token nearly always fits.
_WINDOWS = (64, 2048)


class Constraint:
    def __init__(self, sampler: NativeSampler, triggers: tuple[bytes, ...]) -> None:
        self._sampler, self.triggers = sampler, triggers
        self._probe = candidates([0], [0])

    @classmethod
    def compile(cls, grammar: Grammar, tokens: Tokens) -> "Constraint":
        pointer = llama_cpp.llama_sampler_init_grammar(tokens.pointer, grammar.text.encode(), b"root")
        if not pointer:
            raise ValueError("llama.cpp cannot compile the grammar of these tools")
        return cls(NativeSampler(pointer), tuple(trigger.encode() for trigger in grammar.triggers))

    def copy(self) -> "Constraint":
        return Constraint(NativeSampler(llama_cpp.llama_sampler_clone(self._sampler.pointer)), self.triggers)

    def allows(self, token: int) -> bool:
        self._probe[0] = token, 0, 0
        self._sampler.apply(self._probe)
        return bool(self._probe["logit"][0] == 0)

    def take(self, token: int) -> bool:
        """Move past `token` if it is allowed. llama.cpp would abort the process on one that is not."""
        is_allowed = self.allows(token)
        if is_allowed:
            self._sampler.accept(token)
        return is_allowed

    def likeliest(self, listed: Candidates) -> Candidates:
        """Return the likeliest of the candidates that are allowed."""
        logits = listed["logit"]
        for size in (*_WINDOWS, len(listed)):
            window = listed[np.argpartition(logits, -size)[-size:]] if size < len(listed) else listed.copy()
            self._sampler.apply(window)
            allowed: Candidates = window[np.isfinite(window["logit"])]
            if len(allowed):
                break
        return allowed
