"""What a mender is told besides the request."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from .._native import Dialect, Policy
from .._wire.format import FormatName

OnFailure: TypeAlias = Literal["notice", "raw", "nothing", "error"]

LIMIT_FIELDS = ("max_completion_tokens", "max_tokens", "n_predict")


@dataclass(frozen=True, kw_only=True)
class MenderOptions:
    """How responses are mended. One object serves any number of requests."""

    __module__ = "toolrescue"

    dialect: str | Dialect = "auto"
    """The format in which the model writes its calls."""
    policy: Policy = field(default_factory=Policy)
    """What may be rescued."""
    retries: int = 2
    """How often the model is asked again after a turn that has failed."""
    on_rejection: OnFailure = "notice"
    """What the client gets when the tries are used up."""
    clean_history: bool = True
    """Whether leaked markup is taken out of past turns."""
    stream_arguments: bool = False
    """Whether the arguments of a turn's first call are sent as they come."""
    pass_stop_strings: bool = False
    """Whether the upstream applies the request's stop strings, where they can cut a call."""

    def __post_init__(self) -> None:
        Dialect(self.dialect)
        if not isinstance(self.retries, int) or self.retries < 0:
            raise ValueError(f"retries must be an integer of at least 0, not {self.retries!r}")
        if self.on_rejection not in get_args(OnFailure):
            choices = ", ".join(map(repr, get_args(OnFailure)))
            raise ValueError(f"on_rejection must be one of {choices}, not {self.on_rejection!r}")


@dataclass(frozen=True, kw_only=True)
class UpstreamFacts:
    """What is known of the server that answers. With it, fewer calls are refused as possibly cut."""

    __module__ = "toolrescue"

    dialect: Dialect | None = None
    """That of the model's template. It takes the place of `auto`."""
    context: int | None = None
    """The tokens that its context holds."""
    limit: int | None = None
    """The most tokens that it writes for a request that sets no limit."""
    shows_own_limit: bool = False
    """Whether `limit=None` means that it has none."""
    limit_fields: tuple[str, ...] = LIMIT_FIELDS
    """The fields of a chat completion request that it takes for a limit."""
    reports_cuts_in: tuple[FormatName, ...] = ()
    """The formats in which it reports a cut even if the turn has calls."""
    streams_usage: bool = False
    """Whether its streams of chat completions count their tokens unasked."""
    is_gateway: bool = False
    """Whether it stands before other servers, and may say that the model has ended a turn which was cut."""
    takes_empty_answers: bool = False
    """Whether it and its template take an assistant's message without words, as a failed turn may be."""


def check_types(options: object, facts: object = None) -> None:
    if not isinstance(options, MenderOptions | None):
        raise TypeError(f"options must be a MenderOptions, not {type(options).__name__}")
    if not isinstance(facts, UpstreamFacts | None):
        raise TypeError(f"facts must be an UpstreamFacts, not {type(facts).__name__}")
