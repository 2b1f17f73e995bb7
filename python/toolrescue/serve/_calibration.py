"""Corrects a model's taste for some tools over others, which small models have whatever they are asked.

Where a call opens the turn and the model hesitates between names, the same choice is scored after a request
that says nothing. A share of that score is taken off.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ._attempt import Attempt
from ._chat import Task
from ._sampling import Logits

LookAside: TypeAlias = Callable[[list[int]], Logits | None]
"""Returns the logits after other tokens, if that is cheap."""

# A model that is this sure of a name is left alone.
_SURE = 0.9


class Calibration:
    def __init__(self, task: Task) -> None:
        self._task, self._share = task, task.chat.settings.calibration
        self._is_due = self._share > 0 and len(task.offer.tools) > 1

    def adjust(self, logits: Logits, attempt: Attempt, look_aside: LookAside) -> Logits:
        """Return the logits, changed if the next token chooses the tool."""
        self._is_due &= attempt.settled == 0 and attempt.state != "reasoning"
        if not self._is_due or attempt.constraint is None:
            return logits
        names = attempt.constraint.allowed(self._task.offer.name_tokens)
        if len(names) < 2:
            return logits
        self._is_due = False
        odds = np.exp(logits[names] - logits[names].max())
        if 1 / odds.sum() >= _SURE or (neutral := self._task.neutral_prompt()) is None:
            return logits
        if (taste := look_aside(neutral + attempt.tokens)) is None:
            return logits
        adjusted = logits.copy()
        adjusted[names] -= self._share * (taste[names] - taste[names[odds.argmax()]])
        return adjusted
