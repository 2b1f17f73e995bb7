"""One chat request: what goes upstream, and how a mended turn is written back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._choice import choose
from .._errors import RequestError
from .._history import clean_history
from .._http.metrics import Metrics
from .._log import log_turn
from .._native import Dialect, Toolset, Turn
from ..openai import OnRejection, call_id, finish_reason, report, substitute
from .mender import Mender
from .record import Recorder


@dataclass(frozen=True)
class Options:
    dialect: Dialect
    on_rejection: OnRejection = "notice"
    retry: bool = False
    recorder: Recorder | None = None


class Exchange:
    def __init__(self, body: bytes, options: Options, metrics: Metrics) -> None:
        self._options, self._metrics = options, metrics
        self.body, self.is_streamed = body, False
        self.tools: Toolset | None = None
        """None if no call can be meant, and so nothing is mended."""
        self.first_try: Turn | None = None
        try:
            # orjson would round a long integer in a schema.
            self._request = request = json.loads(body)
            self._offered = choose(request.get("tools") or [], request.get("tool_choice")).tools
            is_structured = (request.get("response_format") or {}).get("type", "text") != "text"
            self.tools = None if is_structured else Toolset(self._offered) or None
            request["messages"], changes = clean_history(request["messages"], options.dialect, self.tools)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, RequestError):
            # The upstream knows best what to say about a request that is bad.
            self.tools = None
            return
        if changes:
            self.body = json.dumps(request).encode()

    def mender(self) -> Mender:
        assert self.tools is not None
        return Mender(
            self._options.dialect, self.tools, self._request.get("parallel_tool_calls") is not False
        )

    def second_try(self, turn: Turn, mender: Mender) -> bytes | None:
        """Return the request that asks once more, if this turn calls for one."""
        has_nothing = mender.reason == "stop" and not turn.tool_calls and not mender.has_other_answer
        has_failed = has_nothing and (turn.rejected or turn.verdict == "silent")
        if (
            not (self._options.retry and has_failed)
            or self.first_try
            or self._request.get("n") not in (None, 1)
        ):
            return None
        why = " ".join(issue.message for region in turn.rejected for issue in region.problems)
        advice = (
            f"Your tool call was not run. {why} Write it again."
            if why
            else "You gave no answer. Please go on."
        )
        sequel = [
            {"role": "assistant", "content": turn.content.strip() or "..."},
            {"role": "user", "content": advice},
        ]
        return json.dumps({**self._request, "messages": [*self._request["messages"], *sequel]}).encode()

    def abandon(self, turn: Turn, mender: Mender) -> None:
        self.first_try = turn
        self._note(turn, mender)

    def close(self, turn: Turn, mender: Mender) -> None:
        self._metrics.count(turn, self.first_try)
        self._note(turn, mender)

    def _note(self, turn: Turn, mender: Mender) -> None:
        log_turn(turn)
        if self._options.recorder and (not mender.is_sound() or turn.verdict == "silent"):
            self._options.recorder.write(mender.parts, self._offered)

    def notice(self, turn: Turn) -> str:
        return substitute(turn, self._options.on_rejection)

    def report(self, turn: Turn) -> dict[str, Any]:
        return {**report(turn), "resumed": self.first_try and report(self.first_try)}


def entries(turn: Turn, mender: Mender) -> list[dict[str, Any]]:
    """Return the calls for the wire. Those of the upstream keep their ids and all their other fields."""
    listed: list[dict[str, Any]] = []
    for call, (_, entry) in zip(turn.tool_calls, mender.calls, strict=True):
        mended = {"function": {"name": call.name, "arguments": call.arguments_json}} if call.repairs else {}
        new_id = call_id(call, mender.dialect, taken=[other["id"] for other in listed])
        listed.append({"id": new_id, "type": "function", **entry, **mended})
    return listed


def honest_reason(turn: Turn, mender: Mender, upstream_reason: Any) -> Any:
    return finish_reason(turn, mender.reason) if mender.reason == "stop" else upstream_reason


def with_texts(message: Mapping[str, Any], texts: Mapping[str, str], mender: Mender) -> dict[str, Any]:
    """Return a message or a delta with other text and no calls."""
    # Some servers send the reasoning under two names.
    fields = [field for field in ("reasoning_content", "reasoning") if message.get(field)] or [
        mender.reasoning_field
    ]
    kept = {key: value for key, value in message.items() if key not in ("content", "tool_calls", *fields)}
    parts = message.get("content") if isinstance(message.get("content"), list) else None
    new = {"content": parts or texts["content"], **dict.fromkeys(fields, texts["reasoning"])}
    return kept | {field: text for field, text in new.items() if text}
