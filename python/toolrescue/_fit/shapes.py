"""How each wire format writes a conversation, as far as fitting must know."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from .._wire.documents import Document
from .._wire.format import FormatName

Role: TypeAlias = Literal["system", "user", "assistant", "call", "result"]
"""`call` is an assistant's item with calls. `system` includes `developer`."""
Content: TypeAlias = str | list[Document]
Items: TypeAlias = list[Document]

PARAGRAPH = "\n\n"
_ROLES: dict[Any, Role] = {"system": "system", "developer": "system", "user": "user", "tool": "result"}


class Shape:
    """That of chat completions. No method changes what it is given."""

    preamble: str | None = None
    """The field of a request that holds instructions apart from the conversation."""
    text_type = "text"

    def role(self, item: Document) -> Role:
        return _ROLES.get(item["role"]) or ("call" if item.get("tool_calls") else "assistant")

    def field(self, item: Document) -> str:
        """Return the name of the field with an item's content."""
        return "content"

    def message(self, role: str, content: Content) -> Document:
        return {"role": role, "content": content}

    def text(self, text: str) -> Document:
        return {"type": self.text_type, "text": text}

    def joined(self, first: Content, second: Content, gap: str = PARAGRAPH) -> Content:
        """The gap goes into the text, because servers differ on what they put between parts."""
        if not first or not second:
            return first or second
        if isinstance(first, str) and isinstance(second, str):
            return first + gap + second
        *before, last = [self.text(first)] if isinstance(first, str) else first
        following, *after = [self.text(second)] if isinstance(second, str) else second
        if "text" in last and "text" in following:
            return [*before, {**last, "text": last["text"] + gap + following["text"]}, *after]
        return [*before, last, following, *after]

    def extended(self, item: Document, more: Content) -> Document:
        """Return a message or a result with more content at its end."""
        field = self.field(item)
        return {**item, field: self.joined(item.get(field) or "", more)}

    def merged(self, first: Document, second: Document) -> Document:
        return self.extended(first, second["content"])

    def count_calls(self, item: Document) -> int:
        return len(item["tool_calls"])

    def apart(self, item: Document) -> Items:
        """Return an item with calls or results as items that have one each."""
        if not item.get("tool_calls"):
            return [item]
        first, *others = item["tool_calls"]
        rest = ({"role": "assistant", "content": "", "tool_calls": [call]} for call in others)
        return [{**item, "tool_calls": [first]}, *rest]

    def id_of(self, item: Document) -> Any:
        """Return what ties a single call to its result."""
        return item["tool_calls"][0].get("id") if item.get("tool_calls") else item.get("tool_call_id")

    def name_and_arguments(self, call: Document) -> tuple[str, Any]:
        """Return those of an item with a single call."""
        function = call["tool_calls"][0]["function"]
        return function["name"], function.get("arguments") or {}

    def with_headings(self, item: Document, heading_for: Callable[[Any], str]) -> Document:
        """Return an item with results, each of which begins with the heading for its id."""
        return self._headed(item, heading_for(self.id_of(item)))

    def _headed(self, result: Document, heading: str) -> Document:
        field = self.field(result)
        content = result.get(field) or ""
        start = content if isinstance(content, str) else content[0].get("text", "")
        # A request may be fitted twice, as by the proxy and then by the server.
        if start.startswith(heading):
            return result
        return {**result, field: self.joined(heading, content, "\n")}

    def with_ids(self, item: Document, new_id: Callable[[str], str]) -> Document:
        """Return an item with calls or results, in which each id is replaced."""
        if item.get("tool_calls"):
            return {**item, "tool_calls": [_with_id(call, "id", new_id) for call in item["tool_calls"]]}
        return _with_id(item, "tool_call_id", new_id)

    def words_apart(self, item: Document) -> Items:
        """Return an item with calls, after any words of the assistant's that it has held."""
        if not item.get("content"):
            return [item]
        return [self.message("assistant", item["content"]), {**item, "content": ""}]

    def results_apart(self, item: Document) -> Items:
        """Return an item with results, and then any words of the user's that it has held."""
        return [item]


class _Ollama(Shape):
    def merged(self, first: Document, second: Document) -> Document:
        merged = self.extended(first, second.get("content") or "")
        if second.get("images"):
            merged["images"] = [*(first.get("images") or ()), *second["images"]]
        return merged

    def id_of(self, item: Document) -> Any:
        """Results need no id here. They name their tool, or come in the order of the calls."""
        return item["tool_calls"][0]["function"]["name"] if item.get("tool_calls") else item.get("tool_name")


class _Responses(Shape):
    preamble = "instructions"
    text_type = "input_text"

    def role(self, item: Document) -> Role:
        kind = item.get("type")
        if kind in ("function_call", "custom_tool_call"):
            return "call"
        if kind in ("function_call_output", "custom_tool_call_output"):
            return "result"
        return _ROLES.get(item.get("role"), "assistant") if kind in ("message", None) else "assistant"

    def field(self, item: Document) -> str:
        return "output" if "output" in item else "content"

    def message(self, role: str, content: Content) -> Document:
        return {"type": "message", "role": role, "content": content}

    def count_calls(self, item: Document) -> int:
        return 1

    def id_of(self, item: Document) -> Any:
        return item["call_id"]

    def name_and_arguments(self, call: Document) -> tuple[str, Any]:
        if call["type"] == "custom_tool_call":
            return call["name"], {"input": call["input"]}
        return call["name"], call.get("arguments") or {}

    def with_ids(self, item: Document, new_id: Callable[[str], str]) -> Document:
        return _with_id(item, "call_id", new_id)


class _Messages(Shape):
    preamble = "system"

    def role(self, item: Document) -> Role:
        if isinstance(item["content"], list):
            for block in item["content"]:
                if block["type"] == "tool_use":
                    return "call"
                if block["type"] == "tool_result":
                    return "result"
        return _ROLES.get(item["role"], "assistant")

    def extended(self, item: Document, more: Content) -> Document:
        match item["content"]:
            case [*before, {"type": "tool_result"} as result]:
                return {**item, "content": [*before, super().extended(result, more)]}
        return super().extended(item, more)

    def count_calls(self, item: Document) -> int:
        return [block["type"] for block in item["content"]].count("tool_use")

    def apart(self, item: Document) -> Items:
        others = [block for block in item["content"] if block["type"] not in _ID_FIELDS]
        first, *rest = (block for block in item["content"] if block["type"] in _ID_FIELDS)
        return [{**item, "content": blocks} for blocks in ([*others, first], *([block] for block in rest))]

    def id_of(self, item: Document) -> Any:
        block = item["content"][-1]
        return block[_ID_FIELDS[block["type"]]]

    def name_and_arguments(self, call: Document) -> tuple[str, Any]:
        block = call["content"][-1]
        return block["name"], block.get("input") or {}

    def with_headings(self, item: Document, heading_for: Callable[[Any], str]) -> Document:
        blocks = [
            self._headed(block, heading_for(block["tool_use_id"]))
            if block["type"] == "tool_result"
            else block
            for block in item["content"]
        ]
        return {**item, "content": blocks}

    def with_ids(self, item: Document, new_id: Callable[[str], str]) -> Document:
        blocks = [
            _with_id(block, _ID_FIELDS[block["type"]], new_id) if block["type"] in _ID_FIELDS else block
            for block in item["content"]
        ]
        return {**item, "content": blocks}

    def words_apart(self, item: Document) -> Items:
        words = [block for block in item["content"] if block["type"] == "text"]
        if not words:
            return [item]
        rest = [block for block in item["content"] if block["type"] != "text"]
        return [{**item, "content": words}, {**item, "content": rest}]

    def results_apart(self, item: Document) -> Items:
        words = [block for block in item["content"] if block["type"] != "tool_result"]
        if not words:
            return [item]
        results = [block for block in item["content"] if block["type"] == "tool_result"]
        return [{**item, "content": results}, {**item, "content": words}]


_ID_FIELDS = {"tool_use": "id", "tool_result": "tool_use_id"}


def _with_id(document: Document, field: str, new_id: Callable[[str], str]) -> Document:
    return {**document, field: new_id(document[field])} if document.get(field) else document


SHAPES: dict[FormatName, Shape] = {
    "chat": Shape(),
    "responses": _Responses(),
    "messages": _Messages(),
    "ollama": _Ollama(),
}
