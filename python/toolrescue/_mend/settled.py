"""One choice of a response that is over."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._native import Content, Reasoning
from .._types import Event
from .._wire import Format
from .._wire.documents import Document
from .._wire.reader import End, Piece, Reader
from .asked import Asked
from .choice import Choice
from .cuts import Ended, how_ended
from .tries import Try


class Source(NamedTuple):
    """What the upstream speaks."""

    format: Format
    is_native: bool
    """Whether it got the client's own request, and not a translation."""


@dataclass
class Settled:
    number: int
    tried: Try
    events: list[Event]
    """Those that only the end has released."""
    call_fields: dict[int, Document]
    """The upstream's other fields of each call."""
    is_native: bool
    """Whether the upstream spoke the client's format."""
    has_sent_arguments: bool
    steps: Sequence[tuple[Piece, list[Event]]] = ()
    """Each piece with the events that it released, if those have not been written."""

    def take_texts(self) -> list[Event]:
        """Take the text out of `events`, so that only the calls wait."""
        texts: list[Event] = [event for event in self.events if isinstance(event, Content | Reasoning)]
        self.events = [event for event in self.events if not isinstance(event, Content | Reasoning)]
        return texts


def ended(end: End | None, reader: Reader, source: Source, asked: Asked) -> Ended:
    reports_cuts = asked.facts is not None and source.format.name in asked.facts.reports_cuts_in
    is_vague = reader.has_vague_end and not reports_cuts
    is_vague |= asked.facts is not None and asked.facts.is_gateway
    return how_ended(end, is_vague, reader.usage or {}, asked.limits)


def settle(choice: Choice, how: Ended, usage: Document | None, asked: Asked, is_native: bool) -> Settled:
    spent = (usage or {}).get("completion_tokens") or 0
    # An unknown upstream may have spent all that it was allowed on reasoning that it does not show.
    is_known = asked.facts is not None and not asked.facts.is_gateway
    events, turn = choice.finish(how, spent if how.reason == "stop" or is_known else 0)
    tried = Try(
        turn,
        how.reason if choice.stop_string is None else "stop",
        usage,
        choice.outputs(),
        is_sound=choice.is_sound(turn),
        has_other_answer=choice.has_other_answer,
        stop_string=choice.stop_string,
    )
    call_fields = choice.call_fields() if is_native else {}
    return Settled(choice.number, tried, events, call_fields, is_native, choice.has_sent_arguments)
