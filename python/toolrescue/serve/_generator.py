"""The generation loop. One thread decodes all sequences in one batch, and each has its own parser."""

import functools
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from .._errors import RequestError
from .._log import log, log_turn
from .._native import Dialect
from .._types import Event
from . import _model
from ._cache import Cache
from ._chat import Chat
from ._engine import Engine, Feed, LlamaEngine
from ._reply import Outcome, Reply
from ._sampling import Logits
from ._settings import Settings
from ._tokens import Tokens

News: TypeAlias = list[Event] | Outcome | RequestError


class Job:
    """One request. Iterate over it for its events, or wait for `result()`."""

    def __init__(self, reply: Reply, listener: Callable[[News], None] | None) -> None:
        self._news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._reply, self._tell = reply, listener or self._news.put
        self._end: Outcome | RequestError | None = None
        self._is_cancelled = False

    def cancel(self) -> None:
        """Free the request's slot after the current decode step."""
        self._is_cancelled = True

    def __iter__(self) -> Iterator[Event]:
        while self._end is None:
            if isinstance(news := self._news.get(), list):
                yield from news
            else:
                self._end = news
        if isinstance(self._end, RequestError):
            raise self._end

    def result(self) -> Outcome:
        deque(self, maxlen=0)
        assert isinstance(self._end, Outcome)
        return self._end


class Generator:
    """Runs chat completion requests on a GGUF file, or on `OWNER/REPO/FILE.gguf` from the hub."""

    def __init__(self, model: str | Path, settings: Settings | None = None) -> None:
        self._settings = settings = settings or Settings()
        self._engine, self._chat, self.device = self._load(model, settings)
        self.name = Path(model).stem
        self.dialect: Dialect = self._chat.dialect
        self.slots, self.context = self._engine.slots, self._engine.context
        self._cache = Cache(self._engine)
        self._waiting: deque[Job] = deque()
        self._running: dict[int, Job] = {}
        self._seconds = dict.fromkeys(("prefill", "decode", "parser_and_grammar"), 0.0)
        self._changed, self._is_closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._loop, name="toolrescue-generator", daemon=True)
        self._thread.start()

    def _load(self, model: str | Path, settings: Settings) -> tuple[Engine, Chat, str]:
        pointer, device = _model.load(_model.locate(model), settings.device)
        engine = LlamaEngine(pointer, settings, device != "CPU")
        try:
            return (
                engine,
                Chat(Tokens(pointer), _model.chat_template(pointer), engine.context, settings),
                device,
            )
        except Exception:
            engine.close()
            raise

    def __enter__(self) -> "Generator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, request: Mapping[str, Any]) -> Job:
        """Start on the body of a chat completion request. Raises RequestError, with 429 for a full queue."""
        return self._submit(request, None)

    def _submit(self, request: Mapping[str, Any], listener: Callable[[News], None] | None) -> Job:
        self._check_room()
        job = Job(Reply(self._chat.prepare(request)), listener)
        with self._changed:
            self._check_room()
            self._waiting.append(job)
            self._changed.notify()
        return job

    def close(self) -> None:
        """Cancel all requests, and free the model."""
        with self._changed:
            was_closed, self._is_closed = self._is_closed, True
            self._changed.notify()
        self._thread.join()
        if not was_closed:
            self._engine.close()

    def _check_room(self) -> None:
        if self._is_closed:
            raise RequestError("the generator has been closed", 503, "closed")
        if len(self._waiting) + len(self._running) >= self.slots + self._settings.queue:
            raise RequestError(
                "all slots are busy and the queue is full; retry, or raise --queue", 429, "queue_full"
            )

    def _loop(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._running or self._is_closed)
                self._drop_cancelled()
                if self._is_closed:
                    return
            try:
                self._step()
            except Exception as error:
                for slot in list(self._running):
                    self._fail(slot, error)

    def _drop_cancelled(self) -> None:
        for job in [*self._waiting, *self._running.values()]:
            if job._is_cancelled or self._is_closed:
                if job in self._waiting:
                    self._waiting.remove(job)
                self._tell(job, job._reply.cancel())

    def _step(self) -> None:
        feeds: list[Feed] = []
        room = self._engine.step
        # Sequences that are decoding go first, so a long prefill only slows them.
        for slot in sorted(self._running, key=self._backlog):
            if room:
                feeds.append(self._feed(slot, room))
                room -= len(feeds[-1].tokens)
        # A prompt waits for the prefill before it, whose prefix it may share.
        if all(len(feed.tokens) == 1 for feed in feeds) and room and (admitted := self._admit()) is not None:
            feeds.append(self._feed(admitted, room))
        if not feeds:
            return
        start = time.perf_counter()
        logits = self._engine.decode(feeds)
        phase = "decode" if all(len(feed.tokens) == 1 for feed in feeds) else "prefill"
        self._seconds[phase] += time.perf_counter() - start
        for feed in feeds:
            self._cache.record(feed)
        for slot, row in logits.items():
            self._advance(slot, row)

    def _backlog(self, slot: int) -> int:
        reply = self._running[slot]._reply
        return len(reply.task.prompt) + len(reply.tokens) - self._cache.length(slot)

    def _feed(self, slot: int, room: int) -> Feed:
        reply, held = self._running[slot]._reply, self._cache.length(slot)
        prompt = reply.task.prompt
        tokens = (prompt[held : held + room] + reply.tokens[max(held - len(prompt), 0) :])[:room]
        return Feed(slot, held, tokens, len(tokens) == self._backlog(slot))

    def _admit(self) -> int | None:
        with self._changed:
            if not self._waiting or len(self._running) == self.slots:
                return None
            slot = self._cache.claim(self._waiting[0]._reply.task.prompt, self._running)
            self._running[slot] = job = self._waiting.popleft()
        job._reply.cached_tokens = self._cache.length(slot)
        return slot

    def _advance(self, slot: int, logits: Logits) -> None:
        job = self._running[slot]
        try:
            events = job._reply.step(logits, functools.partial(self._cache.look_aside, slot))
        except Exception as error:
            return self._fail(slot, error)
        if job._reply.outcome is None:
            # After a resume, the last token that stays is decoded again for its logits.
            self._cache.truncate(slot, len(job._reply.task.prompt) + len(job._reply.tokens) - 1)
        return self._tell(job, events)

    def _tell(self, job: Job, events: list[Event]) -> None:
        if events:
            job._tell(events)
        if (outcome := job._reply.outcome) is not None:
            self._seconds["parser_and_grammar"] += job._reply.seconds
            self._running = {slot: other for slot, other in self._running.items() if other is not job}
            log_turn(outcome.turn)
            job._tell(outcome)

    def _fail(self, slot: int, error: Exception) -> None:
        log.error("generation failed", exc_info=error)
        self._cache.truncate(slot, 0)
        self._running.pop(slot)._tell(RequestError(f"generation failed: {error}", 500, "generation_failed"))
