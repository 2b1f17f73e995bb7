"""What one request lets a turn hold."""

from dataclasses import dataclass

from .._native import Dialect, Policy, Toolset


@dataclass(frozen=True, kw_only=True)
class Rules:
    dialect: Dialect
    policy: Policy
    tools: Toolset | None = None
    """None if the request offers none."""
    allowed: frozenset[str] | None = None
    """The names that `tool_choice` leaves, if it rules any out."""
    is_required: bool = False
    is_single: bool = False
    is_structured: bool = False
    """Whether the answer is to be JSON."""
    streamed: frozenset[str] = frozenset()
    """The tools whose arguments are sent as they come."""
    stops: tuple[str, ...] = ()
    """The stop strings that are kept from the upstream, and end the content."""

    @property
    def reads_text(self) -> bool:
        """Whether a call can be meant. If not, text is left as it is."""
        return self.tools is not None and self.allowed != frozenset()

    def allows(self, name: str) -> bool:
        return self.allowed is None or name in self.allowed
