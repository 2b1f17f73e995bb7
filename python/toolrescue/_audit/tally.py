"""Counts turns, in memory that does not grow with their number."""

from collections import Counter
from typing import Any, NamedTuple, get_args

from .. import Rejected, ToolCall
from .._wire.documents import Document
from .records import Kind, Record

KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_NAMES = 1000
"""Models, and tools, that get a row of their own."""
MOST_UNREAD = 100
"""Unreadable lines that the summary lists."""
_LONGEST_NAME = 100
_OTHERS = "(others)"
_UNNAMED = "(unnamed)"
# A guide sees only the turn that it steers, so it cannot know of a loop across turns.
_STEERED = ("refused", "schema", "empty", "stall", "call_as_text", "missing_call")


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class _ByName:
    def __init__(self) -> None:
        self._rows: dict[str, Counter[str]] = {}

    def add(self, name: str | None, kind: Kind) -> None:
        name = (name or _UNNAMED)[:_LONGEST_NAME]
        if name not in self._rows and len(self._rows) >= MOST_NAMES:
            name = _OTHERS
        self._rows.setdefault(name, Counter())[kind] += 1

    def summary(self) -> Document:
        rows = sorted(self._rows.items(), key=lambda row: (-row[1].total(), row[0]))
        return {name: _kinds(counts) for name, counts in rows}


class _Codes:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._examples: dict[str, Place] = {}

    def add(self, codes: set[str], place: Place) -> None:
        for code in codes:
            self._counts[code] += 1
            self._examples.setdefault(code, place)

    def summary(self) -> list[Document]:
        commonest = sorted(self._counts.items(), key=lambda row: (-row[1], row[0]))
        return [
            {"code": code, "turns": count, "example": self._examples[code]._asdict()}
            for code, count in commonest
        ]


class Tally:
    def __init__(self) -> None:
        self._kinds = Counter[str]()
        self._models = _ByName()
        self._tools = _ByName()
        self._repairs = _Codes()
        self._problems = _Codes()
        self._remedies = dict.fromkeys(("rescue", "steering", "asking_again"), 0)
        self._without_tools = 0
        self._unread: list[Document] = []
        self.unread = 0
        self.left_alone = 0
        """Requests that offered no tools."""

    @property
    def turns(self) -> int:
        return self._kinds.total()

    def add(self, record: Record, place: Place) -> None:
        turn = record.turn
        kind = record.kind
        self._kinds[kind] += 1
        self._without_tools += not record.has_tools
        self._models.add(record.model, kind)
        calls: tuple[ToolCall | Rejected, ...] = (*turn.tool_calls, *turn.rejected)
        for name in dict.fromkeys(call.name for call in calls):
            self._tools.add(name, kind)
        repairs = {repair.code for call in turn.tool_calls for repair in call.repairs}
        self._repairs.add(repairs, place)
        problems = [*turn.problems, *(problem for call in calls for problem in call.problems)]
        self._problems.add({problem.code for problem in problems}, place)
        self._remedies["rescue"] += bool(repairs)
        self._remedies["steering"] += record.cause in _STEERED
        self._remedies["asking_again"] += record.cause is not None

    def add_unread(self, place: Place, why: str) -> None:
        self.unread += 1
        if len(self._unread) < MOST_UNREAD:
            self._unread.append({**place._asdict(), "why": why})

    def summary(self) -> Document:
        return {
            **_kinds(self._kinds),
            "without_tools": self._without_tools,
            "left_alone": self.left_alone,
            "by_model": self._models.summary(),
            "by_tool": self._tools.summary(),
            "repairs": self._repairs.summary(),
            "problems": self._problems.summary(),
            "would_help": self._remedies,
            "unread": {"count": self.unread, "lines": self._unread},
        }


def _kinds(counts: Counter[str]) -> dict[str, Any]:
    total = counts.total()
    kinds: Document = {kind: {"count": counts[kind], "share": counts[kind] / max(total, 1)} for kind in KINDS}
    return {"turns": total, **kinds}
