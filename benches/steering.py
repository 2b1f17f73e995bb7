"""What steering costs, with a model that costs almost nothing. It reads Linux's /proc."""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import engines
import free_model
import httpx2
import llama_cpp
import native
import toolrescue
from loopback import proxy_command, wait_until
from prometheus_client.parser import text_string_to_metric_families
from serving import head, row
from toolrescue._eval import suite
from toolrescue.serve import Generator, Settings

PARTS = ("proxy", "server", "cache", "memory")
LONG_CALL, SHORT_CALL = 500, 50
"""Words in a call."""
TURNS = 10
TURN_LENGTHS = (100_000, 400_000)
TOOLS = [{"type": "function", "function": tool} for tool in suite.read("calls").with_tools(8).tools]
CLIENT = httpx2.Client(timeout=600, trust_env=False)
_NUMBERS = itertools.count()


class Peer(NamedTuple):
    url: str
    pid: int


class Cost(NamedTuple):
    """Milliseconds for each token."""

    clock: float
    upstream_cpu: float
    proxy_cpu: float


@contextlib.contextmanager
def llama_server(program: Path, model: Path) -> Iterator[Peer]:
    port = engines.free_port()
    flags = ["--jinja", "--offline", "--metrics", "--ctx-size", "8192", "--parallel", "1", "--threads", "1"]
    command = [program, "--model", model, "--port", str(port), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:

        def is_ready() -> bool:
            if process.poll() is not None:
                raise SystemExit(f"{program} did not start")
            with contextlib.suppress(httpx2.TransportError):
                return CLIENT.get(f"http://127.0.0.1:{port}/health").is_success
            return False

        try:
            wait_until(is_ready)
            yield Peer(f"http://127.0.0.1:{port}/v1", process.pid)
        finally:
            process.terminate()


@contextlib.contextmanager
def steering(upstream: Peer) -> Iterator[Peer]:
    with proxy_command(upstream.url, "--steer") as (process, url, _):
        yield Peer(url, process.pid)


def cpu_seconds(peer: Peer) -> float:
    fields = Path(f"/proc/{peer.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def prompt_tokens_computed(upstream: Peer) -> float:
    families = text_string_to_metric_families(CLIENT.get(upstream.url.removesuffix("v1") + "metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    return values["llamacpp:prompt_tokens_total"]


def new_task() -> list[Any]:
    return [{"role": "user", "content": f"Write note {next(_NUMBERS)}."}]


def request(messages: list[Any]) -> dict[str, Any]:
    return {"messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 2 * LONG_CALL}


def ask(url: str, messages: list[Any], **fields: Any) -> httpx2.Response:
    return CLIENT.post(f"{url}/chat/completions", json=request(messages) | fields).raise_for_status()


def write_notes(url: str, is_streamed: bool) -> int:
    """Have the model make its call, and return the tokens that it took."""
    fields = {"stream": True, "stream_options": {"include_usage": True}} if is_streamed else {}
    text = ask(url, new_task(), **fields).text
    assert '"finish_reason":"tool_calls"' in text, text[-2000:]
    last = text.split("data: ")[-2] if is_streamed else text
    tokens: int = json.loads(last)["usage"]["completion_tokens"]
    assert tokens > LONG_CALL
    return tokens


def cost_of_call(url: str, is_streamed: bool, upstream: Peer, proxy: Peer) -> Cost:
    def read_clocks() -> list[float]:
        return [time.perf_counter(), cpu_seconds(upstream), cpu_seconds(proxy)]

    before = read_clocks()
    tokens = write_notes(url, is_streamed)
    return Cost(*(1000 * (end - start) / tokens for start, end in zip(before, read_clocks(), strict=True)))


def proxy_cost(program: Path, model: Path, rounds: int) -> None:
    head("Answer", "Path", "ms a token", "Ratio", "llama-server's CPU ms", "The proxy's CPU ms")
    with llama_server(program, model) as upstream, steering(upstream) as proxy:
        write_notes(proxy.url, False)
        for is_streamed in (True, False):
            costs: dict[str, list[Cost]] = {"direct": [], "steered": []}
            for _ in range(rounds):
                costs["direct"].append(cost_of_call(upstream.url, is_streamed, upstream, proxy))
                costs["steered"].append(cost_of_call(proxy.url, is_streamed, upstream, proxy))
            for path, own in costs.items():
                ratios = [each.clock / base.clock for each, base in zip(own, costs["direct"], strict=True)]
                clock, *cpu = (f"{statistics.median(column):.2f}" for column in zip(*own, strict=True))
                row(
                    "streamed" if is_streamed else "whole",
                    path,
                    clock,
                    f"{statistics.median(ratios):.2f}",
                    *cpu,
                )


def server_cost(model: Path, rounds: int) -> None:
    """Read the CPU time of the server's loop whenever it enters or leaves the model."""
    decode = llama_cpp.llama_decode
    marks: list[float] = []

    def timed_decode(*arguments: Any) -> Any:
        marks.append(time.thread_time())
        status = decode(*arguments)
        marks.append(time.thread_time())
        return status

    costs = []
    with (
        mock.patch.object(llama_cpp, "llama_decode", timed_decode),
        Generator(model, Settings(threads=1, context=8192)) as generator,
    ):
        for _ in range(rounds):
            marks.clear()
            outcome = generator.submit(request(new_task())).result()
            assert outcome.turn.tool_calls
            spans = [1000 * (end - start) for start, end in itertools.pairwise(marks)]
            costs.append([sum(each) / outcome.completion_tokens for each in (spans[0::2], spans[1::2])])
    head("CPU ms a token", "Least", "Median", "Most")
    for name, column in zip(("the model", "our server"), zip(*costs, strict=True), strict=True):
        row(name, *(f"{pick(column):.3f}" for pick in (min, statistics.median, max)))


def converse(url: str) -> None:
    messages: list[Any] = [{"role": "user", "content": "Keep my notes."}]
    for turn in range(TURNS):
        message = ask(url, messages).json()["choices"][0]["message"]
        (call,) = message["tool_calls"]
        result = "\n".join(f"line {turn}.{line}: ok" for line in range(10))
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]


def prompt_cost(program: Path, model: Path) -> None:
    head("Path", f"Prompt tokens computed in {TURNS} turns", "Ratio")
    computed = {}
    for path in ("direct", "steered"):
        with llama_server(program, model) as upstream, contextlib.ExitStack() as stack:
            converse(upstream.url if path == "direct" else stack.enter_context(steering(upstream)).url)
            computed[path] = prompt_tokens_computed(upstream)
        row(path, round(computed[path]), f"{computed[path] / computed['direct']:.3f}")


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def bytes_of_guide(tokens: int) -> int:
    """Return what this process grows by, while a guide reads a call of that many tokens."""
    guide = toolrescue.Guide("hermes", TOOLS)
    guide.feed(toolrescue.Step('<tool_call>\n{"name": "write_file", "arguments": {"content": "'))
    # A value that repeats would be stopped as a runaway.
    words = random.Random(0)
    before = resident_bytes()
    for number in range(tokens):
        guide.feed(toolrescue.Step(f" {words.randrange(1000):03}", number))
    assert guide.plan.keep > tokens
    return resident_bytes() - before


def memory() -> None:
    head("Tokens in the turn", "The guide's KiB", "Bytes a token")
    for tokens in TURN_LENGTHS:
        # A fresh process has little freed memory to use again.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            size = pool.apply(bytes_of_guide, [tokens])
        row(tokens, size // 1024, round(size / tokens))


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    cli.add_argument("--rounds", type=int, default=7)
    cli.add_argument("--llama-server", type=Path, help="the program (default: one built for this machine)")
    arguments = cli.parse_args()
    with tempfile.TemporaryDirectory() as folder:

        def model(words: int) -> Path:
            if not (path := Path(folder, f"{words}.gguf")).exists():
                free_model.make(path, words)
            return path

        if "proxy" in arguments.only:
            proxy_cost(arguments.llama_server or native.llama_server(), model(LONG_CALL), arguments.rounds)
        if "server" in arguments.only:
            server_cost(model(LONG_CALL), arguments.rounds)
        if "cache" in arguments.only:
            prompt_cost(arguments.llama_server or native.llama_server(), model(SHORT_CALL))
        if "memory" in arguments.only:
            memory()


if __name__ == "__main__":
    main()
