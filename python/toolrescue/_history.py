"""Cleans past assistant turns, because models imitate their own broken ones."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._log import log
from ._native import Content, Dialect, Parser, Policy, Rejected, ToolCall, Toolset, parse
from ._remarks import lone_word, remarks, runs_into_another, without_openers_of_words
from ._types import Tools

REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
# `int` refuses NaN and Infinity, which are no JSON.
_STRICT = json.JSONDecoder(parse_constant=int)


@dataclass(frozen=True)
class HistoryChange:
    """One text that `clean_history` replaced."""

    __module__ = "toolrescue"

    path: str
    """A JSON Pointer into the messages, such as `/3/content`."""
    code: str
    """`leaked_markup`, `leaked_reasoning` or `unparsable_arguments`."""
    before: str
    """The text that stood there."""
    after: str
    """The text that took its place."""


def clean_history(
    messages: Iterable[Mapping[str, Any]], dialect: str | Dialect = "auto", tools: Tools | None = None
) -> tuple[list[dict[str, Any]], list[HistoryChange]]:
    """Return chat messages without leaked markers, cut fragments and unparsable arguments, and the changes.

    Only assistant messages change. Words and quoted markup stay. `messages` itself is left as it is.
    """
    cleaner = _Cleaner(Dialect(dialect), Toolset(() if tools is None else tools))
    cleaned = []
    for index, message in enumerate(messages):
        if not isinstance(message, (dict, Mapping)):
            raise TypeError(f"messages[{index}] must be a mapping with a role, not {type(message).__name__}")
        cleaned.append(dict(message))
        if message.get("role") == "assistant":
            cleaner.clean(cleaned[-1], f"/{index}")
    return cleaned, cleaner.changes


def clean_past(messages: Sequence[Any], dialect: Dialect, tools: Toolset) -> list[Any]:
    """Clean a request's messages, and log the changes. A last assistant message is a prefill, and stays."""
    cleaned, changes = clean_history(messages[:-1], dialect, tools)
    if changes:
        log.info(
            "cleaned the history: %s", ", ".join(f"{change.code} at {change.path}" for change in changes)
        )
    return [*cleaned, *messages[-1:]]


class _Cleaner:
    def __init__(self, dialect: Dialect, tools: Toolset) -> None:
        self._dialect = dialect
        self._tools = tools
        self.changes: list[HistoryChange] = []

    def clean(self, message: dict[str, Any], path: str) -> None:
        leaked_reasoning: list[str] = []
        for field in REASONING_FIELDS:
            if isinstance(message.get(field), str):
                message[field] = self._reasoning(message[field], f"{path}/{field}")
        match message.get("content"):
            case str(text):
                message["content"] = self._text(text, f"{path}/content", leaked_reasoning)
            case list(parts):
                message["content"] = [
                    {**part, "text": self._text(part["text"], f"{path}/content/{n}/text", leaked_reasoning)}
                    if isinstance(part, Mapping) and isinstance(part.get("text"), str)
                    else part
                    for n, part in enumerate(parts)
                ]
        for reasoning in leaked_reasoning:
            _add_reasoning(message, reasoning)
        if isinstance(calls := message.get("tool_calls"), list):
            message["tool_calls"] = [
                self._call(call, f"{path}/tool_calls/{n}") for n, call in enumerate(calls)
            ]

    def _text(self, text: str, path: str, reasoning: list[str]) -> str:
        turn = parse(text, self._dialect, self._tools, reason="stop")
        if turn.content == text and turn.verdict != "stalled":
            return text
        source = text
        if any(problem.code == "debris" for problem in turn.problems):
            source = self._without_stray_openers(text)
            turn = parse(source, self._dialect, self._tools, reason="stop")
        if turn.reasoning:
            reasoning.append(turn.reasoning)
        code = "leaked_reasoning" if turn.reasoning else "leaked_markup"
        content = turn.content
        if turn.rejected or turn.tool_calls:
            has_repeat = any(problem.code == "repeated_call" for problem in turn.problems)
            # A rescued call that repeats another is dropped with the words in it, and a refused one is not.
            content = self._with_remarks(source, Policy(max_rescues=0) if has_repeat else Policy())
        self.changes.append(HistoryChange(path, code, text, content.rstrip()))
        return content.rstrip()

    def _without_stray_openers(self, text: str) -> str:
        """Remove the openers of words. Those inside a call stay, since they show where it was broken off."""
        parser = Parser(self._dialect, self._tools)
        pieces: list[str] = []
        rest = text
        for event in (*parser.feed(text), *parser.finish("stop")):
            if isinstance(event, ToolCall | Rejected) and event.raw and event.raw in rest:
                before, call, rest = rest.partition(event.raw)
                pieces += [without_openers_of_words(before, self._dialect), call]
        return "".join(pieces) + without_openers_of_words(rest, self._dialect)

    def _with_remarks(self, text: str, policy: Policy) -> str:
        """Return the content, with the words that stood in broken calls in their places."""
        # A well-formed call holds no remark, even if it is refused for its name.
        calls = parse(text, self._dialect, reason="stop").tool_calls
        well_formed = {call.raw for call in calls if not call.repairs}
        well_formed = {raw for raw in well_formed if not runs_into_another(raw, self._dialect)}
        parser = Parser(self._dialect, self._tools, policy=policy)
        pieces: list[str] = []
        is_after_remark = False
        for event in (*parser.feed(text), *parser.finish("stop")):
            if isinstance(event, Content):
                pieces += ["\n", event.text.lstrip("\n")] if is_after_remark else [event.text]
                is_after_remark = False
            elif isinstance(event, ToolCall | Rejected):
                for remark in self._words_in(event, well_formed):
                    is_at_line_start = not pieces or pieces[-1].endswith("\n")
                    pieces.append(remark if is_at_line_start else f"\n{remark}")
                    is_after_remark = True
        return "".join(pieces)

    def _words_in(self, call: ToolCall | Rejected, well_formed: set[str]) -> Iterable[str]:
        is_unknown = any(problem.code == "unknown_tool" for problem in call.problems)
        if is_unknown and (word := lone_word(call.raw, self._dialect)):
            return [word]
        if call.raw in well_formed:
            return []
        return remarks(call.raw, self._dialect)

    def _reasoning(self, text: str, path: str) -> str:
        """Markup in reasoning stays, apart from a fragment, a stall or a closer at its end."""
        opener, closer = self._dialect.reasoning_markers
        turn = parse(text, self._dialect, prompt=opener, reason="stop")
        # A loop of words is no markup, and nothing of it would be taken out.
        has_markup = any(problem.code != "text_loop" for problem in turn.problems)
        is_leaky = has_markup or text.rstrip().endswith(closer)
        if not is_leaky or turn.content or turn.tool_calls or turn.rejected:
            return text
        self.changes.append(HistoryChange(path, "leaked_markup", text, turn.reasoning.rstrip()))
        return turn.reasoning.rstrip()

    def _call(self, call: Any, path: str) -> Any:
        match call:
            case {"function": {"arguments": str(text)} as function} if not is_json_object(text):
                # The call itself stays, because a tool's result refers to it.
                self.changes.append(
                    HistoryChange(f"{path}/function/arguments", "unparsable_arguments", text, "{}")
                )
                return {**call, "function": {**function, "arguments": "{}"}}
        return call


def _add_reasoning(message: dict[str, Any], reasoning: str) -> None:
    fields = [field for field in REASONING_FIELDS if message.get(field) and isinstance(message[field], str)]
    if not fields:
        message["reasoning_content"] = reasoning
    for field in fields:
        # Some servers return the reasoning both in its field and in the content.
        if reasoning.strip() != message[field].strip():
            message[field] += f"\n{reasoning}"


def is_json_object(text: str) -> bool:
    try:
        return isinstance(_STRICT.decode(text), dict)
    except (ValueError, RecursionError):
        return False
