"""Writes broken turns as corpus cases."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import Turn, parse
from .._cases import recorded_case
from .._log import log
from .._mend.tries import Output
from .._types import Reason


class Recorder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._append("")

    def write(self, outputs: Sequence[Output], reason: Reason, tools: Any) -> None:
        cases = [recorded_case(*output, reason, tools) for output in _telling(outputs, reason, tools)]
        try:
            self._append("".join(json.dumps(case) + "\n" for case in cases))
        except (OSError, ValueError) as error:
            log.warning("cannot record a case in %s: %s", self._path, error)

    def _append(self, text: str) -> None:
        # A turn may hold anything that the user's tools have read.
        with open(self._path, "ab+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.seek(max(file.tell() - 1, 0))
            lacks_newline = file.read() not in (b"", b"\n")
            file.write(b"\n" * lacks_newline + text.encode())


def _telling(outputs: Sequence[Output], reason: Reason, tools: Any) -> Sequence[Output]:
    """Return the parts of a turn that show its fault. Its sound parts would pass for turns of their own."""
    turns = [
        (each, parse(each.text, each.dialect, tools, prompt=each.prompt, reason=reason)) for each in outputs
    ]
    faulty = [output for output, turn in turns if _has_fault(turn)]
    with_calls = [output for output, turn in turns if turn.tool_calls]
    return faulty or with_calls[:1] or outputs[-1:]


def _has_fault(turn: Turn) -> bool:
    return bool(turn.rejected or turn.problems) or any(
        call.repairs or call.problems for call in turn.tool_calls
    )
