"""From a request to all that its generation needs: prompt, tools, grammar and limits."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._choice import choose
from .._deadline import Deadline, checked_at_each_call, checked_by
from .._errors import RequestError
from .._fit import TEXT_ONLY, fit
from .._history import clean_past
from .._log import log
from .._native import Dialect, Guide, Parser, Policy, check_template, grammar_before_answer
from .._steering import calibration, describe
from .._wire import CHAT
from . import _offer
from ._answer import answer_grammar
from ._constraint import Constraint
from ._habits import Habits
from ._odds import Odds
from ._offer import Offer, Offers
from ._prompt import Prompt, Prompter
from ._request import Request, validate
from ._room import Room
from ._settings import Settings
from ._template import Template
from ._tokens import Tokens

NEUTRAL_SECONDS = 1
"""The prompt for calibration may be made in the generation loop, where all requests wait for it."""
_Render = Callable[[list[Any]], Prompt]


class ChatModel:
    """What all requests to one model share."""

    def __init__(
        self, tokens: Tokens, templates: Mapping[str, str], context: int, settings: Settings
    ) -> None:
        """`templates` are the model's own, under the names `default` and `tool_use`."""
        own_template = templates.get("tool_use") or templates.get("default")
        source = settings.chat_template or own_template
        if not source:
            raise ValueError("the model has no chat template; give one with --chat-template")
        if settings.chat_template and own_template:
            for issue in check_template(settings.chat_template, own_template):
                log.warning("the chat template loses markers: %s", issue.message)
        self.tokens = tokens
        self.settings = settings
        self._context = context
        self._room = Room(context)
        template = Template(source, tokens.named(), self._room)
        if template.knows_tools and not template.shows_past_calls:
            log.warning("the chat template drops past calls, so the model will not see what it has called")
        plain_source = settings.chat_template or templates.get("default") or source
        plain = template if plain_source == source else Template(plain_source, tokens.named(), self._room)
        self.dialect = _dialect(settings, source, own_template) if template.knows_tools else describe.DIALECT
        self.may_reason = any(marker in source + plain_source for marker in self.dialect.reasoning_markers)
        """If not, a grammar must not offer reasoning. The model would take it as a way back to prose."""
        self.takes_empty_answers = template.takes.empty_answers
        self._prompter = Prompter(tokens, self.dialect, template, plain, source + plain_source, self._room)
        # It takes a moment, which the first request should not have to wait.
        _ = tokens.for_grammars
        policy = settings.policy or Policy()
        self.policy = policy if settings.rescue else policy.replace(rescue=False)
        markers = (tokens.encode(marker.encode()) for marker in self.dialect.end_markers)
        self.end_tokens = tokens.ends | {ids[0] for ids in markers if len(ids) == 1}
        """Those that end a turn, whether or not the model flags them."""
        self.habits = Habits()
        self.odds = Odds()
        self._offers = Offers(self.dialect, tokens)

    def prepare(self, body: Mapping[str, Any]) -> "Task":
        """Check a request and make it ready. Raises RequestError."""
        with _bounded_depth():
            return self._prepare(body)

    def _prepare(self, body: Mapping[str, Any]) -> "Task":
        request, messages, render = self._read(body)
        if any(token >= len(self.tokens.pieces) for token in request.logit_bias):
            raise RequestError(f"logit_bias: this model's token ids end at {len(self.tokens.pieces) - 1}")
        rendered = render(messages)
        prompt = self._encode(rendered)
        text = "".join(rendered.parts)
        # The tools are known to fit the context by now, which bounds the work on them.
        allowed, is_required, is_single = choose(request.tools, request.tool_choice)
        offer = self._offers.get(allowed, request.parallel_tool_calls and not is_single)
        asked = request.max_completion_tokens or request.max_tokens or self._context
        neutral = functools.partial(self._neutral_prompt, messages, render)
        limits = min(asked, self._context - len(prompt)), self._reasoning_budget(request)
        task = Task(self, request, offer, text, rendered.prefill, prompt, *limits, neutral)
        task.must_call = is_required
        task.required = self._from_the_start(task, is_required)
        if task.required is None and self.settings.grammar:
            task.lazy = offer.lazy()
        return task

    def _from_the_start(self, task: "Task", must_call: bool) -> Constraint | None:
        """Return the grammar of the whole turn, if the request demands a call or a form of answer."""
        if not must_call and not task.request.forms():
            return None
        in_reasoning = Parser(self.dialect, prompt=task.text).state == "reasoning"
        before = (
            grammar_before_answer(self.dialect, in_reasoning) if in_reasoning or self.may_reason else None
        )
        answer = answer_grammar(task.request, before, self.tokens, bool(task.prefill))
        try:
            calls = task.offer.required(in_reasoning, self.may_reason) if len(task.offer.tools) else None
        except ValueError as error:
            raise RequestError(
                f"{'tool_choice' if must_call else 'the form of a call'} cannot be enforced: {error}"
            ) from None
        constraint = Constraint(self.tokens, calls, None if must_call else answer)
        begun = [] if in_reasoning else self.tokens.encode(task.prefill.encode(errors="replace"))
        if constraint.admitted(begun) == len(begun):
            all(map(constraint.take, begun))
        elif constraint.may_answer:
            raise RequestError(
                "the last assistant message is no start of an answer in the form that is asked for"
            )
        return constraint

    def _reasoning_budget(self, request: Request) -> int | None:
        if request.thinking_budget_tokens is not None:
            return request.thinking_budget_tokens
        if request.reasoning_effort == "none" or request.chat_template_kwargs.get("enable_thinking") is False:
            return 0
        is_asked_for = request.reasoning_effort or request.chat_template_kwargs.get("enable_thinking")
        return (self.settings.reasoning_budget or None) if is_asked_for else self.settings.reasoning_budget

    def count(self, body: Mapping[str, Any]) -> int:
        """Return the number of tokens in a request's prompt. Raises RequestError."""
        with _bounded_depth():
            _, messages, render = self._read(body)
            return len(self._tokenize(render(messages)))

    def _read(self, body: Mapping[str, Any]) -> tuple[Request, list[Any], _Render]:
        with checked_at_each_call():
            body = fit(CHAT, dict(body), TEXT_ONLY)
        self._room.check_messages(body.get("messages"))
        self._room.draft().spend_on([body.get(key) for key in ("messages", "tools", "chat_template_kwargs")])
        with checked_at_each_call():
            request = validate(body)
            return request, *self._conversation(body["messages"], request)

    def _conversation(self, messages: list[Any], request: Request) -> tuple[list[Any], _Render]:
        """Return the messages that the model is shown, and the function that renders them."""
        toolset = _offer.prepare(request.tools)
        if toolset and self.settings.clean_history:
            messages = clean_past(messages, self.dialect, toolset)
        variables: dict[str, Any] = (
            {"enable_thinking": False, "thinking": False} if self._reasoning_budget(request) == 0 else {}
        )
        if request.reasoning_effort:
            variables["reasoning_effort"] = request.reasoning_effort
        # A model that sees tools which it may not call keeps trying to.
        shown = None if request.tool_choice == "none" else request.tools
        variables |= request.chat_template_kwargs
        messages, shown = self._prompter.fit(messages, shown)
        return messages, functools.partial(self._prompter.render, tools=shown, variables=variables)

    def _neutral_prompt(self, messages: list[Any], render: _Render) -> list[int] | None:
        try:
            with checked_by(Deadline(NEUTRAL_SECONDS).check):
                return self._encode(render(calibration.neutral(messages)))
        except RequestError:
            return None

    def _tokenize(self, rendered: Prompt) -> list[int]:
        parts = [part.encode(errors="replace") for part in rendered.parts]
        self._room.check_prompt(parts)
        return self.tokens.encode_prompt(parts)

    def _encode(self, rendered: Prompt) -> list[int]:
        prompt = self._tokenize(rendered)
        if len(prompt) >= self._context:
            raise self._room.full(len(prompt))
        if not prompt:
            raise RequestError("the model's chat template made an empty prompt of these messages")
        return prompt


@dataclass
class Task:
    """One request, ready to run."""

    chat: ChatModel
    request: Request
    offer: Offer
    text: str
    prefill: str
    prompt: list[int]
    max_tokens: int
    reasoning_budget: int | None
    neutral_prompt: Callable[[], list[int] | None]
    """Makes a prompt with the same instructions and tools, and a request that says nothing."""
    must_call: bool = False
    required: Constraint | None = None
    """The grammar that holds from the first token."""
    lazy: Constraint | None = None
    """The grammar that holds once a call begins."""

    @property
    def has_grammar(self) -> bool:
        return self.required is not None or self.lazy is not None

    def guide(self) -> Guide:
        chat = self.chat
        settings = chat.settings
        return Guide(
            chat.dialect,
            self.offer.tools,
            prompt=self.text,
            vocabulary=chat.tokens.vocabulary,
            policy=chat.policy,
            deltas=settings.stream_arguments and self.request.stream,
            calls=bool(self.request.tools),
            required=self.must_call,
            parallel=self.offer.parallel,
            stop=self.request.stop,
            max_tokens=self.max_tokens,
            reasoning_budget=self.reasoning_budget,
            can_mask=self.has_grammar,
            own_grammar=self.required is not None,
            resume=settings.resume and settings.grammar,
            force_call=settings.force_call,
            way_back=settings.way_back,
            calibration=settings.calibration,
        )


@contextlib.contextmanager
def _bounded_depth() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise RequestError("the request is nested too deeply") from None


def _dialect(settings: Settings, template: str, own_template: str | None) -> Dialect:
    if settings.dialect is not None:
        return Dialect(settings.dialect)
    detected = Dialect.from_template(template) or Dialect.from_template(own_template or "")
    if detected is None:
        log.warning(
            "the chat template shows no known dialect, so there is no grammar; choose one with --dialect"
        )
    return detected or Dialect("auto")
