"""Turns events and results into OpenAI's chat completions, as plain dicts that any server can send."""

import itertools
import secrets
import string
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, get_args

from ._native import Content, Dialect, Issue, Reasoning, ToolCall, ToolCallDelta, Turn
from ._types import Event, Reason

__all__ = ["Completion", "OnRejection", "call_id", "finish_reason", "report", "substitute"]

OnRejection = Literal["notice", "raw", "nothing"]


def finish_reason(turn: Turn, reason: Reason) -> Literal["stop", "length", "tool_calls"]:
    """Say how the turn ended. A cut or stalled turn is never `stop`, and `length` stays `length`."""
    if reason in ("length", "cancel"):
        return "length"
    if turn.verdict in ("truncated", "stalled") and (turn.rejected or not turn.tool_calls):
        return "length"
    return "tool_calls" if turn.tool_calls else "stop"


def report(turn: Turn) -> dict[str, Any]:
    """Return the `toolrescue` field: the verdict, each repair and problem, and the rejected regions."""
    return {
        "verdict": turn.verdict,
        "repairs": [issue for call in turn.tool_calls for issue in _issues(call.repairs, index=call.index)],
        "problems": _issues(turn.problems)
        + [issue for call in turn.tool_calls for issue in _issues(call.problems, index=call.index)],
        "rejected": [
            {
                "index": region.index,
                "name": region.name,
                "raw": region.raw,
                "problems": _issues(region.problems),
            }
            for region in turn.rejected
        ],
    }


def call_id(
    call: ToolCall | ToolCallDelta, dialect: str | Dialect = "auto", *, taken: Collection[str] = ()
) -> str:
    """Return the id that the model wrote, or a new one in a form that its chat template accepts.

    It is none of those `taken`: a model may write one id twice, and results are matched to calls by id.
    """
    if call.id and call.id not in taken:
        return call.id
    family = Dialect(dialect).name
    if family == "kimi_k2":
        numbered = (f"functions.{call.name}:{number}" for number in itertools.count(call.index))
        return next(each for each in numbered if each not in taken)
    return _random(9) if family == "mistral" else f"call_{_random(24)}"


class Completion:
    """One answer to one request. Use `chunks` and `last_chunks` to stream it, or `response` to send it whole.

    `on_rejection` is what the client reads when a rejection leaves no content and no call.
    """

    def __init__(
        self, model: str, *, dialect: str | Dialect = "auto", on_rejection: OnRejection = "notice"
    ) -> None:
        if on_rejection not in get_args(OnRejection):
            raise ValueError(f'on_rejection must be "notice", "raw" or "nothing", not {on_rejection!r}')
        self._header = {"id": f"chatcmpl-{_random(24)}", "created": int(time.time()), "model": model}
        self._dialect, self._on_rejection = Dialect(dialect), on_rejection
        self._ids: dict[int, str] = {}
        self._has_role = False

    def chunks(self, events: Iterable[Event]) -> list[dict[str, Any]]:
        """Return the chunks for the events of one `feed()` or of `finish()`."""
        deltas = [delta for event in events if (delta := self._delta(event))]
        return self._opening() + [self._chunk(delta) for delta in deltas] if deltas else []

    def last_chunks(
        self, turn: Turn, reason: Reason, *, usage: Mapping[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """Return the chunks that end the stream. Call it after `chunks` has had the events of `finish()`."""
        chunks = self._opening()
        if content := substitute(turn, self._on_rejection):
            chunks.append(self._chunk({"content": content}))
        chunks.append({**self._chunk({}, finish_reason(turn, reason)), "toolrescue": report(turn)})
        if usage is not None:
            chunks.append({**self._chunk({}), "choices": [], "usage": dict(usage)})
        return chunks

    def response(
        self, turn: Turn, reason: Reason, *, usage: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return the whole completion."""
        content = turn.content + substitute(turn, self._on_rejection)
        message: dict[str, Any] = {
            "role": "assistant",
            "content": content or (None if turn.tool_calls else ""),
        }
        if turn.reasoning:
            message["reasoning_content"] = turn.reasoning
        if turn.tool_calls:
            message["tool_calls"] = [self._call(call, call.arguments_json) for call in turn.tool_calls]
        choice = {
            "index": 0,
            "message": message,
            "logprobs": None,
            "finish_reason": finish_reason(turn, reason),
        }
        counts = {} if usage is None else {"usage": dict(usage)}
        return {
            **self._header,
            "object": "chat.completion",
            "choices": [choice],
            **counts,
            "toolrescue": report(turn),
        }

    def _opening(self) -> list[dict[str, Any]]:
        had_role, self._has_role = self._has_role, True
        return [] if had_role else [self._chunk({"role": "assistant"})]

    def _chunk(self, delta: dict[str, Any], reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return {**self._header, "object": "chat.completion.chunk", "choices": [choice]}

    def _delta(self, event: Event) -> dict[str, Any] | None:
        match event:
            case Content(text=text):
                return {"content": text}
            case Reasoning(text=text):
                return {"reasoning_content": text}
            case ToolCallDelta(index=index, text=text) if index in self._ids:
                return {"tool_calls": [{"index": index, "function": {"arguments": text}}]}
            case ToolCallDelta(index=index, text=text) | ToolCall(index=index, arguments_json=text):
                return (
                    None
                    if index in self._ids
                    else {"tool_calls": [{"index": index, **self._call(event, text)}]}
                )
        return None

    def _call(self, call: ToolCall | ToolCallDelta, arguments: str) -> dict[str, Any]:
        if call.index not in self._ids:
            self._ids[call.index] = call_id(call, self._dialect, taken=self._ids.values())
        function = {"name": call.name, "arguments": arguments}
        return {"id": self._ids[call.index], "type": "function", "function": function}


def substitute(turn: Turn, on_rejection: OnRejection = "notice") -> str:
    """Return the content to send when a rejection leaves nothing to deliver, and otherwise nothing."""
    if not turn.rejected or turn.tool_calls or turn.content.strip() or on_rejection == "nothing":
        return ""
    if on_rejection == "raw":
        return "\n".join(region.raw for region in turn.rejected)
    # Messages may quote markup, so the notice names only codes.
    causes = dict.fromkeys(
        issue.code.replace("_", " ") for region in turn.rejected for issue in region.problems
    )
    return f"The model attempted a tool call that could not be used ({', '.join(causes)}). Nothing was run."


def _issues(issues: Iterable[Issue], **place: int) -> list[dict[str, Any]]:
    return [{**place, "code": issue.code, "message": issue.message, "path": issue.path} for issue in issues]


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(length))
