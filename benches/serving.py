"""The server beside a native llama-server, on Berkeley's leaderboard and in an agent's loop."""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import engines
import granite
import httpx2
import native
from prometheus_client.parser import text_string_to_metric_families
from toolrescue._eval import bfcl, replay, report, suite

MODES = {
    "strict": ["--no-grammar", "--no-rescue"],
    "rescue": ["--no-grammar"],
    "grammar": ["--calibration", "0", "--call-temperature", "2", "--way-back", "0"],
    "default": [],
    "no shortcuts": ["--no-fast-forward", "--no-drafts"],
}
MARKS = ("right", "unwanted", "invalid", "leaked", "silent", "failed")
TOOLRESCUE = [sys.executable, "-m", "toolrescue"]
CONTEXT, SLOTS = 8192, 4
AGENT_TURNS = 6
GREEDY = {"model": "m", "temperature": 0, "max_tokens": 256}
ROUND_TURNS = (2, 16)
"""Requests that a server gets before it is the next one's turn, from one client and from several."""


@contextlib.contextmanager
def server(model: Path, *flags: str) -> Iterator[str]:
    root = f"http://127.0.0.1:{(port := engines.free_port())}"
    options = ["--model", str(model), "--port", str(port), "--context", str(CONTEXT)]
    options += ["--pool", str(CONTEXT * SLOTS), *flags]
    with engines.running([*TOOLRESCUE, "serve", *options], f"{root}/health"):
        yield f"{root}/v1"


@contextlib.contextmanager
def peer(model: Path) -> Iterator[str]:
    """It has its defaults, which are four slots in one cache, and as much room as ours."""
    root = f"http://127.0.0.1:{(port := engines.free_port())}"
    options = ["--model", str(model), "--port", str(port), "--ctx-size", str(CONTEXT * SLOTS), "--offline"]
    with engines.running([native.llama_server(), *options], f"{root}/health"):
        yield f"{root}/v1"


def evaluate(url: str, *flags: str) -> Any:
    return json.loads(subprocess.check_output([*TOOLRESCUE, "eval", "--base-url", url, "--json", *flags]))


def row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def our_milliseconds(url: str) -> str:
    """Return the time outside the model for each generated token, and its share of the loop's."""
    families = text_string_to_metric_families(httpx2.get(url.removesuffix("v1") + "metrics").text)
    values = {
        label: each.value
        for family in families
        for each in family.samples
        for label in each.labels.values()
        if each.name.endswith("_total")
    }
    if "outside_model" not in values:
        return ""
    ours, model = values["outside_model"], values["prefill"] + values["decode"]
    return f"{1000 * ours / values['completion']:.2f} ({ours / (ours + model):.1%})"


def in_rounds(urls: dict[str, str], cases: list[suite.Case], clients: int) -> dict[str, report.Run]:
    """The servers take turns, so that a machine whose speed changes treats them alike."""
    rounds: dict[str, list[report.Run]] = {name: [] for name in urls}
    order = list(urls)
    size = ROUND_TURNS[clients > 1]
    for start in range(0, len(cases), size):
        some = suite.Suite([], cases[start : start + size])
        seeds = range(start, start + len(some.cases))
        for name in order:
            with replay.Client(urls[name], None, 600) as client:
                rounds[name].append(replay.replay(client, some, GREEDY, seeds, clients))
        order.reverse()
    return {name: _joined(runs) for name, runs in rounds.items()}


def _joined(runs: list[report.Run]) -> report.Run:
    turns = [turn for run in runs for turn in run.turns]
    return report.Run(runs[0].url, turns, sum(run.seconds for run in runs), sum(run.tokens for run in runs))


def leaderboard(servers: dict[str, Callable[[], Any]], clients: list[int], cases: list[suite.Case]) -> None:
    titles = ["Seconds", "Tokens", "Our ms a token", "Right by category"]
    head("Server", "Clients", "Turns", *map(str.title, MARKS), *titles)
    for count in clients:
        with contextlib.ExitStack() as stack:
            urls = {name: stack.enter_context(start()) for name, start in servers.items()}
            for name, run in in_rounds(urls, cases, count).items():
                figures = report.summary(run)
                marks = [figures[mark]["count"] for mark in MARKS]
                ours = "" if name == "llama-server" else our_milliseconds(urls[name])
                categories = ", ".join(str(each["right"]) for each in figures["categories"].values())
                row(name, count, len(cases), *marks, f"{run.seconds:.1f}", run.tokens, ours, categories)


def converse(url: str, number: int) -> int:
    """Run one of four conversations, which have the same 39 tools. Return the tokens that it generated."""
    chosen = suite.read("calls").with_tools(39)
    tools = [{"type": "function", "function": tool} for tool in chosen.tools]
    cases, messages, tokens = iter(chosen.cases[number::SLOTS]), [], 0
    for turn in range(AGENT_TURNS):
        messages += next(cases).messages if turn % 2 == 0 else []
        body = {"messages": messages, "tools": tools, "temperature": 0, "max_tokens": 48}
        completion = httpx2.post(f"{url}/chat/completions", json=body, timeout=600).json()
        # llama-server answers some broken calls with a 500. It has done the work of a turn all the same.
        failed = {"choices": [{"message": {"role": "assistant", "content": "Sorry."}}], "usage": {}}
        completion = failed if "error" in completion else completion
        messages.append(message := completion["choices"][0]["message"])
        tokens += completion["usage"].get("completion_tokens", 0)
        result = "\n".join(f"line {number}.{turn}.{n}: ok" for n in range(10))
        # Either server gets as much to read, whatever the model has done.
        calls = message.get("tool_calls") or ()
        messages += [{"role": "tool", "tool_call_id": call["id"], "content": result} for call in calls] or [
            {"role": "user", "content": result}
        ]
    return tokens


def agent_loop(servers: dict[str, Callable[[], Any]]) -> None:
    head("Server", "Turns", "Seconds", "Turns a second", "Tokens")
    for name, start in servers.items():
        with start() as url, ThreadPoolExecutor(SLOTS) as pool:
            began = time.perf_counter()
            tokens = sum(pool.map(converse, [url] * SLOTS, range(SLOTS)))
            seconds, turns = time.perf_counter() - began, SLOTS * AGENT_TURNS
        row(name, turns, f"{seconds:.1f}", f"{turns / seconds:.2f}", tokens)


def long_strings(model: Path, turns: int) -> None:
    """Count the files whose text has run into a loop, with and without the likeliest token in a call."""
    subjects = (
        "a README for a calculator",
        "a Python script that sorts files",
        "an HTML page for a bakery",
        "a short story",
    )
    requests = [{"request": f"Write {subject} to the file out.txt.", "want": None} for subject in subjects]
    tools = [tool for tool in suite.read("calls").tools if tool["name"] == "write_file"]
    head("Inside a call", "Turns", "With a call", "Ran into the limit")
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"tools": tools, "requests": requests}, file)
        file.flush()
        for name, flags in (("default", []), ("sampled", ["--call-temperature", "2"])):
            with server(model, *flags) as url:
                sizes = ["--turns", str(turns), "--concurrency", "4", "--max-tokens", "400"]
                answers = [
                    each["answer"] for each in evaluate(url, "--requests", file.name, *sizes)["details"]
                ]
            row(
                name,
                turns,
                sum(bool(each.get("tool_calls")) for each in answers),
                sum("cut" in (each["content"] or "") for each in answers),
            )


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("measure", choices=["serving", "agent", "modes", "overhead", "strings"])
    cli.add_argument("--model", type=Path, help="a GGUF file (default: the test model)")
    cli.add_argument("--turns", type=int, default=100)
    cli.add_argument("--clients", type=int, nargs="+")
    cli.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    cli.add_argument("--no-agent", dest="agent", action="store_false", help="leave out the agent's loop")
    cli.add_argument("--split", choices=["odd", "even"], default="odd", help="the server was tuned on even")
    arguments = cli.parse_args()
    model = arguments.model or granite.quantized("Q4_K_M")
    cases = bfcl.read(None, arguments.split).cases[: arguments.turns]
    both = {"toolrescue": lambda: server(model), "llama-server": lambda: peer(model)}
    if arguments.measure == "strings":
        long_strings(model, arguments.turns)
    elif arguments.measure == "modes":
        modes = {mode: lambda mode=mode: server(model, *MODES[mode]) for mode in arguments.modes}
        leaderboard(modes, arguments.clients or [4], cases)
    elif arguments.measure == "agent":
        agent_loop(both)
    elif arguments.measure == "overhead":
        leaderboard({"toolrescue": both["toolrescue"]}, arguments.clients or [1, 4], cases)
    else:
        leaderboard(both, arguments.clients or [1, 4], cases)
        if arguments.agent:
            agent_loop(both)


if __name__ == "__main__":
    main()
