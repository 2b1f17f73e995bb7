"""Mends one choice of a completion, whose text and calls the upstream has already told apart."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._history import REASONING_FIELDS, is_json_object
from .._native import Content, Dialect, Issue, Parser, Reasoning, Rejected, ToolCall, Toolset, Turn, parse
from .._types import Event, Reason

_REASONS: dict[Any, Reason] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call"), "stop"),
    **dict.fromkeys(("length", "content_filter", "abort", "error"), "length"),
}
# Arguments are judged in a dialect without a closer, so that no end is added which the model did not write.
_ARGUMENTS = Dialect("mistral")


class Parsed(NamedTuple):
    """One text, with all that is needed to parse it again."""

    dialect: Dialect
    prompt: str
    output: str
    reason: Reason
    turn: Turn


class _Field:
    def __init__(self, dialect: Dialect, tools: Toolset, prompt: str = "") -> None:
        self._dialect, self._prompt = dialect, prompt
        self.parser, self.texts = Parser(dialect, tools, prompt=prompt), list[str]()

    def feed(self, text: str) -> Sequence[Event]:
        self.texts.append(text)
        return self.parser.feed(text)

    def finish(self, reason: Reason) -> tuple[Sequence[Event], Parsed]:
        events = self.parser.finish(reason)
        return events, Parsed(self._dialect, self._prompt, "".join(self.texts), reason, self.parser.turn)


class Mender:
    """Text is released as it comes. Calls wait until it is known which of them the upstream has parsed."""

    def __init__(self, dialect: Dialect, tools: Toolset, parallel: bool) -> None:
        self.dialect, self._tools, self._parallel = dialect, tools, parallel
        self._content = _Field(dialect, tools)
        self._thought: _Field | None = None
        self._upstream_calls: dict[Any, dict[str, Any]] = {}
        self._said = {"content": list[str](), "reasoning": list[str]()}
        self._heard = {"content": list[str](), "reasoning": list[str]()}
        self._told = {"content": 0, "reasoning": 0}
        self.reasoning_field = "reasoning_content"
        self.parts: list[Parsed] = []
        self.reason: Reason = "unknown"
        self.calls: list[tuple[ToolCall, dict[str, Any]]] = []
        """Each call to deliver, with the upstream's own entry for it, or an empty one."""
        self.has_changed_calls = self.has_other_answer = False
        self._thought_at = 0

    def texts_of(self, message: Mapping[str, Any]) -> dict[str, str]:
        """Return the content and the reasoning of a message or a delta."""
        field = next(
            (field for field in REASONING_FIELDS if isinstance(message.get(field), str) and message[field]),
            None,
        )
        self.reasoning_field = field or self.reasoning_field
        content = message.get("content")
        return {
            "content": content if isinstance(content, str) else "",
            "reasoning": message[field] if field else "",
        }

    def is_holding(self) -> bool:
        return self._content.parser.state in ("call", "holding")

    def feed(self, message: Mapping[str, Any]) -> None:
        texts, entries = self.texts_of(message), message.get("tool_calls") or ()
        for name, text in texts.items():
            self._heard[name].append(text)
        self.has_other_answer |= any(message.get(field) for field in ("refusal", "function_call", "audio"))
        self.has_other_answer |= isinstance(message.get("content"), list)
        self._think(texts["reasoning"])
        if texts["content"].strip() or entries:
            # Something follows the reasoning, so a call in it was only a draft.
            self._end_thought("length", may_lift=False)
        self._hear(self._content.feed(texts["content"]), is_thought=False)
        for entry in entries:
            self._add_entry(entry)

    def _think(self, text: str) -> None:
        said, (opener, closer) = self._said["reasoning"], self.dialect.reasoning_markers
        if self._thought is None:
            # The parser would take blank space after the opener for framing.
            said.append(text.removesuffix(text.lstrip()))
            if not (text := text.lstrip()):
                return
            self._thought, self._thought_at = _Field(self.dialect, self._tools, opener), len(said)
        if closer in "".join(self._thought.texts[-len(closer) :])[1 - len(closer) :] + text:
            # The upstream has said where the reasoning ends, so this closer is a quotation.
            whole = "".join(self._thought.texts) + text
            said.append(whole[sum(map(len, said[self._thought_at :])) :])
            self._thought = None
        elif text:
            self._hear(self._thought.feed(text), is_thought=True)

    def take(self) -> dict[str, str]:
        """Return the text that has been released since the last time."""
        fresh = {name: "".join(said[self._told[name] :]) for name, said in self._said.items()}
        self._told = {name: len(said) for name, said in self._said.items()}
        return fresh

    def _hear(self, events: Sequence[Event], is_thought: bool) -> None:
        for event in events:
            if isinstance(event, Content | Reasoning):
                self._said["reasoning" if is_thought or isinstance(event, Reasoning) else "content"].append(
                    event.text
                )

    def _end_thought(self, reason: Reason, may_lift: bool) -> None:
        thought, self._thought = self._thought, None
        if thought is not None:
            events, part = thought.finish(reason)
            self._hear(events, is_thought=True)
            if may_lift:
                self.parts.append(part)
            else:
                self._said["reasoning"] += [call.raw for call in part.turn.tool_calls]
                self._said["reasoning"] += [region.raw for region in part.turn.rejected]

    def _add_entry(self, entry: Mapping[str, Any]) -> None:
        known, function = self._upstream_calls, entry.get("function") or {}
        same_index = [key for key in known if key[0] == entry.get("index")]
        is_new = not same_index
        # Some servers give no index, or the same one to each call. Then a name begins the next call.
        if same_index and function.get("name"):
            arguments = "".join(known[same_index[-1]].get("function", {}).get("arguments", ()))
            is_new = (entry.get("id") or None) not in (None, same_index[-1][1]) or is_json_object(arguments)
        whole = known.setdefault(
            (entry.get("index"), entry.get("id"), len(known)) if is_new else same_index[-1], {}
        )
        whole.update(
            {key: value for key, value in entry.items() if value and key not in ("index", "function")}
        )
        if function:
            joined = whole.setdefault("function", {"name": "", "arguments": []})
            name, arguments = function.get("name") or "", function.get("arguments") or ""
            joined["name"] += "" if name == joined["name"] else name
            joined["arguments"].append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    def finish(self, finish_reason: Any) -> Turn:
        self.reason = reason = _REASONS.get(finish_reason, "unknown")
        events, part = self._content.finish(reason)
        self._end_thought(reason, may_lift=not self._upstream_calls and not part.output.strip())
        self._hear(events, is_thought=False)
        if any(issue.code == "orphan_reasoning_closer" for issue in part.turn.problems):
            part = self._with_open_reasoning(part)
        self.parts.append(part)
        leaked = [call for part in self.parts for call in part.turn.tool_calls]
        rejected = [region for part in self.parts for region in part.turn.rejected]
        problems = tuple(issue for part in self.parts for issue in part.turn.problems)
        self.has_changed_calls |= bool(leaked)
        for judged, entry in self._judge_upstream_calls():
            if isinstance(judged, Rejected):
                rejected.append(judged)
            else:
                self.calls.append((judged, entry))
            self.has_changed_calls |= isinstance(judged, Rejected) or bool(judged.repairs)
        parsed = [_gist(call) for call, _ in self.calls]
        lifted = [(_lifted(call), dict[str, Any]()) for call in leaked if _gist(call) not in parsed]
        self.calls += lifted if self._parallel else lifted[: not self.calls]
        calls = tuple(_numbered(call, index) for index, (call, _) in enumerate(self.calls))
        content, reasoning = ("".join(self._said[name]) for name in ("content", "reasoning"))
        return Turn(
            content, reasoning, calls, tuple(rejected), problems, self._verdict(content, calls, rejected)
        )

    def _with_open_reasoning(self, part: Parsed) -> Parsed:
        """Read the content again, now that a closer has shown its start to be reasoning."""
        opener = self.dialect.reasoning_markers[0]
        turn = parse(part.output, self.dialect, self._tools, prompt=opener, reason=part.reason)
        # A closer with no answer after it is mere debris, unless it puts a call in doubt.
        if not (turn.content or turn.tool_calls or part.turn.tool_calls) or any(self._heard["reasoning"]):
            return part
        if not any(self._told.values()):
            self._said = {"content": [turn.content], "reasoning": [turn.reasoning]}
        self.has_changed_calls = True
        return part._replace(prompt=opener, turn=turn)

    def _judge_upstream_calls(self) -> Iterator[tuple[ToolCall | Rejected, dict[str, Any]]]:
        for entry in self._upstream_calls.values():
            if "function" not in entry:
                # It is of a kind that has no arguments to mend.
                yield ToolCall(0, "", None, "{}", (), (), ""), entry
                continue
            name, arguments = entry["function"]["name"], "".join(entry["function"]["arguments"])
            entry["function"]["arguments"] = arguments
            yield self._judge(name, arguments), entry

    def _judge(self, name: str, arguments: str) -> ToolCall | Rejected:
        output = f"[TOOL_CALLS]{name}[ARGS]{arguments}"
        part = Parsed(
            _ARGUMENTS, "", output, self.reason, parse(output, _ARGUMENTS, self._tools, reason=self.reason)
        )
        self.parts.append(part)
        match part.turn:
            case Turn(tool_calls=[call], rejected=[], content=""):
                return call
            case _ if name in self._tools.names and is_json_object(arguments):
                # The name is one that the dialect cannot spell.
                self.parts.pop()
                return ToolCall(0, name, None, arguments, (), (), arguments)
            case Turn(rejected=[first, *_]):
                return Rejected(None, name, first.problems, arguments)
        return Rejected(
            None, name, (Issue("unreadable", "The arguments are not one JSON object.", ""),), arguments
        )

    def _verdict(self, content: str, calls: Sequence[ToolCall], rejected: Sequence[Rejected]) -> str:
        verdicts = {part.turn.verdict for part in self.parts}
        applies = {
            "stalled": "stalled" in verdicts,
            "truncated": "truncated" in verdicts and (self.reason == "length" or not calls),
            "rejected": bool(rejected),
            "rescued": any(call.repairs for call in calls),
            "silent": not calls and not content.strip(),
        }
        return next((verdict for verdict, does in applies.items() if does), "ok")

    def is_sound(self) -> bool:
        """Whether the upstream's response can stand as it is."""
        has_faults = any(
            part.turn.rejected or part.turn.problems or part.turn.verdict == "stalled" for part in self.parts
        )
        is_same = all("".join(self._said[name]) == "".join(heard) for name, heard in self._heard.items())
        return is_same and not has_faults and not self.has_changed_calls


def _gist(call: ToolCall) -> tuple[str, dict[str, str]]:
    """What stays the same when two parsers read one call: they differ in blank space, nulls and types."""
    texts = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in call.arguments.items()
    }
    return call.name, {key: "".join(text.split()) for key, text in texts.items() if text != "null"}


def _lifted(call: ToolCall) -> ToolCall:
    repair = Issue("lifted_from_content", "The server behind the proxy left the call in its text.", "")
    is_noted = any(issue.code == "lifted_from_reasoning" for issue in call.repairs)
    repairs = call.repairs if is_noted else (*call.repairs, repair)
    return ToolCall(call.index, call.name, call.id, call.arguments_json, repairs, call.problems, call.raw)


def _numbered(call: ToolCall, index: int) -> ToolCall:
    return ToolCall(index, call.name, call.id, call.arguments_json, call.repairs, call.problems, call.raw)
