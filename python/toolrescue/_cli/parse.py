"""Parse a saved output, and show its calls, repairs and refusals."""

import argparse
import io
import re
import sys
from typing import Any, get_args

from .. import Dialect, MenderOptions, Reason, Turn, parse
from .._audit.lines import Scanner
from .._audit.responses import format_of, read_response, tools_of
from .._audit.streams import joined
from .._files import UsageError, read_text, read_tools
from .._wire import Format
from . import report
from .dialects import name_or_spec

_OPENS_AS_JSON = re.compile(r'\s*(?:HTTP/\d|(?:data:|\[)?\s*\{\s*")')
_KEY_OF_A_RESPONSE = re.compile(r'"(?:choices|response|output|error|role|model)"\s*:')
# What each of the four formats has, in JSON or as Python prints it
_FIELD_OF_A_RESPONSE = re.compile(
    r"""\b(?:choices["']?\s*[:=]\s*\[|object["']?\s*[:=]\s*["']response\b|(?:stop|done)_reason["']?\s*[:=])"""
)


def add_arguments(cli: argparse.ArgumentParser) -> None:
    cli.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: standard input")
    cli.add_argument(
        "--dialect",
        required=True,
        type=name_or_spec,
        metavar="D",
        help="a spec file, or one of: " + ", ".join(Dialect.names()),
    )
    cli.add_argument(
        "--tools",
        metavar="FILE",
        help="a list of tools, a request body, an MCP tools/list result or JSON Lines; "
        "without it, nothing is rescued",
    )
    cli.add_argument("--prompt", default="", metavar="TEXT", help="the end of the prompt, such as '<think>'")
    cli.add_argument(
        "--reason", default="stop", choices=get_args(Reason), help="why the output ended (default: stop)"
    )
    cli.add_argument("--json", action="store_true", help="print the turn as JSON")


def run(arguments: argparse.Namespace) -> None:
    if arguments.file == arguments.tools == "-":
        raise UsageError("the output and the tools cannot both come from standard input; name a FILE")
    tools = None if arguments.tools is None else read_tools(arguments.tools)
    text = read_text(arguments.file)
    if format := format_of(text):
        turn = _read_response(text, format, tools or tools_of(text), arguments)
    else:
        turn = parse(text, arguments.dialect, tools, prompt=arguments.prompt, reason=arguments.reason)
        if _may_be_misread(text, turn):
            note = f"{arguments.file} is read as a raw output, but looks like a log or a response"
            print(report.one_line(f"toolrescue: {note}; for a log, run: toolrescue audit"), file=sys.stderr)
    print(report.as_json(turn) if arguments.json else "\n".join(report.rows(turn)))


def _may_be_misread(text: str, turn: Turn) -> bool:
    """A body that is cut, quoted or of another API cannot be told for certain from an answer."""
    if _FIELD_OF_A_RESPONSE.search(text):
        return True
    if turn.tool_calls or not _OPENS_AS_JSON.match(text):
        return False
    return bool(_KEY_OF_A_RESPONSE.search(text))


def _read_response(text: str, format: Format, tools: list[Any] | None, arguments: argparse.Namespace) -> Turn:
    what = f"{arguments.file} is a response in the format `{format.name}`, and no raw output"
    count = sum(format_of(line.value) is format for line in joined(Scanner(io.StringIO(text)).lines()))
    if count > 1:
        raise UsageError(f"{arguments.file} holds {count} responses; to read them all, run: toolrescue audit")
    if not tools:
        raise UsageError(f"{what}; to read it, give its request or its tools with --tools")
    options = MenderOptions(dialect=arguments.dialect, retries=0)
    try:
        turn = read_response({"tools": tools}, text, format, options).turn
    except ValueError as error:
        raise UsageError(f"{what}, and cannot be read: {error}") from None
    print(report.one_line(f"toolrescue: {what}; it is read as the proxy would"), file=sys.stderr)
    return turn
