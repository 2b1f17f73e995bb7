"""Decides whether to ask again, which try the client gets, and what it is told if all have failed."""

import functools

from .._errors import RequestError
from .._native import ToolCall, Turn
from .._wire.documents import Document
from .._wire.summary import refusal
from .._wire.writer import Ending
from .asked import Asked
from .causes import breaks_schema, cause_in
from .correction import correction
from .loops import PastCall, looping_calls
from .tries import Cause, Try

_NOTICES: dict[Cause | None, str] = {
    "empty": "The model ended its turn without an answer or a tool call.",
    "stall": "The model got stuck and repeated itself. Nothing was run.",
    "call_as_text": "The model wrote a tool call as plain text. Nothing was run.",
    "missing_call": "The request requires a tool call, and the model made none.",
}


class Recovery:
    """The tries of one request."""

    def __init__(self, asked: Asked) -> None:
        self._asked = asked
        self.tries: list[Try] = []
        self.corrections: list[Document] = []
        """The messages that the next try has after the request's own."""

    @property
    def may_ask(self) -> bool:
        """Whether the try that is under way could be followed by another."""
        asked = self._asked
        if asked.rules.tools is None or asked.choices > 1:
            return False
        # A further try could not go on with a prefill, and would add to a stored conversation twice.
        if asked.ends_in_prefill or asked.request.get("conversation"):
            return False
        return len(self.tries) < asked.options.retries

    def doubts(self, call: ToolCall) -> bool:
        """Whether a turn of only such calls is asked for again."""
        return breaks_schema(call) or self._goes_round(call)

    def add(self, tried: Try, is_final: bool = False) -> bool:
        """Return whether to ask again. `is_final` says that the client has a part of a call."""
        tried.cause = self._cause(tried)
        is_due = self.may_ask and not is_final
        self.tries.append(tried)
        if tried.cause is None or not is_due:
            return False
        facts = self._asked.facts
        may_be_empty = facts is not None and facts.takes_empty_answers
        self.corrections += correction(tried.turn, tried.cause, self._asked.rules, may_be_empty=may_be_empty)
        return True

    def _cause(self, tried: Try) -> Cause | None:
        turn = tried.turn
        if self._asked.rules.tools is None or tried.has_other_answer:
            return None
        cause = cause_in(turn, tried.reason)
        if cause == "stall":
            return cause
        if self._is_cut_off(tried):
            return None
        if turn.tool_calls:
            return self._cause_in_calls(turn)
        if self._asked.rules.is_required and not turn.rejected:
            return "missing_call"
        return None if cause == "empty" and self._asked.ends_in_prefill else cause

    def _is_cut_off(self, tried: Try) -> bool:
        if tried.reason in ("length", "cancel") or tried.stop_string is not None:
            return True
        return tried.reason == "unknown" and self._asked.limits.has_stop_strings

    def _cause_in_calls(self, turn: Turn) -> Cause | None:
        if not all(map(self.doubts, turn.tool_calls)):
            return None
        return "schema" if any(map(breaks_schema, turn.tool_calls)) else "loop"

    def _goes_round(self, call: ToolCall) -> bool:
        # A model that insists gets its call.
        if any(tried.cause == "loop" for tried in self.tries):
            return False
        return any(past.is_repeated_by(call) for past in self._looping_calls)

    @functools.cached_property
    def _looping_calls(self) -> list[PastCall]:
        return looping_calls(self._asked.history)

    def best(self, has_sent_text: bool) -> Try:
        """Return the try to deliver. `has_sent_text` says that the client has the words of all."""
        first = self.tries[0]
        last = self.tries[-1]
        if last.turn.tool_calls or last.has_other_answer or _has_sent_arguments(last.turn):
            return last
        if self._was_example(first) and not has_sent_text:
            return first
        if _ends_in_words(last):
            return last
        return max(reversed(self.tries), key=_worth)

    def _was_example(self, tried: Try) -> bool:
        """Whether the model has said that its call as text was not to be run, so that the answer stands."""
        last = self.tries[-1]
        if tried.cause != "call_as_text" or last.turn.rejected or self._is_cut_off(last):
            return False
        return _ends_in_words(last)

    def deliver(self, tried: Try, with_usage: bool) -> Ending:
        """Return the end of the client's answer. Raises RequestError if a failure is to be one."""
        tried.is_delivered = True
        tried.notice = self._notice(tried)
        others = [each for each in self.tries if each is not tried] if self.corrections else []
        first = self.tries[0] if others else tried
        abandoned = first.resumed or (None if first is tried else first)
        return Ending(
            tried.turn,
            tried.reason,
            tried.usage if with_usage else None,
            tried.stop_string,
            may_resume=True,
            resumed=abandoned.turn if abandoned else None,
            other_tries=[(each.cause, each.turn) for each in others],
            notice=tried.notice,
        )

    def _notice(self, tried: Try) -> str:
        turn = tried.turn
        manner = self._asked.options.on_rejection
        is_data = self._asked.rules.is_structured and bool(turn.content.strip())
        if turn.tool_calls or self._was_example(tried) or manner == "nothing":
            return ""
        if turn.rejected:
            notice = refusal(turn, "raw" if manner == "raw" else "notice")
        else:
            notice = _NOTICES.get(tried.cause, "")
        # A cut by the client's own limit is reported as that.
        if manner == "error" and notice and tried.cause:
            raise RequestError(notice, 422, "turn_failed")
        return "" if is_data else notice


def _ends_in_words(tried: Try) -> bool:
    return tried.cause is None and bool(tried.turn.content.strip())


def _has_sent_arguments(turn: Turn) -> bool:
    return any(region.index is not None for region in turn.rejected)


def _worth(tried: Try) -> tuple[bool, bool, bool]:
    """A call keeps the agent going, and a refusal at least tells its user why it has stopped."""
    turn = tried.turn
    return bool(turn.tool_calls), bool(turn.rejected), bool(turn.content.strip())
