"""Aliases for annotations."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from ._native import Content, Reasoning, Rejected, Stalled, ToolCall, ToolCallDelta, Toolset

Chunk: TypeAlias = str | bytes | int | Sequence[int]
Reason: TypeAlias = Literal["stop", "length", "cancel", "unknown"]
Tools: TypeAlias = Toolset | Sequence[Mapping[str, Any]]
Event: TypeAlias = Content | Reasoning | ToolCall | ToolCallDelta | Rejected | Stalled
