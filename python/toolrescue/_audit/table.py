"""The summary of an audit, for a person."""

from collections.abc import Iterator, Sequence

from .._wire.documents import Document
from .tally import KINDS, Place

MOST_ROWS = 12
_REMEDIES = {
    "rescue": "Rescue saves a call in {}: toolrescue proxy --upstream URL",
    "steering": "Steering could prevent the fault in {}: add --steer, or use toolrescue serve",
    "asking_again": "Asking again gives another try to {}: both do that by default",
}


def lines(summary: Document) -> Iterator[str]:
    """Names and files are as the log has them, so make each line printable."""
    yield from _kinds("", {"all": summary})
    if list(summary["by_model"]) != ["(unnamed)"]:
        yield from _kinds("Model", summary["by_model"])
    yield from _kinds("Tool", summary["by_tool"])
    yield from _codes("Repair", summary["repairs"])
    yield from _codes("Problem", summary["problems"])
    helpful = {remedy: count for remedy, count in summary["would_help"].items() if count}
    for remedy, count in helpful.items():
        yield _REMEDIES[remedy].format(_counted(count, "turn"))
    if not helpful:
        yield "No turn would gain from rescue, steering or asking again."
    if count := summary["without_tools"]:
        yield f"Without tools, nothing could be rescued or checked in {_counted(count, 'turn')}: give --tools"
    if count := summary["left_alone"]:
        yield f"The counts leave out {_counted(count, 'request')} that offered no tools."
    if count := summary["unread"]["count"]:
        yield f"{_counted(count, 'line')} could not be read."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _kinds(title: str, groups: Document) -> Iterator[str]:
    rows = [
        [name, f"{group['turns']:,}", *(_cell(group[kind]) for kind in KINDS)]
        for name, group in groups.items()
    ]
    return _table([title, "turns", *KINDS], rows)


def _cell(figures: Document) -> str:
    return f"{figures['count']:,} ({figures['share']:.1%})" if figures["count"] else "0"


def _codes(title: str, codes: Sequence[Document]) -> Iterator[str]:
    rows = [[each["code"], f"{each['turns']:,}", str(Place(**each["example"]))] for each in codes]
    return _table([title, "turns", "example"], rows)


def _table(head: list[str], rows: list[list[str]]) -> Iterator[str]:
    if not rows:
        return
    shown = [head, *rows[:MOST_ROWS]]
    first_width, *widths = (max(map(len, column)) for column in zip(*shown, strict=True))
    for first, *cells in shown:
        yield "  ".join([first.ljust(first_width), *map(str.rjust, cells, widths)])
    if len(rows) > MOST_ROWS:
        yield f"and {len(rows) - MOST_ROWS:,} more, which --json lists"
    yield ""
