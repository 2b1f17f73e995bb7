"""One steered request, ready to run."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from ..._mend.rules import Rules
from ..._native import Guide
from ..._steering import calibration
from ..._wire.documents import Document
from ..engines import Completions


@dataclass
class Steering:
    completions: Completions
    rules: Rules
    tools: Sequence[Document]
    """Those that may be called."""
    limit: int | None
    seed: int | None
    stops: Sequence[str]
    template_stops: Sequence[str]
    """Texts that are the turn's own end."""

    def guide(self) -> Guide:
        rules = self.rules
        budget = self.completions.budget
        return Guide(
            rules.dialect,
            self.tools,
            prompt=self.completions.prompt,
            policy=rules.policy,
            deltas=bool(rules.streamed),
            required=rules.is_required,
            parallel=not rules.is_single,
            stop=[*self.stops, *self.template_stops],
            max_tokens=min(self.limit, sys.maxsize) if self.limit and self.limit > 0 else None,
            # A newer llama-server counts only if the reasoning begins within one completion.
            reasoning_budget=None if budget is None else min(budget, sys.maxsize),
            can_mask=self.completions.takes_grammar,
            calibration=calibration.SHARE,
        )
