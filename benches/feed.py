"""The cost per token of `feed()` from Python, beside transformers' `ResponseParser` on the same tokens."""

import argparse
import json
import platform
import re
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import toolrescue
from transformers.cli.serving import utils as serving
from transformers.utils.chat_parsing.response_parser import ResponseParser

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}, "content": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "write_file", "parameters": PARAMETERS}}]
PEER_MODELS = {"hermes": "qwen3", "qwen3_xml": "qwen3_5"}
PROSE = "The parser reads each token once, and passes the text on as soon as it cannot be a marker.\n"
SOURCE = Path(argparse.__file__).read_text(encoding="utf-8")


class Workload(NamedTuple):
    name: str
    tokens: list[str]
    content: str
    arguments: dict[str, str] | None


def tokenize(text: str) -> list[str]:
    """Cut text into pieces of about four bytes, as a tokenizer does."""
    return re.findall(r"</?tool_call>| ?\w{1,7}| ?[^\w\s]{1,3}|\s+", text)


def workloads(dialect: str) -> Iterator[Workload]:
    prose = (PROSE * 50).strip()
    yield Workload("prose", tokenize(prose), prose, None)
    for kilobytes in (4, 40, 400):
        arguments = {"path": "cli.py", "content": (SOURCE * 8)[: kilobytes * 1000].strip()}
        body = json.dumps({"name": "write_file", "arguments": arguments})
        if dialect == "qwen3_xml":
            tags = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
            body = f"<function=write_file>\n{tags}</function>"
        yield Workload(f"{kilobytes} KB value", tokenize(f"<tool_call>\n{body}\n</tool_call>"), "", arguments)


def feed_all(feed: Callable[[str], Any], tokens: list[str]) -> float:
    start = time.process_time_ns()
    for token in tokens:
        feed(token)
    return (time.process_time_ns() - start) / len(tokens)


def ours(dialect: str, workload: Workload) -> float:
    parser = toolrescue.Parser(dialect, TOOLS)
    cost = feed_all(parser.feed, workload.tokens)
    parser.finish("stop")
    arguments = next((call.arguments for call in parser.turn.tool_calls), None)
    assert (parser.turn.content, arguments) == (workload.content, workload.arguments)
    return cost


def peer(dialect: str, workload: Workload) -> float:
    templates = serving._RESPONSE_TEMPLATE_FALLBACKS.items()
    template = next(template for models, template in templates if PEER_MODELS[dialect] in models)
    parser = ResponseParser(template, prefix="", tools=TOOLS)
    cost = feed_all(parser.feed, workload.tokens)
    message, _ = parser.finalize()
    arguments = next((call["function"]["arguments"] for call in message.get("tool_calls", ())), None)
    assert (message.get("content", ""), arguments) == (workload.content, workload.arguments)
    return cost


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--repeat", type=int, default=3, help="runs of the peer; the best one counts")
    repeat = cli.parse_args().repeat
    print(
        f"Python {platform.python_version()}, transformers {version('transformers')}, {platform.machine()}\n"
    )
    print("| Dialect | Workload | toolrescue, ns | transformers, ns | Ratio |\n|---|---|--:|--:|--:|")
    for dialect in PEER_MODELS:
        for workload in workloads(dialect):
            our_cost = min(ours(dialect, workload) for _ in range(10 * repeat))
            peer_cost = min(peer(dialect, workload) for _ in range(repeat))
            ratio = peer_cost / our_cost
            print(f"| `{dialect}` | {workload.name} | {our_cost:.0f} | {peer_cost:,.0f} | {ratio:.0f} |")


if __name__ == "__main__":
    main()
