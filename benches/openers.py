"""What the server makes of a model that seldom writes a call's opener, such as SmolLM3-3B at Q2_K."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

import httpx2
from serving import head, row, server
from toolrescue._eval import bfcl
from toolrescue._eval.grading import grade
from toolrescue._eval.suite import Case

MARKS = ("right", "wrong", "invalid", "unwanted", "left as text")


def marks_of(url: str, case: Case) -> set[str]:
    tools = case.tools or []
    request = {"messages": case.messages, "tools": [{"type": "function", "function": tool} for tool in tools]}
    request |= {"temperature": 0, "max_tokens": 256, "reasoning_effort": "none"}
    response = httpx2.post(f"{url}/chat/completions", json=request, timeout=None).raise_for_status().json()
    message = response["choices"][0]["message"]
    marks = set(grade(0, case, message, tools).marks)
    problems = {problem["code"] for problem in response["toolrescue"]["problems"]}
    if "possible_call" in problems and not message.get("tool_calls"):
        marks.add("left as text")
    print(case.id, sorted(marks), json.dumps(message), file=sys.stderr, flush=True)
    return marks


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("model", type=Path, help="a GGUF file")
    cli.add_argument("--calls", type=int, default=40, help="requests that want a call")
    cli.add_argument("--others", type=int, default=30, help="requests that want none")
    cli.add_argument("--split", choices=["odd", "even"], default="odd", help="the server was tuned on even")
    cli.add_argument("--skip", type=int, default=0, help="requests of each kind to pass over")
    cli.add_argument("flags", nargs="*", help="more flags for `toolrescue serve`, after --")
    arguments = cli.parse_intermixed_args()
    calls = bfcl.read(["simple_python", "multiple"], arguments.split).cases[arguments.skip :]
    others = bfcl.read(["irrelevance"], arguments.split).cases[arguments.skip :]
    groups = {"Want a call": calls[: arguments.calls], "Want none": others[: arguments.others]}
    head("Requests", "Turns", *map(str.capitalize, MARKS))
    with server(arguments.model, *arguments.flags) as url:
        for name, cases in groups.items():
            counts = Counter(mark for case in cases for mark in marks_of(url, case))
            row(name, len(cases), *(counts[mark] for mark in MARKS))


if __name__ == "__main__":
    main()
