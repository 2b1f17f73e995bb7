"""Renders a chat template in a sandbox, to the same bytes as transformers."""

import contextlib
import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jinja2

from .._errors import RequestError
from .._fit import probe
from .._fit.render import ALLOWANCES, Allowance, lenient_environment
from .._history import REASONING_FIELDS
from .._steering.describe import describe
from ._metered import METER, compile_metered
from ._room import Room

Messages: TypeAlias = Sequence[Mapping[str, Any]]

_PROBE = f"probe_{secrets.token_hex(8)}"
_PARAMETERS = {
    "type": "object",
    "properties": {"a": {"type": "string", "description": "A"}},
    "required": ["a"],
}
_USER = {"role": "user", "content": "Hi"}


def _tool(name: str) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "description": "A", "parameters": _PARAMETERS}}


def _tool_loop(value: str, **fields: str) -> Messages:
    call = {"id": "abcdefghi", "type": "function", "function": {"name": "f", "arguments": {"a": value}}}
    result = {"role": "tool", "tool_call_id": "abcdefghi", "name": "f", "content": "Done"}
    return [_USER, {"role": "assistant", "content": "", "tool_calls": [call], **fields}, result]


class _RefusedError(RequestError):
    """The template's own refusal or fault, as against a limit that has ended it."""


class Template:
    def __init__(self, source: str, named_tokens: Mapping[str, str], room: Room | None = None) -> None:
        """With a `room`, a rendering ends when it has written too much, or its thread's time is up."""
        self._room = room
        try:
            self._template = compile_metered(lenient_environment(), source, named_tokens)
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"the chat template, line {error.lineno}: {error.message}") from None
        self._knows_developer = "developer" in source
        self._allowance = self._find_allowance()
        # A template that cannot render a probe is left to say what it lacks.
        self.knows_tools = _PROBE in (self._try([_USER], [_tool(_PROBE)]) or _PROBE)
        self.frame = self._try([_USER], None, opens_answer=False) or ""
        """A prompt of one message, which shows the markers that part the turns."""
        self._has_system = _PROBE in (self._try([{"role": "system", "content": _PROBE}, _USER], None) or "")
        shown = (
            key
            for key in REASONING_FIELDS
            if _PROBE in (self._try(_tool_loop("b", **{key: _PROBE}), [_tool("f")]) or "")
        )
        self._reasoning_key = next(shown, REASONING_FIELDS[0])
        self.takes = probe(self._try_request)
        writes_calls = _PROBE in (self._try(_tool_loop(_PROBE), [_tool("f")]) or _PROBE)
        self.shows_past_calls = writes_calls or not self.takes.past_calls
        """Whether the model sees them, if only in their results."""

    def _find_allowance(self) -> Allowance:
        """Return the first with which the template renders a call and its result."""
        variables = {"messages": _tool_loop("b"), "tools": [_tool("f")], "add_generation_prompt": True}
        for allowance in ALLOWANCES:
            with contextlib.suppress(Exception):  # A template is a program, and can raise anything.
                self._template.render(allowance({"documents": None, **variables}))
                return allowance
        return ALLOWANCES[0]

    def _try_request(self, messages: Messages, tools: Sequence[Any] | None) -> str | None:
        with contextlib.suppress(RequestError):
            return self.render(messages, tools, {})
        return None

    def _try(self, messages: Messages, tools: Sequence[Any] | None, opens_answer: bool = True) -> str | None:
        with contextlib.suppress(RequestError):
            return self._render(messages, tools, {}, opens_answer)
        return None

    def render(
        self,
        messages: Messages,
        tools: Sequence[Any] | None,
        variables: Mapping[str, Any],
        opens_answer: bool = True,
    ) -> str:
        """Return the prompt for messages in OpenAI's shape."""
        messages = [self.plain(each) for each in messages]
        tools = [_complete(each) for each in tools or ()]
        if not self.knows_tools and (tools or any("tool_calls" in message for message in messages)):
            messages = describe(messages, tools, has_system=self._has_system)
            tools = None
        try:
            return self._render(messages, tools, variables, opens_answer)
        except _RefusedError:
            # The template of gpt-oss refuses a call that has both reasoning and content beside it.
            shorter = [self._without_content(message) for message in messages]
            if shorter == messages:
                raise
            return self._render(shorter, tools, variables, opens_answer)

    def up_to_answer(
        self, messages: Messages, tools: Sequence[Any] | None, variables: Mapping[str, Any]
    ) -> str:
        """Return the prompt up to where the content of the last message, an assistant's, would begin."""
        whole = self.render([*messages[:-1], {**messages[-1], "content": _PROBE}], tools, variables, False)
        before, found, _ = whole.rpartition(_PROBE)
        return before if found else self.render(messages[:-1], tools, variables)

    def _render(
        self,
        messages: Messages,
        tools: Sequence[Any] | None,
        variables: Mapping[str, Any],
        opens_answer: bool,
    ) -> str:
        fixed = {"messages": messages, "tools": tools or None, "add_generation_prompt": opens_answer}
        meter = self._room and self._room.draft()
        try:
            return self._template.render(
                self._allowance({"documents": None, **variables, **fixed, METER: meter})
            )
        except RequestError:
            raise
        except Exception as error:  # A template is a program, and odd messages can make it raise anything.
            raise _RefusedError(f"the model's chat template cannot render these messages: {error}") from None

    def plain(self, message: Mapping[str, Any]) -> dict[str, Any]:
        """Return a message as the template expects it: text, arguments as objects, its key for reasoning."""
        content = message.get("content") or ""
        plain = {key: value for key, value in message.items() if value is not None and value != []}
        plain["content"] = (
            content if isinstance(content, str) else "\n".join(part["text"] for part in content)
        )
        if plain["role"] == "developer" and not self._knows_developer:
            plain["role"] = "system"
        if "tool_calls" in plain:
            plain["tool_calls"] = [_with_object(call) for call in plain["tool_calls"]]
        if thoughts := [
            plain[key] for key in REASONING_FIELDS if isinstance(plain.get(key), str) and plain[key]
        ]:
            plain[self._reasoning_key] = thoughts[0]
        return plain

    def _without_content(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        """Move the words before a call into its reasoning."""
        key = self._reasoning_key
        if not (message.get("tool_calls") and message.get(key) and message["content"]):
            return message
        return {**message, key: f"{message[key]}\n\n{message['content']}", "content": ""}


def _complete(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """Many templates fail on a tool that lacks a description or parameters."""
    if not isinstance(function := tool.get("function"), dict):
        return tool
    empty = {"description": "", "parameters": {"type": "object", "properties": {}}}
    lacking = {key: value for key, value in empty.items() if not function.get(key)}
    return {**tool, "function": function | lacking}


def _with_object(call: Mapping[str, Any]) -> dict[str, Any]:
    arguments = call["function"].get("arguments") or {}
    # A history that is not cleaned may hold text that is no JSON.
    with contextlib.suppress(ValueError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return {**call, "function": {**call["function"], "arguments": arguments}}
