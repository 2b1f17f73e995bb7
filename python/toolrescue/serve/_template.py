"""Renders a chat template in a sandbox, to the same bytes as transformers."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox

from .._errors import RequestError


class _GenerationBlocks(jinja2.ext.Extension):
    """Reads `{% generation %}`, which only marks the assistant's text for training."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    # Jinja's own filter sorts keys and escapes HTML, and the model was trained on neither.
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class Template:
    def __init__(self, source: str, named_tokens: Mapping[str, str]) -> None:
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationBlocks, jinja2.ext.loopcontrols]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals.update(
            raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form)
        )
        try:
            self._template = sandbox.from_string(source, globals=dict(named_tokens))
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"the chat template, line {error.lineno}: {error.message}") from None
        self._knows_developer = "developer" in source

    def render(
        self, messages: Sequence[Mapping[str, Any]], tools: Sequence[Any] | None, variables: Mapping[str, Any]
    ) -> str:
        """Return the prompt for messages in OpenAI's shape."""
        fixed = {"messages": [self._message(message) for message in messages], "tools": tools or None}
        try:
            return self._template.render(
                {"documents": None, **variables, **fixed, "add_generation_prompt": True}
            )
        except Exception as error:  # A template is a program, and odd messages can make it raise anything.
            raise RequestError(f"the model's chat template cannot render these messages: {error}") from None

    def _message(self, message: Mapping[str, Any]) -> dict[str, Any]:
        """Templates expect content as text and arguments as objects."""
        content = message.get("content") or ""
        plain = {key: value for key, value in message.items() if value is not None and value != []}
        plain["content"] = (
            content if isinstance(content, str) else "\n".join(part["text"] for part in content)
        )
        if plain["role"] == "developer" and not self._knows_developer:
            plain["role"] = "system"
        if "tool_calls" in plain:
            plain["tool_calls"] = [_with_object(call) for call in plain["tool_calls"]]
        return plain


def _with_object(call: Mapping[str, Any]) -> dict[str, Any]:
    arguments = call["function"].get("arguments") or {}
    loaded = json.loads(arguments) if isinstance(arguments, str) else arguments
    return {**call, "function": {**call["function"], "arguments": loaded}}
