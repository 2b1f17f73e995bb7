"""Reads the files that people hand to the command, however their editor saved them."""

import errno
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ._native import Toolset

# A byte order mark also stands between files that were joined.
_GAP = re.compile(r"[\s\ufeff]*")
_TORN = re.compile(r"\{.*(?=\s*\Z|\s*\n\{)")


class UsageError(Exception):
    """Something that the user can put right. The message says what and where."""


def standard_input() -> BinaryIO:
    """Raises OSError if the process was started without one."""
    if sys.stdin is None:
        raise OSError(errno.EBADF, "standard input is closed; name a file, or pipe one in")
    return sys.stdin.buffer


def read_text(name: str) -> str:
    """Return a file, or standard input for `-`. It may be UTF-8, UTF-16 or UTF-32, as JSON may."""
    try:
        data = standard_input().read() if name == "-" else Path(name).read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        encoding = error.encoding.upper()
        raise UsageError(f"{name}, line {line}: the text is not {encoding}; save the file as UTF-8") from None


def read_documents(
    name: str, on_torn: Callable[[UsageError], None] | None = None
) -> Iterator[tuple[int, Any]]:
    """Yield the one JSON value in a file, or each of its JSON Lines, with the number of its line.

    With `on_torn`, a line of JSON Lines that was not written to its end is passed to it and skipped.
    """
    text = read_text(name)
    decoder = json.JSONDecoder()
    end = 0
    counted = 0
    line = 1
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line = line + text.count("\n", counted, start)
        counted = start
        try:
            document, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if on_torn and (torn := _TORN.match(text, start)):
                on_torn(UsageError(f"{name}, line {line}: invalid JSON; the line is skipped"))
                end = torn.end()
                continue
            place = f"line {error.lineno}, column {error.colno}"
            raise UsageError(f"{name}, {place}: invalid JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise UsageError(f"{name}, line {line}: the JSON is nested too deeply or too large") from None
        yield line, document
    if end == 0:
        raise UsageError(f"{name} is empty")


def read_tools(name: str) -> list[Any]:
    """Read a list of tools, a request body, an MCP `tools/list` result, or JSON Lines of any of these."""
    definitions: list[Any] = []
    for line, document in read_documents(name):
        found = _tools_in(document)
        if found is None:
            raise UsageError(
                f"{name}, line {line}: found no tools; expected a list of tools, "
                'an object with a "tools" list, or a tool with a "name"'
            )
        prepare_tools(found, f"{name}, line {line}")
        definitions += found
    prepare_tools(definitions, name)
    return definitions


def _tools_in(document: Any) -> list[Any] | None:
    match document:
        case list():
            return document
        case {"tools": list(tools)} | {"functions": list(tools)}:
            return tools
        case {"result": dict(inner)} | {"body": dict(inner)}:
            return _tools_in(inner)
        case {"name": _} | {"function": _} | {"type": str()}:
            return [document]
    return None


def prepare_tools(definitions: list[Any], place: str) -> Toolset:
    try:
        return Toolset(definitions)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{place}: {error}") from None
