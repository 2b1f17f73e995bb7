"""The HTTP routes of `toolrescue serve`."""

import asyncio
import contextlib
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from .. import MenderOptions, Try, UpstreamFacts
from .._deadline import Deadline, checked_at_each_call
from .._errors import RequestError
from .._fit import TEXT_ONLY, fit
from .._http import app, wire
from .._http.access import Access
from .._http.journal import Journal
from .._http.tries import Generation, Tries
from .._mend.asked import Asked
from .._mend.options import OnFailure
from .._wire import CHAT, FORMATS, Format
from .._wire.documents import Document, load_request
from .._wire.outlet import Outlet
from .._wire.translate import as_chat
from . import _cards
from ._generator import Generator, News
from ._outcome import Outcome
from ._preparation import Preparer
from ._room import Room

_PREAMBLES = ("system", "instructions")


def create(
    generator: Generator,
    *,
    access: Access | None = None,
    timeout: float = 600,
    on_rejection: OnFailure = "notice",
    retries: int = MenderOptions.retries,
) -> app.App:
    options = MenderOptions(dialect=generator.dialect, on_rejection=on_rejection, retries=retries)
    journal = Journal()
    answers = _Answers(generator, timeout, options, journal)
    routes = [*app.format_routes(FORMATS, answers.answer, answers.count_tokens), *_cards.routes(generator)]
    health = {"device": generator.device, "slots": generator.slots, "context": generator.context}
    return app.create(routes, journal.metrics, journal.store, access or Access(), health)


class _Answers:
    def __init__(
        self, generator: Generator, timeout: float, options: MenderOptions, journal: Journal
    ) -> None:
        self._generator = generator
        self._timeout = timeout
        self._options = options
        self._facts = UpstreamFacts(takes_empty_answers=generator.takes_empty_answers)
        self._journal = journal
        self._room = Room(generator.context)
        self._preparer = preparer = Preparer()
        metrics = journal.metrics
        self._tokens = metrics.counter("tokens", "Tokens, by where they stood.", "kind")
        metrics.gauge("requests_running", "Requests that hold a slot.", lambda: generator.running)
        metrics.gauge("requests_waiting", "Requests in the queue.", lambda: generator.waiting)
        metrics.gauge("requests_slow", "Requests that are slow to prepare.", lambda: preparer.slow.count)
        metrics.totals("seconds", "Time in the generation loop.", "phase", generator.seconds)

    async def count_tokens(self, format: Format, request: Request) -> Response:
        raw = await request.body()

        def count() -> int:
            *_, body = self._read(format, raw)
            return self._generator.count_tokens(body)

        return wire.json_response({"input_tokens": await self._preparer.run(self._deadline(request), count)})

    async def answer(self, format: Format, request: Request) -> Response:
        entry = self._journal.open(request, format)
        entry.model = self._generator.name
        raw = await request.body()
        deadline = self._deadline(request)
        original, given, body = await self._preparer.run(deadline, lambda: self._read(format, raw))

        async def ask_again(corrections: Sequence[Document]) -> Generation:
            return await self._generate(request, CHAT.with_messages(body, corrections), deadline)

        first = await self._generate(request, body, deadline)
        asked = await self._preparer.run(
            deadline, lambda: Asked(format, given, self._options, self._facts, original)
        )
        entry.tools = asked.tools
        outlet = Outlet(asked.new_writer(self._generator.name))
        return await Tries(asked, outlet, ask_again, entry.note).respond(first)

    def _deadline(self, request: Request) -> Deadline:
        deadline = Deadline(self._timeout)
        app.cleanup(request).callback(deadline.cancel)
        return deadline

    def _read(self, format: Format, raw: bytes) -> tuple[Document, Document, Document]:
        """Return a request as it came, as it is fitted, and as a chat completion request."""
        with checked_at_each_call():
            original = load_request(raw)
            given = fit(format, original, TEXT_ONLY)
        # Each reference to a tool has become its whole definition, which takes memory once they are joined.
        self._room.draft().spend_on([given.get(key) for key in (format.history, *_PREAMBLES)])
        with checked_at_each_call():
            return original, given, as_chat(format, given)

    async def _generate(self, request: Request, body: Document, deadline: Deadline) -> Generation:
        """Start on a chat completion. Raises RequestError."""
        loop = asyncio.get_running_loop()
        inbox = asyncio.Queue[News]()

        def listen(news: News) -> None:
            if isinstance(news, Outcome):
                self._count_outcome(news)
            elif isinstance(news, list) and not body.get("stream"):
                return
            with contextlib.suppress(RuntimeError):  # The loop has closed, at shutdown.
                loop.call_soon_threadsafe(inbox.put_nowait, news)

        def submit() -> None:
            # The client may have left by the time that there is a job.
            deadline.on_cancel(self._generator.submit(body, listener=listen).cancel)

        await self._preparer.run(deadline, submit)
        timer = loop.call_later(deadline.seconds_left, inbox.put_nowait, deadline.error())
        app.cleanup(request).callback(timer.cancel)
        return _generation(inbox)

    def _count_outcome(self, outcome: Outcome) -> None:
        # No answer waits for such a turn, so nothing else counts it.
        if outcome.reason == "cancel":
            self._journal.metrics.count(Try(outcome.turn, outcome.reason, is_delivered=True))
        self._tokens.labels("prompt").inc(outcome.prompt_tokens)
        self._tokens.labels("cached").inc(outcome.cached_tokens)
        self._tokens.labels("completion").inc(outcome.completion_tokens)


async def _generation(inbox: "asyncio.Queue[News]") -> Generation:
    while isinstance(news := await inbox.get(), list):
        yield news
    if isinstance(news, RequestError):
        raise news
    yield news._try()
