"""The proxy's routes."""

import asyncio
import functools
from collections.abc import AsyncIterator, Sequence

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from .. import Mender, Try
from .._errors import RequestError
from .._http import app, wire
from .._http.access import Access
from .._http.journal import Entry, Journal
from .._http.tries import Note
from .._log import log, log_turn, log_unmended
from .._mend.aliases import Aliases
from .._mend.asked import request_to_mend
from .._wire import FORMATS, Format
from .._wire.documents import Document
from .engines import Engines, UpstreamModel
from .engines.base import fitted
from .names import Names
from .opening import LateStream
from .options import Options
from .ordinary import Ordinary
from .steer import steer
from .upstream import Upstream, like
from .visit import Visit

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def create(
    upstream: str | Upstream, options: Options, timeout: float = 600, *, access: Access | None = None
) -> app.App:
    journal = Journal()
    proxy = _Proxy(Upstream(upstream, timeout) if isinstance(upstream, str) else upstream, options, journal)
    routes = [
        Route("/health/upstream", proxy.upstream_health),
        *app.format_routes(FORMATS, proxy.answer, proxy.count_tokens),
        Route("/{path:path}", proxy.other, methods=_METHODS),
    ]
    return app.create(routes, journal.metrics, journal.store, access or Access(), health={})


async def survey(upstream: Upstream) -> Document:
    """Say what is behind the proxy. Raises RequestError if it is down."""
    found = await upstream.probe()
    engine = await Engines(upstream).recognise()
    return {**found, "engine": engine and engine.name}


class _Proxy:
    def __init__(self, upstream: Upstream, options: Options, journal: Journal) -> None:
        self._upstream = upstream
        self._options = options
        self._journal = journal
        self._names = Names(upstream, options.model)
        self._engines = Engines(upstream)
        self._aliases = Aliases()

    async def upstream_health(self, _: Request) -> Response:
        try:
            return wire.json_response({"status": "ok", "upstream": await survey(self._upstream)})
        except RequestError as error:
            return wire.json_response({"status": "unavailable", **error.body()}, 503)

    async def other(self, request: Request) -> Response:
        if request.method == "POST" and b'"tools"' in await request.body():
            log_unmended(request.url.path, "the proxy does not know this route's format")
        return await self._forward(request)

    async def _forward(self, request: Request) -> Response:
        response = await self._upstream.forward(request)
        return like(response, StreamingResponse(self._upstream.reads(response)))

    async def _visit(self, format: Format, client: Request) -> Visit | None:
        """Return None for a body that is no JSON object. The upstream knows best what to say about that."""
        raw = await client.body()
        request = request_to_mend(format, raw)
        if request is None:
            return None
        named, model = await self._with_model(client, self._aliases.renamed(format, request))
        facts = model and model.facts()
        mender = Mender(fitted(format, named, model), format.name, self._options, facts, original=request)
        return Visit(
            client=client,
            format=format,
            options=self._options,
            request=request,
            raw=raw,
            model=model,
            mender=mender,
            name=str(named.get("model") or ""),
        )

    async def _with_model(self, client: Request, request: Document) -> tuple[Document, UpstreamModel | None]:
        """Return the request with the name of a model that the upstream has, and what it says of that."""
        name = str(request.get("model") or "")
        model = await self._engines.model(client, name)
        if model is None and (stand_in := await self._names.stand_in(client, name)):
            return {**request, "model": stand_in}, await self._engines.model(client, stand_in)
        return request, model

    def _note(self, entry: Entry, mender: Mender, tries: Sequence[Try]) -> None:
        entry.note(tries)
        entry.usage = mender.usage
        entry.has_failed = mender.error is not None
        tools = entry.tools
        for tried in tries:
            for each in filter(None, (tried.resumed, tried)):
                self._log(each)
                is_broken = not each.is_sound or each.turn.verdict == "silent"
                if self._options.recorder and tools and is_broken:
                    self._options.recorder.write(each.outputs, each.reason, tools)

    def _log(self, tried: Try) -> None:
        log_turn(tried.turn)
        if any(issue.code == "swallowed" for region in tried.turn.rejected for issue in region.problems):
            hint = "" if self._options.steer else "; with --steer the proxy reads the output itself"
            log.warning("the upstream spent tokens on a turn and passed nothing on%s", hint)

    async def count_tokens(self, format: Format, client: Request) -> Response:
        visit = await self._visit(format, client)
        return await Ordinary(self._upstream, visit).count_tokens() if visit else await self._forward(client)

    async def answer(self, format: Format, client: Request) -> Response:
        entry = self._journal.open(client, format)
        visit = await self._visit(format, client)
        if visit is None:
            return await self._forward(client)
        entry.model = visit.name
        entry.tools = format.tools(visit.request) if visit.mender.has_tools else ()
        note = functools.partial(self._note, entry, visit.mender)
        if not visit.mender.has_tools or not format.options(visit.request).get("stream"):
            return await self._respond(visit, note)
        # Upstreams send no headers during a prefill, or while they hold a call themselves.
        responding = asyncio.ensure_future(self._respond(visit, note))
        app.cleanup(client).callback(responding.cancel)
        try:
            await asyncio.wait([responding], timeout=wire.KEEP_ALIVE_SECONDS)
        except asyncio.CancelledError:
            # It must end before its connections are closed, or it would take that for the upstream's fault.
            responding.cancel()
            await asyncio.gather(responding, return_exceptions=True)
            raise
        response = responding.result() if responding.done() else LateStream(responding, visit.mender)
        if format.reference and isinstance(response, wire.Stream):
            response.pieces = self._keeping_alias(response.pieces, visit.mender)
        return response

    async def _respond(self, visit: Visit, note: Note) -> Response:
        if self._options.steer and visit.mender.has_tools and (steered := await steer(visit, note)):
            return steered
        return await Ordinary(self._upstream, visit).respond(note)

    async def _keeping_alias(self, pieces: AsyncIterator[bytes], mender: Mender) -> AsyncIterator[bytes]:
        async for piece in pieces:
            self._aliases.learn(mender)
            yield piece
