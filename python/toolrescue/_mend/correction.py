"""The messages with which the model is asked again. They go last, so a prompt cache serves the rest."""

import difflib
import re

from .._native import Dialect, Turn
from .._wire.documents import Document
from .rules import Rules
from .tries import Cause

MOST_ECHOED = 1000
"""Characters of the failed turn's words that the model is shown again."""
MOST_CORRECTION = 1200
"""Characters that say what was wrong."""
NEAREST_TOOLS = 5
_NO_WORDS = "..."
"""For an upstream that may refuse an empty message. A small model takes it as a cue to answer in words."""
_UNKNOWN_NAME = ("unknown_tool", "ambiguous_name", "missing_name")
_TAG = r"<\S+>|<[|｜]|\[[/|]?[A-Za-z][\w|~]+[\[\]]|\]~|◁"
"""The shapes of control tokens, such as `</s>`, `[INST]`, `[gMASK]`, `[|user|]`, `[e~[` and `]~b]`."""
_ADVICE: dict[Cause, str] = {
    "empty": "Your last turn was empty. Take the next step with a tool call, or give your answer.",
    "stall": "You were repeating yourself. Take the next step with a tool call, or give your answer.",
    "call_as_text": (
        "What you wrote looks like a tool call, but it is not in your tool format, so nothing was run. "
        "If you meant to run it, write it in that format. If it was only an example, say so."
    ),
    "loop": (
        "Your last call was not run: you have made it before, and the result was the same each time. "
        "Use that result and take another step, or give your answer. "
        "If you are waiting on purpose, call it again."
    ),
}


def correction(turn: Turn, cause: Cause, rules: Rules, *, may_be_empty: bool = False) -> list[Document]:
    """Return the failed turn's words, and what the model is to do instead."""
    words = "" if cause == "stall" else turn.content.strip()[:MOST_ECHOED]
    if not words and not may_be_empty:
        words = _NO_WORDS
    advice = _ADVICE.get(cause) or _advice_on_calls(turn, rules)
    return [
        {"role": "assistant", "content": _as_text(words, rules.dialect)},
        {"role": "user", "content": _as_text(advice, rules.dialect)},
    ]


def _advice_on_calls(turn: Turn, rules: Rules) -> str:
    lines = [(turn.correction or "")[:MOST_CORRECTION]]
    offered = [name for name in rules.tools.names if rules.allows(name)] if rules.tools else []
    unknown = [region for region in turn.rejected if region.problems[0].code in _UNKNOWN_NAME]
    if unknown and offered:
        nearest = difflib.get_close_matches(unknown[0].name or "", offered, NEAREST_TOOLS, cutoff=0)
        names = ", ".join(f"`{name}`" for name in nearest)
        lines.append(f"Call one of the tools that you have, such as {names}. If none fits, say so.")
    return "\n".join(lines)


def _as_text(text: str, dialect: Dialect) -> str:
    """Put a space into each tag and marker, which an upstream would otherwise read as a control token."""
    markers = [re.escape(marker) for marker in dialect.markers if marker.startswith(("<", "[", "]"))]
    return re.sub(f"(?={'|'.join([_TAG, *markers])})(.)", r"\1 ", text)
