"""The generation loop. One thread decodes all sequences in one batch, and each has its own parser."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from .._errors import ContextFullError, RequestError
from .._log import log, log_turn
from .._native import Dialect
from .._types import Event
from . import _fitting, _hub, _model
from ._batch import prompt_piece, worthwhile
from ._cache import Cache, shared_length
from ._chat import ChatModel, Task
from ._context import MOST_DRAFTED
from ._decoder import SPARE_TOKENS, Decoder, Feed, LlamaDecoder
from ._model import Placement
from ._outcome import Outcome
from ._reply import Reply
from ._sampling import Logits
from ._settings import Settings
from ._tokens import Tokens

News: TypeAlias = list[Event] | Outcome | RequestError

ANSWER_SHARE = 1 / 32
"""A request starts beside others only if this share of the pool stays free for their answers."""


class Job:
    """One request. Iterate over it for its events, or wait for `result()`."""

    def __init__(
        self, reply: Reply, listener: Callable[[News], None] | None, instruction_length: int
    ) -> None:
        self._news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._reply = reply
        self._tell = listener or self._news.put
        self._end: Outcome | RequestError | None = None
        self._is_cancelled = False
        self._instruction_length = instruction_length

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
        """Wait for the end, and drop any unread events. Raises RequestError if the request has failed."""
        deque(self, maxlen=0)
        assert isinstance(self._end, Outcome)
        return self._end


class Generator:
    """Runs chat completion requests on a GGUF file, or on `OWNER/REPO[:QUANT]` from the hub."""

    def __init__(self, model: str | Path, settings: Settings | None = None) -> None:
        self._settings = settings = settings or Settings()
        self._decoder, self._chat, self._placement = self._load(model, settings)
        self.placement = " ".join(self._placement.flags())
        """The flags that would place the weights as they are."""
        self.device = self._placement.device
        """The name of the device that runs the model."""
        self.name = _hub.name_of(model)
        """The model's name in responses."""
        self.dialect: Dialect = self._chat.dialect
        """The format in which the model writes its calls."""
        self.may_reason: bool = self._chat.may_reason
        """Whether the chat template has the dialect's reasoning markers."""
        self.takes_empty_answers: bool = self._chat.takes_empty_answers
        """Whether the chat template takes a past answer with neither words nor calls."""
        self.slots = self._decoder.slots
        """How many requests run at once."""
        self.context = self._decoder.context
        """The tokens that one request may take, with its prompt."""
        self.pool = self._decoder.pool
        """The tokens that all requests may take together."""
        self._cache = Cache(self._decoder)
        self._may_draft = settings.drafts and not self._decoder.is_recurrent
        self._waiting: deque[Job] = deque()
        self._running: dict[int, Job] = {}
        self._crowd: list[Job] = []
        """The last request for which the pool had no room, and those that were running then."""
        self.seconds = dict.fromkeys(("prefill", "decode", "parser_and_grammar", "outside_model"), 0.0)
        """The loop's time so far, by phase."""
        self._changed = threading.Condition()
        self._is_closed = False
        self._thread = threading.Thread(target=self._loop, name="toolrescue-generator", daemon=True)
        self._thread.start()

    def _load(self, model: str | Path, settings: Settings) -> tuple[Decoder, ChatModel, Placement]:
        path = _hub.locate(model)
        placement, fitted = _fitting.place(path, settings)
        pointer = _model.load(path, placement)
        decoder = LlamaDecoder(pointer, fitted, is_on_gpu=bool(placement.gpus))
        try:
            chat = ChatModel(Tokens(pointer), _model.chat_templates(pointer), decoder.context, settings)
            return decoder, chat, placement
        except Exception:
            decoder.close()
            raise

    def __enter__(self) -> "Generator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def running(self) -> int:
        """The number of requests that hold a slot."""
        return len(self._running)

    @property
    def waiting(self) -> int:
        """The number of requests that wait for a slot, or for room in the pool."""
        return len(self._waiting)

    def count_tokens(self, request: Mapping[str, Any]) -> int:
        """Return the number of tokens in a request's prompt. Raises RequestError."""
        return self._chat.count(request)

    def submit(self, request: Mapping[str, Any], *, listener: Callable[[News], None] | None = None) -> Job:
        """Start on the body of a chat completion request. Raises RequestError, with 429 for a full queue.

        A `listener` is called in the loop's thread with each list of events, and last with the outcome or the
        error. The job then serves only to cancel.
        """
        self._check_room()
        task = self._chat.prepare(request)
        job = Job(Reply(task), listener, self._instruction_length(task))
        with self._changed:
            self._check_room()
            self._waiting.append(job)
            self._changed.notify()
        return job

    def _instruction_length(self, task: Task) -> int:
        """Return where calibration will go on from, if that takes a checkpoint. Otherwise 0."""
        if self._decoder.is_recurrent or not self._decoder.needs_checkpoints:
            return 0
        if not (self._settings.calibration and task.has_grammar and task.request.tools):
            return 0
        return shared_length(task.neutral_prompt() or [], task.prompt)

    def close(self) -> None:
        """Cancel all requests, and free the model."""
        with self._changed:
            was_closed = self._is_closed
            self._is_closed = True
            self._changed.notify()
        self._thread.join()
        if not was_closed:
            self._decoder.close()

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
                while not (self._running or self._waiting or self._is_closed):
                    self._changed.wait()
                self._drop_cancelled()
                if self._is_closed:
                    return
            # In one step for both, llama.cpp would scan every stream's cache for each of the prompt's tokens.
            self._step("decode", self._stream_feeds)
            if self._waiting or not all(job._reply.has_begun for job in self._running.values()):
                self._step("prefill", self._prompt_feeds)

    def _drop_cancelled(self) -> None:
        for job in [*self._waiting, *self._running.values()]:
            if job._is_cancelled or self._is_closed:
                if job in self._waiting:
                    self._waiting.remove(job)
                self._tell(job, job._reply.cancel())

    def _step(self, phase: str, plan: Callable[[], list[Feed]]) -> None:
        """Decode one batch and read its logits."""
        start = time.perf_counter()
        computed = self._decoder.seconds
        try:
            feeds = self._make_room(plan())
            logits = self._decoder.decode(feeds) if feeds else {}
            for feed in feeds:
                self._cache.record(feed)
            for feed in feeds:
                if feed.outputs:
                    self._advance(feed, logits)
        except Exception as error:
            for slot in list(self._running):
                self._fail(slot, error)
            self._cache.clear()
        computed = self._decoder.seconds - computed
        self.seconds[phase] += computed
        self.seconds["outside_model"] += time.perf_counter() - start - computed

    def _stream_feeds(self) -> list[Feed]:
        streams = [slot for slot, job in self._running.items() if job._reply.has_begun]
        room = self._decoder.shared_step
        feeds = []
        for left, slot in enumerate(streams, 1):
            feeds.append(self._feed(slot, room - (len(streams) - left)))
            room -= len(feeds[-1].tokens)
        return self._with_drafts(feeds, room)

    def _with_drafts(self, feeds: list[Feed], free: int) -> list[Feed]:
        """`free` is the room that the feeds leave in their step."""
        if not self._may_draft:
            return feeds
        most = min(free, MOST_DRAFTED)
        drafts = {}
        for feed in feeds:
            if feed.outputs:
                room = self._cache.room(feed.slot, len(feed.tokens) + most) - len(feed.tokens)
                # A draft must not take the cells that calibration needs.
                spare = self.pool - SPARE_TOKENS - feed.position - len(feed.tokens)
                drafts[feed.slot] = self._running[feed.slot]._reply.draft(min(room, spare))
        if not any(drafts.values()):
            return feeds
        chosen = worthwhile(drafts, sum(len(feed.tokens) for feed in feeds), most)
        return [feed.with_draft(chosen.get(feed.slot, [])) for feed in feeds]

    def _prompt_feeds(self) -> list[Feed]:
        # A prompt waits for the one before it, whose prefix it may share.
        slot = next((slot for slot, job in self._running.items() if not job._reply.has_begun), None)
        if slot is None:
            slot = self._admit()
        if slot is None:
            return []
        is_alone = len(self._running) == 1
        room = self._decoder.step if is_alone else self._decoder.shared_step
        reply = self._running[slot]._reply
        left = len(reply.task.prompt) + len(reply.tokens) - self._cache.length(slot)
        feed = self._feed(slot, prompt_piece(left, room))
        # A token costs least beside a prompt, and turns mostly begin alike.
        return self._with_drafts([feed], room - len(feed.tokens))

    def _make_room(self, feeds: list[Feed]) -> list[Feed]:
        """Return the feeds that the pool has room for. The requests that began last return to the queue."""
        while self._running:
            # Whether a turn is calibrated must not depend on other requests.
            spare = SPARE_TOKENS if len(self._running) > 1 else 0
            if self._cache.make_room(sum(len(feed.tokens) for feed in feeds) + spare, self._running):
                break
            slot = next(reversed(self._running))
            feeds = [feed for feed in feeds if feed.slot != slot]
            if len(self._running) == 1:
                self._fail(
                    slot, ContextFullError("shorten the messages, or raise --context", context=self.context)
                )
                break
            with self._changed:
                self._waiting.appendleft(self._running.pop(slot))
        return feeds

    def _feed(self, slot: int, room: int) -> Feed:
        reply = self._running[slot]._reply
        held = self._cache.length(slot)
        prompt = reply.task.prompt
        room = self._cache.room(slot, room)
        backlog = prompt[held : held + room + 1] + reply.tokens[max(held - len(prompt), 0) :]
        if len(backlog) > room:
            return Feed(slot, held, backlog[:room], 0)
        return Feed(slot, held, backlog, 1)

    def _admit(self) -> int | None:
        with self._changed:
            if not self._waiting or len(self._running) == self.slots:
                return None
            job = self._waiting[0]
            crowd = [job, *self._running.values()]
            if crowd == self._crowd:
                return None
            reply = job._reply
            slot = self._cache.claim(reply.task.prompt + reply.tokens, self._running, self._margin())
            if slot is None:
                self._crowd = crowd
                return None
            self._crowd = []
            self._running[slot] = self._waiting.popleft()
        self._cache.mark(slot, len(reply.task.prompt), job._instruction_length)
        if not reply.has_begun:
            reply.cached_tokens = self._cache.length(slot)
        return slot

    def _margin(self) -> int:
        """Return how many more cells of the pool the running requests will soon take."""
        backlog = sum(
            len(job._reply.task.prompt) + len(job._reply.tokens) - self._cache.length(slot)
            for slot, job in self._running.items()
        )
        return backlog + SPARE_TOKENS + int(ANSWER_SHARE * self.pool)

    def _advance(self, feed: Feed, logits: dict[int, Logits]) -> None:
        """Choose tokens for as long as they are those that were drafted, and one more."""
        job = self._running[feed.slot]
        reply = job._reply
        draft = feed.tokens[len(feed.tokens) - feed.outputs + 1 :]

        def look_aside(tokens: list[int]) -> Logits | None:
            logits.update({slot: rows.copy() for slot, rows in logits.items()})
            return self._cache.look_aside(feed.slot, tokens, self._running)

        before = reply.tokens
        start = len(reply.tokens)
        events = []
        try:
            while True:
                events += reply.step(logits[feed.slot][len(before) - start], look_aside)
                if (
                    reply.outcome
                    or reply.tokens is not before
                    or before[start:] != draft[: len(before) - start]
                ):
                    break
        except Exception as error:
            return self._fail(feed.slot, error)
        if not draft and reply.tokens is before:
            # The slot holds nothing that the turn has not kept.
            return self._tell(job, events)
        sound = start + shared_length(before[start:], draft)
        if reply.tokens is not before:
            sound = min(sound, shared_length(before, reply.tokens))
        # After a resume, the last token that stays is decoded again for its logits.
        sound = sound if reply.outcome else min(sound, len(reply.tokens) - 1)
        self._cache.truncate(feed.slot, len(reply.task.prompt) + sound)
        return self._tell(job, events)

    def _tell(self, job: Job, events: list[Event]) -> None:
        if events:
            job._tell(events)
        if (outcome := job._reply.outcome) is not None:
            self.seconds["parser_and_grammar"] += job._reply.seconds
            self._running = {slot: other for slot, other in self._running.items() if other is not job}
            log_turn(outcome.turn)
            job._tell(outcome)

    def _fail(self, slot: int, error: Exception) -> None:
        if not isinstance(error, RequestError):
            log.error("generation failed", exc_info=error)
            error = RequestError(f"generation failed: {error}", 500, "generation_failed")
        self._cache.truncate(slot, 0)
        self._running.pop(slot)._tell(error)
