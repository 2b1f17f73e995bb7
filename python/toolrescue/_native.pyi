from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, final

from typing_extensions import Self, disjoint_base

from ._types import Chunk, Code, Event, Reason, State, Tools, Verdict

__all__ = [
    "VERSION",
    "Content",
    "Dialect",
    "Grammar",
    "Guide",
    "Issue",
    "Parser",
    "Plan",
    "Policy",
    "Reasoning",
    "Rejected",
    "Stalled",
    "Stencil",
    "Step",
    "StopStrings",
    "ToolCall",
    "ToolCallDelta",
    "Toolset",
    "Turn",
    "Vocabulary",
    "check_template",
    "grammar_before_answer",
    "judge_call",
    "judge_calls",
    "parse",
    "verdict",
]

# A verdict or a state has `| Any`, so that a program which treats it as any other `str` type-checks.

VERSION: str

@final
class Parser:
    """Reads one turn of one sequence: `feed` it the output, and then call `finish`.

    `prompt` is the rendered prompt or its tail, which tells whether the turn starts inside reasoning.
    Without `tools`, nothing is rescued. `deltas=True` streams arguments, and `calls=False` only
    separates reasoning from the answer.
    """

    def __new__(
        cls,
        dialect: str | Dialect,
        tools: Tools | None = None,
        *,
        prompt: str | Sequence[int] = "",
        vocabulary: Vocabulary | None = None,
        policy: Policy | None = None,
        deltas: bool = False,
        calls: bool = True,
    ) -> Self: ...
    def feed(self, chunk: Chunk, /) -> Sequence[Event]:
        """Read more output: text, bytes, one token id or several. Return the events that it settles."""
    def finish(self, reason: Reason = "unknown") -> Sequence[Event]:
        """End the turn, and return the last events. Rescued calls arrive here at the latest.

        Pass "stop" only if the model ended the turn itself, since missing closers are then supplied.
        """
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, memo: object, /) -> Self: ...
    @property
    def state(self) -> State | Any:
        """What the parser is reading. It is "holding" while a broken or doubtful call waits."""
    @property
    def turn(self) -> Turn:
        """The result. It raises `RuntimeError` before `finish()`."""

def parse(
    output: Chunk,
    dialect: str | Dialect,
    tools: Tools | None = None,
    *,
    prompt: str | Sequence[int] = "",
    reason: Reason = "unknown",
    vocabulary: Vocabulary | None = None,
    policy: Policy | None = None,
) -> Turn:
    """Parse a whole output at once. The arguments are those of `Parser` and its `finish`.

    Pass `reason="stop"` if the model ended the turn itself, so that missing closers are supplied.
    """

@final
class Guide:
    """Steers one turn of one sequence, for whoever chooses its tokens.

    Until there is a `turn`, make a step as `plan` says, and `feed` it.
    """

    def __new__(
        cls,
        dialect: str | Dialect,
        tools: Tools | None = None,
        *,
        prompt: str | Sequence[int] = "",
        vocabulary: Vocabulary | None = None,
        policy: Policy | None = None,
        deltas: bool = False,
        calls: bool = True,
        required: bool = False,
        parallel: bool = True,
        stop: Sequence[str] = (),
        max_tokens: int | None = None,
        reasoning_budget: int | None = None,
        can_mask: bool = True,
        can_rewind: bool = True,
        own_grammar: bool = False,
        resume: bool = True,
        force_call: bool = False,
        way_back: float = 0.97,
        calibration: float = 0.0,
    ) -> Self: ...
    def feed(self, step: Step, /) -> Sequence[Event]:
        """Take the engine's next step, and return the events that it settles."""
    def calibrate(self, scores: Sequence[float] | None, /) -> None:
        """Answer `plan.score_names` with each token's score after a request that says nothing.

        With `None`, the likeliest name stands.
        """
    def grammar(self) -> str | None:
        """Return the GBNF of what may come next, or `None` if no grammar holds.

        If the call is malformed already, the guide lets go of the grammar, and the plan changes.
        """
    def begun(self) -> bytes:
        """Return the output from `plan.grammar_from` on, for an engine that has its own matcher."""
    def drop_grammar(self) -> None:
        """Tell the guide that the engine cannot hold this call to its grammar. The plan changes."""
    def begin_answer(self) -> Sequence[Event]:
        """Tell the guide that the engine's own grammar has ruled out a call.

        Return the content that was held back. It needs `own_grammar`.
        """
    @property
    def plan(self) -> Plan:
        """How the next step is to be made."""
    @property
    def state(self) -> State | Any:
        """What the parser is reading. It is "holding" while a broken or doubtful call waits."""
    @property
    def turn(self) -> Turn | None:
        """The result, or `None` while the turn goes on."""
    @property
    def reason(self) -> Reason:
        """Why the turn ended. It is "unknown" until then."""
    @property
    def stop_string(self) -> str | None:
        """The stop string that ended the turn, if one did."""
    @property
    def abandoned(self) -> Turn | None:
        """The turn as it stood before it was resumed, if it was."""
    @property
    def spent(self) -> int:
        """The tokens that the turn has taken, with those that were taken back."""
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, memo: object, /) -> Self: ...

@final
class Step:
    """One step of an engine: a token, or the end of its output."""

    def __new__(
        cls,
        text: str | bytes = "",
        id: int | None = None,
        *,
        logprob: float | None = None,
        overruled: Step | None = None,
        alternatives: Iterable[Step] = (),
        end: Reason | None = None,
        spent: int = 1,
    ) -> Self: ...
    @property
    def text(self) -> bytes:
        """The bytes of one token or of several. They may split a character."""
    @property
    def id(self) -> int | None:
        """The token's id, if the step is one token."""
    @property
    def logprob(self) -> float | None:
        """The logarithm of the chance that the model gave the token."""
    @property
    def overruled(self) -> Step | None:
        """What the model chose and the grammar forbade. A step without text is the wish to end."""
    @property
    def alternatives(self) -> tuple[Step, ...]:
        """The likeliest tokens at this place, each with its `logprob`."""
    @property
    def end(self) -> Reason | None:
        """Why the output ends here, if it does. "stop" is only for the model's own end token."""
    @property
    def spent(self) -> int:
        """The number of tokens that the step took."""
    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]: ...

@final
class Plan:
    """How the next step is to be made.

    `keep`, `insert` and `score_names` bind the engine, and the rest is advice.
    """

    @property
    def keep(self) -> int:
        """How many of the turn's steps stay. The engine drops the others."""
    @property
    def insert(self) -> bytes:
        """Text that must come next. Feed it back in one step or several."""
    @property
    def insert_id(self) -> int | None:
        """The id of `insert`, if that is a token which the engine has reported."""
    @property
    def score_names(self) -> tuple[Step, ...]:
        """Tokens whose scores `Guide.calibrate` needs before any further step."""
    @property
    def grammar_from(self) -> int | None:
        """The byte of the output from which the grammar holds, if it does."""
    @property
    def grammar_changed(self) -> bool:
        """Whether the engine must drop its grammar's state, and make a new one if a grammar holds."""
    @property
    def in_call(self) -> bool:
        """Whether a call is being written, where a penalty on repetition does harm."""
    @property
    def greedy(self) -> bool:
        """Whether to take the likeliest token."""
    @property
    def may_end(self) -> bool:
        """Whether the model may end its turn. If not, forbid the end token."""
    @property
    def banned(self) -> tuple[int, ...]:
        """Ids that the next token should not have."""
    @property
    def wants_scores(self) -> bool:
        """Whether to fill in the next step's `logprob` and `alternatives`."""
    @property
    def wants_openers(self) -> bool:
        """Whether the next step may begin the answer, so that its `alternatives` should have any opener."""
    @property
    def weighs_call(self) -> bool:
        """Whether even a token that the grammar forces needs its scores, as the call may be taken back."""

def judge_call(
    name: str,
    arguments: str,
    tools: Tools | None = None,
    *,
    reason: Reason = "unknown",
    policy: Policy | None = None,
) -> ToolCall | Rejected:
    """Judge a call that is already split into its name and the text of its arguments.

    Pass the turn's `reason` with its last call, and "stop" with the others.
    """

def judge_calls(
    calls: Sequence[tuple[str, str]],
    tools: Tools | None,
    *,
    reason: Reason,
    policy: Policy,
    earlier: Iterable[ToolCall],
) -> list[ToolCall | Rejected]:
    """Judge the split calls of one turn. `reason` is that of the last.

    They share `max_rescues` with the turn's `earlier` calls, of which each that has a repair counts.
    """

def verdict(
    reason: Reason,
    is_stalled: bool,
    is_cut_short: bool,
    has_rejection: bool,
    has_repair: bool,
    has_answer: bool,
) -> Verdict:
    """Return the verdict on a turn that no single parser has read."""

@final
class Dialect:
    """The format in which a model writes its reasoning and its calls.

    `name` is one of `names()`, a version or an alias.
    """

    def __new__(cls, name: str | Dialect) -> Self: ...
    @staticmethod
    def detect(chat_template: str) -> Dialect | None:
        """Return the one built-in dialect that fits the text of a Jinja chat template, or `None`.

        It does not run the template.
        """
    @staticmethod
    def from_spec(spec: Mapping[str, Any]) -> Dialect:
        """Return the dialect that a spec describes. A bad spec raises `ValueError`."""
    @staticmethod
    def from_template(chat_template: str) -> Dialect | None:
        """Return a dialect that reads the template's own calls back, built in or derived, or `None`.

        It runs the template in a sandbox, which needs the extra `templates`.
        """
    @property
    def spec(self) -> dict[str, Any]:
        """The dialect as plain data, which `from_spec` turns back into it."""
    @staticmethod
    def names() -> tuple[str, ...]:
        """Return the names of the built-in dialects, without aliases."""
    @staticmethod
    def aliases() -> dict[str, Dialect]:
        """Return every alias, with the dialect that it stands for."""
    @property
    def name(self) -> str:
        """The family's name, also for a dialect that was looked up by an alias."""
    @property
    def version(self) -> str | None:
        """The version that a grammar writes, where the family has several."""
    @property
    def markers(self) -> tuple[str, ...]:
        """The dialect's markers. A server must not strip these from the output before it is parsed."""
    @property
    def reasoning_markers(self) -> tuple[str, str]:
        """The opener and the closer of reasoning."""
    @property
    def end_markers(self) -> tuple[str, ...]:
        """The markers with which a model ends its turn. A server should stop at them."""
    def grammar(
        self,
        tools: Tools,
        format: Literal["gbnf", "lark", "structural_tag"] = "gbnf",
        *,
        required: bool = False,
        parallel: bool = True,
        in_reasoning: bool = False,
    ) -> Grammar:
        """Return the grammar of well-formed calls of `tools`.

        `format` is `"gbnf"` for llama.cpp, `"lark"` for llguidance or `"structural_tag"` for xgrammar.
        With `required`, the answer must be calls. Pass `in_reasoning` if the prompt has opened the
        reasoning.
        """

def grammar_before_answer(dialect: Dialect, in_reasoning: bool) -> str:
    """Return the Lark grammar of the reasoning and the header that may stand before an answer."""

@final
class Grammar:
    """A grammar, and the texts at which a lazy one begins to apply."""

    __match_args__ = ("text", "triggers")
    def __new__(cls, text: str, triggers: tuple[str, ...]) -> Self: ...
    @property
    def text(self) -> str:
        """The grammar, in the format that was asked for."""
    @property
    def triggers(self) -> tuple[str, ...]:
        """The markers from which it applies. There are none if a call is required."""

def check_template(replacement: str, original: str) -> tuple[Issue, ...]:
    """Say what a template `replacement` loses against the model's `original` one."""

@final
class Toolset:
    """The tools that a model was offered, prepared once for any number of parsers and threads.

    Each is a definition as in chat completions, the Responses API, Anthropic's API or MCP.
    """

    def __new__(cls, tools: Tools) -> Self: ...
    def __getnewargs__(self) -> tuple[list[dict[str, Any]]]: ...
    def __len__(self) -> int: ...
    @property
    def names(self) -> tuple[str, ...]:
        """The tools' names, in the order in which they were offered."""

@disjoint_base
class Vocabulary:
    """The bytes of each token id, prepared once."""

    def __new__(
        cls, pieces: Sequence[bytes], *, special: Iterable[int] = (), hidden: Iterable[int] | None = None
    ) -> Self: ...
    def __getnewargs_ex__(self) -> tuple[tuple[list[bytes]], dict[str, Any]]: ...
    def __len__(self) -> int: ...

@final
class Policy:
    """What a parser may rescue. It cannot be changed; `replace` makes another."""

    def __new__(
        cls,
        *,
        rescue: bool = True,
        max_rescues: int = 8,
        never_rescue: Iterable[str] = (),
        unknown_tools: Literal["reject", "pass"] = "reject",
        max_call_bytes: int = 16777216,
        synonyms: Mapping[str, str] | None = None,
    ) -> Self: ...
    def replace(self, **changes: Any) -> Self:
        """Return a copy in which the named fields have other values."""
    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]: ...
    @property
    def rescue(self) -> bool:
        """Whether to repair anything at all."""
    @property
    def max_rescues(self) -> int:
        """How many broken calls one turn may have rescued."""
    @property
    def never_rescue(self) -> tuple[str, ...]:
        """Tools whose calls must be well-formed. A name fits in any case or namespace."""
    @property
    def unknown_tools(self) -> Literal["reject", "pass"]:
        """Whether a well-formed call of a tool that was not offered is refused, or has a problem."""
    @property
    def max_call_bytes(self) -> int:
        """The size beyond which a call is refused at once."""
    @property
    def synonyms(self) -> Mapping[str, str]:
        """Keys that a model may write, each with the declared key that it stands for."""

@final
class Content:
    """More of the answer."""

    __match_args__ = ("text",)
    def __new__(cls, text: str) -> Self: ...
    @property
    def text(self) -> str:
        """The next piece. A parser's pieces join to `turn.content`."""

@final
class Reasoning:
    """More of the reasoning."""

    __match_args__ = ("text",)
    def __new__(cls, text: str) -> Self: ...
    @property
    def text(self) -> str:
        """The next piece. A parser's pieces join to `turn.reasoning`."""

@final
class Issue:
    """One repair or one problem."""

    __match_args__ = ("code", "message", "path")
    def __new__(cls, code: Code | str, message: str, path: str) -> Self: ...
    @property
    def code(self) -> Code | str:
        """The kind of issue, for programs: a `Code`, or one that a host has made up."""
    @property
    def message(self) -> str:
        """An explanation that is fit to send to the model. Its wording may change."""
    @property
    def path(self) -> str:
        """A JSON Pointer into the arguments, or empty if the issue is about no single value."""

@final
class ToolCall:
    """A call that the model made. Check its `problems` before you run it."""

    __match_args__ = ("index", "name", "id", "arguments_json", "repairs", "problems", "raw")
    def __new__(
        cls,
        index: int,
        name: str,
        id: str | None,
        arguments_json: str,
        repairs: tuple[Issue, ...],
        problems: tuple[Issue, ...],
        raw: str,
    ) -> Self: ...
    @property
    def index(self) -> int:
        """The call's number in the turn, from 0."""
    @property
    def name(self) -> str:
        """The tool's name, spelt as it was offered."""
    @property
    def id(self) -> str | None:
        """The call's id, if the model wrote one."""
    @property
    def arguments_json(self) -> str:
        """The arguments as a compact JSON object. Numbers keep their digits."""
    @property
    def repairs(self) -> tuple[Issue, ...]:
        """Each liberty that was taken to read the call."""
    @property
    def problems(self) -> tuple[Issue, ...]:
        """How a well-formed call does not fit its tool."""
    @property
    def raw(self) -> str:
        """The call as the model wrote it."""
    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments, as a new dict each time."""

@final
class ToolCallDelta:
    """A piece of a call's arguments. It is only sent with `deltas=True`."""

    __match_args__ = ("index", "name", "id", "text")
    def __new__(cls, index: int, name: str, id: str | None, text: str) -> Self: ...
    @property
    def index(self) -> int:
        """The index of the `ToolCall` or `Rejected` that will follow."""
    @property
    def name(self) -> str:
        """The tool's name."""
    @property
    def id(self) -> str | None:
        """The call's id, if the model has written one."""
    @property
    def text(self) -> str:
        """The next piece of JSON. The pieces of an accepted call join to its `arguments_json`."""

@final
class Rejected:
    """A region that was meant as a call and is not safe to run."""

    __match_args__ = ("index", "name", "problems", "raw")
    def __new__(cls, index: int | None, name: str | None, problems: tuple[Issue, ...], raw: str) -> Self: ...
    @property
    def index(self) -> int | None:
        """The index under which deltas were sent, if any were."""
    @property
    def name(self) -> str | None:
        """The tool's name, if one could be read."""
    @property
    def problems(self) -> tuple[Issue, ...]:
        """Why the call was refused."""
    @property
    def raw(self) -> str:
        """The region as the model wrote it."""

@final
class Stalled:
    """Advice that the model seems stuck. Parsing goes on."""

    __match_args__ = ("problem",)
    def __new__(cls, problem: Issue) -> Self: ...
    @property
    def problem(self) -> Issue:
        """What the model is stuck in, such as a run of blank space or a loop."""

@final
class Turn:
    """Everything that the model said in one turn."""

    __match_args__ = ("content", "reasoning", "tool_calls", "rejected", "problems", "verdict")
    def __new__(
        cls,
        content: str,
        reasoning: str,
        tool_calls: tuple[ToolCall, ...],
        rejected: tuple[Rejected, ...],
        problems: tuple[Issue, ...],
        verdict: Verdict | str,
    ) -> Self: ...
    @property
    def content(self) -> str:
        """The answer, without markup."""
    @property
    def reasoning(self) -> str:
        """The reasoning, without its markers."""
    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls to run, in the order in which they were written."""
    @property
    def rejected(self) -> tuple[Rejected, ...]:
        """The calls that were refused."""
    @property
    def problems(self) -> tuple[Issue, ...]:
        """What went wrong outside any call, such as dropped debris or a stall."""
    @property
    def verdict(self) -> Verdict | Any:
        """How the turn went, in one word."""
    @property
    def correction(self) -> str | None:
        """A message that tells the model what to correct, or `None` if the turn needs no correction."""

@final
class StopStrings:
    """Lets content pass up to the first of the `strings`, and holds back what may be the start of one."""

    def __new__(cls, strings: Sequence[str]) -> Self: ...
    def read(self, more: str) -> str:
        """Take more content, and return what is now known to come before any stop string."""

    def flush(self) -> str:
        """Return what is held, since no content follows it."""

    def note_markup(self) -> None:
        """A call or reasoning has ended, so a stop string may come next without its blank space."""

    @property
    def found(self) -> str | None:
        """The string that has ended the content, if one has."""

@final
class Stencil:
    """Writes the chunks for events of one `kind`. The text stands between each two `parts`.

    With `numbers`, the next of them stands in the first place instead. Each text is added to `kept`.
    """

    def __new__(
        cls,
        kind: type | None = None,
        parts: Sequence[bytes] = ...,
        kept: list[str] | None = None,
        numbers: Iterator[int] | None = None,
    ) -> Self: ...
    def fill(self, events: Sequence[Event], /) -> bytes | None:
        """Return the bytes for `events` if they are nothing or one text of this kind, or else `None`."""
