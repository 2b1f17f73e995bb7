"""Runs `mlx_lm.server` with steered tool calls. It takes the same options."""

import dataclasses
import functools
import json
import logging
from collections.abc import Iterator
from typing import Any, cast

from mlx_lm import server

from .. import Event, Guide, Toolset
from ..openai import Completion
from ._mlx_lm_model import model_for
from ._mlx_lm_sampler import Sampler

log = logging.getLogger("toolrescue")
_plain_sampler = server._make_sampler


class _Refused(Exception):
    """A request that cannot be steered. The message says why."""


class _Reply:
    """One request with tools, over all its runs."""

    sampler: Sampler

    def __init__(self, body: dict[str, Any], stop: list[str], max_tokens: int) -> None:
        self._body = body
        self._stop = stop
        self._max_tokens = max_tokens
        self._prompt_tokens: int | None = None
        self.cached_tokens: int | None = None

    def prepare(self, tokenizer: Any, prompt: list[int]) -> None:
        if self._prompt_tokens is not None:
            return
        self._prompt_tokens = len(prompt)
        try:
            self.sampler = self._new_sampler(tokenizer, prompt)
        except (TypeError, ValueError, OverflowError) as error:
            raise _Refused(str(error)) from error

    def _new_sampler(self, tokenizer: Any, prompt: list[int]) -> Sampler:
        model = model_for(tokenizer)
        choice = self._body.get("tool_choice") or "auto"
        tools = _chosen(self._body["tools"], choice)
        parallel = self._body.get("parallel_tool_calls") is not False and not isinstance(choice, dict)
        guide = Guide(
            model.dialect,
            Toolset(tools),
            prompt=prompt,
            vocabulary=model.vocabulary,
            required=choice not in ("auto", "none"),
            parallel=parallel,
            stop=self._stop,
            max_tokens=self._max_tokens,
        )
        return Sampler(model, guide, lambda: model.compile_calls(tools, parallel))

    def usage(self) -> dict[str, Any]:
        prompt = self._prompt_tokens or 0
        return {
            "prompt_tokens": prompt,
            "completion_tokens": self.sampler.guide.spent,
            "total_tokens": prompt + self.sampler.guide.spent,
            "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
        }


def _chosen(tools: Any, choice: Any) -> Any:
    """Return the tools that `tool_choice` lets the model call."""
    match choice:
        case "auto" | "required":
            return tools
        case "none":
            return []
        case {"type": "function", "function": {"name": str(name)}}:
            named = [tool for tool in tools if _name_of(tool) == name]
            if not named:
                raise ValueError(f"tool_choice names {json.dumps(name)}, which is not among the tools")
            return named
    raise ValueError('tool_choice must be "none", "auto", "required" or a function')


def _name_of(tool: Any) -> str | None:
    match tool:
        case {"function": {"name": str(name)}}:
            return name
    return None


def _make_sampler(args: Any, tokenizer: Any) -> Any:
    draw = _plain_sampler(args, tokenizer)
    return args.reply.sampler.begin_run(draw) if hasattr(args, "reply") else draw


class _Generator(server.ResponseGenerator):  # type: ignore[misc]
    def _tokenize(self, tokenizer: Any, request: Any, args: Any) -> Any:
        prompt, segments, kinds, state, vision = super()._tokenize(tokenizer, request, args)
        if not hasattr(args, "reply"):
            return prompt, segments, kinds, state, vision
        if self.model_provider.draft_model is not None:
            # It would call the sampler for tokens that it may not keep.
            raise _Refused("tools cannot be combined with a draft model")
        args.reply.prepare(tokenizer, prompt)
        kept = args.reply.sampler.kept
        if vision is not None:
            vision.cache_key += kept
        return prompt + kept, [*segments[:-1], segments[-1] + kept], kinds, state, vision


class _PromptCache(server.LRUPromptCache):  # type: ignore[misc]
    def fetch_nearest_cache(self, model: Any, tokens: list[int]) -> tuple[Any, list[int]]:
        """A prompt that is cached in full ends the generation thread. After a rewind, one can be."""
        cache, rest = super().fetch_nearest_cache(model, tokens)
        if rest or not tokens:
            return cache, rest
        cache, rest = super().fetch_nearest_cache(model, tokens[:-1])
        return cache, [*rest, tokens[-1]]


class _Handler(server.APIHandler):  # type: ignore[misc]
    def handle_completion(self, request: Any, stop_words: list[str]) -> None:
        if not request.tools:
            super().handle_completion(request, stop_words)
            return
        if self.body.get("tool_choice") == "none":
            request.tools = None
        reply = _Reply(self.body, stop_words, self.max_tokens)
        try:
            self._check()
            run = self._begin_run(request, reply)
        except Exception as error:
            # The server answers 404 to all that fails here, such as a model that it cannot load.
            self._send_error(error, 400 if isinstance(error, _Refused) else 404)
            return
        completion = Completion(self.requested_model, dialect=reply.sampler.model.dialect)
        steps = self._steps(request, reply, run)
        try:
            if self.stream:
                self._send_stream(steps, reply, completion)
            else:
                self._send_whole(steps, reply, completion)
        except ConnectionError:
            log.info("the client has left")
        finally:
            self._context.stop()

    def _check(self) -> None:
        if self.logprobs or self.top_logprobs > 0:
            raise _Refused("tools cannot be combined with logprobs")
        if self.response_generator.model_provider.is_distributed:
            raise _Refused("tools cannot be used with a model that is distributed")

    def _begin_run(self, request: Any, reply: _Reply) -> Iterator[Any]:
        args = server.GenerationArguments(
            model=server.ModelDescription(self.requested_model, self.requested_draft_model, self.adapter),
            sampling=self._options(server.SamplingArguments),
            logits=self._options(server.LogitsProcessorArguments),
            # The server says "stop" after a stop string too, so the guide has those.
            stop_words=[],
            # The guide counts the tokens, and the one beyond them is the end of the run.
            max_tokens=self.max_tokens + 1,
            num_draft_tokens=self.num_draft_tokens,
            logprobs=False,
            top_logprobs=0,
            seed=self.seed,
            chat_template_kwargs=self.chat_template_kwargs,
        )
        args.reply = reply
        self._context, run = self.response_generator.generate(request, args, self._keep_alive)
        return cast("Iterator[Any]", run)

    def _options(self, kind: Any) -> Any:
        return kind(**{field.name: getattr(self, field.name) for field in dataclasses.fields(kind)})

    def _keep_alive(self, processed: int, total: int) -> None:
        log.info("Prompt processing progress: %d/%d", processed, total)
        if self.stream:
            self.wfile.write(f": keepalive {processed}/{total}\n\n".encode())

    def _steps(self, request: Any, reply: _Reply, run: Iterator[Any]) -> Iterator[list[Event]]:
        """Yield the events at each token, until the turn is over."""
        sampler = reply.sampler
        while True:
            for _ in run:
                yield [sampler.events.popleft() for _ in range(len(sampler.events))]
            if reply.cached_tokens is None:
                reply.cached_tokens = self._context.prompt_cache_count
            if sampler.error is not None:
                raise sampler.error
            if not sampler.is_run_over:
                raise RuntimeError("mlx-lm has ended the output, and the guide has not")
            if sampler.guide.turn is not None:
                return
            run = self._begin_run(request, reply)

    def _send_stream(self, steps: Iterator[list[Event]], reply: _Reply, completion: Completion) -> None:
        self._set_stream_headers(200)
        self.end_headers()
        try:
            for events in steps:
                # Only a write shows that the client has left, so a call that is held back sends comments.
                self.wfile.write(completion.sse(events) or b": keepalive\n\n")
        except ConnectionError:
            raise
        except Exception as error:
            log.exception("generation failed")
            for chunk in completion.error_chunks(str(error)):
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            return
        guide = reply.sampler.guide
        assert guide.turn is not None
        usage = reply.usage() if (self.stream_options or {}).get("include_usage") else None
        self.wfile.write(completion.last_sse(guide.turn, guide.reason, usage=usage))

    def _send_whole(self, steps: Iterator[list[Event]], reply: _Reply, completion: Completion) -> None:
        try:
            for _ in steps:
                pass
        except Exception as error:
            log.exception("generation failed")
            self._send_error(error, 500)
            return
        guide = reply.sampler.guide
        assert guide.turn is not None
        self._send_json(completion.response(guide.turn, guide.reason, usage=reply.usage()), 200)

    def _send_error(self, error: Exception, status: int) -> None:
        # OpenAI's client does not show the server's own kind of error, which is a bare string.
        self._send_json({"error": {"message": str(error)}}, status)

    def _send_json(self, document: Any, status: int) -> None:
        data = json.dumps(document).encode()
        self._set_completion_headers(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def main() -> None:
    # Its `main` reads the options and then serves, with no hook in between.
    server._make_sampler = _make_sampler
    server.ResponseGenerator = _Generator
    server.LRUPromptCache = _PromptCache
    server._run_http_server = functools.partial(server._run_http_server, handler_class=_Handler)
    server.main()


if __name__ == "__main__":
    main()
