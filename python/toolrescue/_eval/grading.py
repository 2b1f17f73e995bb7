"""Marks each turn, and sums the marks up."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jsonschema
import referencing
import referencing.exceptions

from .._native import Dialect
from .suite import Case, Suite

_MEANINGS = {
    "right": "exactly the wanted call, or words where none is wanted",
    "valid": "calls, all of offered tools and within their schemas",
    "wrong": "valid calls, but not the wanted one",
    "invalid": "a call of no offered tool, or outside its schema",
    "leaked": "a marker in the content",
    "silent": "neither content nor a call",
    "failed": "an HTTP error, or no completion",
}
_MARKER = re.compile(
    "|".join(re.escape(marker.rstrip(">")) for marker in Dialect("auto").markers if len(marker) > 5)
)
_Z = 1.959964


class Graded(NamedTuple):
    seed: int
    case: Case
    answer: Any
    """The server's message, or the text of an error."""
    marks: frozenset[str]


def grade(seed: int, case: Case, answer: Any, suite: Suite) -> Graded:
    if not isinstance(answer, dict) or not isinstance(answer.get("tool_calls") or [], list):
        return Graded(seed, case, answer, frozenset({"failed"}))
    content = str(answer.get("content") or "")
    calls = [_valid_call(call, suite) for call in answer.get("tool_calls") or ()]
    has_leaked, is_valid = _MARKER.search(content) is not None, bool(calls) and all(calls)
    if case.want is None:
        is_right = not calls and bool(content.strip()) and not has_leaked
    else:
        is_right = _canonical(calls) == _canonical([case.want])
    holds = {
        "right": is_right,
        "valid": is_valid,
        "wrong": is_valid and not is_right,
        "invalid": bool(calls) and not is_valid,
        "leaked": has_leaked,
        "silent": not calls and not content.strip(),
    }
    return Graded(seed, case, answer, frozenset(mark for mark, is_so in holds.items() if is_so))


def _canonical(value: Any) -> str:
    # In Python, True equals 1. In JSON, 20.0 does equal 20.
    return json.dumps(json.loads(json.dumps(value), parse_float=_number), sort_keys=True)


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def _valid_call(call: Any, suite: Suite) -> dict[str, Any] | None:
    try:
        name, arguments = (
            call["function"]["name"],
            json.loads(call["function"]["arguments"], parse_constant=int),
        )
        schema = {tool["name"]: tool.get("parameters") or {} for tool in suite.tools}[name]
        # The empty registry keeps a `$ref` from being fetched.
        is_valid = jsonschema.Draft202012Validator(schema, registry=referencing.Registry()).is_valid(
            arguments
        )
    except (KeyError, TypeError, ValueError, RecursionError, referencing.exceptions.Unresolvable):
        return None
    return {"name": name, "arguments": arguments} if is_valid and isinstance(arguments, dict) else None


def interval(count: int, total: int) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval, which stays sound near 0 and 100%."""
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return max(centre - reach, 0), min(centre + reach, 1)


def _counts(turns: Sequence[Graded]) -> dict[str, int]:
    return {mark: sum(mark in turn.marks for turn in turns) for mark in _MEANINGS}


def summary(turns: Sequence[Graded]) -> dict[str, Any]:
    figures = {
        mark: {"count": count, "share": count / len(turns), "interval": interval(count, len(turns))}
        for mark, count in _counts(turns).items()
    }
    details = [
        {"seed": turn.seed, **turn.case._asdict(), "answer": turn.answer, "marks": sorted(turn.marks)}
        for turn in turns
    ]
    return {"turns": len(turns), **figures, "details": details}


def table(turns: Sequence[Graded], tools: int) -> str:
    lines = [f"{len(turns)} turns, {tools} tools", f"{'':8}{'turns':>6}{'share':>7}  95% interval"]
    for mark, count in _counts(turns).items():
        low, high = interval(count, len(turns))
        lines.append(
            f"{mark:8}{count:6}{count / len(turns):7.0%}  {low:4.0%} to {high:4.0%}  {_MEANINGS[mark]}"
        )
    return "\n".join(lines)
