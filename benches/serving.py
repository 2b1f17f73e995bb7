"""How often a real 4-bit model gets the call right in each mode of the server, and what the parser costs."""

import argparse
import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import chart
import httpx2
from prometheus_client.parser import text_string_to_metric_families

MODES = {
    "strict": ["--no-grammar", "--no-rescue"],
    "rescue": ["--no-grammar"],
    "grammar alone": ["--calibration", "0", "--call-temperature", "2"],
    "default": [],
}
REQUESTS = {
    "3 tools": ["--tools", "3"],
    "8 tools": ["--tools", "8"],
    "39 tools": ["--tools", "39"],
    "8 other tools": ["--requests", "other"],
    "no call needed": ["--requests", "chat"],
}
TOOLRESCUE = [sys.executable, "-m", "toolrescue"]


@contextlib.contextmanager
def server(model: str, flags: list[str]) -> Iterator[str]:
    command = [*TOOLRESCUE, "serve", "--model", model, "--port", "0", "--context", "4096", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            yield process.stderr.readline().partition(" at ")[2].partition(": ")[0]
        finally:
            process.terminate()


def evaluate(url: str, flags: list[str], turns: int, concurrency: int) -> Any:
    sizes = ["--turns", str(turns), "--concurrency", str(concurrency), "--max-tokens", "128"]
    return json.loads(
        subprocess.check_output([*TOOLRESCUE, "eval", "--base-url", url, "--json", *sizes, *flags])
    )


def compare_modes(model: str, turns: int) -> None:
    right: dict[str, dict[str, float]] = {mode: {} for mode in MODES}
    print("| Requests | Mode | Right | 95% interval | Wrong | Invalid | Leaked | Silent | Failed |")
    print("|---|---|--:|---|--:|--:|--:|--:|--:|")
    for requests, request_flags in REQUESTS.items():
        for mode, flags in MODES.items():
            with server(model, flags) as url:
                figures = evaluate(url, request_flags, turns, concurrency=4)
            right[mode][requests] = 100 * figures["right"]["share"]
            interval = "{:.0%} to {:.0%}".format(*figures["right"]["interval"])
            others = [
                f"{figures[mark]['share']:.0%}" for mark in ("wrong", "invalid", "leaked", "silent", "failed")
            ]
            print(
                "|",
                " | ".join([requests, mode, f"{right[mode][requests]:.0f}%", interval, *others]),
                "|",
                flush=True,
            )
    chart.grouped_bars("modes", "Turns that are exactly right, %", right)


def measure_overhead(model: str, turns: int) -> None:
    print("| Clients | Decode, s | Parser and grammar, s | Share |\n|--:|--:|--:|--:|")
    for clients in (1, 4):
        with server(model, []) as url:
            evaluate(url, REQUESTS["8 tools"], turns, clients)
            families = text_string_to_metric_families(httpx2.get(url.removesuffix("v1") + "metrics").text)
        samples = next(family.samples for family in families if family.name == "toolrescue_seconds")
        seconds = {sample.labels["phase"]: sample.value for sample in samples}
        decode, ours = seconds["decode"], seconds["parser_and_grammar"]
        print(f"| {clients} | {decode:.1f} | {ours:.2f} | {ours / decode:.1%} |", flush=True)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("measure", choices=["modes", "overhead"])
    cli.add_argument("--model", required=True)
    cli.add_argument("--turns", type=int, default=100)
    arguments = cli.parse_args()
    measure = compare_modes if arguments.measure == "modes" else measure_overhead
    measure(arguments.model, arguments.turns)


if __name__ == "__main__":
    main()
