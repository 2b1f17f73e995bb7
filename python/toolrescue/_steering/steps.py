"""An engine's tokens, as the steps that a guide reads."""

from collections.abc import Container, Sequence

from .._native import Step

RIVALS = 16
"""How many of the likeliest tokens are scored where the guide wants scores."""


def token_step(
    pieces: Sequence[bytes],
    ends: Container[int],
    token: int,
    *,
    logprob: float | None = None,
    overruled: Step | None = None,
    alternatives: Sequence[Step] = (),
) -> Step:
    if token in ends:
        # Stop strings and the token limit are the guide's, so nothing else ends as "stop".
        return Step(end="stop", logprob=logprob, overruled=overruled)
    return Step(pieces[token], token, logprob=logprob, overruled=overruled, alternatives=alternatives)
