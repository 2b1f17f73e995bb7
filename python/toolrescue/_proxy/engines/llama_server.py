"""llama.cpp's server."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from ..._errors import RequestError
from ..._fit import MEDIA, Takes, takes_of
from ..._native import Dialect
from ..._steering.calibration import neutral
from ..._wire import CHAT, MESSAGES, Format
from ..._wire.documents import Document
from ..._wire.reader import present, same_names, without
from ..upstream import Upstream
from .anthropic import as_llama_server_reads
from .base import Completions, Engine, Run, Step, Token, UpstreamModel, as_limit
from .budget import asked_budget, budget_fields, has_hidden_budget, is_reasoning
from .recent import Recent, digest
from .slots import Namesakes, Traces, decoy
from .verbatim import SEAM, Markers

_CHAT_ONLY = (
    *("messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stream_options", "stop"),
    *("max_tokens", "max_completion_tokens", "n_predict", "n", "logprobs", "seed", "user"),
    *("reasoning_budget_tokens", "thinking_budget_tokens"),
)
_TEMPLATE_STOPS = ("</assistant>", "<|role_end|>")
"""Laguna and Ling 3 may spell out the token that ends their turn, so the chat routes stop at its text."""
_MODALITIES = {"image": "vision", "audio": "audio", "video": "video"}

_LAST_FIELDS = (
    "stop",
    "stop_type",
    "truncated",
    "id_slot",
    "timings",
    "tokens_evaluated",
    "tokens_predicted",
)
_NEUTRAL_SCORES = 256
"""How many tokens are scored for calibration."""
_MOST_CALIBRATIONS = 64
_MOST_MODELS = 16
_MOST_PROMPTS = 4096
MOST_DISPLACED = 1024
"""The characters of a conversation that calibration may push out of its slot, or a 20th if more."""


@dataclass
class _Learnt:
    """What the proxy has found out about a model since the server started."""

    prompts: Recent[bytes, Namesakes] = field(default_factory=lambda: Recent(_MOST_PROMPTS))
    markers: Markers = field(default_factory=Markers)
    calibrations: Recent[bytes, Mapping[Token, float]] = field(
        default_factory=lambda: Recent(_MOST_CALIBRATIONS)
    )
    has_hidden_budget: bool | None = None
    trial: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held by the one request that finds that out."""

    def namesakes(self, prompt: str) -> Namesakes:
        key = digest(prompt)
        return self.prompts.get(key) or self.prompts.put(key, Namesakes())


class _Prompt(NamedTuple):
    text: str
    parts: list[str | int]
    """The same, as the server is to get it."""

    def then(self, tokens: Sequence[Token]) -> "_Prompt":
        parts = list(self.parts)
        for text, id in tokens:
            if id is None and isinstance(parts[-1], str):
                parts[-1] += text
            else:
                parts.append(text if id is None else id)
        return _Prompt(self.text + "".join(token.text for token in tokens), parts)

    def as_field(self) -> str | list[str | int]:
        first, *rest = self.parts
        return first if isinstance(first, str) and not rest else self.parts


class _Completions(Completions):
    takes_grammar = True
    may_interrupt = True
    reasoning_field = "reasoning_content"
    _slot: int | None = None
    _was_cancelled = False

    async def render(self, dialect: Dialect) -> None:
        assert isinstance(self._model.engine, LlamaServer)
        self._learnt = self._model.engine.learnt(self._model)
        self._dialect = dialect
        self.budget = asked_budget(self._chat)
        self._may_reason = dialect.reasoning_markers[1] in self._model.template
        self._start = await self._render(self._chat)
        if self.budget == 0 and is_reasoning(dialect, self._start.text):
            self._start = self._start.then([Token(dialect.reasoning_markers[1])])
        self.prompt = self._start.text
        self._traces = Traces(self._learnt.namesakes(self.prompt))
        # Control tokens that are not listed come back as empty text.
        markers = await self._tokenize([" ".join(dialect.markers)], True)
        self._preserved = sorted({token.text for token in markers})
        # Among scores even those do. There an end token is to stay empty, which is the wish to end.
        self._texts = {token.id: token.text for token in markers if token.text not in dialect.end_markers}
        if self._may_reason and await self._has_hidden_budget():
            raise RequestError("the upstream has a --reasoning-budget, which only its chat routes apply")

    async def _has_hidden_budget(self) -> bool:
        async with self._learnt.trial:
            if self._learnt.has_hidden_budget is None:
                self._learnt.has_hidden_budget = await has_hidden_budget(self._dialect, self._ask_model)
        return self._learnt.has_hidden_budget

    async def _ask_model(self, path: str, body: Document) -> Any:
        return await self._ask(path, same_names(self._chat, "model") | body)

    async def _tokenize(self, texts: list[str], has_controls: bool) -> list[Token]:
        request = {"content": texts, "parse_special": has_controls, "with_pieces": True}
        tokens = (await self._ask_model("/tokenize", request))["tokens"]
        return [Token(each["piece"], each.get("id")) for each in tokens if isinstance(each["piece"], str)]

    async def _pieces(self, texts: list[str], has_controls: bool) -> set[str]:
        return {token.text for token in await self._tokenize(texts, has_controls)}

    async def _render(self, chat: Document) -> _Prompt:
        markup = self._model.template + " ".join(self._dialect.markers)
        messages = await self._learnt.markers.guard(chat["messages"], self._pieces, markup)
        request = without(chat, "tool_choice", "stream", "stream_options") | {"messages": messages}
        parts = str((await self._ask("/apply-template", request))["prompt"]).split(SEAM)
        if len(parts) == 1:
            return _Prompt(parts[0], [parts[0]])
        tokenized = await self._ask_model("/tokenize", {"content": parts, "add_special": True})
        return _Prompt("".join(parts), tokenized["tokens"])

    async def neutral_scores(self, tokens: Sequence[Token]) -> Mapping[Token, float]:
        start = await self._render({**self._chat, "messages": neutral(self._chat["messages"])})
        prompt = start.then([Token(token.text) for token in tokens])
        key = digest(prompt.text)
        namesakes = self._learnt.namesakes(prompt.text)
        async with namesakes.lock:
            if (known := self._learnt.calibrations.get(key)) is not None:
                return known
            # The server would have to compute the rest of the conversation again.
            spare = max(MOST_DISPLACED, len(self.prompt) // 20)
            if not start.text.startswith(self.prompt[:-spare]):
                return {}
            if Traces(namesakes).may_be_held(""):
                await self._send_decoy(prompt, self._slot)
            request = {"prompt": prompt.as_field(), "n_predict": 1, "n_probs": _NEUTRAL_SCORES}
            request |= present(preserved_tokens=self._preserved, id_slot=self._slot)
            return self._learnt.calibrations.put(
                key, self._scores(await self._ask_model("/completion", request))
            )

    async def _send_decoy(self, prompt: _Prompt, slot: int | None) -> int | None:
        """Return the slot that is now safe for the prompt."""
        request = {
            "prompt": decoy(prompt.parts),
            "n_predict": 0,
            # It samples a token all the same. After the decoy's bytes that may not be UTF-8, and b9222 fails.
            "logit_bias": [["a", 1000]],
            "response_fields": ["id_slot"],
            **same_names(self._chat, "lora"),
            **present(id_slot=slot),
        }
        taken: int | None = (await self._ask_model("/completion", request)).get("id_slot")
        return taken

    def _body(self, run: Run, prompt: _Prompt, limit: int | None, slot: int | None) -> Document:
        body = without(self._chat, *_CHAT_ONLY) | present(
            prompt=prompt.as_field(),
            stream=True,
            return_tokens=True,
            preserved_tokens=self._preserved,
            response_fields=_LAST_FIELDS,
            n_predict=limit,
            seed=run.seed,
            grammar=run.grammar,
            n_probs=run.scores or None,
            temperature=0 if run.is_greedy else None,
            ignore_eos=None if run.may_end else True,
            id_slot=slot,
        )
        # A budget that forced a token against a grammar would leave none to choose.
        if (self._may_reason or self.budget is not None) and not run.is_in_call and not run.grammar:
            body |= budget_fields(self._dialect, self.prompt, run.tokens, self.budget)
        return body

    async def complete(self, run: Run) -> AsyncGenerator[Step]:
        if self._slot is not None:
            limit = min(filter(None, [run.limit, run.pause]), default=None)
            async with contextlib.aclosing(self._generate(run, limit)) as steps:
                async for step in steps:
                    yield step
            return
        # Only a run that ends names its slot. So the first has one token, which is often a call's opener.
        for step in [step async for step in self._generate(run, 1)]:
            if step.end != "length":
                yield step

    async def _open(self, run: Run, limit: int | None) -> tuple[Document, AsyncGenerator[Document]]:
        """Return a run's first chunk, and the rest."""
        prompt = self._start.then(run.tokens)
        # Its slot is still busy for a moment, and another one would lack the prompt.
        slot = self._slot if self._was_cancelled else None
        async with self._traces.lock:
            if self._traces.may_be_held(prompt.text.removeprefix(self.prompt)):
                slot = await self._send_decoy(prompt, slot)
            chunks = self._chunks("/completion", self._body(run, prompt, limit, slot), CHAT)
            return await anext(chunks), chunks

    async def _generate(self, run: Run, limit: int | None) -> AsyncGenerator[Step]:
        chunk, chunks = await self._open(run, limit)
        counted = 0
        # A token enters the slot when the next one is computed.
        held = "".join(token.text for token in run.tokens)
        latest = ""
        waiting: Step | None = None
        try:
            while not chunk.get("stop"):
                if "tokens_predicted" in chunk:
                    step = self._step(run, chunk, chunk["tokens_predicted"] - counted)
                    counted = chunk["tokens_predicted"]
                    held += latest
                    latest = chunk["content"]
                    if waiting is not None:
                        yield waiting
                    if run.marks_end:
                        waiting = step
                    else:
                        yield step
                chunk = await anext(chunks)
        except GeneratorExit:
            self._was_cancelled = True
            self._traces.note_cancel(held)
            raise
        finally:
            await chunks.aclose()
        is_cut = chunk.get("stop_type") == "limit"
        # An end token, or a part of a character, may have had no chunk of its own.
        has_sent_all = chunk.get("tokens_predicted") == counted
        self._traces.note_end(held if is_cut and has_sent_all else held + latest)
        self._note_last(chunk)
        if waiting is not None:
            yield waiting._replace(is_end_token=has_sent_all and not is_cut)
        if not is_cut:
            yield Step(end="stop")
        elif not counted or not _has_paused(run, chunk):
            yield Step(end="length")

    def _note_last(self, chunk: Document) -> None:
        if self._slot is None:
            self.prompt_tokens = chunk.get("tokens_evaluated", 0)
            self.cached_tokens = (chunk.get("timings") or {}).get("cache_n", 0)
        self._slot = chunk.get("id_slot", -1)
        self._was_cancelled = False

    def _step(self, run: Run, chunk: Document, count: int) -> Step:
        # A character that takes several tokens comes with the id of its last.
        ids = chunk.get("tokens") or []
        token = Token(chunk["content"], ids[0] if count == len(ids) == 1 else None)
        if not run.scores or token.id is None:
            return Step(token, count)
        scores = self._scores(chunk)
        best = next(iter(scores), token)
        if run.grammar is None or best.id == token.id or "\ufffd" in best.text:
            return Step(token, count, scores=scores)
        return Step(token, count, best, scores)

    def _scores(self, chunk: Document) -> dict[Token, float]:
        """Return the likeliest tokens in order, as the model scored them before any grammar."""
        (place, *_) = chunk.get("completion_probabilities") or [{}]
        scores = {}
        for each in place.get("top_logprobs", ()):
            text = bytes(each["bytes"]).decode(errors="replace") or self._texts.get(each["id"], "")
            scores[Token(text, each["id"])] = each["logprob"]
        return scores


def _has_paused(run: Run, last: Document) -> bool:
    """Whether the limit that a run has reached is only its pause, and not the turn's or the context's."""
    if run.pause is None or last.get("truncated"):
        return False
    return bool(last.get("tokens_predicted", run.pause) >= run.pause)


class LlamaServer(Engine):
    name = "llama-server"
    completions = _Completions
    streams_counts = True
    limits = ("max_completion_tokens", "max_tokens", "n_predict")
    shows_own_limit = False
    reports_cuts_in = ("chat", "messages")

    def __init__(self, upstream: Upstream) -> None:
        super().__init__(upstream)
        self._learnt = Recent[tuple[str, ...], _Learnt](_MOST_MODELS)

    def learnt(self, model: UpstreamModel) -> _Learnt:
        return self._learnt.get(model.identity) or self._learnt.put(model.identity, _Learnt())

    def as_own_chat(self, chat: Document, format: Format, request: Document) -> Document:
        if format is not MESSAGES:
            return chat
        effort = (request.get("output_config") or {}).get("effort")
        return chat | present(messages=as_llama_server_reads(request), reasoning_effort=effort)

    async def is_there(self) -> bool:
        return "default_generation_settings" in await self.upstream.inquire(None, "/props")

    async def model(self, client: Request, name: str) -> UpstreamModel | None:
        # A router needs the name, and a server of one model ignores it.
        path = self.route(name, f"/props?{urlencode({'model': name}, errors='replace')}")
        match await self.upstream.inquire(client, path):
            case {"chat_template": str(template)} as props:
                template = props.get("chat_template_tool_use") or template
                knows_tools = (props.get("chat_template_caps") or {}).get(
                    "supports_tools", "tools" in template
                )
                dialect = await run_in_threadpool(Dialect.from_template, template)
                settings = props.get("default_generation_settings") or {}
                context = as_limit(settings.get("n_ctx"))
                limit = as_limit((settings.get("params") or settings).get("n_predict"))
                stops = tuple(stop for stop in _TEMPLATE_STOPS if stop in template)
                # The media marker is drawn anew each time that the server starts.
                identity = tuple(str(props.get(key)) for key in ("model_path", "build_info", "media_marker"))
                takes = await run_in_threadpool(_takes, template, props.get("modalities"))
                return UpstreamModel(
                    self,
                    name,
                    dialect,
                    knows_tools,
                    context,
                    limit,
                    template,
                    stops,
                    identity=identity,
                    takes=takes,
                )
        return None


def _takes(template: str, modalities: Document | None) -> Takes:
    media = MEDIA - {"document"}
    if modalities is not None:
        media = frozenset(kind for kind, name in _MODALITIES.items() if modalities.get(name))
    # It would put the text before the results, and so between them and their calls.
    return takes_of(template)._replace(media=media, text_beside_results=False)
