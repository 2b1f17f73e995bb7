"""What a model takes in a request."""

from typing import NamedTuple

MEDIA = frozenset({"image", "audio", "video", "document"})


class Takes(NamedTuple):
    """With the defaults it takes everything."""

    any_ids: bool = True
    """If not, a call's id must be nine letters or digits."""
    system: bool = True
    """A system message, which it shows at the start."""
    developer: bool = True
    several_systems: bool = True
    """More than one of them at the start."""
    repeated_users: bool = True
    """Two user's messages in a row."""
    user_after_result: bool = True
    late_system: bool = True
    """A system message in mid-conversation, which it shows in its place."""
    parallel_calls: bool = True
    words_beside_calls: bool = True
    """An answer with both, of which it shows the calls."""
    past_calls: bool = True
    """If not, it shows results and leaves out their calls."""
    several_parts: bool = True
    """Content in more than one part of text."""
    text_beside_results: bool = True
    """One of Anthropic's messages with both, whose order it keeps."""
    empty_answers: bool = True
    """A past answer with neither words nor calls. Nothing is fitted to this: a correction depends on it."""
    media: frozenset[str] = MEDIA


TEXT_ONLY = Takes(media=frozenset())
UNKNOWN = Takes(several_systems=False, late_system=False, empty_answers=False)
"""For a template that cannot be rendered here. Some would drop such messages without a word."""
