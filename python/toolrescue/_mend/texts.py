"""Reads the content and the reasoning that an upstream has told apart, for calls and debris in them."""

import copy
import re
from collections.abc import Sequence
from typing import NamedTuple

from .._assemble import assemble
from .._native import Content, Parser, Reasoning, Rejected, ToolCall, Turn, parse
from .._types import Event, Reason
from .rules import Rules
from .stalls import StallWatch
from .stops import Stops

Text = Content | Reasoning

# `[` also begins markers and Python's calls, but a letter follows it there.
_JSON_START = re.compile(r'\s*(?:[{"]|\[\s*[^\sA-Za-z_])')
_UNDECIDED = re.compile(r"\s*(?:\[\s*)?")
# The repairs after which a call's last bracket may not be its end.
_DOUBTFUL_ENDS = {"missing_bracket", "wrong_bracket", "missing_closer", "unescaped_quote"}


class Parsed(NamedTuple):
    """One text, with all that is needed to parse it again."""

    prompt: str
    output: str
    turn: Turn


class _Field:
    def __init__(self, rules: Rules, prompt: str, stops: Stops) -> None:
        self.prompt = prompt
        self._stops = stops
        self.texts: list[str] = []
        self.parser = Parser(rules.dialect, rules.tools, prompt=prompt, policy=rules.policy)
        self._watch = StallWatch(self.parser)

    def has_stalled(self, patience: int) -> bool:
        return self._watch.stall(patience) is not None

    def feed(self, text: str) -> list[Text]:
        self.texts.append(text)
        return _texts(self._stops.filter(self._watch.feed(text)))

    def finish(self, reason: Reason) -> tuple[list[Text], Parsed]:
        events = _texts(self._stops.filter(self.parser.finish(reason)))
        return events, Parsed(self.prompt, "".join(self.texts), self.parser.turn)


def _texts(events: Sequence[Event]) -> list[Text]:
    return [event for event in events if isinstance(event, (Content, Reasoning))]


def _as_reasoning(*texts: str) -> list[Text]:
    return [Reasoning(text) for text in texts if text]


class Thought:
    """The reasoning. Calls that end it are lifted if nothing else follows."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._field: _Field | None = None
        self._told = 0

    def has_stalled(self, patience: int) -> bool:
        return self._field is not None and self._field.has_stalled(patience)

    def feed(self, text: str) -> list[Text]:
        opener, closer = self._rules.dialect.reasoning_markers
        blank = ""
        if self._field is None:
            # The parser would take blank space after the opener for framing.
            blank = text.removesuffix(text.lstrip())
            text = text.lstrip()
            if not text:
                return _as_reasoning(blank)
            self._field = _Field(self._rules, opener, Stops(()))
            self._told = 0
        if closer in "".join(self._field.texts[-len(closer) :])[1 - len(closer) :] + text:
            # The upstream has said where the reasoning ends, so this closer is a quotation.
            whole = "".join(self._field.texts) + text
            self._field = None
            return _as_reasoning(blank, whole[self._told :])
        said = "".join(event.text for event in self._field.feed(text))
        self._told += len(said)
        return _as_reasoning(blank, said)

    def abandon(self) -> list[Text]:
        """Something follows the reasoning, so a call in it was only a draft."""
        if self._field is None:
            return []
        events, part = self.finish("length")
        drafts: Sequence[ToolCall | Rejected] = (*part.turn.tool_calls, *part.turn.rejected) if part else ()
        return events + _as_reasoning(*(draft.raw for draft in drafts))

    def finish(self, reason: Reason) -> tuple[list[Text], Parsed | None]:
        field = self._field
        self._field = None
        if field is None:
            return [], None
        events, part = field.finish(reason)
        return _as_reasoning(*(event.text for event in events)), part


class Answer:
    """The content. Where the request asks for JSON, an answer that begins as JSON is left alone."""

    def __init__(self, rules: Rules, prompt: str) -> None:
        self._rules = rules
        self._stops = Stops(rules.stops)
        self._field = _Field(rules, prompt, self._stops)
        self._start: str | None = "" if rules.is_structured else None
        """What is held while it is not known whether the answer is JSON."""
        self._is_json = False

    @property
    def stop_string(self) -> str | None:
        return self._stops.found

    def has_stalled(self, patience: int) -> bool:
        return self._field.has_stalled(patience)

    def note_markup(self) -> None:
        """The upstream has taken reasoning or a call out of the text here."""
        self._stops.note_markup()

    def is_holding(self) -> bool:
        return self._field.parser.state in ("call", "holding")

    def feed(self, text: str) -> list[Text]:
        if self._is_json:
            return _texts(self._stops.filter([Content(text)]))
        if self._start is None:
            return self._field.feed(text)
        if text.isspace() and self._field.parser.state != "reasoning":
            self._start += text
            return []
        events, text = self._pass_reasoning(self._start + text)
        if _UNDECIDED.fullmatch(text) or self._rules.dialect.reasoning_markers[0].startswith(text.lstrip()):
            self._start = text
            return events
        self._start = None
        self._is_json = bool(_JSON_START.match(text))
        return events + self.feed(text)

    def _pass_reasoning(self, text: str) -> tuple[list[Text], str]:
        """Read reasoning that has leaked before the answer, and return the rest of the text."""
        opener, closer = self._rules.dialect.reasoning_markers
        if self._field.parser.state != "reasoning" and not text.lstrip().startswith(opener):
            return [], text
        before = "".join(self._field.texts[-len(closer) :])[1 - len(closer) :]
        thought, end, rest = (before + text).partition(closer)
        return self._field.feed((thought + end)[len(before) :]), rest

    def finish(self, reason: Reason) -> tuple[list[Text], Parsed]:
        held = self._field.feed(self._start) if self._start else []
        events, part = self._field.finish(reason)
        texts = [*held, *events, *self._stops.flush()]
        return texts, part if self.stop_string is None else self._before_stop(part)

    def _before_stop(self, part: Parsed) -> Parsed:
        output = part.output[: self._stops.place_in(part.output)]
        # The whole text may have problems that lie beyond the stop string.
        rules = self._rules
        before = parse(
            output, rules.dialect, rules.tools, prompt=part.prompt, reason="unknown", policy=rules.policy
        )
        return Parsed(part.prompt, output, assemble(self._stops.passed, "stop", before.problems))

    def ends_with_closed_call(self) -> bool:
        """Whether the model has written the last bracket of a call, so that no cut can have shortened it."""
        output = "".join(self._field.texts).rstrip()
        if not output.endswith("}"):
            return False
        events = copy.copy(self._field.parser).finish("stop")
        calls = [event for event in events if isinstance(event, ToolCall)]
        if not calls or not output.endswith(calls[-1].raw.rstrip()):
            return False
        return all(repair.code not in _DOUBTFUL_ENDS for repair in calls[-1].repairs)

    def with_open_reasoning(self, part: Parsed, reason: Reason) -> Parsed | None:
        """Read the content again, if a closer has shown its start to be reasoning."""
        if part.prompt or all(issue.code != "orphan_reasoning_closer" for issue in part.turn.problems):
            return None
        rules = self._rules
        opener = self._rules.dialect.reasoning_markers[0]
        turn = parse(
            part.output, rules.dialect, rules.tools, prompt=opener, reason=reason, policy=rules.policy
        )
        # A closer with no answer after it is mere debris, unless it puts a call in doubt.
        return (
            Parsed(opener, part.output, turn)
            if turn.content or turn.tool_calls or part.turn.tool_calls
            else None
        )
