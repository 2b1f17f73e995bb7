"""A callback for LiteLLM's proxy: `callbacks: [toolrescue.integrations.litellm.callback]`."""

import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.proxy.route_llm_request import route_request

from .. import Mender, MenderOptions, RequestError, UpstreamFacts
from .._log import log, log_turn
from .._mend.aliases import Aliases
from .._mend.options import check_types
from .._wire import CHAT, MESSAGES, RESPONSES, Format
from .._wire.documents import Document, dump, load
from ._litellm_shapes import TurnError, bytes_of, chunks_of, document_of, response_like

__all__ = ["Callback", "callback"]

_FORMATS = {"acompletion": CHAT, "aresponses": RESPONSES, "anthropic_messages": MESSAGES}
_OF_ONE_CALL = ("deployment", "litellm_call_id", "litellm_logging_obj")
# LiteLLM says `stop` for a stream that just breaks off, and asks for the usage itself where it may.
_FACTS = UpstreamFacts(is_gateway=True, streams_usage=True)


class Callback(CustomGuardrail):  # type: ignore[misc]
    """Mends the answers to requests with tools, and asks again through LiteLLM's router.

    It is a guardrail because plain callbacks run after all guardrails, which would not see a rescued call.
    """

    def __init__(self, options: MenderOptions | None = None) -> None:
        check_types(options)
        super().__init__(guardrail_name="toolrescue", default_on=True)
        self._options = options
        self._aliases = Aliases()
        self._call_types = weakref.WeakKeyDictionary[Any, str]()
        """That of each request under way, by its logging object. The later hooks are not told."""
        self._stops = weakref.WeakKeyDictionary[Any, Any]()
        """The client's stop strings, where the request has gone upstream without them."""

    def should_run_guardrail(self, data: Document, event_type: Any) -> bool:
        # LiteLLM holds back some streams of other routes for any guardrail that wants to run.
        if not data.get("tools"):
            return False
        return bool(super().should_run_guardrail(data, event_type))

    async def async_pre_call_deployment_hook(self, kwargs: Document, call_type: Any) -> Document:
        """Only by now has LiteLLM checked and decrypted `previous_response_id`."""
        return self._aliases.renamed(RESPONSES, kwargs)

    async def async_post_call_success_deployment_hook(
        self, request_data: Document, response: Any, call_type: Any
    ) -> None:
        """A guardrail's own would mend each try by itself, and then the answer once more."""

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: Document, call_type: str
    ) -> Document:
        format = _FORMATS.get(call_type)
        if format is None or data.get("litellm_logging_obj") is None:
            return data
        self._call_types[data["litellm_logging_obj"]] = call_type
        mender = Mender(data, format.name, self._options, _FACTS)
        if mender.has_tools and (stops := format.options(data).get("stop")):
            self._stops.setdefault(data["litellm_logging_obj"], stops)
        data.update(mender.request)
        return data

    async def async_post_call_success_hook(
        self, data: Document, user_api_key_dict: Any, response: Any
    ) -> Any:
        call = self._call(data, user_api_key_dict)
        return response if call is None else await call.whole(response)

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Document
    ) -> AsyncIterator[Any]:
        call = self._call(request_data, user_api_key_dict)
        if call is None:
            async for chunk in response:
                yield chunk
            return
        async with aclosing(call.streamed(response)) as pieces:
            async for piece in pieces:
                for chunk in chunks_of(call.format, piece):
                    yield chunk

    def _call(self, data: Document, key: Any) -> "_Call | None":
        """The mender is made anew, so that a further try has what other guardrails have masked since."""
        logging = data.get("litellm_logging_obj")
        if logging not in self._call_types:
            return None
        call_type = self._call_types[logging]
        format = _FORMATS[call_type]
        if logging in self._stops:
            data = format.with_stops(data, self._stops[logging])
        mender = Mender(data, format.name, self._options, _FACTS)
        return _Call(mender, call_type, key, self._aliases) if mender.has_tools else None


class _Call:
    """The tries of one request, of which LiteLLM has made the first."""

    def __init__(self, mender: Mender, call_type: str, key: Any, aliases: Aliases) -> None:
        self._mender = mender
        self._call_type = call_type
        self._key = key
        self._aliases = aliases
        self.format: Format = _FORMATS[call_type]

    async def whole(self, first: Any) -> Any:
        given = dump(document_of(first))
        answer = self._take_whole(given)
        while not self._mender.is_done:
            try:
                response = await self._ask_again()
            except Exception as failure:
                answer = self._finish(failure)
            else:
                answer = self._take_whole(dump(document_of(response)))
        return first if answer == given else response_like(first, load(answer))

    def _take_whole(self, body: bytes) -> bytes:
        self._mender.begin(200, "application/json")
        self._mender.feed(body)
        return self._finish()

    async def streamed(self, first: Any) -> AsyncGenerator[bytes, None]:
        while not self._mender.is_done:
            try:
                stream = await self._ask_again() if self._mender.tries else first
                async with aclosing(self._read(stream)) as pieces:
                    async for piece in pieces:
                        yield piece
            except Exception as failure:
                # It may be another guardrail's veto, which can come after the stream's last chunk.
                if not self._mender.tries:
                    raise
                yield self._finish(failure)
            else:
                yield self._finish()

    async def _read(self, stream: Any) -> AsyncGenerator[bytes, None]:
        self._mender.begin(200, "text/event-stream")
        try:
            async for chunk in stream:
                yield self._mender.feed(bytes_of(self.format, chunk))
                # LiteLLM counts the cost of a stream when that has been read to its very end.
                if self._mender.gives_up:
                    break
        finally:
            if hasattr(stream, "aclose"):
                await stream.aclose()

    async def _ask_again(self) -> Any:
        # They are set when the proxy starts, and the router again when its models change.
        from litellm.proxy.proxy_server import llm_router, user_model

        request = _as_new_call(self._mender.request)
        return await (await route_request(request, llm_router, user_model, self._call_type, self._key))

    def _finish(self, failure: Exception | None = None) -> bytes:
        """Raises the `failure` itself unless there is an answer without it."""
        error = None if failure is None else RequestError(str(failure), 502, "upstream_error")
        last = self._mender.finish(error)
        if failure is not None and self._mender.error is error:
            raise failure
        if failure is not None:
            log.warning("a further try has failed in LiteLLM with %s", type(failure).__name__)
        if self._mender.is_done:
            self._aliases.learn(self._mender)
            for tried in self._mender.tries:
                log_turn(tried.turn)
        if self._mender.error is not None:
            raise TurnError(self._mender.error)
        return last


def _as_new_call(data: Document) -> Document:
    """Keep the key, the team and the tags, so that the try is logged and paid for like the first."""
    request = {}
    for name, value in data.items():
        if name in _OF_ONE_CALL or name.startswith("_litellm"):
            continue
        is_written_to = name in ("metadata", "litellm_metadata") and isinstance(value, dict)
        request[name] = dict(value) if is_written_to else value
    return request


callback = Callback()
"""One with the default options, for LiteLLM's configuration to name."""
