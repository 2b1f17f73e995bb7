"""What the proxy needs of an upstream beyond its chat routes."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from ..._errors import RequestError, cut_off
from ..._fit import UNKNOWN, Takes, fit
from ..._mend.options import UpstreamFacts
from ..._mend.overflow import recognised
from ..._native import Dialect
from ..._wire import Format
from ..._wire.documents import MALFORMED, Document, load
from ..._wire.format import FormatName
from ..._wire.frames import FrameReader
from ..._wire.reader import error_message, failure_in
from ..upstream import Upstream

_LONG_ANSWER_BYTES = 64 << 10
"""A longer answer is read in a thread."""


class UpstreamModel(NamedTuple):
    engine: "Engine"
    name: str
    dialect: Dialect | None
    knows_tools: bool
    """Whether its template shows the model the tools."""
    context: int | None = None
    """The tokens that its context holds, if the upstream says."""
    limit: int | None = None
    """The most tokens that it writes for a request that sets no limit, if the upstream says."""
    template: str = ""
    stops: tuple[str, ...] = ()
    """Texts that end its turn on the upstream's chat routes, but not in a raw completion."""
    obstacle: str | None = None
    """Why it cannot be steered, if that is known."""
    identity: tuple[str, ...] = ()
    """It changes when what was learnt about the model may no longer hold."""
    takes: Takes = UNKNOWN

    def facts(self) -> UpstreamFacts:
        engine = self.engine
        return UpstreamFacts(
            dialect=self.dialect,
            context=self.context,
            limit=self.limit,
            shows_own_limit=engine.shows_own_limit,
            limit_fields=engine.limits,
            reports_cuts_in=engine.reports_cuts_in,
            streams_usage=engine.streams_counts,
            takes_empty_answers=self.takes.empty_answers,
        )


def fitted(format: Format, request: Document, model: UpstreamModel | None) -> Document:
    """Return a request as the upstream is to get it: the same object, if nothing had to change."""
    if model is None:
        return fit(format, request, UNKNOWN)
    return model.engine.uncut(format, fit(format, request, model.takes))


async def answer_to(model: UpstreamModel, client: Request, path: str, body: bytes) -> Any:
    """Ask the upstream in a client's name. Raises RequestError."""
    upstream = model.engine.upstream
    response = await upstream.post(client, model.engine.route(model.name, path), body, is_translated=True)
    data = await upstream.read(response)
    if response.status != 200:
        raise recognised(failure_in(response.status, data), model.context)
    if len(data) > _LONG_ANSWER_BYTES:
        return await run_in_threadpool(load, data)
    return load(data)


def as_limit(value: object) -> int | None:
    """Upstreams write 0 or a negative number for no limit."""
    if isinstance(value, int) and value > 0:
        return value
    return None


class Token(NamedTuple):
    """Mostly one token. Without an id it is any text."""

    text: str
    id: int | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """One raw completion, of the prompt and then `tokens`."""

    tokens: Sequence[Token]
    limit: int | None
    seed: int | None
    grammar: str | None = None
    is_in_call: bool = False
    is_greedy: bool = False
    may_end: bool = True
    scores: int = 0
    """How many of the likeliest tokens to give with each step. Without them there is no `favourite`."""
    pause: int | None = None
    """After this many tokens the steps may run out, so that the run needs no cancelling."""
    marks_end: bool = False
    """Whether the steps must tell `is_end_token`. Each then waits for the next."""


class Step(NamedTuple):
    token: Token | None = None
    spent: int = 0
    """The tokens that it took."""
    favourite: Token | None = None
    """The token that the model would have chosen without the grammar, if that is another."""
    scores: Mapping[Token, float] = {}
    """The likeliest tokens at this place."""
    end: Literal["stop", "length"] | None = None
    is_end_token: bool = False
    """Whether the model ends its output with this token, whatever its text."""


class Completions(ABC):
    """The raw completions of one turn."""

    takes_grammar: bool
    may_interrupt: bool
    """Whether to cancel a run merely to sample with more care."""
    budget: int | None = None
    """The request's tokens of reasoning, where the guide is to count them."""
    reasoning_field: str

    def __init__(
        self, model: UpstreamModel, client: Request, chat: Document, native: Document | None
    ) -> None:
        self._model = model
        self._upstream = model.engine.upstream
        self._client = client
        self._chat = chat
        self._native = native
        """The request, if it is in the engine's own format."""
        self.prompt = ""
        self.prompt_tokens: int | None = None
        self.cached_tokens = 0

    @abstractmethod
    async def render(self, dialect: Dialect) -> None:
        """Have the upstream make the `prompt`. Raises RequestError if steering would do harm."""

    @abstractmethod
    def complete(self, run: Run) -> AsyncGenerator[Step]:
        """The steps may run out with no end, and then the turn goes on in another run. Closing cancels it."""

    async def neutral_scores(self, tokens: Sequence[Token]) -> Mapping[Token, float]:
        """Return the likeliest tokens after these, if the request had said nothing. Empty if it cannot."""
        return {}

    async def _ask(self, path: str, body: Document) -> Any:
        return await answer_to(self._model, self._client, path, json.dumps(body).encode())

    async def _chunks(
        self, path: str, body: Document, format: Format, cleanup: contextlib.AsyncExitStack | None = None
    ) -> AsyncGenerator[Document]:
        path = self._model.engine.route(self._model.name, path)
        response = await self._upstream.post(
            self._client, path, json.dumps(body).encode(), is_translated=True, cleanup=cleanup
        )
        try:
            if response.status != 200:
                raise failure_in(response.status, await self._upstream.read(response))
            frames = FrameReader(format.framing)
            async for data in self._upstream.reads(response):
                for frame in frames.feed(data):
                    chunk = load(frame.data) if frame.data.startswith(b"{") else {}
                    if frame.is_error or chunk.get("error"):
                        raise RequestError(error_message(chunk), 502, "upstream_error")
                    yield chunk
        except RequestError as error:
            raise recognised(error, self._model.context) from None
        except MALFORMED as failure:
            raise cut_off(f"a chunk is malformed ({failure})") from None
        finally:
            response.close()
        raise cut_off("the stream ended without a finish reason")


class Engine(ABC):
    name: str
    completions: type[Completions]
    limits: tuple[str, ...]
    """The fields of a chat completion request that limit its tokens."""
    shows_own_limit: bool
    """Whether a model without a `limit` is known to have none."""
    reports_cuts_in: tuple[FormatName, ...] = ()
    """The formats in which it reports a cut even if the turn has calls."""
    streams_counts = False
    """Whether a stream of chat completions counts its tokens unasked."""
    own_format: Format | None = None

    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream

    @abstractmethod
    async def is_there(self) -> bool: ...

    @abstractmethod
    async def model(self, client: Request, name: str) -> UpstreamModel | None:
        """Return None if the upstream is not this engine, or lacks the model. Raises UnsureError."""

    def route(self, model: str, path: str) -> str:
        """Return where one of the engine's own routes is for a model."""
        return path

    def uncut(self, format: Format, request: Document) -> Document:
        """Return a request for which the engine reports a full context, where it can be told to."""
        return request

    async def check_room(  # noqa: B027
        self, model: UpstreamModel, client: Request, format: Format, request: Document
    ) -> None:
        """Raise ContextFullError if the engine would silently cut the prompt of an `uncut` request."""

    def as_own_chat(self, chat: Document, format: Format, request: Document) -> Document:
        """Return the translation of a request, changed to render as the engine's own translation does."""
        return chat
