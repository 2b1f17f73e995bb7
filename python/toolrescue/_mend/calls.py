"""The calls of one turn: those that the upstream has parsed, and those that it has left in its text."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._native import Issue, Rejected, ToolCall, judge_calls
from .._wire.documents import Document
from .._wire.reader import CallPiece
from .cuts import Ended
from .rules import Rules
from .stalls import ArgumentsWatch
from .texts import Parsed

_STOP_STRING = Issue("cut", "A stop string ended the output, perhaps before the call was complete.", "")
_STUCK = Issue("cut", "The output was stopped in the middle of the call, which kept repeating itself.", "")


@dataclass
class SplitCall:
    """A call that the upstream has parsed."""

    place: int
    """How much content came before it."""
    name: str = ""
    id: str | None = None
    is_free_text: bool = False
    pieces: list[str] = field(default_factory=list)
    fields: Document = field(default_factory=dict)
    watch: ArgumentsWatch | None = None
    """Only while its arguments come in pieces."""

    def add(self, piece: CallPiece, rules: Rules) -> None:
        self.name = piece.name or self.name
        self.id = self.id or piece.id
        self.is_free_text |= piece.is_free_text
        self.fields |= {key: value for key, value in piece.fields.items() if value is not None}
        if piece.is_whole:
            self.pieces.clear()
            self.watch = None
        elif piece.arguments:
            self.watch = self.watch or ArgumentsWatch(rules, self.is_free_text)
            self.watch.feed(piece.arguments)
        self.pieces.append(piece.arguments)

    def stall(self, patience: int = 0) -> Issue | None:
        return self.watch.stall(patience) if self.watch else None

    @property
    def arguments(self) -> str:
        text = "".join(self.pieces)
        return json.dumps({"input": text}) if self.is_free_text else text


class Placed(NamedTuple):
    place: int
    call: ToolCall | Rejected
    origin: SplitCall | None = None


def judge_split(
    calls: Sequence[SplitCall], rules: Rules, ended: Ended, earlier: Sequence[ToolCall]
) -> Iterator[Placed]:
    """Only the last call can have been cut, and after a cut its looks prove nothing."""
    results = judge_calls(
        [(call.name, call.arguments) for call in calls],
        rules.tools,
        reason="length" if ended.is_cut else ended.for_last_call,
        policy=rules.policy,
        earlier=earlier,
    )
    is_stopped = ended.is_cut and ended.reason != "length"
    for call, judged in zip(calls, results, strict=True):
        if is_stopped and call is calls[-1]:
            why = _STUCK if call.stall() else _STOP_STRING
            yield Placed(call.place, Rejected(None, judged.name, (why,), judged.raw), call)
        else:
            yield Placed(call.place, judged, call)


def lift(part: Parsed) -> Iterator[Placed]:
    repair = Issue("lifted_from_content", "The server behind the proxy left the call in its text.", "")
    place = 0
    for call in part.turn.tool_calls:
        place = max(part.output.find(call.raw, place), place)
        is_noted = any(issue.code == "lifted_from_reasoning" for issue in call.repairs)
        repairs = call.repairs if is_noted else (*call.repairs, repair)
        yield Placed(
            place, ToolCall(0, call.name, call.id, call.arguments_json, repairs, call.problems, call.raw)
        )
    for region in part.turn.rejected:
        yield Placed(max(part.output.find(region.raw), 0), region)


def in_order(lifted: Sequence[Placed], split: Sequence[Placed]) -> list[Placed]:
    """Return the calls in the model's order. One that was both parsed and leaked counts once."""
    gists = [_gist(each.call) if lifted else None for each in split]
    merged = list[Placed]()
    rest = dict(enumerate(split))
    for each in lifted:
        if (gist := _gist(each.call)) is None or gist not in gists:
            merged.append(each)
        elif twin := rest.pop(gists.index(gist), None):
            merged.append(twin._replace(place=min(each.place, twin.place)))
    return sorted([*rest.values(), *merged], key=lambda each: each.place)


def _gist(call: ToolCall | Rejected) -> tuple[str, dict[str, str]] | None:
    """What stays the same when two parsers read one call: they differ in padding, nulls and types."""
    if isinstance(call, Rejected):
        return None
    return call.name, {
        key: text for key, value in call.arguments.items() if (text := _spelling(value)) != "null"
    }


def _spelling(value: Any) -> str:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return str(value).strip()
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)


def permitted(calls: Sequence[Placed], rules: Rules) -> Iterator[Placed]:
    """Number the calls, and refuse those that the request rules out. Many upstreams ignore what it asks."""
    index = 0
    has_tried = False
    for place, call, origin in calls:
        # A second call may count on a first that was refused.
        has_tried |= isinstance(call, Rejected) and call.name is not None
        if isinstance(call, ToolCall):
            if not rules.allows(call.name):
                names = ", ".join(f"`{name}`" for name in sorted(rules.allowed or ()))
                call = _not_allowed(
                    call, f"Only {names} may be called now." if names else "No tool may be called now."
                )
            elif rules.is_single and (index or has_tried):
                call = _not_allowed(call, "Only one call is allowed in this turn.")
            else:
                id = origin.id if origin else call.id
                call = ToolCall(
                    index, call.name, id, call.arguments_json, call.repairs, call.problems, call.raw
                )
                index += 1
        yield Placed(place, call, origin)


def _not_allowed(call: ToolCall, why: str) -> Rejected:
    return Rejected(None, call.name, (Issue("call_not_allowed", why, ""),), call.raw)
