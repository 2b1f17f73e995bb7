"""Replay requests against any OpenAI-compatible server, and count the right, leaked and failed turns."""

import argparse
import json
import os

from .files import UsageError
from .options import base_url, needs_extra, number


def add_arguments(cli: argparse.ArgumentParser) -> None:
    add = cli.add_argument
    add("--base-url", required=True, type=base_url, metavar="URL", help="such as http://127.0.0.1:8000/v1")
    add("--model", help="default: the first that the server lists")
    add("--api-key", metavar="KEY", help="default: $TOOLRESCUE_API_KEY")
    add(
        "--requests",
        default="calls",
        metavar="FILE",
        help="a file, or the bundled calls (default), other or chat",
    )
    add(
        "--tools",
        type=number(int, 1),
        metavar="N",
        help="offer the first N tools (default: as few as cover all)",
    )
    add("--turns", type=number(int, 1), default=100, metavar="N", help="default: %(default)s")
    add("--temperature", type=number(float, 0, 2), default=0.7, metavar="T", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="N", help="of the first turn; it counts up (default: 0)")
    add("--max-tokens", type=number(int, 1), default=1024, metavar="N", help="default: %(default)s")
    add("--concurrency", type=number(int, 1, 256), default=1, metavar="N", help="default: %(default)s")
    add("--timeout", type=number(float, 0.001), default=600, metavar="S", help="for a turn (default: 600)")
    add("--json", action="store_true", help="print the figures and every turn as JSON")


def run(arguments: argparse.Namespace) -> None:
    with needs_extra("eval"):
        from .._eval import grading, replay, suite
    chosen = suite.read(arguments.requests).with_tools(arguments.tools)
    api_key = arguments.api_key or os.environ.get("TOOLRESCUE_API_KEY")
    with replay.Client(arguments.base_url, api_key, arguments.timeout) as client:
        model = client.model(arguments.model)
        fields = {"model": model, "temperature": arguments.temperature, "max_tokens": arguments.max_tokens}
        seeds = range(arguments.seed, arguments.seed + arguments.turns)
        turns = replay.replay(client, chosen, fields, seeds, arguments.concurrency)
    print(json.dumps(grading.summary(turns)) if arguments.json else grading.table(turns, len(chosen.tools)))
    if all("failed" in turn.marks for turn in turns):
        raise UsageError(f"every request failed; the first with: {turns[0].answer!a}")
