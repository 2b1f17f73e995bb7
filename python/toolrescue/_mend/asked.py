"""What one request asks for, whatever its format."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from .._choice import ToolChoice, choose
from .._errors import RequestError
from .._log import log_unmended
from .._native import Dialect, Toolset
from .._wire import CHAT, Format
from .._wire.documents import Document, load_request
from .._wire.outlet import Outlet
from .._wire.tools import named_tools
from .._wire.translate import explaining
from .._wire.writer import Writer
from .cuts import Limits
from .options import LIMIT_FIELDS, MenderOptions, UpstreamFacts
from .rules import Rules
from .stops import is_end_marker


class Asked:
    """A request that cannot be read counts as one without tools, and has an `error`."""

    def __init__(
        self,
        format: Format,
        request: Document,
        options: MenderOptions,
        facts: UpstreamFacts | None = None,
        original: Document | None = None,
    ) -> None:
        """`original` is the request as the client sent it, if `request` has been fitted."""
        self._original = request if original is None else original
        self.format = format
        self.request = request
        self.options = options
        self.facts = facts
        self.fields: Document = {}
        """All but its messages and tools, under the names of chat completions."""
        self.tools: Sequence[Any] = ()
        self.error: RequestError | None = None
        dialect = Dialect(options.dialect)
        if dialect.name == "auto" and facts and facts.dialect:
            dialect = facts.dialect
        self.rules = Rules(dialect=dialect, policy=options.policy)
        try:
            with explaining():
                self._read()
        except RequestError as error:
            self.error = error

    def _read(self) -> None:
        self.fields = self.format.options(self.request)
        tools = self.format.tools(self.request)
        toolset = Toolset(tools)
        if not toolset:
            return
        if self.request.get("background"):
            raise RequestError("background: the answer is fetched later, on another route")
        if not isinstance(self.format.items(self.request), list | tuple):
            raise RequestError(f"{self.format.history} must be a list")
        self.rules = self._rules(toolset, tools)
        self.tools = list(tools)

    def _rules(self, toolset: Toolset, tools: Sequence[Any]) -> Rules:
        choice = ToolChoice([{"name": name} for name in toolset.names])
        # It may name one of the upstream's own tools.
        with contextlib.suppress(RequestError):
            choice = choose(choice.tools, self.fields.get("tool_choice"))
        allowed = frozenset(tool["name"] for tool in choice.tools)
        streamed = frozenset[str]()
        if self.options.stream_arguments and self.is_streamed and self.format.streams_arguments:
            streamed = allowed - {tool.full_name for tool in named_tools(tools) if tool.takes_free_text}
        return Rules(
            dialect=self.rules.dialect,
            policy=self.options.policy,
            tools=toolset,
            allowed=allowed if len(allowed) < len(toolset) else None,
            is_required=choice.is_required,
            is_single=choice.is_single or self.fields.get("parallel_tool_calls") is False,
            is_structured=(self.fields.get("response_format") or {}).get("type", "text") != "text",
            streamed=streamed,
        )

    @property
    def is_streamed(self) -> bool:
        return bool(self.fields.get("stream"))

    @property
    def shows_usage(self) -> bool:
        """Streamed chat completions have it only on request."""
        if self.format is not CHAT or not self.is_streamed:
            return True
        stream_options = self.fields.get("stream_options")
        return isinstance(stream_options, dict) and bool(stream_options.get("include_usage"))

    @property
    def choices(self) -> int:
        count = self.fields.get("n")
        return max(count, 1) if isinstance(count, int) else 1

    @property
    def limit(self) -> int | None:
        """The most tokens that the request allows."""
        return self._least(LIMIT_FIELDS)

    def _least(self, fields: Sequence[str]) -> int | None:
        limits = (self.fields.get(field) for field in fields)
        return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=None)

    @property
    def stops(self) -> list[str]:
        given = self.fields.get("stop")
        stops = given if isinstance(given, list) else [given]
        return [stop for stop in stops if stop and isinstance(stop, str)]

    def withhold_stops(self) -> None:
        """Take over the stop strings that could cut a call in the upstream."""
        if not self.rules.reads_text:
            return
        stops = [stop for stop in self.stops if not is_end_marker(stop, self.rules.dialect)]
        self.rules = dataclasses.replace(self.rules, stops=tuple(stops))

    def return_stops(self) -> None:
        """Leave them to the upstream after all."""
        self.rules = dataclasses.replace(self.rules, stops=())

    @property
    def upstream_stops(self) -> list[str]:
        withheld = set(self.rules.stops)
        return [stop for stop in self.stops if stop not in withheld]

    @property
    def limits(self) -> Limits:
        facts = self.facts or UpstreamFacts()
        tokens = self._least(facts.limit_fields) or facts.limit
        is_limit_known = facts.shows_own_limit or tokens is not None
        return Limits(
            tokens=tokens,
            context=facts.context,
            are_all_known=is_limit_known and facts.context is not None,
            has_stop_strings=bool(set(self.upstream_stops) - set(self.rules.dialect.end_markers)),
            choices=self.choices,
        )

    @property
    def history(self) -> Sequence[Any]:
        """The client's own. Fitting changes results and turns, and so would hide loops or feign them."""
        items = self.format.items(self._original)
        return items if isinstance(items, list | tuple) else ()

    @property
    def ends_in_prefill(self) -> bool:
        match self.format.items(self.request):
            case [*_, {"role": "assistant"}]:
                return True
        return False

    def new_writer(self, model: str | None = None) -> Writer:
        name = model or str(self.fields.get("model") or "")
        writer = self.format.writer(name, dialect=self.rules.dialect, tools=self.tools)
        Outlet(writer).echo(self.request)
        return writer


def request_to_mend(format: Format, body: bytes) -> Document | None:
    """Return None for a body that is no JSON object, which is to pass on as it is."""
    try:
        return load_request(body)
    except RequestError as error:
        if b'"tools"' in body:
            log_unmended(format.paths[0], str(error))
        return None
