"""Mends one choice of an answer, whose text and calls the upstream has already told apart."""

from collections.abc import Hashable

from .._assemble import MISSING_CALL, assemble
from .._history import is_json_object
from .._native import Content, Issue, Reasoning, ToolCall, Turn
from .._types import Event
from .._wire.documents import Document
from .._wire.reader import End, Piece
from .calls import Placed, SplitCall, in_order, judge_split, lift, permitted
from .cuts import Ended
from .lost import Lost, swallowed
from .preview import Preview
from .rules import Rules
from .stalls import LAST_TRY_PATIENCE
from .stops import CHUNKS_AFTER_STOP
from .texts import Answer, Parsed, Text, Thought
from .tries import Output, split_call


class Choice:
    """Text is released as it comes. Calls wait for the end, which shows whether the last one was cut."""

    def __init__(self, number: int, rules: Rules, prompt: str = "") -> None:
        self.number = number
        self.end: End | None = None
        self._rules = rules
        self._answer = Answer(rules, prompt)
        self._thought = Thought(rules)
        self._preview = Preview(rules)
        self._split: dict[Hashable, SplitCall] = {}
        self._heard = list[str](), list[str]()
        self._length = 0
        self._said: list[Event] = []
        self._told = 0
        self._chunks_after_stop = 0
        self._lost: Lost | None = None
        self._calls: list[Placed] = []
        self._parts: list[Parsed] = []
        self.has_other_answer = False
        self.missing_prompt = ""
        """The opener of reasoning, if the content has turned out to begin inside it."""

    def is_holding(self) -> bool:
        return self._answer.is_holding()

    @property
    def has_sent_arguments(self) -> bool:
        return bool(self._preview.sent)

    @property
    def stop_string(self) -> str | None:
        """The one that has ended the content, of those that were kept from the upstream."""
        return self._answer.stop_string

    def is_of_no_more_use(self, may_ask: bool) -> bool:
        """Whether to wait no longer for the model's own end. `may_ask` allows a further try."""
        if self.end:
            return False
        if self.stop_string is None:
            return self._is_stuck(may_ask)
        return self.is_past_stop and self._chunks_after_stop >= CHUNKS_AFTER_STOP

    @property
    def is_past_stop(self) -> bool:
        """Whether a stop string has been found, and nothing before it is still to come."""
        # Some upstreams bring the arguments of an earlier call only at their end.
        return self.stop_string is not None and all(call.arguments for call in self._split.values())

    def _is_stuck(self, may_ask: bool) -> bool:
        # No further try follows a call that is sound, or of which the client has a part.
        is_last_try = not may_ask or bool(self._preview.sent) or len(self._split) > 1
        patience = LAST_TRY_PATIENCE if is_last_try else 0
        if self._split:
            # To stop in the text after a call would cost that call.
            return self._stall_in_call(patience) is not None
        return self._answer.has_stalled(patience) or self._thought.has_stalled(patience)

    def _stall_in_call(self, patience: int = 0) -> Issue | None:
        if not self._split:
            return None
        return next(reversed(self._split.values())).stall(patience)

    def feed(self, piece: Piece) -> list[Event]:
        self.end = piece.end or self.end
        self.has_other_answer |= piece.is_other_answer
        if self.stop_string is not None:
            self._feed_after_stop(piece)
            return []
        self._heard[0].append(piece.content)
        self._heard[1].append(piece.reasoning)
        self._length += len(piece.content)
        if piece.reasoning:
            self._answer.note_markup()
        self._said += self._read(piece)
        if piece.calls:
            self._answer.note_markup()
        # Text must not come between the pieces of a call.
        events = [] if self._preview.sent else self._untold()
        if self.stop_string is not None:
            self._feed_after_stop(piece)
            return events
        if piece.content and self._rules.streamed:
            events += self._preview.content(piece.content)
        for part in piece.calls:
            call = self._split.setdefault(part.key, SplitCall(self._length))
            call.add(part, self._rules)
            events += [] if part.is_whole else self._preview.call(part.key, call)
        return events

    def _feed_after_stop(self, piece: Piece) -> None:
        """Only the rest of a call that began before the stop string still counts."""
        self._chunks_after_stop += 1
        for part in piece.calls:
            if part.key in self._split:
                self._split[part.key].add(part, self._rules)

    def _read(self, piece: Piece) -> list[Text]:
        if not self._rules.reads_text:
            return [text for text in (Reasoning(piece.reasoning), Content(piece.content)) if text.text]
        texts = self._thought.feed(piece.reasoning) if piece.reasoning else []
        if piece.calls or piece.is_other_answer or piece.content.strip():
            texts += self._thought.abandon()
        return texts + self._answer.feed(piece.content) if piece.content else texts

    def _untold(self) -> list[Event]:
        told = self._told
        self._told = len(self._said)
        return self._said[told:]

    def recover(self, lost: Lost) -> Piece:
        """Return the piece that brings what the upstream could not parse."""
        self._lost = lost
        heard = "".join(self._heard[0])
        if (
            lost.text
            and self._split
            and not is_json_object(self._split[last := [*self._split][-1]].arguments)
        ):
            # The text has this call as the model wrote it.
            del self._split[last]
        return Piece(lost.text.removeprefix(heard), end="unknown")

    def finish(self, ended: Ended, spent: int) -> tuple[list[Event], Turn]:
        """`spent` is the number of tokens that the upstream has generated."""
        # Only whole calls are lifted from reasoning, so a hidden cut cannot have shortened one.
        thoughts, thought = self._thought.finish(ended.reason)
        reason = ended.for_last_call
        if ended.may_hide_cut and self._answer.ends_with_closed_call():
            reason = ended.reason
        texts, answer = self._answer.finish(reason)
        self._said += thoughts + texts
        if self.stop_string is not None:
            # How the upstream has ended says nothing of the calls before it, so none is completed.
            ended = Ended("stop", may_hide_cut=True)
            reason = ended.for_last_call
            # The parser may have held the stop string back while later calls came.
            end = len(answer.output)
            self._split = {key: call for key, call in self._split.items() if call.place <= end}
        if not any(self._heard[1]) and (reread := self._answer.with_open_reasoning(answer, reason)):
            answer = reread
            self.missing_prompt = reread.prompt
        self._parts = [thought, answer] if thought else [answer]
        lifted = [each for part in self._parts for each in lift(part)]
        earlier = [call for part in self._parts for call in part.turn.tool_calls]
        split = list(judge_split(list(self._split.values()), self._rules, ended, earlier))
        self._calls = list(permitted(in_order(lifted, split), self._rules))
        if self._is_swallowed(spent):
            self._calls.append(Placed(self._length, swallowed()))
        calls = self._preview.settled([each.call for each in self._calls])
        events = calls + self._untold() if self._preview.sent else self._untold() + calls
        return events, self._turn(calls, ended)

    def _is_swallowed(self, spent: int) -> bool:
        if self.stop_string is not None:
            return False
        if self._lost is not None:
            return not self._lost.text
        has_anything = self._split or self.has_other_answer or any(map(any, self._heard))
        # The token that ends a turn counts too.
        return self._rules.reads_text and spent > 1 and not has_anything

    def _turn(self, calls: list[Event], ended: Ended) -> Turn:
        verdicts = {part.turn.verdict for part in self._parts}
        problems = [issue for part in self._parts for issue in part.turn.problems]
        if ended.is_cut and (stall := self._stall_in_call()):
            verdicts.add("stalled")
            problems.append(stall)
        if (
            self._lost
            and self._lost.skipped
            > sum(len("".join(texts).encode(errors="replace")) for texts in self._heard)
            and not self._split
        ):
            why = f"The server behind the proxy left out up to {self._lost.skipped} bytes of the output."
            problems.append(Issue("skipped_bytes", why, ""))
        has_call = any(isinstance(call, ToolCall) for call in calls)
        if self._rules.is_required and not (has_call or self.has_other_answer):
            problems.append(MISSING_CALL)
        is_cut_short = "truncated" in verdicts and not has_call
        return assemble(
            self._said + calls,
            ended.reason,
            problems,
            is_stalled="stalled" in verdicts,
            is_cut_short=is_cut_short,
        )

    def call_fields(self) -> dict[int, Document]:
        return {
            call.index: origin.fields
            for _, call, origin in self._calls
            if origin and isinstance(call, ToolCall)
        }

    def outputs(self) -> list[Output]:
        """Return the texts, and the calls that the upstream has split."""
        dialect = self._rules.dialect
        texts = [Output(dialect, part.prompt, part.output) for part in self._parts if part.output]
        calls = [split_call(call.name, call.arguments) for call in self._split.values()]
        return texts + calls or [Output(dialect, "", "")]

    def is_sound(self, turn: Turn) -> bool:
        """Whether the upstream's answer can stand as it is."""
        if self.stop_string is not None:
            return False
        has_faults = turn.rejected or turn.problems or any(call.repairs for call in turn.tool_calls)
        is_same = (turn.content, turn.reasoning) == tuple(map("".join, self._heard))
        ids = [call.id for call in turn.tool_calls if call.id]
        return is_same and len(set(ids)) == len(ids) and not (has_faults or self.missing_prompt or self._lost)
