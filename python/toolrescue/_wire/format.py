"""What a wire format must say about itself. Between formats, requests travel as chat completions do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from .._errors import RequestError
from .documents import Document
from .frames import Framing
from .reader import Reader
from .writer import Writer

FormatName: TypeAlias = Literal["chat", "responses", "messages", "ollama"]


class Format(ABC):
    name: FormatName
    paths: tuple[str, ...]
    """Its routes. The first is the one to use upstream."""
    count_path: str | None = None
    """The route that counts a request's tokens."""
    history = "messages"
    """The field of a request that holds the conversation."""
    reference: str | None = None
    """The field of a request that names a stored answer."""
    reader: type[Reader]
    writer: type[Writer]

    @property
    def framing(self) -> Framing:
        return self.writer._framing

    @property
    def streams_arguments(self) -> bool:
        return self.writer._takes_deltas

    def dump(self, response: Document) -> bytes:
        return self.writer._dump(response)

    @abstractmethod
    def options(self, request: Document) -> Document:
        """Return all but the messages and the tools, under the names of a chat completion request."""

    @abstractmethod
    def messages(self, request: Document) -> list[Document]:
        """Return the conversation as chat messages. Raises RequestError for what they cannot hold."""

    @abstractmethod
    def error(self, error: RequestError) -> Document: ...

    def tools(self, request: Document) -> Sequence[Any]:
        tools: Sequence[Any] = request.get("tools") or ()
        return tools

    def items(self, request: Document) -> Sequence[Any]:
        """Return the conversation as it stands in the request."""
        items: Sequence[Any] = request.get(self.history) or ()
        return items

    def with_messages(self, request: Document, more: Sequence[Document]) -> Document:
        return {**request, self.history: [*self.items(request), *more]}

    def with_stops(self, request: Document, stops: Sequence[str]) -> Document:
        return {**request, "stop": stops}

    def joined(self, responses: Sequence[Document]) -> Document:
        """Return one response for those of all choices."""
        return responses[0]


def chat_content(parts: Sequence[Document]) -> str | list[Document]:
    """Return chat parts as plain text where they are no more than that, which every server takes."""
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else list(parts)


def chat_call(id: Any, name: Any, arguments: Any) -> Document:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def unsupported(place: str, kind: Any) -> RequestError:
    return RequestError(f"{place}: the type {kind!r:.80} is not supported here")
