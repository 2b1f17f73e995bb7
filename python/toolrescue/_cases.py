"""The `expect` field of a corpus case."""

from typing import Any

from ._native import Turn


def outcome(turn: Turn) -> dict[str, Any]:
    calls = [{"name": call.name, "arguments": call.arguments} for call in turn.tool_calls]
    return {
        "calls": calls,
        "content": turn.content.strip(),
        "reasoning": turn.reasoning.strip(),
        "verdict": turn.verdict,
    }
