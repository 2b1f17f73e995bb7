"""The order of messages, calls and results, for a template that insists on one."""

import hashlib
import itertools
from collections import deque
from collections.abc import Callable

from .._wire.documents import Document
from .._wire.reader import as_text
from .shapes import Items, Role, Shape
from .takes import Takes

ID_LENGTH = 9
NO_WORDS = "..."
"""Templates and APIs take no empty message."""


def split(items: Items, shape: Shape, role: Role, pieces_of: Callable[[Document], Items]) -> Items:
    apart: Items = []
    for item in items:
        if shape.role(item) == role:
            apart += pieces_of(item)
        else:
            apart.append(item)
    return apart


def alternating(items: Items, shape: Shape, takes: Takes) -> Items:
    kept: Items = []
    last: Role | None = None
    for item in items:
        role = shape.role(item)
        if role == "user" and last == "user" and not takes.repeated_users:
            kept[-1] = shape.merged(kept[-1], item)
        elif role == "user" and last == "result" and not takes.user_after_result:
            kept += [shape.message("assistant", NO_WORDS), item]
        else:
            kept.append(item)
        last = role
    return kept


def one_call_at_a_time(items: Items, shape: Shape) -> Items:
    kept: Items = []
    calls: Items = []
    for role, group in itertools.groupby(items, shape.role):
        run = list(group)
        if role == "result" and calls:
            kept[-len(calls) :] = _in_pairs(calls, run, shape)
        else:
            kept += run
        calls = run if role == "call" else []
    return kept


def _in_pairs(call_items: Items, result_items: Items, shape: Shape) -> Items:
    if len(call_items) == 1 and shape.count_calls(call_items[0]) == 1:
        return call_items + result_items
    calls = [call for item in call_items for call in shape.apart(item)]
    results = [result for item in result_items for result in shape.apart(item)]
    places: dict[object, list[int]] = {}
    for place, result in reversed(list(enumerate(results))):
        places.setdefault(shape.id_of(result), []).append(place)
    unpaired = dict(enumerate(results))
    pairs: Items = []
    for call in calls:
        pairs.append(call)
        if own := places.get(shape.id_of(call)) or places.get(None):
            pairs.append(unpaired.pop(own.pop()))
    return [*pairs, *unpaired.values()]


def with_calls_in_results(items: Items, shape: Shape) -> Items:
    """In the assistant's own words, a call in another form than its dialect's would be imitated."""
    kept: Items = []
    headings = _Headings([], shape)
    for role, group in itertools.groupby(items, shape.role):
        run = list(group)
        if role == "call":
            headings = _Headings(run, shape)
        elif role == "result":
            run = [shape.with_headings(item, headings.take) for item in run]
        kept += run
    return kept


class _Headings:
    """Those of one turn's calls that no result has had."""

    def __init__(self, call_items: Items, shape: Shape) -> None:
        self._left: dict[int, str] = {}
        self._places: dict[object, deque[int]] = {}
        calls = [call for item in call_items for call in shape.apart(item)]
        for place, call in enumerate(calls):
            name, arguments = shape.name_and_arguments(call)
            self._left[place] = f"The result of `{name}` with {as_text(arguments)}:"
            self._places.setdefault(shape.id_of(call), deque()).append(place)

    def take(self, id: object) -> str:
        """Results without an id come in the order of the calls."""
        if places := self._places.get(id):
            return self._left.pop(places.popleft(), "")
        if id is None and self._left:
            return self._left.pop(next(iter(self._left)))
        return ""


def with_short_ids(items: Items, shape: Shape) -> Items:
    return [
        shape.with_ids(item, _short) if shape.role(item) in ("call", "result") else item for item in items
    ]


def _short(id: str) -> str:
    if len(id) == ID_LENGTH and id.isalnum():
        return id
    return hashlib.blake2s(id.encode(errors="replace")).hexdigest()[:ID_LENGTH]
