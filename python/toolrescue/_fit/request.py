"""Takes a request through the steps that its model needs."""

from .._wire import MESSAGES, Format
from .._wire.documents import MALFORMED, Document
from .._wire.reader import without
from . import content, deferred, instructions, turns
from .shapes import SHAPES, Items, Shape
from .takes import Takes


def fit(format: Format, request: Document, takes: Takes) -> Document:
    """Return the given object itself if the model takes it as it is. That object is never changed."""
    try:
        fitted = _fitted(format, request, takes)
        # What no step has touched is the same object, so this reads no text.
        return request if fitted == request else fitted
    except MALFORMED:
        # Whoever reads the request next says what is wrong with it.
        return request


def _fitted(format: Format, request: Document, takes: Takes) -> Document:
    shape = SHAPES[format.name]
    given = format.items(request)
    if not isinstance(given, list):
        return request
    tools = request.get("tools") or ()
    loaded = list(deferred.referred_to(given))
    readable = content.Readable(shape, takes, deferred.definitions(tools, loaded) if loaded else {})
    if format is MESSAGES and any(tool.get("defer_loading") for tool in tools):
        request = {**request, "tools": deferred.offered(request, loaded)}
    if format is MESSAGES and request.get("system"):
        system = content.without_billing_line(request["system"])
        request = {**request, "system": system} if system else without(request, "system")

    preamble = []
    if shape.preamble and request.get(shape.preamble):
        preamble = [shape.message("system", request[shape.preamble])]
    items = _in_order(readable.items(preamble + given), shape, takes)
    if preamble and items[:1] == preamble:
        items = items[1:]
    elif preamble and format is MESSAGES and shape.role(items[0]) == "system":
        request = {**request, "system": items[0]["content"]}
        items = items[1:]
    elif preamble and shape.preamble:
        request = without(request, shape.preamble)
    return request if items == given else {**request, format.history: items}


def _in_order(items: Items, shape: Shape, takes: Takes) -> Items:
    if not (takes.text_beside_results and takes.user_after_result and takes.parallel_calls):
        items = turns.split(items, shape, "result", shape.results_apart)
    if not takes.past_calls:
        items = turns.with_calls_in_results(items, shape)
    if not takes.words_beside_calls:
        items = turns.split(items, shape, "call", shape.words_apart)
    if not takes.parallel_calls:
        items = turns.one_call_at_a_time(items, shape)
    items = instructions.placed(items, shape, takes)
    if not (takes.repeated_users and takes.user_after_result):
        items = turns.alternating(items, shape, takes)
    if not takes.any_ids:
        items = turns.with_short_ids(items, shape)
    return items
