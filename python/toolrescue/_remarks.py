"""Finds the model's words in the text of a broken call.

A call that was broken off has no end, so its text runs on over whatever the model said next. Only what is
plainly a part of a call is left out here: markers, closed values, and the keys and signs around them. In
doubt, text stays.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._native import Dialect

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_LITERAL = r"(?:-?\d[\d.e+-]*|true|false|null|True|False|None)"
_NAME = r"[\w.-]+"
_NOTATION = re.compile(
    rf"""(?:
        {_STRING}(?=\s*(?:[,:>}})\]]|{_NAME}=|$))
        | {_LITERAL}(?=\s*(?:[,}})\]]|$))
        | {_NAME}(?:[=({{>]|:(?!\s)|"(?=[\s>]|$))
        | [\s{{}}\[\](),:=>]
    )*["']?""",
    re.VERBOSE | re.ASCII,
)
_BEGINS_WITH_KEY = re.compile(
    rf"""[\s\[{{,]*(?:["']{_NAME}["']\s*:|{_NAME}\({_NAME}=|{_NAME}=["'])|[\s\[]*\{{(?:["']|{_NAME}:)""",
    re.ASCII,
)
_ENDS_IN_KEY = re.compile(rf"[{{,]{_NAME}:\[*\Z", re.ASCII)
_SIGNS = re.compile(r"[\s{}\[\](),]*")
# A name, or the start of a key, a value or a marker. A sentence has spaces, or ends in a stop.
_STUB = re.compile(r"(?:[!-~]*[\w\"'`<>|/\\=-]|[<\[]\S*)?", re.ASCII)
_INNER_ROLES = (
    *("call_open", "name_open", "separator", "id_open", "header"),
    *("key_open", "key_close", "value_open", "closer", "quote"),
)


class _Markers(NamedTuple):
    pattern: re.Pattern[str]
    fences: frozenset[str]
    """Those that stand around a call's arguments."""
    section_openers: frozenset[str]
    call_openers: frozenset[str]
    inner: frozenset[str]
    """Those after which a call goes on."""
    value_openers: frozenset[str]
    value_closers: frozenset[str]


def remarks(raw: str, dialect: Dialect) -> Iterator[str]:
    """Yield each line, or part of one, that may be the model's words."""
    markers = _markers(dialect)
    pieces = ["", *markers.pattern.split(raw), ""]
    for before, stretch, after in zip(pieces[:-1:2], pieces[1::2], pieces[2::2], strict=True):
        first, *others = stretch.split("\n")
        # After a marker that is only mentioned, the sentence goes on with a space.
        is_in_call = before in markers.inner and (not first.startswith(" ") or _BEGINS_WITH_KEY.match(first))
        is_enclosed = before in markers.value_openers and after in markers.value_closers
        # Where one quote opens and closes, text between two values is enclosed too. It ends in the next key.
        is_between_values = before == after and _ENDS_IN_KEY.search(stretch)
        if is_in_call and is_enclosed and not is_between_values:
            continue
        lines = [_after_notation(first) if is_in_call else _words(first)]
        lines += map(_words, others)
        yield from (line for line in lines if line.strip() and line.strip() not in markers.fences)


def runs_into_another(raw: str, dialect: Dialect) -> bool:
    """Whether a call holds the start of a second, whose closers may be all that made it well-formed."""
    markers = _markers(dialect)
    return sum(marker in markers.call_openers for marker in markers.pattern.findall(raw)) > 1


def without_openers_of_words(text: str, dialect: Dialect) -> str:
    """Remove each opener whose first line of text is words, which the parser would skip to reach a call."""
    markers = _markers(dialect)
    pieces = markers.pattern.split(text)
    first_line = next_marker = ""
    for place in reversed(range(1, len(pieces), 2)):
        marker, stretch = pieces[place], pieces[place + 1].strip()
        if stretch or next_marker in markers.inner:
            first_line = stretch.partition("\n")[0].rstrip()
        is_opener = marker in markers.section_openers or marker in markers.call_openers
        if is_opener and _after_notation(first_line) and not _BEGINS_WITH_KEY.match(first_line):
            pieces[place] = ""
        next_marker = pieces[place]
    return "".join(pieces)


def lone_word(raw: str, dialect: Dialect) -> str | None:
    """Return the plain word that is all that a call holds. Nothing but its place says that it is a name."""
    markers = _markers(dialect)
    pieces = markers.pattern.split(raw)
    if any(marker in markers.inner for marker in pieces[3::2]):
        return None
    word = " ".join(pieces[::2]).strip()
    # One in lower case that the text ends in may be a name that was cut.
    if not word.isalpha() or (word.islower() and raw.endswith(word)):
        return None
    return word


def _words(line: str) -> str:
    if _BEGINS_WITH_KEY.match(line) or _SIGNS.fullmatch(line):
        return _after_notation(line)
    return line


def _after_notation(line: str) -> str:
    rest = _NOTATION.sub("", line, count=1).strip()
    return "" if _STUB.fullmatch(rest) else rest


@functools.lru_cache(maxsize=16)
def _markers(dialect: Dialect) -> _Markers:
    names = [name for name in Dialect.names() if name != "auto"]
    family = map(Dialect, names) if dialect.name == "auto" else [dialect]
    roles = [pair for each in family for pair in _roles(each.spec["forms"] + each.spec.get("markers", []))]

    def having(*wanted: str) -> frozenset[str]:
        return frozenset(text for role, text in roles if role in wanted)

    # A marker that is an ordinary word may be one here, and one after a single backtick is quoted.
    texts = [text for text in dialect.markers if not text[0].isalpha()]
    either = "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
    return _Markers(
        re.compile(f"(?:(?<!`)|(?<=``))({either})"),
        fences=frozenset(text.strip() for text in having("text") if text.strip().startswith("```")),
        section_openers=having("section"),
        call_openers=having("call_open"),
        inner=having(*_INNER_ROLES),
        value_openers=having("value_open", "key_open", "quote"),
        value_closers=having("closer", "key_close", "quote"),
    )


def _roles(spec: Any) -> Iterator[tuple[str, str]]:
    """Yield each text in a spec with the name of its field. Of a section, that is the opener."""
    if isinstance(spec, list):
        for item in spec:
            yield from _roles(item)
    elif isinstance(spec, dict):
        for role, value in spec.items():
            if isinstance(value, str):
                yield role, value
            elif role == "section":
                yield role, value[0]
            else:
                yield from _roles(value)
