"""Finds what a template takes, by rendering made-up conversations."""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from .._wire import CHAT
from .._wire.documents import Document
from .._wire.format import chat_call
from .request import fit
from .shapes import Items
from .takes import Takes

Render: TypeAlias = Callable[[Items, list[Document] | None], str | None]
"""Takes chat messages and tools. Returns their prompt, or None if the template refuses them."""

_PARAMETERS = {
    "type": "object",
    "properties": {"a": {"type": "string", "description": "A"}},
    "required": ["a"],
}
_TOOLS = [{"type": "function", "function": {"name": "f", "description": "F", "parameters": _PARAMETERS}}]
_MARK = re.compile(r"Qzx\d+[a-z]")
_PROBES = {
    "any_ids": ["user call result"],
    "system": ["system user", "system user assistant user", "system user call result"],
    "developer": ["developer user"],
    "several_systems": ["system system user", "developer developer user", "system developer user"],
    "repeated_users": ["user user"],
    "user_after_result": ["user call result user"],
    "late_system": [
        "system user system",
        "user assistant system user",
        "system user assistant developer user",
        "system user call result system",
    ],
    "parallel_calls": ["user calls results"],
    "words_beside_calls": ["user call+ result"],
    "several_parts": ["system+ user", "user+", "user call result+"],
    "past_calls": ["user call result"],
}
"""The conversations that test each field of `Takes`. A `+` adds a second part of text, or words to a call."""


def probe(render: Render) -> Takes:
    """A template lacks something only if it does better with what would take its place."""
    takes = Takes(empty_answers=_takes_empty_answers(render))
    for field, outlines in _PROBES.items():
        changed: dict[str, Any] = {field: False}
        lesser = takes._replace(**changed)
        for request in _requests(outlines):
            faults = _faults(render, request, takes)
            if faults and _faults(render, request, lesser) < faults:
                takes = lesser
                break
    # For a template that knows no tools, they are described in the messages, with the past calls.
    if not takes.past_calls and not _shows_tools(render):
        return takes._replace(past_calls=True)
    return takes


def _takes_empty_answers(render: Render) -> bool:
    messages = [*_messages("user", 0), {"role": "assistant", "content": ""}, *_messages("user", 2)]
    return not _faults(render, {"messages": messages, "tools": _TOOLS}, Takes())


def _shows_tools(render: Render) -> bool:
    messages = _messages("user", 0)
    return render(messages, _TOOLS) != render(messages, None)


def _requests(outlines: list[str]) -> Iterator[Document]:
    for outline in outlines:
        messages = [message for at, kind in enumerate(outline.split()) for message in _messages(kind, at)]
        yield {"messages": messages, "tools": _TOOLS}
        yield {"messages": messages, "tools": None}


def _messages(kind: str, at: int) -> Items:
    """Each text is a mark that says where it belongs."""
    letters = "ab" if kind in ("calls", "results") else "a"
    if kind.startswith("call"):
        calls = [chat_call(f"call_{at}_{each * 12}", "f", {"a": f"Qzx{at}{each}"}) for each in letters]
        return [{"role": "assistant", "content": "So." if kind.endswith("+") else "", "tool_calls": calls}]

    def content(letter: str) -> Any:
        if kind.endswith("+"):
            return [{"type": "text", "text": f"Qzx{at}{each}"} for each in "ab"]
        return f"Qzx{at}{letter}"

    if kind.startswith("result"):
        result = {"role": "tool", "name": "f"}
        return [
            {**result, "tool_call_id": f"call_{at - 1}_{each * 12}", "content": content(each)}
            for each in letters
        ]
    return [{"role": kind.removesuffix("+"), "content": content("a")}]


def _faults(render: Render, request: Document, takes: Takes) -> float:
    """Count the texts that the prompt lacks, and one more if any is out of its place."""
    messages = fit(CHAT, request, takes)["messages"]
    prompt = render(messages, request["tools"])
    if prompt is None:
        return float("inf")
    # A result may repeat the mark of its call.
    given = list(dict.fromkeys(_MARK.findall(repr(messages))))
    shown = _MARK.findall(prompt)
    # Some templates write each result after its call.
    has_parallel_calls = any(len(message.get("tool_calls", ())) > 1 for message in messages)
    is_in_order = has_parallel_calls or shown == [mark for mark in given if mark in shown]
    return len(set(given) - set(shown)) + (not is_in_order)
