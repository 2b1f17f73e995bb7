"""Stream a few broken outputs through the parser, and show before and after."""

import argparse
from typing import Any, NamedTuple

from .. import Parser, Reason, Toolset
from . import report


class _Sample(NamedTuple):
    title: str
    dialect: str
    output: str
    reason: Reason = "stop"


def _tool(name: str, **types: str) -> dict[str, Any]:
    properties = {key: {"type": kind} for key, kind in types.items()}
    return {"name": name, "parameters": {"properties": properties, "required": list(types)}}


_TOOLS = [
    _tool("bash", command="string"),
    _tool("write_file", path="string", content="string"),
    _tool("git_log", count="integer"),
]
_SAMPLES = [
    _Sample(
        "Shorthand tags and junk for a closer",
        "qwen3_xml",
        "Let me check the disk.\n\n<tool_call>\n<bash>\n<command>\ndf -h\n</</>\n</tool_call>",
    ),
    _Sample(
        "Quotes that were not escaped",
        "hermes",
        '<tool_call>\n{"name": "write_file", "arguments": {"path": "hi.py", "content": "print("hi")"}}\n'
        "</tool_call>",
    ),
    _Sample(
        "A leaked fragment, and parentheses for braces",
        "gemma4",
        "One moment.<|tool_call<|tool_call>call:git_log(count=5)<tool_call|>",
    ),
    _Sample(
        "A call at the end of the reasoning, and then silence",
        "deepseek_dsml",
        '<think>The log will tell.\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name="git_log">\n'
        '<｜DSML｜parameter name="count" string="false">3</｜DSML｜parameter>\n'
        "</｜DSML｜invoke>\n</｜DSML｜tool_calls></think>",
    ),
    _Sample(
        "A cut in the middle of `rm -rf /tmp/build`, which must not run",
        "hermes",
        '<tool_call>\n{"name": "bash", "arguments": {"command": "rm -rf /tmp/',
        "length",
    ),
]
_TOKEN_LENGTH = 4


def add_arguments(cli: argparse.ArgumentParser) -> None:
    """The demo has no options."""


def run(arguments: argparse.Namespace) -> None:
    tools = Toolset(_TOOLS)
    for sample in _SAMPLES:
        parser = Parser(sample.dialect, tools)
        for start in range(0, len(sample.output), _TOKEN_LENGTH):
            parser.feed(sample.output[start : start + _TOKEN_LENGTH])
        parser.finish(sample.reason)
        print(report.paint(f"== {sample.title} ({sample.dialect})"))
        print(report.row("before", sample.output), *report.rows(parser.turn), sep="\n", end="\n\n")
